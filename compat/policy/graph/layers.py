"""Layers, their activations, and the encoders that are made of them."""

from __future__ import annotations

import math

import numpy as np

from compat.model.network import (
    Activation,
    Convolution,
    Dense,
    Encoder,
    ImageEncoder,
    LayerNorm,
    Stack,
    VectorEncoder,
)
from compat.policy.onnx_format import Graph

#: The activations that are one operator, with its attributes.
_OPERATORS: dict[Activation, tuple[str, dict[str, float]]] = {
    Activation.RELU: ("Relu", {}),
    Activation.TANH: ("Tanh", {}),
    Activation.ELU: ("Elu", {}),
    Activation.SELU: ("Selu", {}),
    Activation.SIGMOID: ("Sigmoid", {}),
    Activation.HARD_SIGMOID: ("HardSigmoid", {"alpha": 0.2, "beta": 0.5}),
    Activation.SOFTPLUS: ("Softplus", {}),
    Activation.SOFTSIGN: ("Softsign", {}),
    Activation.LEAKY_RELU: ("LeakyRelu", {"alpha": 0.01}),
    Activation.STEEP_LEAKY_RELU: ("LeakyRelu", {"alpha": 0.2}),
}
#: onnxruntime convolves the columns that touch the padding one at a time. From this many zeros on
#: a side, it is faster to give it a padded image.
_WIDE_PADDING = 3


def activated(graph: Graph, activation: Activation, x: str) -> str:
    match activation:
        case Activation.LINEAR:
            return x
        case Activation.RELU6:
            return graph.clip(x, 0, 6)
        case Activation.SWISH:
            return graph.apply("Mul", x, graph.apply("Sigmoid", x))
        case Activation.MISH:
            return graph.apply("Mul", x, graph.apply("Tanh", graph.apply("Softplus", x)))
        case Activation.GELU:
            erf = graph.apply("Erf", graph.apply("Div", x, graph.constant(math.sqrt(2))))
            doubled = graph.apply("Mul", x, graph.apply("Add", erf, graph.constant(1)))
            return graph.apply("Mul", doubled, graph.constant(0.5))
    operator, attributes = _OPERATORS[activation]
    return graph.apply(operator, x, **attributes)


def stacked(graph: Graph, layers: Stack, x: str) -> str:
    """Pass `x` through layers in a row. A dense one takes a matrix."""
    for layer in layers:
        if isinstance(layer, Dense):
            x = graph.apply("Gemm", x, *_parameters(graph, layer), transB=1)
        elif isinstance(layer, Convolution):
            x = _convolved(graph, layer, x)
        else:
            axis, epsilon = -layer.weight.value.ndim, float(layer.epsilon)
            parameters = _parameters(graph, layer)
            x = graph.apply("LayerNormalization", x, *parameters, axis=axis, epsilon=epsilon)
        if not isinstance(layer, LayerNorm) and layer.swish_beta is not None:
            scaled = graph.apply("Mul", x, graph.constant(layer.swish_beta.value))
            x = graph.apply("Mul", x, graph.apply("Sigmoid", scaled))
        else:
            x = activated(graph, layer.activation, x)
    return x


def encoded(graph: Graph, encoder: Encoder, row: str) -> str:
    """Pass flat rows through an encoder."""
    if isinstance(encoder, ImageEncoder):
        image = graph.apply("Transpose", graph.reshape(row, encoder.shape), perm=[0, 3, 1, 2])
        image = stacked(graph, encoder.convolutions, image)
        if encoder.channels_last:
            image = graph.apply("Transpose", image, perm=[0, 2, 3, 1])
        row = graph.apply("Flatten", image)
    elif not isinstance(encoder, VectorEncoder):
        branches = [
            encoded(graph, branch.encoder, graph.slice(row, branch.start, branch.stop))
            for branch in encoder.branches
        ]
        row = graph.concat(branches)
    return stacked(graph, encoder.layers, row)


def _parameters(graph: Graph, layer: Dense | Convolution | LayerNorm) -> list[str]:
    return [graph.constant(it.value) for it in (layer.weight, layer.bias) if it is not None]


def _convolved(graph: Graph, layer: Convolution, image: str) -> str:
    top, left, bottom, right = layer.padding
    for axis, before, after in ((2, top, bottom), (3, left, right)):
        if before < 0 or after < 0:
            image = graph.slice(image, max(-before, 0), after if after < 0 else None, axis)
    top, left, bottom, right = (max(side, 0) for side in layer.padding)
    if max(left, right) >= _WIDE_PADDING:
        image = graph.apply("Pad", image, graph.constant([0, 0, 0, left, 0, 0, 0, right], np.int64))
        # This changes no shape. It keeps onnxruntime from folding the Pad back into the Conv.
        image = graph.reshape(image, [0, 0, -1])
        left = right = 0
    return graph.apply(
        "Conv",
        image,
        *_parameters(graph, layer),
        kernel_shape=layer.weight.value.shape[2:],
        pads=[top, left, bottom, right],
        strides=layer.stride,
    )
