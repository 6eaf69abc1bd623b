"""Tensors that remember where they came from.

Nothing handles a checkpoint's bare arrays. It rearranges `Tensor`s, so that a report can say what
became of each saved array, and an optimizer's moments can follow their parameter.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

Move = Callable[[np.ndarray], np.ndarray]

#: Values that a network works out from its config. They are not learned, and not always saved.
_CONSTANTS = re.compile(r"(log_std_clip_param_const|inverse_freq|target_entropy)$")
_LAYER = re.compile(r"\.(weight|bias)(_[ih]h_l\d+)?$")


@dataclass(frozen=True, eq=False)
class Tensor:
    """An array on its way from a checkpoint to a network."""

    value: np.ndarray
    sources: tuple[str, ...]  #: the saved names
    #: "transposed" if its values changed places, "derived" if they are new.
    how: Literal["copied", "transposed", "derived"] = "copied"
    why: str = ""
    moves: tuple[Move, ...] = ()

    def moved(self, move: Move, why: str) -> Tensor:
        """The same values in other places."""
        why = f"{self.why}; {why}" if self.why else why
        result = replace(self, value=move(self.value), why=why, moves=(*self.moves, move))
        return result if self.how == "derived" else replace(result, how="transposed")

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
    """The saved names behind these tensors, each with the reason why nothing needs it."""
    return {name: why for tensor in stack for name in tensor.sources}


def listing(names: Iterable[str], most: int = 6) -> str:
    """Names for a message."""
    found = list(names)
    rest = f" and {len(found) - most} more" if len(found) > most else ""
    return ", ".join(found[:most]) + rest
