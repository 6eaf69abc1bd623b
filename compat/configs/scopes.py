"""Configs inside a config: the overrides for evaluation, and for each policy.

Each is laid over the main settings and translated as a whole. What then differs from the main
result is the override, so that every translation works inside them too.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from compat.configs.dotted_keys import as_dict
from compat.configs.draft import Draft, GivenKey, Verdict
from compat.configs.expressions import Call, Helper, Named, brief, merged, same
from compat.configs.intake import is_dropped, read_config
from compat.configs.plan import as_overrides, nested
from compat.configs.rules import MODEL_DICTS, Fate
from compat.configs.translate import network
from compat.configs.translate.agents import (
    DEFAULT_POLICY,
    SHARED_POLICY,
    PolicyEntry,
    read_policies,
)
from compat.configs.trust import NotAllowed, is_rays, name_of
from compat.spaces import is_space

_POLICY_SPEC = Named("ray.rllib.policy.policy", "PolicySpec")
#: Where an algorithm's own policy class was, if that is not named after it.
_POLICY_HOMES = {"A2C": "a3c", "APEX": "dqn", "DDPPO": "ppo", "SimpleQ": "simple_q", "BC": "marwil"}
_POLICY_HOMES |= {"TD3": "ddpg", "APEX_DDPG": "ddpg"}
_PER_MODULE = "algorithm_config_overrides_per_module"
#: Ray sets these itself in evaluation, or they make no sense there.
_NOT_IN_EVALUATION = ("evaluation_", "num_env_runners", "policies", _PER_MODULE)
#: What the new API's Learner looks up for each module.
_LEARNER_READS = (
    "lr actor_lr critic_lr alpha_lr grad_clip grad_clip_by clip_param vf_clip_param vf_loss_coeff "
    "entropy_coeff kl_coeff kl_target use_kl_loss use_critic tau target_network_update_freq gamma "
    "initial_alpha target_entropy td_error_loss_fn vtrace_clip_rho_threshold adam_epsilon "
    "vtrace_clip_pg_rho_threshold double_q dueling num_atoms v_min v_max epsilon twin_q"
).split()
#: Of those, what the module itself must know too.
_MODULE_READS = ("double_q", "dueling", "num_atoms", "v_min", "v_max", "epsilon", "twin_q")
#: What only the old API's policies have each for themselves.
_POLICY_READS = "observation_filter explore clip_rewards normalize_actions clip_actions".split()


@dataclass
class Scopes:
    """The main draft, and those that override it."""

    main: Draft
    evaluation: Draft | None = None
    policies: dict[str, PolicyEntry] = field(default_factory=dict)
    overrides: dict[str, Draft] = field(default_factory=dict)  #: by policy id

    def drafts(self) -> Iterator[Draft]:
        """All of them, the main one first."""
        yield self.main
        if self.evaluation:
            yield self.evaluation
        yield from self.overrides.values()


def _take_entry(main: Draft, name: str) -> GivenKey | None:
    return next((it for it in main.entries if it.name == name and it.verdict is None), None)


def _read_evaluation(main: Draft, defaults: Any) -> Draft | None:
    entry, value = _take_entry(main, "evaluation_config"), main.get("evaluation_config")
    given = as_dict(value) if entry else {}
    if entry and given is None and value is not None:
        main.refuse("evaluation_config", f"Expected a dict, but found {brief(value)}.")
    if entry and given:
        main.entries.remove(entry)
    if not (given or defaults):
        return None
    base = read_config(main.request, defaults or {}, main, "evaluation_config.")
    given = dict(given or {})
    for repeated in _repeated_code(main, given):
        verdict = Verdict(Fate.NO_EFFECT, note="It repeats the main config.")
        key = f"evaluation_config.{repeated.key}"
        main.entries.append(GivenKey(key, repeated.name, given.pop(repeated.key), True, verdict))
    return read_config(main.request, given, base, "evaluation_config.")


def _repeated_code(main: Draft, given: dict[str, Any]) -> list[GivenKey]:
    """Find the replaced or dropped keys that Ray 2.1 copied into the evaluation config."""
    replaced = {"env", *main.request.replacements}
    return [
        it
        for it in main.entries
        if (it.name in replaced or it.dropped) and it.key in given and same(given[it.key], it.value)
    ]


def _read_policy(scopes: Scopes, name: str, policy: PolicyEntry, key: str) -> None:
    main, request = scopes.main, scopes.main.request
    entry = GivenKey(key, "policies", policy.policy_class, default=name == DEFAULT_POLICY)
    main.entries.append(entry)
    kind = policy.policy_class
    home = _POLICY_HOMES.get(request.source_algorithm, request.source_algorithm.lower())
    own = is_rays(kind) and home in (name_of(kind) or "").lower()
    if is_dropped(request, f"{key}.policy_class"):
        kind, entry.dropped = None, True
    try:
        kind = request.replacements.get(f"{key}.policy_class") or (
            None if own or kind is None else request.trust.code(kind, f"{key}.policy_class")
        )
    except NotAllowed as error:
        entry.key, entry.default = f"{key}.policy_class", False
        kind, entry.verdict = None, Verdict(Fate.UNSUPPORTED, note=str(error), blocks=True)
    if policy.opaque:
        main.assumed.append(f"The policy {brief(name)} had no overrides: the file does not say.")
    scopes.policies[name] = replace(policy, policy_class=kind)
    if policy.config:
        scopes.overrides[name] = read_config(request, policy.config, main, f"{key}.config.")


def _read_module_overrides(scopes: Scopes) -> None:
    main = scopes.main
    entry, overrides = _take_entry(main, _PER_MODULE), main.get(_PER_MODULE)
    if not entry or not overrides:
        return
    if not isinstance(overrides, dict) or None in map(as_dict, overrides.values()):
        note = f"Expected a dict of dicts, but found {brief(overrides)}."
        entry.verdict = Verdict(Fate.UNSUPPORTED, note=note, blocks=True)
        return
    main.entries.remove(entry)
    for name, config in overrides.items():
        parent = scopes.overrides.get(name, main)
        draft = read_config(main.request, as_dict(config) or {}, parent, f"{entry.key}.{name}.")
        draft.entries[:0] = [] if parent is main else parent.entries
        scopes.overrides[name] = draft


def read_scopes(main: Draft, default_evaluation: Any) -> Scopes:
    """Find the configs inside the main one. Their keys replace the key that held them."""
    scopes = Scopes(main, _read_evaluation(main, default_evaluation))
    if entry := _take_entry(main, "policies"):
        try:
            policies = read_policies(main.get("policies"))
        except ValueError as error:
            entry.verdict = Verdict(Fate.UNSUPPORTED, note=str(error), blocks=True)
            policies = {}
        if policies and isinstance(main.get("policies"), dict):
            main.entries.remove(entry)
            for name, policy in policies.items():
                _read_policy(scopes, name, policy, f"{entry.key}.{name}")
        else:
            scopes.policies = policies
    _read_module_overrides(scopes)
    for name in ("evaluation_config", _PER_MODULE):
        for draft in scopes.drafts():
            draft.settings.pop(name, None)
    return scopes


def share_default_policy(scopes: Scopes) -> None:
    """Rename the default policy, since under that name the new API takes only one agent."""
    scopes.policies = {SHARED_POLICY: scopes.policies.get(DEFAULT_POLICY, PolicyEntry())}
    if DEFAULT_POLICY in scopes.overrides:
        scopes.overrides = {SHARED_POLICY: scopes.overrides[DEFAULT_POLICY]}
    for draft in scopes.drafts():
        draft.settings["policies"] = [SHARED_POLICY]
        draft.settings["policy_mapping_fn"] = Helper("to_shared_policy")
        if draft.get("policies_to_train") == [DEFAULT_POLICY]:
            draft.settings["policies_to_train"] = [SHARED_POLICY]
    scopes.main.differences.append(
        f"The env has several agents. They still share one policy, now named `{SHARED_POLICY}`."
    )


def old_only_per_policy(scopes: Scopes, draft: Draft) -> dict[str, str]:
    """Return one policy's overrides of settings that all modules share on the new API."""
    main = scopes.main
    if main.request.source_api == "new" or all(draft is not it for it in scopes.overrides.values()):
        return {}
    own = ("gamma", "lambda_") if main.algorithm == "PPO" else ("n_step", "adam_epsilon")
    shared = [*_POLICY_READS, *own]
    why = "On the new API all policies share this setting."
    return {name: why for name in shared if not same(draft.get(name), main.get(name))}


def _difference(draft: Draft, main: Draft) -> dict[str, Any]:
    mine, theirs = (main.today | it.out for it in (draft, main))
    names = [name for name in main.out | draft.out if not same(mine.get(name), theirs.get(name))]
    return {name: mine.get(name) for name in names}


def _whole_dicts(changes: dict[str, Any], draft: Draft) -> dict[str, Any]:
    """Complete the changed dicts that Ray replaces whole, and does not merge."""
    replaced = ("model_config", "optimization", "exploration_config", *MODEL_DICTS[1:])
    touched = {name.partition(".")[0] for name in changes} & set(replaced)
    return changes | {k: v for k, v in draft.out.items() if k.partition(".")[0] in touched}


def _for_evaluation(main: Draft, draft: Draft) -> dict[str, Any]:
    asked = {entry.name for entry in draft.entries if entry.verdict is None}
    for name in ("env", "horizon") if main.request.env_factory is not None else ():
        if name in asked and not same(draft.get(name), main.get(name)):
            draft.refuse(name, "With an env factory, evaluation has the same env and time limit.")
    changes = {name: draft.out[name] for name in draft.out if name in asked}
    changes = {name: value for name, value in changes.items() if "." not in name}
    changes |= _difference(draft, main)
    if "explore" in (main.today.get("evaluation_config") or {}):
        changes["explore"] = draft.out["explore"]
    if changes.get("sample_collector", ...) is None:  # Ray takes None for it only as a default.
        del changes["sample_collector"]
    if "env_config" in changes:  # Ray merges it, so a time limit must be lifted by name
        lifted = dict.fromkeys(set(main.out.get("env_config", {})) - set(changes["env_config"]))
        changes["env_config"] = merged(lifted, changes["env_config"])
    for name in [*changes, *asked]:
        if name.startswith(_NOT_IN_EVALUATION):
            changes.pop(name, None)
            draft.ignore(name, "Ray takes it from the main config's evaluation settings.")
    return as_overrides(_whole_dicts(changes, draft))


def _spaces(main: Draft, policy: PolicyEntry) -> dict[str, Any]:
    """Return a policy's spaces for its spec. On the new API, omit one that connectors change."""
    spaces = {name: getattr(policy, name) for name in ("observation_space", "action_space")}
    seen = spaces["observation_space"]
    ready = str(getattr(seen, "dtype", "")) == "float32" and len(seen.shape or ()) in (1, 3)
    if main.api == "new" and not ready:
        del spaces["observation_space"]
    return {name: main.request.trust.space(it) for name, it in spaces.items() if is_space(it)}


def _write_modules(scopes: Scopes) -> None:
    """Write each policy's overrides for the new API: to the Learner, and to its module spec."""
    main, learner, specs = scopes.main, {}, {}
    for name, draft in scopes.overrides.items():
        changes = _difference(draft, main)
        if own := {key: value for key, value in changes.items() if key in _LEARNER_READS}:
            learner[name] = own
        model = {key: changes[key] for key in _MODULE_READS if key in changes}
        model |= nested(changes).get("model_config", {})
        if model:
            specs[name] = model
        for key in changes:
            if key not in _LEARNER_READS and not key.startswith("model_config."):
                draft.ignore(key, "It holds for the whole algorithm, and did so before.")
    if learner:
        main.put(_PER_MODULE, learner)
    shared = main.out.get("rl_module_spec") or Call(network.SPEC)
    if specs and isinstance(shared, Call) and shared.function == network.SPEC:
        each = {
            name: replace(
                shared, kwargs=merged(shared.kwargs, {"model_config": specs.get(name, {})})
            )
            for name in scopes.policies or specs
        }
        main.put("rl_module_spec", Call(network.MULTI_SPEC, (), {"rl_module_specs": each}))


def _policy_specs(scopes: Scopes) -> dict[str, Call]:
    main, specs = scopes.main, {}
    for name, policy in scopes.policies.items():
        fields = _spaces(main, policy) if set(scopes.policies) != {DEFAULT_POLICY} else {}
        if main.api == "old" and name in scopes.overrides:
            draft = scopes.overrides[name]
            fields["config"] = as_overrides(_whole_dicts(_difference(draft, main), draft))
        if main.api == "old":
            fields["policy_class"] = policy.policy_class
        specs[name] = Call(
            _POLICY_SPEC, (), {k: v for k, v in fields.items() if v not in (None, {})}
        )
    return specs


def write_scopes(scopes: Scopes) -> None:
    """Put the translated overrides into the main result."""
    main = scopes.main
    for draft in scopes.drafts():
        draft.out.pop("policies", None)
    evaluation = _for_evaluation(main, scopes.evaluation) if scopes.evaluation else {}
    policies = _policy_specs(scopes)
    if main.api == "new":
        _write_modules(scopes)
    if set(policies) - {DEFAULT_POLICY} or any(spec.kwargs for spec in policies.values()):
        main.put("policies", policies)
    if evaluation:
        main.put("evaluation_config", evaluation)
