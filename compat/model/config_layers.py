"""Merging the user's config over the saved one, where each may spell a setting differently."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from compat.configs.dotted_keys import SECTIONS, as_dict, flatten
from compat.configs.expressions import merged
from compat.configs.rules import setting_name
from compat.configs.translate.agents import PolicyEntry, read_policies


def laid_over(saved: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """Merge `own` over `saved`. A setting in `own` replaces every spelling of it in `saved`."""
    spelled = {setting_name(key): key for key in flatten(own)}

    def is_kept(key: str) -> bool:
        return spelled.get(setting_name(key), key) == key

    config = {}
    for key, value in saved.items():
        if section := _section(key, value):
            value = {name: it for name, it in section.items() if is_kept(f"{key}.{name}")}
        if is_kept(str(key)):
            config[key] = value
    config = merged(config, {key: _section(key, value) or value for key, value in own.items()})
    if policies := _joint_policies(saved, own):
        holder = config if spelled["policies"] == "policies" else config["multiagent"]
        holder[spelled["policies"].rpartition(".")[2]] = policies
    return config


def stated(config: Mapping[str, Any] | None) -> dict[str, Any]:
    """Return the settings that a config sets, flat and under their canonical dotted names."""
    return {setting_name(key): value for key, value in flatten(config or {}).items()}


def policies_in(config: Mapping[str, Any] | None) -> dict[str, PolicyEntry]:
    """Return the policies that a config lists, or {} if they are absent or unreadable."""
    try:
        return read_policies(stated(config).get("policies"))
    except ValueError:
        return {}


def policy_overrides(config: Mapping[str, Any] | None, policy_id: str) -> dict[str, Any]:
    """Return the settings that a config overrides for one policy."""
    return policies_in(config).get(policy_id, PolicyEntry()).config


def _section(key: Any, value: Any) -> dict[Any, Any] | None:
    return as_dict(value) if setting_name(str(key)) in SECTIONS else None


def _joint_policies(saved: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """Merge two configs' policies.

    A dict updates those that it names, and a list picks which remain.
    """
    before, changes = policies_in(saved), policies_in(own)
    if not before or not changes:
        return {}
    is_dict = isinstance(stated(own)["policies"], dict)
    joint = {}
    for name in before | changes if is_dict else changes:
        old, new = before.get(name, PolicyEntry()), changes.get(name, PolicyEntry())
        fields = [
            getattr(old if getattr(new, field) is None else new, field)
            for field in ("policy_class", "observation_space", "action_space")
        ]
        joint[name] = (*fields, laid_over(old.config, new.config))
    return joint
