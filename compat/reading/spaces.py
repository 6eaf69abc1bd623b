"""Spaces, from pickled gym and gymnasium objects and from the dicts that RLlib writes instead."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from compat.reading import arrays
from compat.reading.limits import Damaged
from compat.reading.values import Code, Ref, Space

_MODULES = ("gym.spaces.", "gymnasium.spaces.", "ray.rllib.utils.spaces.")
_KINDS = {"multi-binary": "MultiBinary", "multi-discrete": "MultiDiscrete", "flex_dict": "Dict"}


def is_space_class(kind: Ref | Code) -> bool:
    """Whether a class is one of gym's, Gymnasium's or RLlib's spaces."""
    return isinstance(kind, Ref) and f"{kind.module}.".startswith(_MODULES)


def from_attributes(kind: str, saved: dict[str, Any]) -> Space:
    """A space from its class's name and its attributes."""
    kind = "Dict" if kind == "FlexDict" else kind
    shape, dtype = saved.get("_shape", saved.get("shape")), saved.get("dtype")
    dtype = arrays.plain_dtype(dtype) if isinstance(dtype, str) else dtype
    space = Space(
        kind,
        shape=None if shape is None else tuple(int(size) for size in shape),
        dtype=dtype.name if isinstance(dtype, np.dtype) else None,
        original=space_of(saved.get("original_space")),
    )
    return replace(space, **_particulars(space, saved))


def _particulars(space: Space, saved: dict[str, Any]) -> dict[str, Any]:
    if space.kind == "Box":
        low, high = arrays.from_text(saved["low"]), arrays.from_text(saved["high"])
        if low.shape != high.shape:
            raise Damaged("it holds a Box whose bounds differ in shape")
        return {
            "low": low,
            "high": high,
            "shape": low.shape,
            "dtype": space.dtype or low.dtype.name,
        }
    if space.kind == "Discrete":
        sizes = {"n": int(saved["n"]), "start": int(saved.get("start", 0))}
        return {**sizes, "shape": (), "dtype": space.dtype or "int64"}
    if space.kind == "MultiDiscrete":
        nvec, start = arrays.from_text(saved["nvec"]), arrays.from_text(saved.get("start", 0))
        return {"nvec": nvec, "shape": nvec.shape, "start": start if start.any() else 0}
    if space.kind == "MultiBinary":
        return {"shape": tuple(int(size) for size in np.ravel(saved["n"])), "dtype": "int8"}
    parts = saved.get("spaces", saved.get("child_space", saved.get("feature_space", ())))
    if not isinstance(parts, dict | list | tuple) or _is_serialized(parts):
        parts = [parts]
    pairs = parts.items() if isinstance(parts, dict) else enumerate(parts)
    return {"children": {key: space_of(part) or Space("Unknown") for key, part in pairs}}


def _is_serialized(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("space"), str)


def space_of(value: Any) -> Space | None:
    """A space from any form in which a checkpoint holds one. None if `value` is not one."""
    if _is_serialized(value):
        return from_attributes(_KINDS.get(value["space"], value["space"].title()), value)
    if isinstance(value, dict) and (space := space_of(value.get("space"))):
        return replace(space, original=space_of(value.get("original_space")))
    if hasattr(value, "class_name"):  # a space of the user's own
        return Space(value.class_name)
    return value if isinstance(value, Space) else None


def unwrapped(space: Space | None) -> Space | None:
    """Return the env's own space, from one that RLlib's preprocessors made of it."""
    while space is not None and space.original is not None:
        space = space.original
    return space
