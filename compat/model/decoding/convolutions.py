"""The geometry of a convolutional network, which its weights do not show."""

from __future__ import annotations

from typing import Any

import numpy as np

from compat.model.errors import MisfitError
from compat.model.network import Activation, Convolution
from compat.model.tensors import Tensor

Padding = tuple[int, int, int, int]
NO_PADDING: Padding = (0, 0, 0, 0)

#: RLlib's default strides by image size, for a config that gives no `conv_filters`.
_DEFAULT_STRIDES: dict[tuple[int, ...], list[Any]] = {
    (480, 640): [[14, 18], 4, 1],
    (240, 320): [[7, 9], 4, 1],
    (96, 96): [4, 2, 2],
    (84, 84): [4, 2, 1],
    (64, 64): [2, 2, 2, 2],
    (42, 42): [2, 2, 1],
    (10, 10): [2, 2],
}


def conv_filters(stack: list[Tensor], given: Any, shape: tuple[int, ...]) -> list[list[Any]]:
    """Return each layer's `[channels, kernel, stride]`, plus its padding if the config gave one."""
    kernels = [tensor.value.shape for tensor in stack if tensor.value.ndim == 4]
    strides = _DEFAULT_STRIDES.get(shape[:2]) or _DEFAULT_STRIDES.get(shape[1:], [])
    rests = [list(layer[2:]) for layer in given] if given else [[stride] for stride in strides]
    if len(rests) != len(kernels):
        raise MisfitError(
            f"The checkpoint has {len(kernels)} convolutions, but the config describes "
            f"{len(rests)}, and weights do not show strides. Give the run's config with --config."
        )
    return [
        [channels, list(kernel), *rest]
        for (channels, _, *kernel), rest in zip(kernels, rests, strict=True)
    ]


def channels_first(stack: list[Tensor], given: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Return the index in TensorFlow's flattened output of each feature in torch's order."""
    *padded, (channels, kernel, stride, *_) = conv_filters(stack, given, shape)
    size = np.array(shape[:2])
    for layer in padded:
        size = -(-size // np.array(layer[2]))
    pixels = int(np.prod(np.maximum((size - kernel) // np.array(stride) + 1, 1)))
    return np.arange(pixels * channels).reshape(pixels, channels).T.ravel()


def same_padding(
    size: tuple[int, int], kernel: tuple[int, ...], stride: tuple[int, int]
) -> Padding:
    """Return the "same" padding of RLlib's torch networks. A negative side crops the image."""
    height, width = (
        (-(-length // step) - 1) * step + extent - length
        for length, extent, step in zip(size, kernel, stride, strict=True)
    )
    return height // 2, width // 2, height - height // 2, width - width // 2


def output_size(size: tuple[int, int], layer: Convolution) -> tuple[int, int]:
    top, left, bottom, right = layer.padding
    height, width = layer.weight.value.shape[2:]
    return (
        (size[0] + top + bottom - height) // layer.stride[0] + 1,
        (size[1] + left + right - width) // layer.stride[1] + 1,
    )


def convolutions(
    layers: list[tuple[Tensor, Tensor | None]],
    filters: list[list[Any]],
    shape: tuple[int, ...],
    activation: Activation,
    *,
    crops: bool,
) -> tuple[Convolution, ...]:
    """Build the convolutional layers from their tensors and the result of `conv_filters`.

    `crops` says whether negative padding crops the image, as in torch but not in TensorFlow.
    """
    size, stack = (shape[0], shape[1]), []
    for (weight, bias), (_, _, step, *mode) in zip(layers, filters, strict=True):
        steps = np.broadcast_to(step, 2)
        stride = (int(steps[0]), int(steps[1]))
        padding = same_padding(size, weight.value.shape[2:], stride)
        if mode == ["valid"]:
            padding = NO_PADDING
        elif not crops:
            top, left, bottom, right = (max(it, 0) for it in padding)
            padding = (top, left, bottom, right)
        stack.append(Convolution(weight, bias, stride, padding, activation))
        size = output_size(size, stack[-1])
    return tuple(stack)
