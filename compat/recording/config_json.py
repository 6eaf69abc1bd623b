"""A snapshot's config and spaces as JSON, which the guest revives in the writing stack."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from compat.reading import Code, Instance, Ref, Space
from compat.reading.formats.old_api import SPEC_FIELDS
from compat.spaces import to_gymnasium
from rllib_compat_guest.space_descriptions import describe_space

#: What `params.json` has in place of an object.
_REPR = re.compile(r"<.*>|(Box|Discrete|MultiDiscrete|Dict|Tuple|PolicySpec)\(.*\)", re.DOTALL)


class _InexpressibleError(Exception):
    """A value that only its pickle could bring back."""


def _tagged(value: Any, replacements: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return tagged_config(value, replacements)
    if isinstance(value, list | tuple | set):
        items = [_tagged(item, replacements) for item in value]
        return items if isinstance(value, list) else {f"${type(value).__name__}": items}
    if isinstance(value, Ref):
        return {"$ref": f"{value.module}:{value.name}"}
    if isinstance(value, Space):
        arguments = {"description": describe_space(to_gymnasium(value.original or value))}
        return {"$call": {"name": "rllib_compat_guest.stand_ins:space", "arguments": arguments}}
    if isinstance(value, Instance) and value.class_name == "PolicySpec":
        fields = value.attributes or dict(zip(SPEC_FIELDS, value.args, strict=False))
        return {"$policy_spec": tagged_config(fields, replacements)}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Code | Instance | bytes) or _REPR.fullmatch(str(value)):
        raise _InexpressibleError
    return value


def tagged_config(config: Mapping[str, Any], replacements: Mapping[str, str]) -> dict[str, Any]:
    """The config with the tags of `rllib_compat_guest.tagged`.

    A key whose value cannot be expressed is left to the release's default, unless it is replaced.
    """
    result = {}
    for key, value in config.items():
        try:
            is_unset = value is None and str(key).startswith("custom_")
            replaced = key in replacements and key != "env" and not is_unset
            result[key] = {"$ref": replacements[key]} if replaced else _tagged(value, replacements)
        except _InexpressibleError:
            continue
    return result
