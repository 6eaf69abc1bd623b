"""Checking that a config belongs to the run that wrote the weights.

Before Ray 2.0 the config lies beside the checkpoint, where another trial's can take its place.
A config inside a checkpoint is the run's own, and only what the user lays over it is judged.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from gymnasium.spaces import flatdim

from compat.configs import default_configs
from compat.configs.expressions import brief, same
from compat.configs.trust import name_of
from compat.errors import RefusedError
from compat.model.acting_settings import changes_actions, shapes_network
from compat.model.config_layers import policies_in, policy_overrides, stated
from compat.model.contradictions.architecture import mismatches, module_mismatches
from compat.model.contradictions.env_fit import env_misfit
from compat.model.decoding.modules import own_classes
from compat.model.environment import Environment
from compat.model.errors import ForeignConfigError
from compat.model.facts import Facts
from compat.model.run import Api, Run
from compat.model.settings import Settings
from compat.model.spaces_file import SIDES
from compat.model.tensors import listing
from compat.reading import SavedPolicy, Snapshot, Space
from compat.spaces import misfit, shown, to_gymnasium

_PLAIN = (bool, int, float, str, list, tuple)
#: Ray fills in or changes these as it builds, and JSON does not keep free-form dicts exactly.
_UNSTABLE = re.compile(r".*(custom_model_config|_disable_preprocessor_api)")


def lies_beside(snapshot: Snapshot) -> bool:
    """Whether the config came from Tune's params files, and not from the checkpoint."""
    return (snapshot.config_source or "").endswith(("params.pkl", "params.json"))


def without_files_beside(snapshot: Snapshot) -> Snapshot:
    """Return the snapshot as it would be without Tune's params files."""
    own = [it for it in snapshot.other_configs.items() if not it[0].endswith("params.json")]
    source, config = own[0] if own else (None, None)
    policies = {
        name: replace(policy, model_config=policy.config.get("model") or {}, trainable=None)
        for name, policy in snapshot.policies.items()
    }
    return replace(
        snapshot, config=config, config_source=source, other_configs={}, policies=policies
    )


def _foreign(snapshot: Snapshot, reasons: list[str]) -> ForeignConfigError:
    """Return the error for a params file that belongs to another trial."""
    return ForeignConfigError(
        f"{snapshot.config_source} does not fit this checkpoint, so one of the files is another "
        f"trial's: {'; '.join(reasons[:4]).rstrip('.')}.\nPut the run's own params.pkl and "
        "params.json there, or give its whole config with --config FILE, which then replaces them."
    )


def require_same_run(saved: Run) -> None:
    """Refuse a config beside the checkpoint that the checkpoint or another copy contradicts."""
    snapshot = saved.snapshot
    reasons = [*_other_policies(snapshot), *_other_algorithm(saved, snapshot.config or {})]
    for policy in snapshot.policies.values():
        reasons += _against_policy(saved, policy)
    for where, copy in snapshot.other_configs.items():
        reasons += [f"in {where}, {why}" for why in _against_copy(saved, copy)]
    if reasons:
        raise _foreign(snapshot, list(dict.fromkeys(reasons)))


def require_own_config(facts: Facts) -> list[str]:
    """Refuse a config beside the checkpoint that is for another network or env than this policy's.

    One that says nothing of the model may be only a part of the run's. That is returned, as an
    assumption.
    """
    saved = facts.run.as_saved
    snapshot = saved.snapshot
    facts = replace(facts, settings=_beside(saved, facts.policy))
    _require_same_env(saved, facts)
    names = _stated_for(snapshot.config, facts.policy.id)
    has_model = any(name.startswith(("model.", "policy_model_config.")) for name in names)
    found = list(mismatches(facts))
    unsaid = [it for it in found if it.name.endswith("hiddens") and it.name not in names]
    if reasons := [str(it) for it in found if has_model or it not in unsaid]:
        raise _foreign(snapshot, reasons)
    return [
        f"{snapshot.config_source} is the run's whole config, although it gives no layers and the "
        f"defaults do not fit: {mismatch}."
        for mismatch in unsaid[:1]
    ]


def require_fitting_options(facts: Facts) -> None:
    """Refuse a given setting that the weights cannot have."""
    given = {fact.name for fact in facts.settings.changed_by_user()}
    if facts.run.snapshot.config is None:
        given |= _stated_for(facts.run.own, facts.policy.id)
    if not given:
        return
    given |= {name.replace("post_fcnet", "fcnet") for name in given}
    found = [it for it in mismatches(facts) if it.name in given]
    if facts.api is not Api.OLD and not own_classes(facts.policy):
        found = list(module_mismatches(facts))
    if found:
        raise RefusedError(
            f"The weights of {facts.policy.id!r} do not fit "
            f"{facts.run.own_source or 'the options'}: {'; '.join(map(str, found))}. Give the "
            "config of the run that wrote this checkpoint, or leave that setting as it was saved."
        )


def _beside(saved: Run, policy: SavedPolicy) -> Settings:
    """Return a policy's settings from the config alone, ignoring those in the worker's state."""
    listed = policies_in(saved.snapshot.config).get(policy.id)
    is_unknown = listed is not None and listed.opaque
    return saved.settings_of(policy if is_unknown else replace(policy, config={}))


def _require_same_env(saved: Run, facts: Facts) -> None:
    """Refuse if the config names one of Gymnasium's own envs, and its spaces do not fit."""
    env = Environment(replace(saved, hints=replace(saved.hints, env=None)))
    why = env_misfit(facts, env) if env.is_gymnasiums else None
    if why is None:
        return
    if facts.policy.observation_space is not None:
        raise _foreign(saved.snapshot, [f"for its env {env.name}, {why}"])
    if flatdim(env.seen.spaces[None][0]) == flatdim(facts.observation_space):
        # The weights fit both, so they cannot tell which is right.
        raise RefusedError(
            f"The given spaces or env are not those of {env.name}, which the run was on according "
            f"to {saved.snapshot.config_source}: {why}\nLeave out what names them. Or, if Tune's "
            "files are another trial's, move them away and give the run's config with --config."
        )


def _stated_for(config: Mapping[str, Any] | None, policy_id: str) -> set[str]:
    return {*stated(config), *stated(policy_overrides(config, policy_id))}


def _other_policies(snapshot: Snapshot) -> Iterator[str]:
    """Yield a reason if the config lists other policies. Merely more or fewer of them is normal."""
    listed, saved = set(policies_in(snapshot.config) or ["default_policy"]), set(snapshot.policies)
    if listed - saved and saved - listed:
        yield f"it has the policies {listing(sorted(listed))}, not {listing(sorted(saved))}"


def _other_algorithm(saved: Run, config: Mapping[str, Any]) -> Iterator[str]:
    """Yield a reason if the config has several keys of another algorithm.

    Old releases rejected such keys. A single one may belong to a user's subclass.
    """
    algorithm = saved.algorithm
    if algorithm not in default_configs.ONLINE or saved.hints.algorithm:
        return
    all_keys = {key for name in default_configs.ONLINE for key in _keys_of(name)}
    others = all_keys - _keys_of(algorithm)
    if len(keys := sorted(others.intersection(config))) > 1:
        yield f"it sets {listing(keys)}, which {algorithm} does not have"


@cache
def _keys_of(algorithm: str) -> set[str]:
    having = default_configs.releases_with(algorithm)
    return {
        key.partition(".")[0]
        for ray in having
        for key in default_configs.flat_defaults(ray, algorithm)
    }


def _against_policy(saved: Run, policy: SavedPolicy) -> Iterator[str]:
    """Yield where the config contradicts a policy's saved framework, filter, spaces or spec."""
    config = saved.snapshot.config
    names = stated(config)
    framework = "torch" if names.get("use_pytorch") is True else names.get("framework")
    is_named = framework in ("torch", "tf", "tf2", "tfe") and policy.framework
    if is_named and (framework == "torch") != (policy.framework == "torch"):
        yield f"framework is {framework}, but the weights are {policy.framework}'s"
    kinds = [it.get("observation_filter") for it in (saved.settings, _beside(saved, policy))]
    if policy.filter and policy.filter.leaves and set(kinds) <= {None, "NoFilter"}:
        yield f"it asks for no observation filter, but a {policy.filter.kind} was saved"
    if not policy.filter and all(str(kind).endswith("MeanStdFilter") for kind in kinds):
        yield f"it asks for a {kinds[0]}, but the run had none"
    spec = policies_in(config).get(policy.id)
    is_reshaped = saved.settings_of(policy).get("model.custom_preprocessor")
    for side in SIDES[1:] if is_reshaped else SIDES:  # Only its result's space was saved.
        then, declared = getattr(policy, side), getattr(spec, side, None) or names.get(side)
        if then is not None and isinstance(declared, Space):
            then, declared = to_gymnasium(then), to_gymnasium(declared.original or declared)
            if misfit(then, declared):
                yield f"its {side} is {shown(declared)}, but {shown(then)} was saved"
    if spec and not spec.opaque and policy.action_space is not None:  # The worker saved its spec.
        ours, theirs = ({**saved.settings, **stated(it.config)} for it in (spec, policy))
        yield from (f"for {policy.id!r}, the saved {it}" for it in _differences(ours, theirs))


def _against_copy(saved: Run, copy: dict[str, Any]) -> Iterator[str]:
    """Yield where two copies of the config differ in a setting that affects the actions.

    The other settings do not count, since Tune's schedulers change them during a run.
    """
    if reasons := list(_other_algorithm(saved, copy)):
        yield from reasons
        return
    other = saved.with_snapshot(replace(saved.snapshot, config=copy))
    # Where only one copy gives a layer's size, the weights are the judge.
    one_sided = stated(saved.snapshot.config).keys() ^ stated(copy).keys()
    unread = set(filter(shapes_network, one_sided))
    opaque = [
        it.opaque for one in (saved.snapshot.config, copy) for it in policies_in(one).values()
    ]
    for policy in [None] if any(opaque) else saved.snapshot.policies.values():
        both = (_beside(it, policy) if policy else it.settings for it in (saved, other))
        ours, theirs = ({key: it[key] for key in it if key not in unread} for it in both)
        yield from _differences(ours, theirs)
    here, there = (_env_name(it.get("env")) for it in (saved.snapshot.config or {}, copy))
    if here and there and here != there:
        yield f"env is {there}, not {here}"


def _differences(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> Iterator[str]:
    for name, value in ours.items():
        matters = (changes_actions(name) or shapes_network(name)) and not _UNSTABLE.fullmatch(name)
        other = theirs.get(name)
        is_plain = isinstance(value, _PLAIN) and isinstance(other, _PLAIN)
        if matters and is_plain and not same(value, other):
            yield f"{name} is {brief(other)}, not {brief(value)}"


def _env_name(env: Any) -> str | None:
    """Return an env's bare name. Ray registers a class under that, and JSON has only its repr."""
    name = name_of(env)
    return name and re.split(r"[.:]", name.strip("<>'"))[-1]
