"""Which API the old run used, and which one the result can use."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from compat.configs import default_configs
from compat.configs.algorithms import OFFLINE
from compat.configs.default_configs import SourceRelease
from compat.configs.draft import Draft, SourceApi
from compat.configs.expressions import same
from compat.configs.rules import MODEL_DICTS, find_rule, setting_name
from compat.configs.translate import agents, exploration, network
from compat.configs.trust import name_of
from compat.errors import InputError, RefusedError
from compat.reading.snapshot import ApiName

_MODULES, _RUNNERS = "enable_rl_module_and_learner", "enable_env_runner_and_connector_v2"
_NO_OLD_DQN = "Today's Ray cannot build DQN on the old API."

_EMPTY: tuple[object, ...] = ({},)


def _evidence(given: Mapping[str, Any]) -> set[str | None]:
    """Return the APIs that the config's non-default keys belong to."""
    rules = (
        find_rule(setting_name(key))
        for key, value in given.items()
        if not any(same(value, it) for it in (None, *_EMPTY, *default_configs.every_default(key)))
    )
    return {rule.api for rule in rules if rule}


def source_api(given: Mapping[str, Any], algorithm: str, release: SourceRelease) -> SourceApi:
    """Return the API that the old run used."""
    flags: dict[str, bool] = {}
    for key, value in given.items():
        if isinstance(value, bool):
            flags[setting_name(key)] = flags.get(setting_name(key), False) or value
    defaults = default_configs.settings_of(release.listed, algorithm)
    runner = (name_of(given.get("env_runner_cls")) or "").endswith("AgentEnvRunner")
    if _MODULES in flags or _RUNNERS in flags:
        modules = flags.get(_MODULES, flags.get(_RUNNERS))
        runners = runner or flags.get(_RUNNERS, defaults.get(_RUNNERS))
    elif release.stated:
        modules, runners = defaults.get(_MODULES), defaults.get(_RUNNERS)
        if not runners and (given.get("model.custom_model") or given.get("model.use_attention")):
            modules = False
    else:
        found = _evidence(given)
        modules = runners = "old" not in found and ("new" in found or defaults.get(_RUNNERS))
    if not modules:
        return "old"
    return "new" if runners else "hybrid"


def _is_read(draft: Draft, name: str) -> bool:
    """Whether the old run's network looked at a model key."""
    section, dot, key = name.partition(".")
    if name == "_disable_preprocessor_api":  # PG had it on, to the same effect
        return name in draft.changed
    if not dot or section not in MODEL_DICTS:
        return True
    if key.startswith("lstm_use_prev"):
        return bool(draft.get(f"{section}.use_lstm"))
    return key != "no_final_linear" or draft.algorithm not in ("DQN", "SAC")


def old_only(draft: Draft) -> dict[str, str]:
    """Return the settings that only the old API can honour, with the reason for each."""
    if draft.request.source_api == "new":
        return {}
    reasons = {}
    for name, value in draft.settings.items():
        rule = find_rule(name)
        usual = draft.today.get(name, draft.today.get(rule.name) if rule else None)
        is_chosen = value is not None and not same(value, usual)
        if rule and rule.needs_old and is_chosen and _is_read(draft, name):
            reasons[name] = rule.needs_old
    section = network.own_model(draft)
    model = draft.under(section)
    layers = [*(model.get("fcnet_hiddens") or []), *(model.get("post_fcnet_hiddens") or [])]
    if "fcnet_hiddens" in model and not layers and not model.get("conv_filters"):
        reasons[f"{section}.fcnet_hiddens"] = "The new API's networks have at least one layer."
    if draft.algorithm == "SAC":
        critic = draft.under("q_model_config")
        if (
            not critic.get("fcnet_hiddens", True)
            or model.get("use_lstm")
            or model.get("conv_filters")
        ):
            reasons["q_model_config.fcnet_hiddens"] = "The new API's critics cannot be built so."
    return reasons | exploration.needs_old(draft) | agents.needs_old(draft)


def choose_api(main: Draft, needs: Mapping[str, str], wanted: str | None) -> tuple[ApiName, str]:
    """Return the result's API, and why. `needs` has a reason for each key that needs the old."""
    request = main.request
    if wanted not in (None, "old", "new"):
        raise InputError(f"Expected the API to be 'new' or 'old', but found {wanted!r}.")
    if wanted == "old" and request.algorithm == "DQN":
        raise RefusedError(f"{_NO_OLD_DQN} Convert for the new API.")
    if wanted == "old" and request.source_api == "new":
        raise RefusedError("The config is for the new API already, and cannot go back to the old.")
    if wanted:
        return "old" if wanted == "old" else "new", "It was asked for."
    if request.source_api == "new":
        return "new", "The old run used it too."
    if request.algorithm in OFFLINE:
        return "old", f"{request.algorithm} reads the old API's offline data on the old API only."
    if needs and request.algorithm != "DQN":
        return "old", " ".join(f"`{key}`: {why}" for key, why in needs.items())
    return "new", _NO_OLD_DQN if needs else "Nothing in the config needs the old API."


def refuse_old_only(draft: Draft, reasons: Mapping[str, str]) -> None:
    """Mark the settings that need the old API as unsupported, in a draft for the new one."""
    remedy = (
        f"{_NO_OLD_DQN} Drop it." if draft.algorithm == "DQN" else "Use the old API, or drop it."
    )
    for name, why in reasons.items():
        draft.refuse(name, f"{why} {remedy}")
