"""The facts of a whole run: its algorithm, its release, its API and each policy's settings."""

from __future__ import annotations

import enum
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from packaging.version import Version

from compat.configs import algorithms, api_choice, default_configs
from compat.configs.default_configs import SourceRelease
from compat.configs.dotted_keys import as_dict, flatten
from compat.configs.expressions import same
from compat.configs.inputs.files import read_config_file
from compat.configs.interface import replaced_settings
from compat.configs.rules import MODEL_DICTS, find_rule, setting_name
from compat.configs.value_kinds import coerce
from compat.errors import InputError, RefusedError
from compat.model.acting_settings import changes_actions
from compat.model.config_layers import laid_over, policy_overrides, stated
from compat.model.hints import Hints
from compat.model.settings import Origin, Settings
from compat.model.sources import Opened
from compat.reading import SavedPolicy, Snapshot
from compat.releases.algorithms import FAMILIES, Family, may_be_confused
from compat.releases.measured import evolution_defaults
from compat.releases.quirks import Quirk, earlier_patches

#: Names of tensors that only one family has, in torch or in TensorFlow, and an algorithm of it.
_TELLING_TENSORS = {
    "DDPG": re.compile(r"^policy_model\.|/actor_out"),  # first, since its critics are like SAC's
    "SAC": re.compile(r"log_alpha|^q_net\.|/q_out|^qf\."),
    "DQN": re.compile(r"^advantage_module\.|/hidden_0/|^af\."),
}
#: Whose defaults stand in where the algorithm is unknown. All of its family act alike.
_ANY_ACTOR_CRITIC = "PPO"
#: The algorithm's settings that an RLModule is built with, under the same names.
_MIRRORED = ("v_min", "v_max", "num_atoms", "dueling", "twin_q", "noisy")
#: Keys that stood for others.
_STANDS_FOR = {
    "vf_share_layers": ("model.vf_share_layers",),
    "model.lstm_use_prev_action_reward": (
        "model.lstm_use_prev_action",
        "model.lstm_use_prev_reward",
    ),
}


class Api(enum.StrEnum):
    """Which of RLlib's API stacks a run used."""

    OLD = "old"
    HYBRID = "hybrid"  #: an RLModule under a Policy
    NEW = "new"


@dataclass(frozen=True, eq=False)
class Run:
    """A snapshot together with the user's options, and all that follows from the two."""

    opened: Opened
    hints: Hints
    #: Whether it is only looked at, as by `inspect`. No env is then made but Gymnasium's own.
    is_inspected: bool = False
    #: Which of the `possible_releases` it is taken to be from, if not the likeliest.
    supposed_release: str | None = None
    #: What would hold if it were from another of those, as sentences.
    doubts: tuple[str, ...] = ()

    @property
    def may_have_registrations(self) -> bool:
        """Whether the caller can have registered envs and models with Ray."""
        return bool(self.hints.imports) or (
            not self.is_inspected and "ray.tune.registry" in sys.modules
        )

    @property
    def snapshot(self) -> Snapshot:
        return self.opened.snapshot

    def with_snapshot(self, snapshot: Snapshot) -> Run:
        return replace(self, opened=replace(self.opened, snapshot=snapshot))

    @cached_property
    def own(self) -> Mapping[str, Any] | None:
        """The config that the user gave, or None."""
        config = self.hints.config
        if config is None:
            return None
        if isinstance(config, str | os.PathLike):
            return read_config_file(os.fspath(config)).config
        if (own := as_dict(config)) is None:
            raise InputError(f"config takes a file or a dict, not a {type(config).__name__}.")
        return own

    @property
    def own_source(self) -> str | None:
        """Where the user's config came from, for messages."""
        if isinstance(self.hints.config, str | os.PathLike):
            return str(self.hints.config)
        return None if self.hints.config is None else "the given config"

    @property
    def config_source(self) -> str | None:
        """Where `config` came from."""
        saved, own = self.snapshot.config_source, self.own_source
        return f"{saved}, with {own} laid over it" if saved and own else saved or own

    @cached_property
    def config(self) -> Mapping[str, Any] | None:
        """The checkpoint's config, with the user's laid over it."""
        saved = self.snapshot.config
        return saved if self.own is None else laid_over(saved or {}, self.own)

    @cached_property
    def as_saved(self) -> Run:
        """The same run without the options that change a setting."""
        hints = self.hints
        if hints.config is None and not hints.drop and not hints.replacements:
            return self
        return replace(self, hints=replace(hints, config=None, drop=(), replacements={}))

    @cached_property
    def _flat(self) -> dict[str, Any]:
        """The flat config from which the release is inferred: the saved one, else the user's."""
        return flatten(self.snapshot.config or self.own or {})

    @cached_property
    def algorithm(self) -> str | None:
        """The algorithm that trained it, even if the user names that one's successor."""
        snapshot = self.snapshot
        given = self.hints.algorithm and algorithms.canonical_name(self.hints.algorithm)
        saved = snapshot.algorithm and (
            algorithms.known_name(snapshot.algorithm) or snapshot.algorithm
        )
        if not (given and saved):
            return given or saved or self._inferred_algorithm()
        is_successor = saved in algorithms.REMOVED and given in algorithms.REMOVED[saved].successors
        if given == saved or is_successor:
            return saved
        if not snapshot.algorithm_inferred:
            raise InputError(
                f"The checkpoint is of {saved}, not of {given}. Leave out --algorithm."
            )
        if not may_be_confused(saved, given):
            raise InputError(
                f"Its config, its weights or its trial folder's name show {saved}, whose networks "
                f"are not those of {given}. Leave out --algorithm. If the params files or that "
                "folder are another run's, copy the checkpoint away from them."
            )
        return given

    def _inferred_algorithm(self) -> str | None:
        names = [name for policy in self.snapshot.policies.values() for name in policy.weights]
        for algorithm, pattern in _TELLING_TENSORS.items():
            if any(map(pattern.search, names)):
                return algorithm
        try:
            return algorithms.infer_algorithm(flatten(self.config))[0] if self.config else None
        except InputError:
            return None

    @property
    def family(self) -> Family:
        if self.algorithm is None:
            return Family.ACTOR_CRITIC
        if self.algorithm not in FAMILIES:
            raise RefusedError(
                f"{self.snapshot.path} is of {self.algorithm}, whose policies are not known here. "
                f"Those of {', '.join(FAMILIES)} are. Use it in the Ray that wrote it."
            )
        return FAMILIES[self.algorithm]

    @cached_property
    def _defaults_owner(self) -> str:
        known = {
            name for ray in default_configs.listed() for name in default_configs.algorithms_of(ray)
        }
        return self.algorithm if self.algorithm in known else _ANY_ACTOR_CRITIC

    @cached_property
    def _named_release(self) -> str | None:
        """The release that the files state or, failing that, the user."""
        allowed, named = self.snapshot.ray, self.hints.from_ray
        if named:
            named = str(default_configs.parse_release(named))
            is_stated = allowed.exact and f"{allowed.exact}.".startswith(f"{named}.")
            if not (is_stated or allowed.allows(named)):
                raise InputError(
                    f"--from-ray is {named}, but the files show Ray {allowed}. Leave it out."
                )
        return named if allowed.inferred else allowed.exact

    @cached_property
    def possible_releases(self) -> tuple[str, ...]:
        """The releases that fit the files and the config. The likeliest is last."""
        if self._named_release:
            return (self._named_release,)
        allowed, owner = self.snapshot.ray, self._defaults_owner
        having = default_configs.releases_with(owner)
        fitting = list(filter(allowed.allows, having))
        if not fitting:
            return (allowed.highest or allowed.lowest or having[-1],)
        if self.snapshot.config or default_configs.is_whole(self._flat):
            scores = {ray: default_configs.misfit(self._flat, ray, owner) for ray in fitting}
            fitting = [ray for ray in fitting if scores[ray] == min(scores.values())]
        return (*(it for it in earlier_patches(fitting) if allowed.allows(it)), *fitting)

    @cached_property
    def release(self) -> SourceRelease:
        version = self.supposed_release or self.possible_releases[-1]
        return default_configs.choose_release(self._flat, self._defaults_owner, version)

    @property
    def ray(self) -> Version:
        return self.release.version

    @cached_property
    def api(self) -> Api:
        if self.snapshot.hybrid:
            return Api.HYBRID
        return Api(
            self.snapshot.api
            or api_choice.source_api(self._flat, self._defaults_owner, self.release)
        )

    @cached_property
    def _defaults(self) -> dict[str, Any]:
        if self.algorithm and FAMILIES.get(self.algorithm) is Family.EVOLUTION:
            own = stated(evolution_defaults(self.algorithm, self.ray))
            del own["observation_filter"]  # They always save theirs, so the checkpoint tells.
            return self._folded(own)
        return self._folded(default_configs.settings_of(self.release.listed, self._defaults_owner))

    def _folded(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Move the value of each obsolete key to the keys that replaced it."""
        folded = dict(values)
        for old, names in _STANDS_FOR.items():
            value = folded.pop(old, None)
            is_early = old == "vf_share_layers" and not self.release.has(Quirk.MODEL_SHARES_LAYERS)
            if isinstance(value, bool) and (value or is_early):
                folded.update(dict.fromkeys(names, value))
        return folded

    def _stated(self, config: Mapping[str, Any] | None) -> dict[str, Any]:
        dropped = [setting_name(name) for name in self.hints.drop]
        return {
            name: value
            for name, value in self._folded(stated(config)).items()
            if not any(f"{name}.".startswith(f"{it}.") for it in dropped)
        }

    @cached_property
    def _saved(self) -> dict[str, Any]:
        return self._stated(self.snapshot.config)

    @cached_property
    def _users(self) -> dict[str, Any]:
        """The user's settings for all policies, except those that only repeat the saved config."""
        given = _typed(self._stated(self.own)) | replaced_settings(self.hints.replacements)
        before = self.as_saved._saved
        changed = {name: it for name, it in given.items() if not _has(before, name, it)}
        undone = before.keys() - self._saved.keys() - given.keys()
        return {name: self._defaults.get(name) for name in undone} | changed

    @cached_property
    def settings(self) -> Settings:
        """The settings that all policies share."""
        return self.settings_of(None)

    def settings_of(self, policy: SavedPolicy | None) -> Settings:
        """Layer the defaults, the saved config and the user's config for one policy.

        As in Ray, what is set for a policy outranks what is set for all, whoever set it.
        """
        saved, users = self.as_saved._saved, self._users
        own_saved, own_users = self._of_policy(policy) if policy else ({}, {})
        users = {name: value for name, value in users.items() if name not in own_saved} | own_users
        settings = Settings()
        settings.lay(self._defaults, Origin.DEFAULT)
        settings.lay(self._sac_model_defaults(saved | own_saved | users), Origin.DEFAULT)
        settings.lay(saved | own_saved, Origin.SAVED)
        if policy and policy.filter and self.snapshot.config is None and self.api is not Api.NEW:
            settings.lay({"observation_filter": policy.filter.kind}, Origin.SAVED)
        if policy and self.api is not Api.OLD:
            settings.lay(self._for_module(self._defaults), Origin.DEFAULT)
            settings.lay(self._for_module(saved), Origin.SAVED)
            settings.lay(stated({"model_config": policy.model_config}), Origin.SAVED)
            users |= self._for_module(users)
        settings.lay(users, Origin.USER)
        return settings

    def _of_policy(self, policy: SavedPolicy) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return one policy's own overrides: those that were saved, and those of the user."""
        if self.api is Api.NEW:
            return {}, _module_overrides(self.own, policy.id)
        saved = self.as_saved
        listed = saved._stated(policy_overrides(self.snapshot.config, policy.id))
        merged = saved._stated(policy.config)
        own = {name: it for name, it in merged.items() if not _has(saved._saved, name, it)}
        return listed | own, _typed(self._stated(policy_overrides(self.own, policy.id)))

    def _for_module(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return the algorithm's settings that Ray copied into an RLModule's model config."""
        built = {name: values[name] for name in _MIRRORED if name in values}
        if self.api is Api.HYBRID:
            model = (name for name in values if name.startswith("model."))
            built |= {name.removeprefix("model."): values[name] for name in model}
        return stated({"model_config": built}) if built else {}

    def _sac_model_defaults(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Return defaults for SAC's partly given model dicts. Some releases took `model`'s."""
        if not self.release.has(Quirk.SAC_MODELS_REPLACE_DEFAULTS):
            return {}
        base = dict(self._defaults)
        if self.release.has(Quirk.SAC_MODELS_FOLLOW_MODEL):
            base |= given
        model = {it.removeprefix("model"): base[it] for it in base if it.startswith("model.")}
        sections = [it for it in MODEL_DICTS[1:] if any(key.startswith(f"{it}.") for key in given)]
        return {section + key: value for section in sections for key, value in model.items()}


def _typed(given: Mapping[str, Any]) -> dict[str, Any]:
    """Coerce the user's acting settings to their proper types, so that "false" becomes False."""
    typed = dict(given)
    for name in filter(changes_actions, given):
        rule = find_rule(name)
        if rule and isinstance(given[name], str) and "code" not in rule.kinds:
            try:
                typed[name] = coerce(given[name], rule.kinds)
            except ValueError as error:
                raise InputError(f"The given {name} cannot be used. {error}") from None
    return typed


def _has(values: Mapping[str, Any], name: str, value: Any) -> bool:
    return name in values and same(values[name], value)


def _module_overrides(config: Mapping[str, Any] | None, policy_id: str) -> dict[str, Any]:
    """Return what a new-API config sets for one module, in its overrides or in its module spec."""
    values = stated(config)
    per_module = as_dict(values.get("algorithm_config_overrides_per_module")) or {}
    spec = as_dict(values.get("rl_module_spec")) or {}
    modules = spec.get("rl_module_specs", spec.get("module_specs"))
    if modules is not None:
        spec = as_dict(modules.get(policy_id) if isinstance(modules, dict) else modules) or {}
    model = as_dict(spec.get("model_config", spec.get("model_config_dict")))
    own = stated(as_dict(per_module.get(policy_id))) | stated({"model_config": model or {}})
    # The new API scales the actions of all modules alike.
    return {name: it for name, it in own.items() if not name.endswith(("_actions", "model_config"))}
