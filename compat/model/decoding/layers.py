"""Building stacks of dense layers from a submodule's weights, biases and activation settings."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from compat.configs.trust import name_of
from compat.model.errors import NeedsCodeError
from compat.model.facts import Facts
from compat.model.network import Activation, Dense, LayerNorm, Stack
from compat.model.tensors import Tensor

#: What torch's LayerNorm adds to the variance, unless it is told otherwise.
TORCH_EPSILON = 1e-5
KERAS_EPSILON = 1e-3
_ACTIVATIONS = {it.value: it for it in Activation} | {
    "identity": Activation.LINEAR,
    "silu": Activation.SWISH,
    "leakyrelu": Activation.LEAKY_RELU,  # torch's class
    "leaky_relu": Activation.STEEP_LEAKY_RELU,  # TensorFlow's function
}


def activation(facts: Facts, setting: str, default: str) -> Activation:
    """Return the activation that a setting names, by a string or by the framework's own class."""
    value: Any = facts.settings.decide(setting, default)
    package, _, name = (name_of("linear" if value is None else value) or "").rpartition(".")
    is_frameworks = not package or package.startswith(("torch.", "tensorflow.", "keras."))
    if not is_frameworks or name.lower() not in _ACTIVATIONS:
        raise NeedsCodeError(
            f"Its {setting} is {name_of(value) or value}, which is not known here."
        )
    return _ACTIVATIONS[name.lower()]


def pairs(tensors: Sequence[Tensor]) -> list[tuple[Tensor, Tensor | None]]:
    """Group tensors into a (weight, bias) pair for each layer. The bias may be None."""
    found: list[tuple[Tensor, Tensor | None]] = []
    for tensor in tensors:
        if found and found[-1][1] is None and tensor.value.ndim == 1:
            found[-1] = (found[-1][0], tensor)
        else:
            found.append((tensor, None))
    return found


def dense(weight: Tensor, bias: Tensor | None, after: Activation = Activation.LINEAR) -> Dense:
    """Build a dense layer, also from a 1x1 convolution that sees a single pixel."""
    if weight.value.ndim == 4:
        weight = weight.moved(lambda it: it[:, :, 0, 0], "a 1x1 convolution as a dense layer")
    return Dense(weight, bias, after)


def dense_stack(
    tensors: Sequence[Tensor],
    hidden: Activation = Activation.LINEAR,
    last: Activation | None = None,
    *,
    norm_first: bool = False,
    epsilon: float = TORCH_EPSILON,
) -> Stack:
    """Build dense layers with the activation `hidden`, or `last` for the last one if given.

    A layer normalization follows its layer's activation, or with `norm_first` comes before it.
    """
    found = pairs(tensors)
    final = max((place for place, it in enumerate(found) if it[0].value.ndim > 1), default=0)
    stack: list[Dense | LayerNorm] = []
    for place, (weight, bias) in enumerate(found):
        if weight.value.ndim > 1:
            stack.append(dense(weight, bias, last if last and place == final else hidden))
        elif bias is not None and norm_first:
            after = stack[-1].activation
            stack[-1] = replace(stack[-1], activation=Activation.LINEAR)
            stack.append(LayerNorm(weight, bias, epsilon, after))
        elif bias is not None:
            stack.append(LayerNorm(weight, bias, epsilon))
    return tuple(stack)


def has_hidden_layers(tensors: Sequence[Tensor]) -> bool:
    """Whether these tensors hold more than an output layer."""
    return sum(tensor.value.ndim > 1 for tensor in tensors) > 1


def norm_epsilon(facts: Facts) -> float:
    """Return the epsilon of the old API's layer normalization, which depends on the framework."""
    return KERAS_EPSILON if facts.is_tensorflow else TORCH_EPSILON


def note_noisy_layers(facts: Facts) -> None:
    if any(name.endswith(".sigma_w") for name in facts.tensors):
        facts.doubts.append(
            "Its noisy layers act by their means. Ray drew fresh noise for them at every step, "
            "even when greedy."
        )
