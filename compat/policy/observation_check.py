"""Validating observations against their space, and converting them to arrays."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from compat.errors import InputError
from compat.spaces import leaf_at, leaves, nested, shown

#: The axes that come before each leaf's own: none for one observation, and one for a batch.
_Rows = tuple[int, ...]


def checked(observation: Any, space: gym.Space[Any]) -> Any:
    """Return a validated copy of an observation, with arrays in place of lists.

    A Box's bounds are not enforced, since many envs overstep them.
    """
    if _is_ready(observation, space, ()):
        return observation.copy()
    try:
        return _conformed(observation, space, "the observation", ())
    except ValueError as error:
        raise InputError(f"Expected an observation from {shown(space)}, but {error}.") from None


def checked_batch(observations: Any, space: gym.Space[Any]) -> tuple[Any, int]:
    """Return validated observations as one batch, and their number.

    They come as a sequence, or already batched: one array for each leaf, nested like the space.
    """
    try:
        if not _is_batched(observations, space):
            return _stacked(observations, space), len(observations)
        count = _row_count(observations)
        return _conformed(observations, space, "the batch", (count,)), count
    except ValueError as error:
        raise InputError(
            f"Expected a batch of observations from {shown(space)}, but {error}."
        ) from None


def _is_ready(value: Any, space: gym.Space[Any], rows: _Rows) -> bool:
    """Whether a value is already an array of its Box's dtype and shape. This is the fast path."""
    return (
        type(value) is np.ndarray
        and type(space) is spaces.Box
        and value.dtype == space.dtype
        and value.shape == rows + space.shape
        and not (value.dtype.kind == "f" and np.count_nonzero(np.isnan(value)))
    )


def _is_batched(value: Any, space: gym.Space[Any]) -> bool:
    if isinstance(space, spaces.Dict):
        return isinstance(value, Mapping)
    if isinstance(space, spaces.Tuple):
        is_alike = isinstance(value, tuple) and len(value) == len(space)
        return is_alike and all(map(_is_batched, value, space))
    return hasattr(value, "__array__") and getattr(value, "dtype", None) != np.dtype(object)


def _row_count(batch: Any) -> int:
    """Return the length of the batch's first leaf."""
    while isinstance(batch, Mapping | tuple) and batch:
        batch = next(iter(batch.values() if isinstance(batch, Mapping) else batch))
    try:
        count = len(batch)
    except TypeError:
        raise ValueError("it has no batch axis") from None
    if count == 0:
        raise ValueError("it is empty")
    return count


def _stacked(observations: Any, space: gym.Space[Any]) -> Any:
    if not isinstance(observations, Sequence | np.ndarray) or not np.iterable(observations):
        raise ValueError(f"it is a {type(observations).__name__}, not a sequence")
    if len(observations) == 0:
        raise ValueError("it is empty")
    rows = [_conformed(it, space, f"row {at}", ()) for at, it in enumerate(observations)]
    columns = {place: np.array([leaf_at(row, place) for row in rows]) for place in leaves(space)}
    return nested(space, columns)


def _conformed(value: Any, space: gym.Space[Any], place: str, rows: _Rows) -> Any:
    if _is_ready(value, space, rows):
        return value if rows else value.copy()
    if isinstance(space, spaces.Discrete) and not rows and _is_choice(value, space):
        return np.dtype(space.dtype).type(value)
    if isinstance(space, spaces.Dict):
        return _dict(value, space, place, rows)
    if isinstance(space, spaces.Tuple):
        return _tuple(value, space, place, rows)
    array = _numbers(value, rows + (space.shape or ()), place)
    if isinstance(space, spaces.Box):
        is_exact = isinstance(value, np.ndarray) and array.dtype.kind == "f"
        return _box(array, space, keep_precision=is_exact)
    _require_in_range(array, space, place, rows)
    return array.astype(space.dtype)[()]


def _is_choice(value: Any, space: spaces.Discrete) -> bool:
    return isinstance(value, int | np.integer) and 0 <= int(value) - int(space.start) < int(space.n)


def _dict(value: Any, space: spaces.Dict, place: str, rows: _Rows) -> dict[Any, Any]:
    if not isinstance(value, Mapping):
        raise ValueError(f"{place} is a {type(value).__name__}, not a dict")
    missing = [f"lacks the key {key!r}" for key in space.spaces if key not in value]
    extra = [f"has the unknown key {key!r}" for key in value if key not in space.spaces]
    if missing or extra:
        raise ValueError(f"{place} {' and '.join(missing + extra)}")
    # The old API keeps an OrderedDict's order and sorts any other dict, so the kind must stay.
    kind = OrderedDict if isinstance(value, OrderedDict) else dict
    return kind(
        (key, _conformed(value[key], space[key], f"{place}[{key!r}]", rows)) for key in value
    )


def _tuple(value: Any, space: spaces.Tuple, place: str, rows: _Rows) -> tuple[Any, ...]:
    if not isinstance(value, tuple | list) and not (isinstance(value, np.ndarray) and value.ndim):
        raise ValueError(f"{place} is a {type(value).__name__}, not a tuple")
    if len(value) != len(space):
        raise ValueError(f"{place} has {len(value)} parts, not {len(space)}")
    return tuple(_conformed(value[at], it, f"{place}[{at}]", rows) for at, it in enumerate(space))


def _numbers(value: Any, shape: tuple[int, ...], place: str) -> np.ndarray:
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError):
        raise ValueError(f"{place} does not make an array of shape {shape}") from None
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{place} is a {type(value).__name__} that is not all numbers")
    if array.shape != shape:
        raise ValueError(f"{place} has the shape {array.shape}, not {shape}")
    if np.isnan(array).any():
        raise ValueError(f"{place} holds NaN")
    return array


def _box(array: np.ndarray, space: spaces.Box, *, keep_precision: bool) -> np.ndarray:
    """Cast to the Box's dtype, unless that would change the numbers that the filter sees."""
    with np.errstate(over="ignore", invalid="ignore"):
        cast = array.astype(space.dtype)
    if cast.dtype.kind == "f":
        return array.copy() if keep_precision else cast
    return cast if np.array_equal(cast, array) else array.astype(np.float32)


def _require_in_range(array: np.ndarray, space: gym.Space[Any], place: str, rows: _Rows) -> None:
    first, count = 0, 2  # a MultiBinary's
    if isinstance(space, spaces.Discrete):
        first, count = int(space.start), int(space.n)
    low, high = np.asarray(first), np.asarray(first + count - 1)
    if isinstance(space, spaces.MultiDiscrete):
        low, high = space.start, space.start + space.nvec - 1
    wrong = (array < low) | (array > high) | (array != np.floor(array))
    if not wrong.any():
        return
    if rows:
        row = np.argwhere(wrong)[0][0]
        array, place = array[row], f"row {row} of {place}"
    span = f"from {low.tolist()} to {high.tolist()}"
    raise ValueError(f"{place} is {array.tolist()}, and must be whole, {span}")
