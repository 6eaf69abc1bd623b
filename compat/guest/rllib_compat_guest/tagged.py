"""Configs as JSON. What JSON cannot hold is a dict with one key that starts with `$`."""

from __future__ import annotations

import importlib
from typing import Any, Callable


def ref(name: str) -> dict[str, str]:
    """A tag for something in the guest, given as `module:name`."""
    return {"$ref": f"rllib_compat_guest.{name}"}


def _imported(reference: str) -> Any:
    module, _, name = reference.partition(":")
    return getattr(importlib.import_module(module), name)


def _called(call: dict[str, Any]) -> Any:
    return _imported(call["name"])(**revive(call.get("arguments", {})))


_TAGS: dict[str, Callable[[Any], Any]] = {
    "$ref": _imported,
    "$call": _called,
    "$set": lambda items: set(revive(items)),
    "$tuple": lambda items: tuple(revive(items)),
    "$policy_spec": lambda arguments: _called(
        {"name": "ray.rllib.policy.policy:PolicySpec", "arguments": arguments}
    ),
}


def revive(value: Any) -> Any:
    """The live value. This imports and calls what the tags name, so the input must be trusted."""
    if isinstance(value, list):
        return [revive(item) for item in value]
    if not isinstance(value, dict):
        return value
    if len(value) == 1 and next(iter(value)) in _TAGS:
        ((tag, content),) = value.items()
        return _TAGS[tag](content)
    return {key: revive(item) for key, item in value.items()}
