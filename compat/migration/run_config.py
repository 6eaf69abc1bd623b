"""Converting a run's config with `compat.configs`, completed from the rest of the checkpoint."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from compat.configs import BlockedError, Conversion, Observations, convert_config
from compat.configs.algorithms import REMOVED
from compat.configs.dotted_keys import as_dict
from compat.configs.expressions import merged
from compat.configs.report import Key
from compat.configs.trust import NotAllowed, Trust, is_rays, load
from compat.errors import InputError, RefusedError
from compat.migration.twins.twin import Twin, given_for, names_twin, twin_from
from compat.model.config_layers import laid_over, policy_overrides
from compat.model.decoding.modules import CLASSES, own_classes
from compat.model.facts import Facts
from compat.model.run import Api, Run
from compat.model.tensors import listing
from compat.reading import Code, SavedPolicy
from compat.user_code import resolve

_CUSTOM_MODEL = "model.custom_model"
_SPECS = ("_rl_module_spec", "rl_module_spec")
_MODEL_CONFIGS = ("_model_config", "_model_config_dict")
_AGENT_KEYS = (
    *("multiagent", "policies", "policy_mapping_fn", "policies_to_train", "evaluation_config"),
    "algorithm_config_overrides_per_module",
)
#: The keys without which a policy would act otherwise. The rest bear only on training.
_ACTING = re.compile(r"model|noisy|_module_connector|_env_connector|observation_f|preprocessor")
#: What a msgpack checkpoint has in place of a function.
_UNSAVED = "__not_serializable__"


def bears_on_acting(key: Key) -> bool:
    """Whether a policy would act otherwise without this key."""
    return bool(_ACTING.search(key.key))


def _own_callbacks(saved: Any) -> Any:
    """Strip the callbacks subclass that an earlier migration added, as this one adds it too."""
    is_ours = isinstance(saved, Code) and saved.name.endswith("CopiedTargets")
    return saved.bases[0] if is_ours and saved.module == "converted_config" else saved


@dataclass(frozen=True, eq=False)
class Converter:
    """Converts one run's config: first to see which API its keys allow, and then for an API."""

    run: Run
    #: A policy that is to stand alone, as if the run had had no other.
    alone: SavedPolicy | None = None
    acting: bool = False  #: whether it is only to act, so that training's keys do not matter

    @cached_property
    def old(self) -> dict[str, Any]:
        """The dict to convert. Module specs are left out: they are made from the saved modules."""
        run, snapshot, config = self.run, self.run.snapshot, dict(self.run.config or {})
        if self.alone:
            config = _without(self._config_of(self.alone), _AGENT_KEYS)
        elif not config and list(snapshot.policies) != ["default_policy"]:
            config["policies"] = set(snapshot.policies)
        if config.get("policy_mapping_fn") == _UNSAVED and len(snapshot.policies) == 1:
            del config["policy_mapping_fn"]
        if run.config is None and run.api is not Api.OLD:
            config["enable_rl_module_and_learner"] = True
            if run.api is Api.NEW:
                config["enable_env_runner_and_connector_v2"] = True
        for key in config.keys() & {"callbacks", "callbacks_class"}:
            config[key] = _own_callbacks(config[key])
        filters = [it.filter for it in self.policies if it.filter]
        if filters and run.api is Api.OLD and snapshot.config is None:
            config.setdefault("observation_filter", filters[0].kind)
        for spec in (as_dict(config.get(key)) or {} for key in _SPECS):
            _require_default_container(spec)
        is_given = any(name in run.hints.replacements for name in CLASSES) or any(
            twin.api is Api.NEW for twin in self.twins.values()
        )
        if is_given or any(map(own_classes, self.policies)):
            config = _without(config, _MODEL_CONFIGS)
        return _without(config, _SPECS)

    def _config_of(self, policy: SavedPolicy) -> dict[str, Any]:
        """Return the config of one policy alone.

        As in Ray, its overrides outrank the shared settings.
        """
        saved, own = self.run.snapshot.config or {}, self.run.own
        config = merged(laid_over(saved, policy_overrides(saved, policy.id)), policy.config)
        if own is None:
            return config
        return laid_over(laid_over(config, own), policy_overrides(self.run.config, policy.id))

    @property
    def policies(self) -> list[SavedPolicy]:
        """The policies that are being migrated."""
        return [self.alone] if self.alone else list(self.run.snapshot.policies.values())

    def _has_custom_model(self, policy: SavedPolicy) -> bool:
        return bool(self.run.as_saved.settings_of(policy).get(_CUSTOM_MODEL))

    @cached_property
    def twins(self) -> dict[str, Twin]:
        """By policy, the class that the user named for its network."""
        given, known = given_for(self.run.hints), self.run.snapshot.policies
        if unknown := [name for name in given if name is not None and name not in known]:
            raise InputError(f"--set names the policy {unknown[0]!r}, but it has {listing(known)}.")
        own = [it for it in self.policies if own_classes(it) or self._has_custom_model(it)]
        chosen = {it.id: given[None] for it in own or self.policies if None in given}
        chosen |= {it.id: given[it.id] for it in self.policies if it.id in given}
        return {name: twin_from(kind) for name, kind in chosen.items()}

    def _replaced_models(self) -> tuple[str, ...]:
        """Return the config keys that name a custom model which a twin replaces."""
        keys = [
            f"{at}policies.{it}.{_CUSTOM_MODEL}" for at in ("", "multiagent.") for it in self.twins
        ]
        others = [it for it in self.policies if it.id not in self.twins]
        is_all = self.twins and not any(map(self._has_custom_model, others))
        return (*keys, _CUSTOM_MODEL) if is_all else tuple(keys)

    @cached_property
    def survey(self) -> Conversion:
        """A first conversion, which tells the new algorithm and the API that the keys allow."""
        return self._convert()

    def final(self, api: str, observations: Observations | None) -> Conversion:
        """Return the conversion to build from.

        Raises BlockedError if a key that matters blocks it.
        """
        conversion = self._convert(api=api, observations=observations)
        if blockers := self.blockers(conversion):
            raise BlockedError(replace(conversion, keys=blockers))
        return conversion

    def blockers(self, conversion: Conversion) -> tuple[Key, ...]:
        """Return the blocking keys that matter here. A missing env is not among them."""
        keys = (key for key in conversion.blockers if key.key != "env")
        return tuple(key for key in keys if bears_on_acting(key) or not self.acting)

    def classes(self, policy: SavedPolicy) -> dict[str, Any]:
        """Import a policy's custom module class and catalog, as far as the options allow it."""
        found, own = {}, own_classes(policy)
        for name in CLASSES:
            if name == "module_class" and policy.id in self.twins:
                continue
            given = self.run.hints.replacements.get(name) if name == "catalog_class" else None
            others_are = any(name in own_classes(it) for it in self.policies)
            if given and (name in own or not others_are):
                found[name] = resolve(given) if isinstance(given, str) else given
            elif name in own:
                found[name] = load(self._trusted("code", own[name], name))
        return found

    def model_config(self, facts: Facts) -> dict[str, Any]:
        """Return the config that a custom module was built with, with the user's changes."""
        changed = {
            fact.name.removeprefix("model_config."): fact.value
            for fact in facts.settings.changed_by_user()
            if fact.name.startswith("model_config.")
        }
        saved = facts.policy.model_config
        if facts.api is Api.OLD:  # for a twin
            saved = as_dict(facts.settings.get("model.custom_model_config")) or {}
        return dict(self._trusted("data", saved | changed, "model_config"))

    def _trusted(self, kind: Literal["code", "data"], value: Any, key: str) -> Any:
        try:
            return getattr(Trust(self.run.hints.imports), kind)(value, key)
        except NotAllowed as error:
            raise RefusedError(f"The saved module needs its {key}. {error}") from error

    def _convert(self, **more: Any) -> Conversion:
        hints, source = self.run.hints, self.run.algorithm
        target = hints.algorithm
        if self.acting and source in REMOVED:  # Any successor builds the same network.
            target = REMOVED[source].successors[0]
        left_out = (*CLASSES, *filter(names_twin, hints.replacements))
        if self.alone:
            left_out += _AGENT_KEYS
        return convert_config(
            self.old,
            algorithm=target or source or "PPO",
            source_algorithm=source,
            from_ray=str(self.run.ray),
            env=hints.env,
            imports=hints.imports,
            replacements=_without(hints.replacements, left_out),
            drop=(*hints.drop, *self._replaced_models()),
            strict=False,
            trained=True,
            **more,
        )


def _without(config: Mapping[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: value for key, value in config.items() if key not in keys}


def _require_default_container(spec: Mapping[str, Any]) -> None:
    kind = spec.get("multi_rl_module_class", spec.get("marl_module_class"))
    if kind is not None and not is_rays(kind):
        raise RefusedError(f"The modules were held by {kind}, which cannot be rebuilt.")
