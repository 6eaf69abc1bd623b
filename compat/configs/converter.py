"""Converting one config that has no search in it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from compat.configs import api_choice, default_configs
from compat.configs.algorithms import REMOVED
from compat.configs.dotted_keys import flatten
from compat.configs.draft import (
    ConversionRequest,
    Draft,
    EnvAgents,
    GivenKey,
    Observations,
    Verdict,
)
from compat.configs.expressions import Named, brief, same
from compat.configs.intake import default_settings, defaults_owner, read_config
from compat.configs.plan import ConfigPlan, is_needed, method_calls
from compat.configs.report import Key, Pin
from compat.configs.result import Conversion
from compat.configs.rules import Fate, find_rule, is_from_before_0_8
from compat.configs.scopes import (
    Scopes,
    old_only_per_policy,
    read_scopes,
    share_default_policy,
    write_scopes,
)
from compat.configs.translate import network, translate
from compat.configs.trust import Trust

_INITIAL_WEIGHTS = (
    "Layers start from torch's initial weights, not from the old API's normalized ones."
)
_LONGER_BATCH = (
    "On the new API each episode adds a step to PPO's batch, so an epoch can take a step more."
)
_UNLISTED_AGENTS = (
    "It has several agents, and lacks the `possible_agents` or the spaces by agent that the new "
    "API needs. --env MODULE:FACTORY adapts it."
)
_READ_FROM_CHECKPOINT = Verdict(
    Fate.TRANSLATED, "env_to_module_connector", "Rebuilt from the connectors that were saved."
)


@dataclass(frozen=True)
class Options:
    """What the user says about a config, with names resolved and modules imported."""

    algorithm: str
    source_algorithm: str
    from_ray: str | None = None
    api: str | None = None
    imports: tuple[str, ...] = ()
    replacements: Mapping[str, Any] = field(default_factory=dict)
    drop: frozenset[str] = frozenset()
    observations: Observations | None = None
    env_factory: Any = None
    env_agents: EnvAgents = EnvAgents.UNKNOWN
    trained: bool = False


def _request(config: Mapping[Any, Any], options: Options) -> ConversionRequest:
    given = flatten(config)
    owner = defaults_owner(options.source_algorithm, options.algorithm)
    release = default_configs.choose_release(given, owner, options.from_ray)
    return ConversionRequest(
        options.algorithm,
        options.source_algorithm,
        release,
        api_choice.source_api(given, owner, release),
        Trust(options.imports),
        options.replacements,
        options.drop,
        options.observations,
        options.env_factory,
        options.env_agents,
        options.trained,
    )


def _read(config: Mapping[Any, Any], options: Options) -> Scopes:
    main = read_config(_request(config, options), config)
    if options.observations and "env_to_module_connector" not in options.replacements:
        for entry in main.entries:
            if entry.name == "env_to_module_connector" and entry.verdict and entry.verdict.blocks:
                entry.verdict = _READ_FROM_CHECKPOINT
    network.fold_old_keys(main)
    network.complete_sac_models(main)
    defaults = default_settings(main.request, main.request.release.listed)
    scopes = read_scopes(main, defaults.get("evaluation_config"))
    for draft in scopes.drafts():
        network.fold_old_keys(draft)
    return scopes


def _key_of(draft: Draft, name: str) -> str:
    return next((entry.key for entry in draft.entries if entry.name == name), name)


def _translate(scopes: Scopes, wanted: str | None) -> str:
    """Choose the API, translate every draft for it, and return the reason for the choice."""
    main = scopes.main
    needs = [
        (it, api_choice.old_only(it) | old_only_per_policy(scopes, it)) for it in scopes.drafts()
    ]
    if any(policy.policy_class for policy in scopes.policies.values()):
        needs[0][1]["policies"] = "A Policy class of your own runs on the old API only."
    if main.request.env_agents is EnvAgents.UNLISTED:
        needs[0][1]["env"] = _UNLISTED_AGENTS
    by_key = {_key_of(it, name): why for it, reasons in needs for name, why in reasons.items()}
    api, reason = api_choice.choose_api(main, by_key, wanted)
    if api == "new" and main.request.env_agents is EnvAgents.LISTED:
        share_default_policy(scopes)
    for draft, reasons in needs:
        draft.api = api
        translate(draft)
        if api == "new":
            api_choice.refuse_old_only(draft, reasons)
    write_scopes(scopes)
    return reason


def _report(draft: Draft, entry: GivenKey) -> Key:
    rule = find_rule(entry.name)
    verdict = entry.verdict or draft.verdicts.get(entry.name)
    if verdict is None:
        assert rule
        as_is = rule.fate is not Fate.TRANSLATED
        verdict = Verdict(Fate.KEPT) if as_is else Verdict(rule.fate, rule.to, rule.note)
    spelled = f".{entry.key}.".replace(".multiagent.", ".multiagent_")
    if verdict.fate is Fate.KEPT and f".{entry.name}." not in spelled:
        verdict = replace(verdict, fate=Fate.RENAMED, to=entry.name)
    value = brief(entry.value)
    default = entry.default and not verdict.blocks
    return Key(
        entry.key,
        verdict.fate,
        verdict.to,
        verdict.note,
        value,
        default,
        verdict.blocks,
        entry.dropped,
    )


def _pins(main: Draft) -> Iterator[Pin]:
    """Yield the old defaults that the result sets explicitly, because today's differ."""
    for name, value in main.out.items():
        origins = main.origins[name]
        if not origins or main.changed & set(origins) or name not in main.today:
            continue
        if not same(value, main.today[name]) and name != "model_config.vf_share_layers":
            yield Pin(name, brief(value), brief(main.today[name]))


def _range(candidates: tuple[str, ...]) -> str:
    first, last = candidates[0], candidates[-1]
    if first == default_configs.listed()[0]:
        return f"{last} or earlier"
    return first if first == last else f"{first} to {last}"


def _about_release(main: Draft) -> Iterator[str]:
    request, release = main.request, main.request.release
    if not release.stated:
        yield (
            f"The keys fit Ray {_range(release.candidates)}. What is left out has the defaults of "
            f"{release.listed} on the {request.source_api} API; --from-ray names another release."
        )
    elif str(release.version) != release.listed:
        yield f"Ray {release.version} had the defaults that were measured in {release.listed}."
    if early := [entry.key for entry in main.entries if is_from_before_0_8(entry.key)]:
        yield (
            f"`{early[0]}` is from before Ray 0.8. No defaults of that time were measured, and "
            "they differed: write out each setting that matters, such as `observation_filter`."
        )
    used = default_settings(request, release.listed)
    others = [default_settings(request, ray) for ray in release.candidates]
    given = {entry.name for entry in main.entries}
    matter = {origin for name in main.out for origin in main.origins[name]} - given
    unsure = [
        name
        for name, value in used.items()
        if name in matter
        and _trains(name)
        and any(not same(it.get(name, value), value) for it in others)
    ]
    if unsure:
        values = ", ".join(f"{name}={brief(used[name])}" for name in unsure)
        yield f"These defaults differ within Ray {_range(release.candidates)}: {values}."


def _trains(name: str) -> bool:
    rule = find_rule(name)
    return rule is not None and rule.call not in ("reporting", "fault_tolerance", "evaluation")


def _differences(scopes: Scopes) -> Iterator[str]:
    main, request = scopes.main, scopes.main.request
    if removed := REMOVED.get(request.source_algorithm):
        yield f"{request.algorithm} stands in for {request.source_algorithm}. {removed.difference}"
    for draft in scopes.drafts():
        yield from draft.differences
    if main.api == "new" and request.source_api == "old":
        yield _INITIAL_WEIGHTS
        if main.algorithm == "PPO":
            yield _LONGER_BATCH


def _unique(lines: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(lines))


def make_plan(main: Draft, out: Mapping[str, Any]) -> ConfigPlan:
    """Return the method calls that set each value of `out` that is not today's default."""
    request, algorithm = main.request, main.algorithm
    needed = {name: value for name, value in out.items() if is_needed(name, value, main.today)}
    return ConfigPlan(
        Named(f"ray.rllib.algorithms.{algorithm.lower()}", f"{algorithm}Config"),
        method_calls(needed, main.api),
        imports=request.trust.modules,
        env_factory=request.env_factory,
        horizon=main.get("horizon"),
        keeps_key_order=request.trained,
    )


def convert_one(config: Mapping[Any, Any], options: Options) -> tuple[Conversion, Draft]:
    """Convert a config, and return the result, even if keys block it, and its main draft."""
    scopes = _read(config, options)
    reason = _translate(scopes, options.api)
    main, release = scopes.main, scopes.main.request.release
    keys = tuple(_report(draft, entry) for draft in scopes.drafts() for entry in draft.entries)
    assumed = [*_about_release(main), *(line for it in scopes.drafts() for line in it.assumed)]
    conversion = Conversion(
        options.algorithm,
        options.source_algorithm,
        str(release.version) if release.stated else _range(release.candidates),
        main.request.source_api,
        main.api,
        reason,
        keys,
        tuple(_pins(main)),
        _unique(assumed),
        _unique(_differences(scopes)),
        make_plan(main, main.out),
        main.settings,
        {name: draft.settings for name, draft in scopes.overrides.items()},
    )
    return conversion, main
