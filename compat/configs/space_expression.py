"""A space as the call that makes it, for the generated Python file."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import spaces

from compat.configs.expressions import Call, Named
from compat.spaces import to_gymnasium


def space_expression(space: Any) -> Call:
    """The call that makes the same space with Gymnasium. Raises RefusedError if there is none."""
    return _call(to_gymnasium(space))


def _call(space: Any) -> Call:
    maker = Named("gymnasium.spaces", type(space).__name__)
    if isinstance(space, spaces.Dict):
        return Call(maker, ([(key, _call(part)) for key, part in space.spaces.items()],))
    if isinstance(space, spaces.Tuple):
        return Call(maker, ([_call(part) for part in space.spaces],))
    if isinstance(space, spaces.Box):
        dtype = np.dtype(space.dtype).name
        return Call(maker, (_bound(space.low), _bound(space.high), space.shape, dtype))
    if isinstance(space, spaces.MultiBinary):
        return Call(maker, (space.n,))
    sizes = space.n if isinstance(space, spaces.Discrete) else space.nvec
    offset = {"start": space.start.tolist()} if space.start.any() else {}
    return Call(maker, (sizes.tolist(),), offset)


def _bound(values: np.ndarray) -> Any:
    """One number, if all are the same."""
    is_uniform = values.size and (values == values.flat[0]).all()
    return values.flat[0].item() if is_uniform else values
