"""A snapshot's config, through `compat.configs`, completed from what else the checkpoint holds."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from compat.configs import BlockedError, Conversion, Observations, convert_config, read_config_file
from compat.configs.expressions import merged
from compat.configs.flattening import as_dict
from compat.configs.trust import NotAllowed, Trust, is_rays, load
from compat.errors import InputError, RefusedError
from compat.model.hints import Hints
from compat.model.layering import laid_over, policy_overrides
from compat.reading import Code, Policy, Snapshot
from compat.user_code import resolve

ALGORITHMS = ("PPO", "APPO", "IMPALA", "DQN", "SAC")
_CLASSES = ("module_class", "catalog_class")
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
#: The module of the classes that an earlier migration saved by value.
_PORTABLE = "converted_config"


@dataclass(frozen=True, eq=False)
class Converter:
    """Converts one checkpoint's config, first to learn its settings and then for an API."""

    snapshot: Snapshot
    hints: Hints
    #: A policy that is to stand alone, as if the run had had no other.
    alone: Policy | None = None
    acting: bool = False  #: whether it is only to act, so that training's keys do not matter

    @cached_property
    def own(self) -> Mapping[str, Any] | None:
        """The user's config."""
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
        """The file that the user's config came from, or words for one that came from none."""
        if isinstance(self.hints.config, str | os.PathLike):
            return str(self.hints.config)
        return None if self.hints.config is None else "the given config"

    @property
    def config_source(self) -> str | None:
        """Where `given` came from."""
        saved, own = self.snapshot.config_source, self.own_source
        return f"{saved}, with {own} laid over it" if saved and own else saved or own

    @cached_property
    def given(self) -> Mapping[str, Any] | None:
        """The checkpoint's config, with the user's laid over it."""
        saved = self.snapshot.config
        return saved if self.own is None else laid_over(saved or {}, self.own)

    @cached_property
    def whole(self) -> Converter:
        """The same, for the run with all its policies."""
        return replace(self, alone=None) if self.alone else self

    @cached_property
    def saved(self) -> Converter:
        """The same without the options that change a value. Those that only supply code stay."""
        hints = self.hints
        code = {key: value for key, value in hints.replacements.items() if _is_code(key, value)}
        if hints.config is None and not hints.drop and len(code) == len(hints.replacements):
            return self
        return replace(self, hints=replace(hints, config=None, drop=(), replacements=code))

    @cached_property
    def old(self) -> dict[str, Any]:
        """The dict to convert. Module specs are left out: they are made from the saved modules."""
        snapshot, config = self.snapshot, dict(self.given or {})
        if self.alone:
            config = _without(self._config_of(self.alone), _AGENT_KEYS)
        elif not config and list(snapshot.policies) != ["default_policy"]:
            config["policies"] = set(snapshot.policies)
        if config.get("policy_mapping_fn") == _UNSAVED and len(snapshot.policies) == 1:
            del config["policy_mapping_fn"]
        if self.given is None and snapshot.api == "new":
            config |= dict.fromkeys(_NEW_API[: 1 if snapshot.hybrid else 2], True)
        filters = [it.filter for it in self.policies if it.filter]
        if filters and snapshot.api != "new" and snapshot.config is None:
            config.setdefault("observation_filter", filters[0].kind)
        for spec in (as_dict(config.get(key)) or {} for key in _SPECS):
            _require_default_container(spec)
        custom = any(self.classes(policy) for policy in self.policies)
        return _without(config, _SPECS + _MODEL_CONFIGS * custom)

    def _config_of(self, policy: Policy) -> dict[str, Any]:
        """As in Ray, what is set for the policy outranks what is set for all, whoever set it."""
        saved = self.snapshot.config or {}
        config = merged(laid_over(saved, policy_overrides(saved, policy.id)), policy.config)
        if self.own is None:
            return config
        return laid_over(laid_over(config, self.own), policy_overrides(self.given, policy.id))

    @property
    def policies(self) -> list[Policy]:
        """Those that are being migrated."""
        return [self.alone] if self.alone else list(self.snapshot.policies.values())

    @cached_property
    def release(self) -> str | None:
        """The Ray that wrote it, or the latest that both the files and the config allow."""
        allowed = self.snapshot.ray
        if allowed.exact:
            return allowed.exact
        if self.snapshot.config is not None and self.saved is not self:
            return self.saved.release
        fitting = re.findall(r"\d+(?:\.\d+)+", self._convert(None).from_ray) if self.given else []
        best = [version for version in fitting if allowed.allows(version)]
        return best[-1] if best else allowed.highest or allowed.lowest

    @cached_property
    def survey(self) -> Conversion:
        """A first conversion, for the old run's settings and the API that its keys allow."""
        return self._convert(self.release)

    def final(self, api: str, observations: Observations | None) -> Conversion:
        """The conversion to build from."""
        conversion = self._convert(self.release, api=api, observations=observations)
        self.require_unblocked(conversion)
        return conversion

    def require_unblocked(self, conversion: Conversion, *, network_only: bool = False) -> None:
        """Refuse if a key that matters cannot be carried over. The env need not be at hand."""
        blockers = [key for key in conversion.blockers if key.key != "env"]
        if self.acting or network_only:
            blockers = [key for key in blockers if _ACTING.search(key.key)]
        if network_only:
            blockers = [key for key in blockers if "connector" not in key.key]
        if blockers:
            raise BlockedError(replace(conversion, keys=tuple(blockers)))

    def classes(self, policy: Policy) -> dict[str, Any]:
        """The module's classes that are the user's own, if they said that those may be imported."""
        found = {}
        for name in _CLASSES:
            saved, given = getattr(policy, name), self.hints.replacements.get(name)
            ours = isinstance(saved, Code) and saved.module == _PORTABLE
            is_own = saved is not None and not is_rays(saved) and not ours
            others_are = any(not is_rays(getattr(it, name) or "ray.rllib.") for it in self.policies)
            if given and (is_own or not others_are):
                found[name] = resolve(given) if isinstance(given, str) else given
            elif is_own:
                found[name] = load(self._trusted("code", saved, name))
        return found

    def model_config(self, policy: Policy) -> dict[str, Any]:
        """What the user's own module was built with."""
        return dict(self._trusted("data", policy.model_config, "model_config"))

    def _trusted(self, kind: str, value: Any, key: str) -> Any:
        try:
            return getattr(Trust(self.hints.imports), kind)(value, key)
        except NotAllowed as error:
            raise RefusedError(f"The saved module needs its {key}. {error}") from error

    def _convert(self, release: str | None, **more: Any) -> Conversion:
        hints, saved = self.hints, self.snapshot.algorithm
        # A guess from the config's keys gives way to what the user says, unless it was removed.
        overruled = hints.algorithm and self.snapshot.algorithm_inferred and saved in ALGORITHMS
        ignored = _CLASSES + _AGENT_KEYS * bool(self.alone)
        return convert_config(
            self.old,
            algorithm=hints.algorithm,
            source_algorithm=None if overruled else saved,
            from_ray=release,
            env=hints.env,
            imports=hints.imports,
            replacements=_without(hints.replacements, ignored),
            drop=hints.drop,
            strict=False,
            **more,
        )


def _is_code(key: str, value: Any) -> bool:
    """Whether a replacement is a class, a function or an env's name, and not a plain setting."""
    return callable(value) or ":" in str(value) or key.endswith(("env", "custom_model"))


def _without(config: Mapping[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: value for key, value in config.items() if key not in keys}


def _require_default_container(spec: Mapping[str, Any]) -> None:
    kind = spec.get("multi_rl_module_class", spec.get("marl_module_class"))
    if kind is not None and not is_rays(kind):
        raise RefusedError(f"The modules were held by {kind}, which cannot be rebuilt.")
