"""The names under which the installed Ray finds torch's activations."""

from __future__ import annotations

from compat.migration.errors import NotExactError
from compat.model.network import Activation, LayerNorm, Stack

_NAMES = {
    Activation.LINEAR: "linear",
    Activation.RELU: "relu",
    Activation.TANH: "tanh",
    Activation.ELU: "elu",
    Activation.SWISH: "swish",
    Activation.RELU6: "ReLU6",
    Activation.SELU: "SELU",
    Activation.MISH: "Mish",
    Activation.GELU: "GELU",
    Activation.SIGMOID: "Sigmoid",
    Activation.SOFTPLUS: "Softplus",
    Activation.SOFTSIGN: "Softsign",
    Activation.LEAKY_RELU: "LeakyReLU",
}


def shared_activation(stack: Stack) -> str:
    """Return Ray's name for the activation that these layers share, or raise NotExactError."""
    if any(not isinstance(it, LayerNorm) and it.swish_beta for it in stack):
        raise NotExactError("its swish has a learned slope, which today's Ray does not have")
    kinds = {layer.activation for layer in stack}
    if len(kinds) > 1:
        kinds.discard(Activation.LINEAR)
    if len(kinds) > 1:
        raise NotExactError("its layers have different activations, which Ray's networks cannot")
    (kind,) = kinds
    if kind not in _NAMES:
        raise NotExactError(f"the activation {kind} has no exact counterpart in torch")
    return _NAMES[kind]
