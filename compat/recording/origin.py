"""Which stack wrote a checkpoint, as far as its snapshot tells."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from compat.errors import InputError
from compat.reading import Snapshot
from compat.stacks import Stack, all_stacks, find_stack
from compat.stacks.releases import look_up

#: Where only a range of releases is known, so many of them are tried.
_MOST_CANDIDATES = 3


def _releases(snapshot: Snapshot) -> list[str]:
    ray = snapshot.ray
    if ray.exact and not ray.inferred:
        return [ray.exact]
    if not (ray.lowest or ray.highest):
        raise InputError(f"{snapshot.path} does not tell which Ray wrote it. Pass --stack VERSION.")
    listed = [stack.ray for stack in reversed(all_stacks()) if ray.allows(stack.ray)]
    ends = [end for end in (ray.highest, ray.lowest) if end]
    ends = [end for end in ends if not any(f"{it}.".startswith(f"{end}.") for it in listed)]
    return list(dict.fromkeys([*listed, *ends]))[:_MOST_CANDIDATES]


def _python(snapshot: Snapshot, stack: Stack) -> str:
    """Return the Python to restore with. Saved bytecode loads only in the one that wrote it."""
    if snapshot.python.allows(stack.python) or not snapshot.by_value:
        return stack.python
    built_for = look_up(f"ray=={stack.ray}").pythons
    return next(filter(snapshot.python.allows, reversed(built_for)), stack.python)


def writing_stack(snapshot: Snapshot, version: str, requirements: Sequence[str]) -> Stack:
    """The stack for one release, with the checkpoint's Python, NumPy and framework."""
    python = _python(snapshot, find_stack(version))
    stack = find_stack(version, python=python, tf=uses_tensorflow(snapshot))
    # NumPy 2 pickles its arrays under a name that NumPy 1 lacks.
    additions = list(requirements)
    if not snapshot.numpy.allows("1.26") and not any(it.startswith("numpy") for it in additions):
        additions.append("numpy>=2")
    if additions == ["numpy>=2"] and stack.listed and "numpy<2" not in stack.pins:
        return stack
    return replace(stack, additions=tuple(additions), listed=False) if additions else stack


def candidates(snapshot: Snapshot, version: str | None) -> list[str]:
    """The releases to try, the likeliest first."""
    return [version] if version else _releases(snapshot)


def uses_tensorflow(snapshot: Snapshot) -> bool:
    return (snapshot.framework or "").startswith("tf")
