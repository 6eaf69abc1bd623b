"""Observation and action spaces: converting to Gymnasium's, walking nested ones, comparing.

A space reaches us in three forms: as Gymnasium's, as the old `gym`'s, or as the inert `Space` that
`compat.reading` finds in a checkpoint without importing either. All other code uses the first.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from compat.errors import RefusedError

#: An observation space and an action space.
Pair = tuple[Space[Any], Space[Any]]
#: The keys and positions that lead to one leaf of a Dict or Tuple. Empty for any other space.
Place = tuple[str | int, ...]

#: Compares two spaces that have no parts, and names what differs.
_LeafTest = Callable[[Space[Any], Space[Any]], str | None]

#: Envs write "unbounded" as infinity or as float32's largest number, and people round that.
_UNBOUNDED = 1e38
#: How far a bound that was typed with fewer decimals may be from the real one, as a share of it.
_ROUNDING = 0.015


class UnknownSpaceError(RefusedError):
    """A space is malformed, or of none of Gymnasium's six standard kinds."""


def is_space(value: Any) -> bool:
    """Whether this is a space, in any of the three forms."""
    return any(
        base.__name__ == "Space" and base.__module__.startswith(("gym", "compat."))
        for base in type(value).__mro__
    )


def parts(space: Space[Any] | None) -> dict[Any, Space[Any]]:
    """Return a Dict's subspaces by key or a Tuple's by position, and {} for any other space."""
    if isinstance(space, spaces.Dict):
        return dict(space.spaces)
    return dict(enumerate(space.spaces)) if isinstance(space, spaces.Tuple) else {}


def leaves(space: Space[Any], *, sort: bool = False) -> dict[Place, Space[Any]]:
    """Return the innermost spaces by their place, in the space's order or with sorted keys."""
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return {(): space}
    inner = parts(space)
    return {
        (key, *place): leaf
        for key in (sorted(inner) if sort else inner)
        for place, leaf in leaves(inner[key], sort=sort).items()
    }


def leaf_at(value: Any, place: Place) -> Any:
    """Return the part of a nested value that is at `place`."""
    for key in place:
        value = value[key]
    return value


def nested(space: Space[Any], values: Mapping[Place, Any], place: Place = ()) -> Any:
    """Put the values of a space's leaves together, in dicts and tuples as the space has them."""
    if isinstance(space, spaces.Dict):
        return {key: nested(part, values, (*place, key)) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(nested(part, values, (*place, at)) for at, part in enumerate(space.spaces))
    return values[place]


def to_gymnasium(space: Any, *, keeps_own: bool = False) -> Any:
    """Convert a space to Gymnasium's classes. A Dict keeps its order.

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
    """Return the name of a space's class. A space read from a file has it in `kind`."""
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


def difference(one: Space[Any], other: Space[Any]) -> str | None:
    """Say how `other` differs from `one`, as in "its bounds". None if they are the same."""
    return _compare(one, other, _other_values, ordered=True)


def misfit(trained: Space[Any], other: Space[Any]) -> str | None:
    """Say why a network for `trained` cannot take `other`, or return None if it can.

    Bounds, dtypes and the order of keys may differ.
    """
    return _compare(trained, other, _other_layout, ordered=False)


def rescaling(trained: Space[Any], other: Space[Any]) -> str | None:
    """Say why a network's output would scale to a different action in `other`, or return None."""
    return _compare(trained, other, _other_values, ordered=False)


def shown(space: Space[Any]) -> str:
    """Format a space on one line."""
    return " ".join(str(space).split())


def _compare(one: Space[Any], other: Space[Any], test: _LeafTest, *, ordered: bool) -> str | None:
    if is_preprocessed(one, other):
        return None
    if not (isinstance(one, type(other)) or isinstance(other, type(one))):
        return "its type"
    ours, theirs = parts(one), parts(other)
    if not ours and not theirs:
        return test(one, other)
    if ours.keys() != theirs.keys():
        return "its keys" if isinstance(one, spaces.Dict) else "its length"
    if ordered and list(ours) != list(theirs):
        return "the order of its keys"
    for key in ours:
        if why := _compare(ours[key], theirs[key], test, ordered=ordered):
            return f"{why}, under {key!r}"
    return None


def is_preprocessed(saved: Space[Any], other: Space[Any]) -> bool:
    """Whether `saved` is the Box that the old API's preprocessor made from `other`.

    For MultiBinary observations and Atari's RAM, that Box is all that Ray saved.
    """
    is_ram = other.shape == (128,) and other.dtype == np.uint8
    is_made = is_ram or isinstance(other, spaces.MultiBinary)
    return is_made and saved == spaces.Box(-1, 1, other.shape)


def _other_layout(one: Space[Any], other: Space[Any]) -> str | None:
    if one.shape != other.shape:
        return "its shape"
    for name, what in (("n", "its size"), ("nvec", "its sizes"), ("start", "its start")):
        if not np.array_equal(np.ravel(getattr(one, name, 0)), np.ravel(getattr(other, name, 0))):
            return what
    return None


def _other_values(one: Space[Any], other: Space[Any]) -> str | None:
    if why := _other_layout(one, other):
        return why
    if not (isinstance(one, spaces.Box) and isinstance(other, spaces.Box)):
        return None
    if (np.dtype(one.dtype).kind == "f") != (np.dtype(other.dtype).kind == "f"):
        return "its dtype"
    if not (_same_bound(one.low, other.low) and _same_bound(one.high, other.high)):
        return "its bounds"
    return None


def _same_bound(saved: np.ndarray, given: np.ndarray) -> bool:
    """Whether each given number is the saved one, perhaps rounded or cut to fewer decimals."""
    real, typed = (np.clip(it.astype(float), -_UNBOUNDED, _UNBOUNDED) for it in (saved, given))
    same = np.isclose(typed, real, rtol=1e-6, atol=0)
    if same.all():
        return True
    for decimals in range(8):
        for shorten in (np.round, np.trunc):
            short = shorten(real * 10**decimals) / 10**decimals
            same |= np.isclose(typed, short, rtol=1e-6, atol=0)
    return bool((same & np.isclose(typed, real, rtol=_ROUNDING, atol=0)).all())
