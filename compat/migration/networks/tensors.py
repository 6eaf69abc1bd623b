"""Tensors that remember where they came from, and the accounting that places them.

A mapping never handles bare arrays. It rearranges `Tensor`s, so that the report can say what
became of each saved array and an optimizer's moments can follow their parameter.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from compat.migration.errors import MisfitError

#: A `log_std_clip_param` that never clips. Infinity would turn to NaN in a target network's update.
NO_CLIP = 2.0**40

Move = Callable[[np.ndarray], np.ndarray]

#: Values that a network works out from its config. They are not learned, and not always saved.
_CONSTANTS = re.compile(r"(log_std_clip_param_const|inverse_freq|target_entropy)$")
_LAYER = re.compile(r"\.(weight|bias)(_[ih]h_l\d+)?$")


@dataclass(frozen=True, eq=False)
class Tensor:
    """An array on its way from a checkpoint to a network."""

    value: np.ndarray
    sources: tuple[str, ...]  #: the saved names
    how: str = "copied"  #: "transposed" if its values changed places, "derived" if they are new
    why: str = ""
    moves: tuple[Move, ...] = ()

    def moved(self, move: Move, why: str) -> Tensor:
        """The same values in other places."""
        how = "derived" if self.how == "derived" else "transposed"
        why = f"{self.why}; {why}" if self.why else why
        return replace(self, value=move(self.value), how=how, why=why, moves=(*self.moves, move))

    def follow(self, moment: np.ndarray) -> np.ndarray:
        """Lay out an array that has the saved tensor's shape as this tensor is laid out."""
        for move in self.moves:
            moment = move(moment)
        return moment


Tensors = dict[str, Tensor]


def saved(weights: Mapping[str, np.ndarray]) -> Tensors:
    """A checkpoint's arrays, as they are."""
    return {name: Tensor(np.asarray(value), (name,)) for name, value in weights.items()}


def derived(value: np.ndarray, parts: Iterable[Tensor], why: str) -> Tensor:
    """A tensor that was computed from saved ones, or from none."""
    sources = tuple(dict.fromkeys(name for part in parts for name in part.sources))
    return Tensor(np.asarray(value, np.float32), sources, "derived", why)


def is_under(name: str, prefix: str) -> bool:
    """Whether a state dict's key belongs to a submodule."""
    return name == prefix or name.startswith(prefix + ".")


def is_constant(name: str) -> bool:
    """Whether a state dict's key holds a value that training never changes."""
    return bool(_CONSTANTS.search(name))


def layers(tensors: Tensors, prefix: str) -> list[Tensor]:
    """The weights and biases of a submodule, in order."""
    return [t for name, t in tensors.items() if is_under(name, prefix) and _LAYER.search(name)]


def widths(stack: list[Tensor]) -> list[int]:
    """The number of outputs of each layer."""
    return [tensor.value.shape[0] for tensor in stack if tensor.value.ndim > 1]


def unused(stack: Iterable[Tensor], why: str) -> dict[str, str]:
    """Entries for `Network.dropped`."""
    return {name: why for tensor in stack for name in tensor.sources}


def listing(names: Iterable[str], most: int = 6) -> str:
    """Names for a message."""
    found = list(names)
    rest = f" and {len(found) - most} more" if len(found) > most else ""
    return ", ".join(found[:most]) + rest


@dataclass(frozen=True, eq=False)
class Network:
    """How to build one policy's network in the installed Ray, and what to put in it."""

    #: The new API's model config, or the old API's config keys, where the weights settle them.
    config: dict[str, Any]
    #: By submodule or by full name: the tensors that fill it, in the order of its state dict.
    parts: dict[str, list[Tensor]]
    dropped: dict[str, str] = field(default_factory=dict)  #: saved name: why it has no place
    #: A pattern for the target's tensors that have no effect on any output. They become zero.
    spare: str | None = None
    #: The target's tensors that were never saved, and that the config gives their values.
    from_config: tuple[str, ...] = ()
    module_class: type | None = None
    catalog_class: type | None = None

    def with_parts(self, parts: Mapping[str, list[Tensor]]) -> Network:
        """The same, with these parts added or replaced."""
        return replace(self, parts={**self.parts, **parts})


def fill(network: Network, state: Mapping[str, np.ndarray], saved_names: Iterable[str]) -> Tensors:
    """Give every key of a new network's `state` its tensor, or refuse.

    Ray's own `set_state` passes over missing and unexpected keys. This leaves none of either.
    """
    queues = {prefix: list(stack) for prefix, stack in network.parts.items()}
    placed: Tensors = {}
    missing = []
    for name, start in state.items():
        tensor = _next_for(name, start, queues, network)
        if tensor is None:
            missing.append(name)
        else:
            placed[name] = _fitted(tensor, name, start)
    used = {source for tensor in placed.values() for source in tensor.sources}
    homeless = [name for name in saved_names if name not in used and name not in network.dropped]
    if missing or homeless:
        raise MisfitError(_misfit(missing, homeless))
    return placed


def _next_for(
    name: str, start: np.ndarray, queues: dict[str, list[Tensor]], network: Network
) -> Tensor | None:
    if (is_constant(name) or name in network.from_config) and name not in queues:
        return derived(start, [], "a value that the config settles")
    owner = max((prefix for prefix in queues if is_under(name, prefix)), key=len, default=None)
    if owner is not None and queues[owner]:
        return queues[owner].pop(0)
    if network.spare and re.search(network.spare, name):
        return derived(np.zeros_like(start), [], "no output depends on it, so it is zero")
    return None


def _fitted(tensor: Tensor, name: str, start: np.ndarray) -> Tensor:
    if tensor.value.shape != start.shape:
        raise MisfitError(
            f"The saved {listing(tensor.sources)} gives shape {tensor.value.shape}, but the "
            f"network's {name} has shape {start.shape}. The spaces or the config are not those "
            "that it was trained with: give the right ones with --spaces, --env or --config."
        )
    return tensor


def _misfit(missing: list[str], homeless: list[str]) -> str:
    sentences = ["The saved weights do not fit the network that the config describes."]
    if missing:
        sentences.append(f"Nothing was saved for {listing(missing)}.")
    if homeless:
        sentences.append(f"There is no place for {listing(homeless)}.")
    sentences.append(
        "If the network is your own, name it with --import or --set custom_model=MODULE:NAME "
        "(module_class on the new API)."
    )
    return " ".join(sentences)
