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
    """An array, with the saved names that it came from and how it was changed."""

    value: np.ndarray
    sources: tuple[str, ...]  #: the saved names
    #: "transposed" if its values changed places, "derived" if they are new.
    how: Literal["copied", "transposed", "derived"] = "copied"
    why: str = ""
    moves: tuple[Move, ...] = ()

    def moved(self, move: Move, why: str) -> Tensor:
        """Return the tensor rearranged by `move`, such as a transpose, and record why."""
        why = f"{self.why}; {why}" if self.why else why
        result = replace(self, value=move(self.value), why=why, moves=(*self.moves, move))
        return result if self.how == "derived" else replace(result, how="transposed")

    def follow(self, moment: np.ndarray) -> np.ndarray:
        """Apply this tensor's rearrangements to an optimizer moment of the saved shape."""
        for move in self.moves:
            moment = move(moment)
        return moment


Tensors = dict[str, Tensor]


def saved(weights: Mapping[str, np.ndarray]) -> Tensors:
    """Wrap a checkpoint's arrays as tensors, unchanged."""
    return {name: Tensor(np.asarray(value), (name,)) for name, value in weights.items()}


def derived(value: np.ndarray, parts: Iterable[Tensor], why: str) -> Tensor:
    """Wrap an array that was computed from the tensors `parts`, or from none."""
    sources = tuple(dict.fromkeys(name for part in parts for name in part.sources))
    return Tensor(np.asarray(value, np.float32), sources, "derived", why)


def is_under(name: str, prefix: str) -> bool:
    """Whether a state dict's key belongs to a submodule."""
    return name == prefix or name.startswith(prefix + ".")


def is_constant(name: str) -> bool:
    """Whether a state dict's key holds a value that training never changes."""
    return bool(_CONSTANTS.search(name))


def layers(tensors: Tensors, prefix: str) -> list[Tensor]:
    """Return the weights and biases of a submodule, in order."""
    return [t for name, t in tensors.items() if is_under(name, prefix) and _LAYER.search(name)]


def widths(stack: list[Tensor]) -> list[int]:
    """Return the number of outputs of each layer."""
    return [tensor.value.shape[0] for tensor in stack if tensor.value.ndim > 1]


def unused(stack: Iterable[Tensor], why: str) -> dict[str, str]:
    """Map the saved names behind these tensors to the reason why they are dropped."""
    return {name: why for tensor in stack for name in tensor.sources}


def listing(names: Iterable[str], most: int = 6) -> str:
    """Join names for a message, as in "a, b and 3 more"."""
    found = list(names)
    rest = f" and {len(found) - most} more" if len(found) > most else ""
    return ", ".join(found[:most]) + rest
