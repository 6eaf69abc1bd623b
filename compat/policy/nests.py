"""Dict and Tuple spaces, and their values, as leaves that each have a place."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from gymnasium import Space, spaces

if TYPE_CHECKING:
    from compat.model.policy_model import Place


def leaves(space: Space[Any], place: Place = ()) -> Iterator[tuple[Place, Space[Any]]]:
    """Each space inside `space` that has no parts, in the space's own order."""
    if isinstance(space, spaces.Dict):
        for key, part in space.spaces.items():
            yield from leaves(part, (*place, key))
    elif isinstance(space, spaces.Tuple):
        for position, part in enumerate(space.spaces):
            yield from leaves(part, (*place, position))
    else:
        yield place, space


def leaf_at(value: Any, place: Place) -> Any:
    """The part of a nested value that is at `place`."""
    for key in place:
        value = value[key]
    return value


def nested(space: Space[Any], values: Mapping[Place, Any], place: Place = ()) -> Any:
    """The leaves' values, in dicts and tuples as `space` has them."""
    if isinstance(space, spaces.Dict):
        return {key: nested(part, values, (*place, key)) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(nested(part, values, (*place, at)) for at, part in enumerate(space.spaces))
    return values[place]


def tensor_name(root: str, place: Place) -> str:
    """What a graph calls a leaf: `obs`, `obs/position` or `obs/sensors/0`."""
    return "/".join([root, *map(str, place)])
