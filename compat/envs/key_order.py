"""The order of a Dict observation's keys, on which RLlib's old API depends.

It flattens an `OrderedDict` in its own order and any other dict in sorted order, and pairs the
values with the space's parts by position. If the orders differ it crashes, or swaps the values.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterator, Mapping
from enum import StrEnum
from typing import Any

from gymnasium import spaces

from compat.envs.values import Path


class KeyOrder(StrEnum):
    """What an adapter makes the old API see. Checkpoints store the values."""

    SPACE = "space"  #: the right order, for a new agent
    ENV = "env"  #: what the env alone would give, which is what a trained agent has learnt
    SORTED = "sorted"  #: for checkpoints that were written before there was a choice


def misordered(value: Any, space: Any, path: Path = ()) -> Iterator[tuple[Path, list, list]]:
    """Each dict that the old API would misread: its place, the order read, and the space's."""
    if isinstance(space, spaces.Dict):
        declared = list(space.spaces)
        read = list(value) if isinstance(value, OrderedDict) else _sorted(declared)
        if read != declared:
            yield path, read, declared
        for key in declared:
            yield from misordered(value[key], space[key], (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, part in enumerate(space):
            yield from misordered(value[index], part, (*path, index))


def _sorted(keys: list[Any]) -> list[Any]:
    try:
        return sorted(keys)
    except TypeError:  # Gymnasium, too, leaves keys of mixed types as they come.
        return keys


def ordered_like(value: Any, model: Any) -> Any:
    """Reorder a conformed value's dicts like `model`: its space, or the env's own observation."""
    if isinstance(value, dict) and isinstance(model, Mapping):
        parts = {key: ordered_like(value[key], model[key]) for key in model}
        is_unsorted_space = isinstance(model, spaces.Dict) and list(parts) != _sorted(list(parts))
        return OrderedDict(parts) if is_unsorted_space or isinstance(model, OrderedDict) else parts
    if isinstance(value, tuple):
        return tuple(map(ordered_like, value, model))
    return value
