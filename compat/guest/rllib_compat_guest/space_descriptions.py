"""A space of any gym as JSON, and back, so that it can pass between stacks."""

from __future__ import annotations

from collections import OrderedDict
from typing import Any, Mapping

import numpy as np

_KINDS = ("Box", "Discrete", "MultiDiscrete", "MultiBinary", "Dict", "Tuple")


def describe_space(space: Any) -> dict[str, Any]:
    """Describe a space as JSON. A subclass of one of gym's spaces is described as that space."""
    lineage = [each.__name__ for each in type(space).__mro__]
    kind = next((name for name in lineage if name in _KINDS), lineage[0])
    description: dict[str, Any] = {"kind": kind, "dtype": str(space.dtype)}
    description["shape"] = space.shape and [int(size) for size in space.shape]
    for name in ("low", "high", "n", "nvec", "start"):
        if hasattr(space, name):
            description[name] = np.asarray(getattr(space, name)).tolist()
    if kind in ("Dict", "Tuple"):
        parts = space.spaces.items() if kind == "Dict" else enumerate(space.spaces)
        description["children"] = [[key, describe_space(part)] for key, part in parts]
    return description


def build_space(description: Mapping[str, Any], spaces: Any) -> Any:
    """Build a described space with the classes in `spaces`, the `spaces` module of some gym."""
    kind = description["kind"]
    start = {"start": description["start"]} if np.any(description.get("start")) else {}
    if kind == "Box":
        low, high = (np.array(description[it], description["dtype"]) for it in ("low", "high"))
        return spaces.Box(low, high, dtype=np.dtype(description["dtype"]))
    if kind == "Discrete":
        return spaces.Discrete(description["n"], **start)
    if kind == "MultiDiscrete":
        return spaces.MultiDiscrete(description["nvec"], **start)
    if kind == "MultiBinary":
        shape = description["shape"]
        return spaces.MultiBinary(shape[0] if len(shape) == 1 else shape)
    if kind not in _KINDS:
        raise ValueError(f"A {kind} space cannot be rebuilt, so the real environment is needed.")
    parts = OrderedDict((key, build_space(it, spaces)) for key, it in description["children"])
    return spaces.Dict(parts) if kind == "Dict" else spaces.Tuple(tuple(parts.values()))
