"""Checking that each layer's input width matches the output of the layer before it."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator

from gymnasium import spaces

from compat.model.decoding.convolutions import output_size
from compat.model.errors import MisfitError
from compat.model.network import (
    Attention,
    BranchedEncoder,
    Convolution,
    Dense,
    DirectHead,
    Encoder,
    History,
    ImageEncoder,
    Network,
    QHead,
    Stack,
    Trunk,
)
from compat.model.policy_model import ActionPart, Categorical, input_width
from compat.model.tensors import Tensor, listing

_REMEDY = (
    "The spaces or the config are not those that it was trained with: give the right ones with "
    "--spaces, --env or --config."
)


def tensors_in(part: object) -> Iterator[Tensor]:
    """Yield every tensor of a network, or of any part of one."""
    if isinstance(part, Tensor):
        yield part
    elif isinstance(part, tuple):
        for item in part:
            yield from tensors_in(item)
    elif dataclasses.is_dataclass(part):
        for field in dataclasses.fields(part):
            yield from tensors_in(getattr(part, field.name))


def require_fitting(network: Network, width: int, actions: tuple[ActionPart, ...]) -> None:
    """Raise MisfitError unless the network takes `width` inputs and feeds these distributions."""
    features = _through_trunk(network.trunk, width, actions)
    head = network.head
    if isinstance(head, QHead):
        outputs = _through(head.advantage, features) // (head.atoms.count if head.atoms else 1)
        _through(head.value or (), features)
    else:
        outputs = _through(head.layers, features)
    if isinstance(head, DirectHead) and head.log_std:
        outputs += head.log_std.value.size
    wanted = sum(input_width(part.distribution) for part in actions)
    if outputs != wanted:
        raise MisfitError(
            f"The network has {outputs} outputs, but the actions need {wanted}. {_REMEDY}"
        )
    if network.value and network.value.trunk:
        features = _through_trunk(network.value.trunk, width, actions)
    _through(network.value.layers if network.value else (), features)


def _require_inputs(weight: Tensor, width: int) -> None:
    if weight.value.shape[1] != width:
        raise MisfitError(
            f"The saved {listing(weight.sources)} takes {weight.value.shape[1]} inputs, but "
            f"would get {width}. {_REMEDY}"
        )


def _through(stack: Stack, width: int) -> int:
    for layer in stack:
        if isinstance(layer, Dense):
            _require_inputs(layer.weight, width)
            width = len(layer.weight.value)
    return width


def image_output(encoder: ImageEncoder) -> tuple[int, int, int]:
    """Return the height, width and channels after an encoder's convolutions."""
    size, channels = encoder.shape[:2], encoder.shape[2]
    for layer in encoder.convolutions:
        if isinstance(layer, Convolution):
            _require_inputs(layer.weight, channels)
            size, channels = output_size(size, layer), len(layer.weight.value)
            if min(size) < 1:
                raise MisfitError(f"Images of {encoder.shape} are too small for it. {_REMEDY}")
    return *size, channels


def encoder_width(encoder: Encoder, width: int) -> int:
    """Return the number of features that an encoder makes of `width` inputs."""
    if isinstance(encoder, ImageEncoder):
        width = math.prod(image_output(encoder))
    elif isinstance(encoder, BranchedEncoder):
        width = sum(encoder_width(it.encoder, it.stop - it.start) for it in encoder.branches)
    return _through(encoder.layers, width)


def history_width(history: History, actions: tuple[ActionPart, ...]) -> int:
    """Return the number of columns that previous actions and rewards add to a memory's input."""
    each = 0
    for part in actions:
        is_coded = history.one_hot and not isinstance(part.space, spaces.Box)
        if is_coded and isinstance(part.distribution, Categorical):
            each += sum(part.distribution.sizes)
        else:
            each += math.prod(part.space.shape or ())
    return history.actions * each + history.rewards


def _through_trunk(trunk: Trunk, width: int, actions: tuple[ActionPart, ...]) -> int:
    width, memory = encoder_width(trunk.encoder, width), trunk.memory
    if memory is None:
        return width
    width += history_width(memory.history, actions)
    if isinstance(memory, Attention):
        return _through((memory.embedding,), width)
    _require_inputs(memory.input_weight, width)
    return int(memory.hidden_weight.value.shape[1])
