"""The `--spaces` file, for a checkpoint that holds none and an env that is not installed."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import yaml
from gymnasium import spaces

from compat.errors import InputError

Pair = tuple[gym.Space[Any], gym.Space[Any]]

EXAMPLE = (
    '{"observation_space": {"type": "Box", "shape": [4]}, '
    '"action_space": {"type": "Discrete", "n": 2}}'
)
_MAX_BYTES = 16 * 2**20
_MAX_ELEMENTS = 10**8


def given_spaces(given: Any) -> dict[str | None, Pair]:
    """By policy id. The key None stands for every policy that is not named."""
    if given is None:
        return {}
    where = str(given) if isinstance(given, str | os.PathLike) else "spaces"
    try:
        content = load(Path(given)) if where != "spaces" else given
        if isinstance(content, Mapping) and "policies" in content:
            return {str(name): _pair(entry) for name, entry in content["policies"].items()}
        return {None: _pair(content)}
    except OSError as error:
        raise InputError(f"Cannot read {where}: {error.strerror}.") from error
    except KeyError as error:
        raise InputError(f"{where} lacks the key {error}. Expected, say, {EXAMPLE}") from error
    except (
        yaml.YAMLError,
        ValueError,
        TypeError,
        AttributeError,
        AssertionError,
        RecursionError,
    ) as error:
        raise InputError(f"Cannot use {where}: {error}. Expected, say, {EXAMPLE}") from error


def alike(one: gym.Space[Any], other: gym.Space[Any]) -> bool:
    """Whether a network for one fits the other. Bounds and dtypes may have changed since."""
    if isinstance(one, spaces.Dict) and isinstance(other, spaces.Dict):
        return one.keys() == other.keys() and all(alike(one[key], other[key]) for key in one)
    same_kind = isinstance(one, type(other)) or isinstance(other, type(one))
    return same_kind and one.shape == other.shape and spaces.flatdim(one) == spaces.flatdim(other)


def load(path: Path) -> Any:
    """The content of a spaces file."""
    path = path.expanduser()
    if path.stat().st_size > _MAX_BYTES:
        raise ValueError(f"it is larger than {_MAX_BYTES // 2**20} MiB")
    return yaml.safe_load(path.read_bytes().replace(b"\t", b" "))


def _pair(entry: Any) -> Pair:
    if isinstance(entry, Mapping):
        return _space(entry["observation_space"]), _space(entry["action_space"])
    if not isinstance(entry, tuple | list) or len(entry) != 2:
        raise ValueError("it does not give an observation space and an action space")
    return _space(entry[0]), _space(entry[1])


def _space(entry: Any) -> gym.Space[Any]:
    if isinstance(entry, gym.Space):
        return entry
    if not isinstance(entry, Mapping):
        raise ValueError(f"a space is a mapping with a type, not {type(entry).__name__}")
    match str(entry["type"]).lower():
        case "box":
            return _box(entry)
        case "discrete":
            return spaces.Discrete(entry["n"], start=entry.get("start", 0))
        case "multidiscrete":
            return spaces.MultiDiscrete(entry["nvec"])
        case "multibinary":
            return spaces.MultiBinary(entry["n"])
        case "tuple":
            return spaces.Tuple([_space(part) for part in entry["spaces"]])
        case "dict":
            return spaces.Dict([(key, _space(part)) for key, part in entry["spaces"].items()])
    raise ValueError(f"{entry['type']!r} is not a kind of space")


def _box(entry: Mapping[str, Any]) -> spaces.Box:
    low, high = (np.array(entry.get(*it), float) for it in (("low", "-inf"), ("high", "inf")))
    shape = tuple(entry["shape"]) if "shape" in entry or not low.ndim else low.shape
    if np.prod(shape, dtype=float) > _MAX_ELEMENTS:
        raise ValueError(f"the shape {shape} is too large")
    dtype = np.dtype(entry.get("dtype", "float32"))
    if dtype.kind in "iu":
        low, high = (np.clip(it, np.iinfo(dtype).min, np.iinfo(dtype).max) for it in (low, high))
    low, high = (np.broadcast_to(bound, shape).astype(dtype) for bound in (low, high))
    return spaces.Box(low, high, shape, dtype.type)
