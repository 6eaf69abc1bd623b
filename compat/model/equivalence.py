"""Comparing the policy models that different releases would make of one checkpoint."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from compat.model.policy_model import OutputStep
from compat.model.tensors import Tensor

#: No greedy action depends on these.
_BESIDE_ACTING = ("value", "log_std_range", "log_std_limit")
#: Well below what a probe tolerates. The filter's two epsilons are mostly this close.
_TOLERANCE = 2e-5


def alike(one: Any, other: Any, *, wholly: bool = False) -> bool:
    """Whether two parts of a model give the same greedy actions, or `wholly` the same outputs."""
    same = partial(alike, wholly=wholly)
    if type(one) is not type(other):
        return False
    if isinstance(one, Tensor):
        return same(one.value, other.value)
    if isinstance(one, np.ndarray):
        is_same = one is other or np.array_equal(one, other)
        return is_same or (one.shape == other.shape and np.allclose(one, other, _TOLERANCE, 0))
    if isinstance(one, tuple):
        return len(one) == len(other) and all(map(same, one, other))
    if is_dataclass(one):
        names = [it.name for it in fields(one) if wholly or not _is_beside_acting(one, it.name)]
        return all(same(_part(one, name), _part(other, name)) for name in names)
    return bool(one == other)


def series_alike(decodings: Mapping[str, Any]) -> list[list[str]]:
    """Group consecutive releases whose decodings give the same greedy actions."""
    series: list[list[str]] = []
    for ray, decoding in decodings.items():
        if not series or not alike(decodings[series[-1][0]], decoding):
            series.append([])
        series[-1].append(ray)
    return series


def _is_beside_acting(part: Any, name: str) -> bool:
    return name in _BESIDE_ACTING and not hasattr(part, "advantage")  # A Q head's value counts.


def _part(whole: Any, name: str) -> Any:
    """Return a field to compare. For a Box from -1 to 1, unsquashing counts as clipping."""
    part = getattr(whole, name)
    if name == "steps" and part and _is_unit(whole.space):
        return (OutputStep.CLIP,)
    return part


def _is_unit(space: gym.Space[Any]) -> bool:
    if not isinstance(space, gym.spaces.Box) or np.dtype(space.dtype).kind != "f":
        return False
    return bool((space.low == -1).all() and (space.high == 1).all())
