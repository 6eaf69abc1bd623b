"""Saved values that the user's options replace, where the agent then acts differently."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from compat.configs.expressions import brief, same
from compat.configs.flattening import as_dict
from compat.configs.rules import setting_name
from compat.model.acting_settings import SCALING, changes_actions, shapes_network
from compat.migration.converting import Converter
from compat.model.layering import stated
from compat.migration.networks.new_to_new import DEFAULT_ACTIVATIONS
from compat.migration.networks.source import Source
from compat.reading import Policy, Snapshot

_NO_FILTER = (None, "NoFilter")


@dataclass(frozen=True)
class Override:
    """One setting of one policy that no longer has its saved value."""

    policy: str
    name: str
    saved: Any
    given: Any

    @property
    def key(self) -> str:
        """The name inside a model's dict."""
        return self.name.rpartition(".")[2]

    def __str__(self) -> str:
        return (
            f"{self.policy}: {self.name} is {brief(self.given)}, as given, and overrides the saved "
            f"{brief(self.saved)}. The agent will act differently."
        )


def find_overrides(converter: Converter, policy: Policy) -> list[Override]:
    """Each of a policy's settings that the options change, whether it bears on acting or not."""
    if policy.module_class and not converter.snapshot.hybrid:
        converter = converter.whole  # A module has no config of its own to stand alone with.
    if converter.saved is converter:
        return []
    before, after = (_settings(it, policy) for it in (converter.saved, converter))
    after |= _module_spec_settings(converter.own, policy.id)
    built_with = _module_settings(policy)
    found = []
    for name in sorted(after):
        if same(before.get(name), after[name]):
            continue
        override = Override(policy.id, name, before.get(name), after[name])
        if _reaches_module(name) and override.key in built_with:
            override = replace(override, saved=built_with[override.key])
        elif not _was_saved(name, policy, converter.snapshot):
            continue
        if not same(override.saved, override.given):
            found.append(override)
    return found


def applied(policy: Policy, overrides: list[Override]) -> Policy:
    """The policy under these overrides, where it has a saved copy that would outrank the config."""
    for override in overrides:
        if override.name == "observation_filter" and override.given in _NO_FILTER:
            policy = replace(policy, filter=None)
        elif policy.module_class and _reaches_module(override.name):
            changed = {override.key: override.given}
            policy = replace(policy, model_config=policy.model_config | changed)
    return policy


def affects_acting(override: Override, source: Source, *, custom: bool) -> bool:
    """Whether this policy has the part that the setting is for. A `custom` module may read any."""
    if custom and override.name.startswith("model_config."):
        return True
    if not changes_actions(override.name):
        return False
    if override.key in SCALING:
        return "Box" in str(source.action_space)
    if override.name.startswith("model.") and (source.algorithm, source.api) == ("SAC", "old"):
        return override.key.startswith("custom")  # Its actor has a model dict of its own.
    if override.name.endswith(".post_fcnet_activation") and source.api == "old":
        return bool(source.settings.get(override.name.replace("activation", "hiddens")))
    if override.key in ("v_min", "v_max"):
        atoms = source.policy.model_config.get("num_atoms", source.settings.get("num_atoms"))
        return (atoms or 1) > 1
    if override.key.startswith("conv_"):
        return any(array.ndim == 4 for array in source.policy.weights.values())
    if override.key.startswith("attention_"):
        return bool(source.settings.get("model.use_attention"))
    return True


def without_effect(converter: Converter) -> Iterator[str]:
    """A sentence for each acting setting that was given, and that the run's API does not read."""
    survey, saved = converter.whole.survey, stated(converter.snapshot.config)
    for name, value in stated(converter.own).items():
        is_new = converter.snapshot.config is not None and not same(saved.get(name), value)
        if not is_new:
            continue
        if value is None and name == "env_to_module_connector":
            yield f"The given {name} has no effect: the saved connectors are rebuilt."
        elif value is not None and changes_actions(name) and name not in survey.settings:
            api = survey.source_api
            yield f"The given {name} has no effect: a run on the {api} API ignores it."


def _was_saved(name: str, policy: Policy, snapshot: Snapshot) -> bool:
    """Without a config, the old API tells of no setting but its filter."""
    if snapshot.config is not None or policy.module_class:
        return True
    return name == "observation_filter" and policy.filter is not None


def _settings(converter: Converter, policy: Policy) -> dict[str, Any]:
    survey = converter.survey
    settings = dict(survey.for_policy(policy.id))
    if survey.source_api == "new":  # It scales the actions of all modules alike.
        settings |= {key: survey.settings.get(key) for key in SCALING}
    return settings


def _reaches_module(name: str) -> bool:
    if name.startswith(("model.", "model_config.")):
        return True
    return name in ("v_min", "v_max") or shapes_network(name)


def _module_settings(policy: Policy) -> dict[str, Any]:
    """What an RLModule was built with, under the earlier names and today's."""
    if not policy.module_class:
        return {}
    renamed = {
        setting_name(f"model_config.{key}").rpartition(".")[2]: value
        for key, value in policy.model_config.items()
    }
    return DEFAULT_ACTIVATIONS | policy.model_config | renamed


def _module_spec_settings(own: Mapping[str, Any] | None, policy_id: str) -> dict[str, Any]:
    """The model config in a given `rl_module_spec`, which no conversion sees."""
    spec = as_dict(stated(own).get("rl_module_spec")) or {}
    modules = spec.get("rl_module_specs", spec.get("module_specs"))
    if modules is not None:
        spec = as_dict(modules.get(policy_id) if isinstance(modules, dict) else modules) or {}
    model = as_dict(spec.get("model_config", spec.get("model_config_dict"))) or {}
    return stated({"model_config": model}) if model else {}
