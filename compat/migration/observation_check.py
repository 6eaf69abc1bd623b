"""An observation as a policy takes it, or the reason why it is none of its space's."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from compat.errors import InputError
from compat.model.space_comparison import shown


def checked(observation: Any, space: gym.Space[Any]) -> Any:
    """A copy with arrays in place of lists. A Box's bounds are not enforced: envs overstep them."""
    try:
        return _conformed(observation, space, "the observation")
    except ValueError as error:
        raise InputError(f"Expected an observation from {shown(space)}, but {error}.") from None


def _conformed(value: Any, space: gym.Space[Any], place: str) -> Any:
    if isinstance(space, spaces.Dict):
        return _dict(value, space, place)
    if isinstance(space, spaces.Tuple):
        return _tuple(value, space, place)
    array = _numbers(value, space, place)
    if isinstance(space, spaces.Box):
        is_exact = isinstance(value, np.ndarray) and array.dtype.kind == "f"
        return _box(array, space, keep_precision=is_exact)
    _require_in_range(array, space, place)
    return array.astype(space.dtype)[()]


def _dict(value: Any, space: spaces.Dict, place: str) -> dict[Any, Any]:
    if not isinstance(value, Mapping):
        raise ValueError(f"{place} is a {type(value).__name__}, not a dict")
    missing = [f"lacks the key {key!r}" for key in space.spaces if key not in value]
    extra = [f"has the unknown key {key!r}" for key in value if key not in space.spaces]
    if missing or extra:
        raise ValueError(f"{place} {' and '.join(missing + extra)}")
    # The old API keeps an OrderedDict's order and sorts any other dict, so the kind must stay.
    kind = OrderedDict if isinstance(value, OrderedDict) else dict
    return kind((key, _conformed(value[key], space[key], f"{place}[{key!r}]")) for key in value)


def _tuple(value: Any, space: spaces.Tuple, place: str) -> tuple[Any, ...]:
    if not isinstance(value, tuple | list) and not (isinstance(value, np.ndarray) and value.ndim):
        raise ValueError(f"{place} is a {type(value).__name__}, not a tuple")
    if len(value) != len(space):
        raise ValueError(f"{place} has {len(value)} parts, not {len(space)}")
    return tuple(_conformed(value[it], part, f"{place}[{it}]") for it, part in enumerate(space))


def _numbers(value: Any, space: gym.Space[Any], place: str) -> np.ndarray:
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError):
        raise ValueError(f"{place} does not make an array of shape {space.shape}") from None
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{place} is a {type(value).__name__} that is not all numbers")
    if array.shape != space.shape:
        raise ValueError(f"{place} has the shape {array.shape}, not {space.shape}")
    if np.isnan(array).any():
        raise ValueError(f"{place} holds NaN")
    return array


def _box(array: np.ndarray, space: spaces.Box, *, keep_precision: bool) -> np.ndarray:
    """In the space's dtype, unless the filter would then see other numbers than the env gave."""
    with np.errstate(over="ignore", invalid="ignore"):
        cast = array.astype(space.dtype)
    if cast.dtype.kind == "f":
        return array.copy() if keep_precision else cast
    return cast if np.array_equal(cast, array) else array.astype(np.float32)


def _require_in_range(array: np.ndarray, space: gym.Space[Any], place: str) -> None:
    first, count = 0, 2  # a MultiBinary's
    if isinstance(space, spaces.Discrete):
        first, count = int(space.start), int(space.n)
    low, high = np.asarray(first), np.asarray(first + count - 1)
    if isinstance(space, spaces.MultiDiscrete):
        low, high = space.start, space.start + space.nvec - 1
    if ((array < low) | (array > high) | (array != np.floor(array))).any():
        span = f"from {low.tolist()} to {high.tolist()}"
        raise ValueError(f"{place} is {array.tolist()}, and must be whole, {span}")
