"""A run's config, through `compat.configs`, completed from what else the checkpoint holds."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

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
_NEW_API = ("enable_rl_module_and_learner", "enable_env_runner_and_connector_v2")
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
    """Without the subclass that an earlier migration added, which this one adds again."""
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
            config |= dict.fromkeys(_NEW_API[: 1 if run.api is Api.HYBRID else 2], True)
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
        custom = is_given or any(map(own_classes, self.policies))
        return _without(config, _SPECS + _MODEL_CONFIGS * custom)

    def _config_of(self, policy: SavedPolicy) -> dict[str, Any]:
        """As in Ray, what is set for the policy outranks what is set for all, whoever set it."""
        saved, own = self.run.snapshot.config or {}, self.run.own
        config = merged(laid_over(saved, policy_overrides(saved, policy.id)), policy.config)
        if own is None:
            return config
        return laid_over(laid_over(config, own), policy_overrides(self.run.config, policy.id))

    @property
    def policies(self) -> list[SavedPolicy]:
        """Those that are being migrated."""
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
        """The keys that name a model which a twin replaces. The blueprint puts the twin there."""
        keys = [
            f"{at}policies.{it}.{_CUSTOM_MODEL}" for at in ("", "multiagent.") for it in self.twins
        ]
        others = [it for it in self.policies if it.id not in self.twins]
        is_all = self.twins and not any(map(self._has_custom_model, others))
        return (*keys, _CUSTOM_MODEL) if is_all else tuple(keys)

    @cached_property
    def survey(self) -> Conversion:
        """A first conversion, for the algorithm that it becomes and the API that its keys allow."""
        return self._convert()

    def final(self, api: str, observations: Observations | None) -> Conversion:
        """The conversion to build from."""
        conversion = self._convert(api=api, observations=observations)
        if blockers := self.blockers(conversion):
            raise BlockedError(replace(conversion, keys=blockers))
        return conversion

    def blockers(self, conversion: Conversion) -> tuple[Key, ...]:
        """The keys that matter here and cannot be carried over. The env need not be at hand."""
        keys = (key for key in conversion.blockers if key.key != "env")
        return tuple(key for key in keys if bears_on_acting(key) or not self.acting)

    def classes(self, policy: SavedPolicy) -> dict[str, Any]:
        """The module's classes that are the user's own, if they said that those may be imported."""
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
        """What the user's own module was built with, under the user's changes."""
        changed = {
            fact.name.removeprefix("model_config."): fact.value
            for fact in facts.settings.changed_by_user()
            if fact.name.startswith("model_config.")
        }
        saved = facts.policy.model_config
        if facts.api is Api.OLD:  # for a twin
            saved = as_dict(facts.settings.get("model.custom_model_config")) or {}
        return dict(self._trusted("data", saved | changed, "model_config"))

    def _trusted(self, kind: str, value: Any, key: str) -> Any:
        try:
            return getattr(Trust(self.run.hints.imports), kind)(value, key)
        except NotAllowed as error:
            raise RefusedError(f"The saved module needs its {key}. {error}") from error

    def _convert(self, **more: Any) -> Conversion:
        hints, source = self.run.hints, self.run.algorithm
        target = hints.algorithm
        if self.acting and source in REMOVED:  # Any successor builds the same network.
            target = REMOVED[source].successors[0]
        classes = (*CLASSES, *filter(names_twin, hints.replacements))
        return convert_config(
            self.old,
            algorithm=target or source or "PPO",
            source_algorithm=source,
            from_ray=str(self.run.ray),
            env=hints.env,
            imports=hints.imports,
            replacements=_without(hints.replacements, classes + _AGENT_KEYS * bool(self.alone)),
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
