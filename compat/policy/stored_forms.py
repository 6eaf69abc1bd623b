"""Spaces and action parts as JSON, for an exported file's metadata.

A space is written as a `--spaces` file has it, with nothing left to a default.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from compat.errors import RefusedError
from compat.model.policy_model import (
    ActionPart,
    Beta,
    Categorical,
    Deterministic,
    Gaussian,
    OutputStep,
    SquashedGaussian,
    Traced,
)
from compat.spaces import leaf_at

#: These names, the classes' fields and the names of the output steps are part of the format.
_DISTRIBUTIONS: dict[str, type] = {
    "categorical": Categorical,
    "gaussian": Gaussian,
    "squashed_gaussian": SquashedGaussian,
    "beta": Beta,
    "deterministic": Deterministic,
    "traced": Traced,
}


def space_as_json(space: Space[Any]) -> dict[str, Any]:
    if isinstance(space, spaces.Dict):
        parts = {str(key): space_as_json(part) for key, part in space.spaces.items()}
        if all(isinstance(key, str) for key in space.spaces):
            return {"type": "Dict", "spaces": parts}
        return {"type": "Dict", "spaces": parts, "keys": [_plain(key) for key in space.spaces]}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "spaces": [space_as_json(part) for part in space.spaces]}
    dtype = np.dtype(space.dtype).name
    if isinstance(space, spaces.Box):
        bounds = {"low": _bound(space.low), "high": _bound(space.high)}
        return {"type": "Box", "shape": _plain(space.shape), **bounds, "dtype": dtype}
    if isinstance(space, spaces.Discrete):
        return {"type": "Discrete", "n": int(space.n), "start": int(space.start), "dtype": dtype}
    if isinstance(space, spaces.MultiDiscrete):
        sizes = {"nvec": _plain(space.nvec), "start": _plain(space.start)}
        return {"type": "MultiDiscrete", **sizes, "dtype": dtype}
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", "n": _plain(space.n)}
    raise RefusedError(f"An exported file cannot describe a {type(space).__name__} space.")


def space_from_json(entry: Mapping[str, Any]) -> Space[Any]:
    match entry["type"]:
        case "Dict":
            keys = entry.get("keys", entry["spaces"])
            parts = map(space_from_json, entry["spaces"].values())
            return spaces.Dict(list(zip(keys, parts, strict=True)))
        case "Tuple":
            return spaces.Tuple(map(space_from_json, entry["spaces"]))
        case "Box":
            shape, dtype = tuple(entry["shape"]), np.dtype(entry["dtype"])
            low, high = (np.full(shape, np.array(entry[end], dtype)) for end in ("low", "high"))
            return spaces.Box(low, high, shape, dtype.type)
        case "Discrete":
            discrete: Space[Any] = spaces.Discrete(entry["n"], start=entry["start"])
            discrete.dtype = np.dtype(entry["dtype"])  # Older Gymnasiums take no such argument.
            return discrete
        case "MultiDiscrete":
            return spaces.MultiDiscrete(entry["nvec"], entry["dtype"], start=entry["start"])
        case "MultiBinary":
            return spaces.MultiBinary(entry["n"])
    raise ValueError(f"{entry['type']!r} is not a kind of space")


def part_as_json(part: ActionPart) -> dict[str, Any]:
    (kind,) = (name for name, it in _DISTRIBUTIONS.items() if it is type(part.distribution))
    fields = {name: _plain(it) for name, it in dataclasses.asdict(part.distribution).items()}
    return {
        "place": [_plain(key) for key in part.place],
        "distribution": {"type": kind, **fields},
        "steps": [step.name.lower() for step in part.steps],
    }


def part_from_json(entry: Mapping[str, Any], action_space: Space[Any]) -> ActionPart:
    fields = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in entry["distribution"].items()
    }
    distribution = _DISTRIBUTIONS[str(fields.pop("type"))](**fields)
    place, steps = tuple(entry["place"]), tuple(OutputStep[it.upper()] for it in entry["steps"])
    return ActionPart(place, leaf_at(action_space, place), distribution, steps)


def _plain(value: Any) -> Any:
    """Convert NumPy's numbers and arrays to Python's numbers and lists."""
    return np.asarray(value).tolist()


def _bound(values: np.ndarray) -> Any:
    """Return a bound as JSON: one number if all are equal, and infinities as "inf" or "-inf"."""
    if values.size and (values == values.flat[0]).all():
        values = np.asarray(values.flat[0])
    spelled = values.astype(object)
    spelled[values == math.inf], spelled[values == -math.inf] = "inf", "-inf"
    return spelled.tolist()
