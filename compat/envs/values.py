"""Observations and other values: describing them, comparing them and giving them the right type."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from compat.envs.findings import EnvFault, Finding

ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiBinary, spaces.MultiDiscrete)
_MOST_ITEMS = 5
#: How each problem with an observation begins, so that its place can be put in.
OBSERVATION = "The observation"

#: The keys and positions that lead to a part of an observation.
Path = tuple[Any, ...]


def subscripts(path: Path) -> str:
    """A path as Python writes it, such as `['arm'][0]`."""
    return "".join(f"[{key!r:.40}]" for key in path)


def of_agent(problem: str, agent: Any) -> str:
    """A problem's text, with the agent that has it."""
    return f"For agent {agent!r:.40}, {problem[0].lower()}{problem[1:]}"


def _under(fault: EnvFault, path: Path) -> EnvFault:
    problem = fault.finding.problem.replace(OBSERVATION, OBSERVATION + subscripts(path), 1)
    return EnvFault(replace(fault.finding, problem=problem))


def is_tensor(value: Any) -> bool:
    """Whether this is a torch tensor. It imports no torch."""
    return hasattr(type(value), "detach")


def as_array(value: Any) -> np.ndarray:
    """A NumPy view of an array, a torch tensor on any device, or a number."""
    return value.numpy(force=True) if is_tensor(value) else np.asarray(value)


def describe(value: Any) -> str:
    """The structure of a value, with a dtype and shape in place of each array."""
    if isinstance(value, np.ndarray) or is_tensor(value):
        return f"{value.dtype}[{', '.join(map(str, value.shape))}]"
    if isinstance(value, Mapping):
        shown = list(value.items())[:_MOST_ITEMS]
        items = [f"{str(key)[:30]}: {describe(item)}" for key, item in shown]
        return "{" + ", ".join(items + ["..."] * (len(value) > len(shown))) + "}"
    if isinstance(value, tuple) and len(value) <= _MOST_ITEMS:
        return f"({', '.join(map(describe, value))})"
    if isinstance(value, list | tuple):
        return f"{type(value).__name__}[{len(value)}]"
    return "None" if value is None else type(value).__name__


def describe_space(space: Any) -> str:
    """A space on one line, in the same form as `describe` gives a value."""
    if isinstance(space, spaces.Dict):
        return "{" + ", ".join(f"{key}: {describe_space(s)}" for key, s in space.items()) + "}"
    if isinstance(space, spaces.Tuple):
        return f"({', '.join(map(describe_space, space))})"
    if isinstance(space, spaces.Box | spaces.MultiBinary | spaces.MultiDiscrete):
        return f"{type(space).__name__} {space.dtype}[{', '.join(map(str, space.shape))}]"
    return str(space)[:60]


def same(left: Any, right: Any) -> bool:
    """Equality through any nesting, up to float32 rounding. NaN equals NaN."""
    if isinstance(left, Mapping) and isinstance(right, Mapping):
        return left.keys() == right.keys() and all(same(left[key], right[key]) for key in left)
    if isinstance(left, list | tuple) and isinstance(right, list | tuple):
        return len(left) == len(right) and all(map(same, left, right))
    a, b = as_array(left), as_array(right)
    if a.shape != b.shape:
        return False
    if a.dtype.kind in "biuf" and b.dtype.kind in "biuf":
        return bool(np.allclose(a, b, rtol=1e-6, atol=1e-7, equal_nan=True))
    return same(list(a), list(b)) if a.ndim else bool(a == b)


def _misfit(value: Any, space: Any, rows: int | None) -> EnvFault:
    count = f"{rows} rows of " if rows else ""
    problem = f"{OBSERVATION} is {describe(value)}, not {count}{describe_space(space)}."
    if isinstance(value, Mapping) and isinstance(space, spaces.Dict):
        lacking = [key for key in space.spaces if key not in value]
        extra = [key for key in value if key not in space.spaces]
        problem += f" It lacks {lacking!r:.200}." if lacking else ""
        problem += f" Its space lacks {extra!r:.200}." if extra else ""
    return EnvFault(Finding("shape", problem, "Declare the space that the env really returns."))


def _parts(value: Any, space: Any, rows: int | None) -> dict[Any, Any]:
    """The members of a Dict or Tuple observation, which a batch may hold row by row."""
    keys = list(space.keys() if isinstance(space, spaces.Dict) else range(len(space)))
    try:
        if rows and isinstance(value, list | np.ndarray):
            return {key: [row[key] for row in value] for key in keys}
        if len(value) == len(keys):
            return {key: value[key] for key in keys}
    except (TypeError, KeyError, IndexError) as error:
        raise _misfit(value, space, rows) from error
    raise _misfit(value, space, rows)


def leaves(value: Any, space: Any, rows: int | None = None) -> Iterator[tuple[Path, Any, Any]]:
    """Yield the path, the array and the space of each leaf of an observation."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in _parts(value, space, rows).items():
            for path, leaf, own in leaves(part, space[key], rows):
                yield (key, *path), leaf, own
    elif isinstance(space, ARRAY_SPACES):
        yield (), value, space


def _conform_array(value: Any, space: Any, rows: int | None) -> Any:
    shape = (rows, *space.shape) if rows else space.shape
    try:
        found = as_array(value)
        with np.errstate(invalid="ignore"):
            array = found.astype(space.dtype).reshape(shape)
    except (TypeError, ValueError) as error:
        raise _misfit(value, space, rows) from error
    # Only axes of length 1 may come or go: any other reshaping would scramble the values.
    if found.shape != shape and found.squeeze().shape != array.squeeze().shape:
        raise _misfit(value, space, rows)
    if found.dtype != array.dtype:
        if found.dtype.kind not in "biuf":
            raise _misfit(value, space, rows)
        if array.dtype.kind != "f" and not np.array_equal(array.ravel(), found.ravel()):
            problem = f"{OBSERVATION} is {describe(value)}, with values that {space.dtype} lacks."
            raise EnvFault(Finding("dtype", problem, "Declare a space of the real dtype."))
    return array[()] if isinstance(space, spaces.Discrete) else array


def conform(value: Any, space: Any, rows: int | None = None) -> Any:
    """A copy of an observation in its space's types. Nothing is clipped or rounded to fit."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = {}
        for key, part in _parts(value, space, rows).items():
            try:
                parts[key] = conform(part, space[key], rows)
            except EnvFault as fault:
                raise _under(fault, (key,)) from fault.__cause__
        return parts if isinstance(space, spaces.Dict) else tuple(parts.values())
    return _conform_array(value, space, rows) if isinstance(space, ARRAY_SPACES) else value


def each(function: Any, value: Any, *others: Any) -> Any:
    """Apply a function to each array of a value, and of others with the same structure."""
    if isinstance(value, Mapping):
        return {key: each(function, value[key], *(o[key] for o in others)) for key in value}
    if isinstance(value, tuple):
        return tuple(each(function, *parts) for parts in zip(value, *others, strict=True))
    return function(value, *others)


def take(batch: Any, rows: Any) -> Any:
    """Some rows of a batch."""
    return each(lambda array: array[rows], batch)


def put(batch: Any, rows: Any, values: Any) -> None:
    """Overwrite some rows of a batch."""
    each(lambda array, part: array.__setitem__(rows, part), batch, values)
