"""The file in which a user says which saved tensors go where in a twin."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from compat.errors import InputError

#: In place of a saved name: the twin's layer keeps its random start.
NEW = "new"
#: In place of a twin's name: the saved layers that nothing needs.
DROP = "drop"


def read_weight_map(given: Any, policy_id: str) -> dict[str, list[str]]:
    """Return the saved names that fill each layer or tensor of the twin that the map names.

    `given` is a YAML or JSON file, or its content. What is under `policies` is for one policy.
    """
    content = given or {}
    if isinstance(given, str | os.PathLike):
        try:
            content = yaml.safe_load(Path(given).expanduser().read_bytes()) or {}
        except (OSError, yaml.YAMLError) as error:
            raise InputError(f"Cannot read the weight map {given}: {error}") from error
    try:
        entries = {key: it for key, it in content.items() if key != "policies"}
        entries |= content.get("policies", {}).get(policy_id, {})
    except (AttributeError, TypeError, ValueError):
        raise InputError(
            "A weight map has a line `TWIN_LAYER: SAVED_LAYER` for each pair, at the top or under "
            "`policies: {ID: ...}`."
        ) from None
    return {str(name): _names(name, value) for name, value in entries.items()}


def _names(name: object, value: Any) -> list[str]:
    values = value if isinstance(value, list) else [value]
    if not values or any(it is None or isinstance(it, Mapping | list) for it in values):
        raise InputError(f"In the weight map, {name} needs a saved name, a list of them, or {NEW}.")
    return list(map(str, values))
