"""Observation and action spaces: making Gymnasium's from any other form, and looking inside them.

A space reaches us in three forms: as Gymnasium's, as the old `gym`'s, or as the inert `Space` that
`compat.reading` finds in a checkpoint without importing either. All other code uses the first.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from compat.errors import RefusedError

#: An observation space and an action space.
Pair = tuple[Space[Any], Space[Any]]
#: The keys and positions that lead to one leaf of a Dict or Tuple. Empty for any other space.
Place = tuple[str | int, ...]


class UnknownSpaceError(RefusedError):
    """A space is malformed, or of none of Gymnasium's six standard kinds."""


def is_space(value: Any) -> bool:
    """Whether this is a space, in any of the three forms."""
    return any(
        base.__name__ == "Space" and base.__module__.startswith(("gym", "compat."))
        for base in type(value).__mro__
    )


def parts(space: Space[Any] | None) -> dict[Any, Space[Any]]:
    """A Dict's spaces by key, or a Tuple's by position. Other spaces have none."""
    if isinstance(space, spaces.Dict):
        return dict(space.spaces)
    return dict(enumerate(space.spaces)) if isinstance(space, spaces.Tuple) else {}


def leaves(space: Space[Any], *, sort: bool = False) -> dict[Place, Space[Any]]:
    """The spaces that have no parts, by place: in the space's own order, or with sorted keys."""
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return {(): space}
    inner = parts(space)
    return {
        (key, *place): leaf
        for key in (sorted(inner) if sort else inner)
        for place, leaf in leaves(inner[key], sort=sort).items()
    }


def to_gymnasium(space: Any, *, keeps_own: bool = False) -> Any:
    """The same space in Gymnasium's classes. A Dict keeps its order.

    Args:
        space: In any form. It is known by its attributes, so that no old `gym` need be imported.
        keeps_own: Pass on as it is whatever is Gymnasium's already, even a Text or a subclass.

    Raises:
        UnknownSpaceError: If it, or a part of it, has no standard counterpart.
    """
    if keeps_own and isinstance(space, Space) and not isinstance(space, spaces.Dict | spaces.Tuple):
        return space
    members = _members(space)
    if isinstance(members, Mapping):
        pairs = members.items()
        return spaces.Dict([(key, to_gymnasium(it, keeps_own=keeps_own)) for key, it in pairs])
    if members is not None:
        return spaces.Tuple([to_gymnasium(member, keeps_own=keeps_own) for member in members])
    try:
        return _leaf(space)
    except (ValueError, TypeError, AssertionError, OverflowError) as error:
        raise UnknownSpaceError(f"Gymnasium cannot make this {_kind(space)}: {error}") from error


def _kind(space: Any) -> str:
    """The name of its class. One that was read from a file has that in `kind`."""
    return str(getattr(space, "kind", type(space).__name__))


def _members(space: Any) -> Any:
    """A Dict's parts as a mapping, a Tuple's as a sequence, and None for any other space."""
    if not hasattr(space, "children"):
        return None if _kind(space) == "OneOf" else getattr(space, "spaces", None)
    if _kind(space) == "Tuple":
        return list(space.children.values())
    return space.children if _kind(space) == "Dict" else None


def _leaf(space: Any) -> Space[Any]:
    low, high, nvec, n, shape, dtype = (
        getattr(space, name, None) for name in ("low", "high", "nvec", "n", "shape", "dtype")
    )
    start = np.asarray(getattr(space, "start", 0))
    if low is not None and high is not None:
        shape, dtype = np.shape(low) if shape is None else shape, np.dtype(dtype or np.float32)
        low, high = (np.broadcast_to(end, shape).astype(dtype) for end in (low, high))
        return spaces.Box(low, high, dtype=dtype.type)
    if nvec is not None:
        return spaces.MultiDiscrete(nvec, start=start if start.any() else None)
    if _kind(space) == "MultiBinary" or (n is not None and shape):
        sizes = [int(size) for size in np.ravel(shape or n or 0)]
        return spaces.MultiBinary(sizes[0] if len(sizes) == 1 else sizes)
    if n is not None:
        return spaces.Discrete(int(n), start=int(start))
    raise UnknownSpaceError(
        f"Expected one of Gymnasium's standard spaces, but found a {_kind(space)}."
    )
