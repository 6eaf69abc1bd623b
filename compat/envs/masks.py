"""Finding an env's action mask: in its observation, in its info, or from `action_masks()`.

A value counts as a mask only if it holds zeros and ones in a shape that fits the action space.
Masks come back in the form that Gymnasium's `Space.sample` takes, or as None.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv

from compat.envs.layers import Adapter, attributes, layers, parameters, peek
from compat.envs.native import Native, as_info
from compat.envs.values import as_array, take

_METHOD = "action_masks"
_KEYS = ("action_mask", "action_masks", "valid_avail_actions_mask")
#: These often mean something else, so they count only where there is no other mask.
_VAGUE_KEYS = ("avail_actions", "mask")


def masks_in(info: Mapping[Any, Any]) -> dict[Any, Any]:
    """The entries of an info that may be a mask."""
    return {key: info[key] for key in (*_KEYS, *_VAGUE_KEYS) if key in info}


def _flags(value: Any, size: int) -> np.ndarray | None:
    """Return a value as the mask of one choice among `size`, or None if it is no such mask."""
    try:
        array = np.atleast_1d(as_array(value).squeeze())
    except (TypeError, ValueError):
        return None
    if array.shape != (size,) or array.dtype.kind not in "biuf" or not np.isin(array, (0, 1)).all():
        return None
    # With no legal action, as at an episode's end, one is as good as another.
    return array.astype(np.int8) if array.any() else np.ones(size, np.int8)


def _items(value: Any) -> list[Any]:
    """The items along a value's first axis, if it has one."""
    if isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0:
        return list(value)
    return []


def _nested_flags(value: Any, sizes: np.ndarray) -> Any:
    """A MultiDiscrete's mask, from an item for each choice or from all of them end to end."""
    if sizes.ndim == 0:
        return _flags(value, int(sizes))
    items = _items(value)
    if len(items) == 1 < len(sizes):  # a batch axis
        items = _items(items[0])
    if len(items) == sizes.sum() != len(sizes):
        ends = np.cumsum([size.sum() for size in sizes])
        items = [items[end - size.sum() : end] for size, end in zip(sizes, ends, strict=True)]
    if len(items) != len(sizes):
        return None
    masks = tuple(map(_nested_flags, items, sizes))
    return None if any(mask is None for mask in masks) else masks


def _fitted(value: Any, space: Any) -> Any:
    if isinstance(space, spaces.Discrete):
        return _flags(value, int(space.n))
    if isinstance(space, spaces.MultiDiscrete):
        return _nested_flags(value, space.nvec)
    if isinstance(space, spaces.Dict) and isinstance(value, Mapping):
        by_key = {key: _fitted(value.get(key), part) for key, part in space.items()}
        return by_key if any(mask is not None for mask in by_key.values()) else None
    if isinstance(space, spaces.Tuple) and len(_items(value)) == len(space):
        masks = tuple(map(_fitted, value, space))
        return masks if any(mask is not None for mask in masks) else None
    return None


def _first_fit(values: Iterable[Any], space: Any) -> Any:
    masks = (_fitted(value, space) for value in values if value is not None)
    return next((mask for mask in masks if mask is not None), None)


def _search(observation: Any, key: str) -> Any:
    """The value under a key, at any depth of an observation."""
    if isinstance(observation, Mapping):
        if key in observation:
            return observation[key]
        observation = tuple(observation.values())
    if not isinstance(observation, tuple):
        return None
    found = (_search(part, key) for part in observation)
    return next((value for value in found if value is not None), None)


def _candidates(
    in_observation: Callable[[str], Any], in_info: Callable[[str], Any], ask: Callable[[], Any]
) -> Iterator[Any]:
    """Yield possible masks, likeliest first. The info comes late, as it may be a past episode's."""
    yield from map(in_observation, _KEYS)
    yield ask()
    yield from map(in_info, _KEYS)
    yield from map(in_observation, _VAGUE_KEYS)
    yield from map(in_info, _VAGUE_KEYS)


def _column(batch: Any, rows: int, look_up: Callable[[Any, str], Any], key: str) -> Any:
    """A key's values for all rows, whether the batch is a dict of arrays or a list of dicts."""
    is_by_row = isinstance(batch, list | tuple) or getattr(batch, "dtype", None) == np.dtype(object)
    if not is_by_row or len(batch) != rows:
        return look_up(batch, key)
    values = [look_up(row, key) for row in batch]
    return values if any(value is not None for value in values) else None


def _in_info(info: Any, key: str) -> Any:
    return info.get(key) if isinstance(info, Mapping) else None


def _of_row(column: Any, row: int, rows: int) -> Iterator[Any]:
    """Yield one row's part of a column. A tuple may be by row or by choice, so try both."""
    with suppress(TypeError, IndexError):
        if isinstance(column, Mapping | tuple):
            yield take(column, row)
    with suppress(TypeError):
        if not isinstance(column, Mapping) and len(column) == rows:
            yield column[row]


def _all_layers(env: Any) -> list[Any]:
    stack = layers(env)
    return stack + _all_layers(stack[-1].native) if isinstance(stack[-1], Adapter) else stack


def _call(env: Any, *arguments: Any) -> Any:
    """Call `action_masks`. On an old vector env it is a list of the rows' methods."""
    method = getattr(env, _METHOD)
    if isinstance(method, list) and callable(method[0]):
        return [of_row() for of_row in method]
    if not callable(method):
        return method
    return method(*arguments[: len(parameters(method))])


def _call_in_workers(env: AsyncVectorEnv) -> list[Any]:
    return list(env.call(_METHOD))


def _call_each(methods: list[Callable[..., Any] | None]) -> list[Any]:
    return [method and method() for method in methods]


def _method_of(env: Any, rows: int | None) -> Callable[..., Any] | None:
    """Find `action_masks` on the env, inside its wrappers or on its rows, as one function."""
    for layer in _all_layers(env):
        if peek(layer, _METHOD) is not None:
            return partial(_call, layer)
        # A worker that is asked for a method that it lacks dies.
        if isinstance(layer, AsyncVectorEnv) and all(layer.call("has_wrapper_attr", _METHOD)):
            return partial(_call_in_workers, layer)
        for members in attributes(layer).values() if rows else ():
            is_by_row = isinstance(members, list | tuple) and len(members) == rows
            if is_by_row and hasattr(type(members[0]), "step"):
                methods = [_method_of(member, None) for member in members]
                if any(methods):
                    return partial(_call_each, methods)
    return None


class Masks:
    """Reads the masks of one env from what it last returned."""

    def __init__(self, native: Native) -> None:
        self._native = native
        self._space = native.dialect.action_space

    @cached_property
    def _method(self) -> Callable[..., Any] | None:
        dialect = self._native.dialect
        return _method_of(self._native.env, dialect.rows if dialect.vector else None)

    def _ask(self, *arguments: Any) -> Any:
        # The method is optional, so an env is not refused for one that is abstract or broken.
        with suppress(Exception):
            return self._method and self._native.stream.call(self._method, *arguments)
        return None

    @cached_property
    def _layers(self) -> list[Any]:
        return _all_layers(self._native.env)

    def _whole_info(self, info: Any) -> dict[Any, Any]:
        """Return the info, with any that a `Translation` could not pass on from reset."""
        whole: dict[Any, Any] = {}
        for layer in self._layers:
            whole |= attributes(layer).get("withheld_info", {})
        return whole | as_info(info)

    def single(self, observation: Any, info: Any) -> Any:
        """The mask of an env with one agent and one row."""
        found = _candidates(partial(_search, observation), self._whole_info(info).get, self._ask)
        return _first_fit(found, self._space)

    def of_agent(self, agent: Any, observation: Any, infos: Any) -> Any:
        """One agent's mask, from its own observation and all agents' infos."""
        infos = self._whole_info(infos)

        def own(value: Any) -> Any:
            return value.get(agent, value) if isinstance(value, Mapping) else value

        def in_info(key: str) -> Any:
            return as_info(infos.get(agent)).get(key, own(infos.get(key)))

        found = _candidates(partial(_search, observation), in_info, lambda: own(self._ask(agent)))
        return _first_fit(found, self._space[agent])

    def by_row(self, observations: Any, infos: Any) -> dict[int, Any]:
        """The masks of those rows of a batch that have one."""
        rows = self._native.dialect.rows or 1
        found = _candidates(
            partial(_column, observations, rows, _search),
            partial(_column, infos, rows, _in_info),
            self._ask,
        )
        columns = [column for column in found if column is not None]
        masks = {}
        for row in range(rows) if columns else ():
            values = (value for column in columns for value in _of_row(column, row, rows))
            if (mask := _first_fit(values, self._space)) is not None:
                masks[row] = mask
        return masks
