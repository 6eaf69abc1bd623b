"""The Swish of RLlib's first torch networks: x * sigmoid(beta * x), with beta learned."""

from __future__ import annotations

import dataclasses
import re
from typing import Any

from compat.model.errors import MisfitError
from compat.model.network import Activation, Convolution, Dense, Network
from compat.model.tensors import Tensor, Tensors

#: A layer and its activation are neighbours in a Sequential.
_BETA = re.compile(r"(.+\._model)\.(\d+)\._beta")


def with_learned_swish(network: Network, tensors: Tensors) -> Network:
    """Return the network with each saved beta attached to the layer before it."""
    by_weight = {}
    for tensor in tensors.values():
        if tensor.sources and (match := _BETA.fullmatch(tensor.sources[0])):
            by_weight[f"{match[1]}.{int(match[2]) - 1}.weight"] = tensor
    return _rebuilt(network, by_weight) if by_weight else network


def _rebuilt(part: Any, by_weight: dict[str, Tensor]) -> Any:
    if isinstance(part, Dense | Convolution):
        beta = by_weight.get(part.weight.sources[0])
        if beta and part.activation is not Activation.SWISH:
            raise MisfitError(
                f"The saved {beta.sources[0]} is the slope of a swish, but the activation there "
                f"would be {part.activation.value}."
            )
        return dataclasses.replace(part, swish_beta=beta)
    if isinstance(part, tuple):
        return tuple(_rebuilt(item, by_weight) for item in part)
    if not dataclasses.is_dataclass(part) or isinstance(part, Tensor | type):
        return part
    fields = {name: _rebuilt(value, by_weight) for name, value in vars(part).items()}
    return dataclasses.replace(part, **fields)
