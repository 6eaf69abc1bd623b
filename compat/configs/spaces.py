"""Spaces that were read from a file, or that belong to the old gym, as Gymnasium's."""

from __future__ import annotations

from typing import Any

import numpy as np

from compat.configs.expressions import Call, Named
from compat.errors import RefusedError
from compat.reading import Space


def is_space(value: Any) -> bool:
    """Whether this is a space of gym or Gymnasium, live or read."""
    return isinstance(value, Space) or any(
        base.__name__ == "Space" and base.__module__.startswith("gym")
        for base in type(value).__mro__
    )


def _bound(values: Any, shape: tuple[int, ...], dtype: str) -> Any:
    values = np.broadcast_to(values, shape)
    if values.size and (values == values.flat[0]).all():
        return values.flat[0].item()
    return values.astype(dtype)


def _make(kind: str, *args: Any, **kwargs: Any) -> Call:
    return Call(Named("gymnasium.spaces", kind), args, kwargs)


def space_expression(space: Any) -> Call:
    """The call that makes the same space with Gymnasium."""
    read = isinstance(space, Space)
    kind = space.kind if read else type(space).__name__
    if kind in ("Dict", "Tuple"):
        members = space.children if read else space.spaces
        pairs = members.items() if isinstance(members, dict) else enumerate(members)
        made = [(key, space_expression(member)) for key, member in pairs]
        return _make(kind, made if kind == "Dict" else [member for _, member in made])
    if kind == "Box":
        shape = tuple(map(int, space.shape if space.shape is not None else np.shape(space.low)))
        dtype = np.dtype(space.dtype or "float32").name
        low, high = (_bound(end, shape, dtype) for end in (space.low, space.high))
        return _make(kind, low, high, shape, dtype)
    start = np.asarray(getattr(space, "start", 0))
    offset = {"start": start.tolist()} if start.any() else {}
    if kind == "Discrete":
        return _make(kind, int(space.n), **offset)
    if kind == "MultiDiscrete":
        return _make(kind, np.asarray(space.nvec).tolist(), **offset)
    if kind == "MultiBinary":
        shape = tuple(map(int, space.shape or (space.n,)))
        return _make(kind, shape[0] if len(shape) == 1 else shape)
    raise RefusedError(f"Expected one of Gymnasium's standard spaces, but found a {kind}.")


def to_gymnasium(space: Any) -> Any:
    """The Gymnasium space. A Dict keeps its order."""
    from compat.configs.building import evaluate

    return evaluate(space_expression(space))
