"""One brief run of an env, which yields both its findings and all that an adapter needs to know."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, field, replace
from typing import Any

import gymnasium

from compat.envs.batch import ResetPlan
from compat.envs.checks.conventions import convention_findings, convention_of
from compat.envs.checks.resets import reset_findings, survey_resets
from compat.envs.checks.returned_values import Budget, Watch, watch_episodes
from compat.envs.checks.seeds import check_seeding
from compat.envs.checks.wrappers import Inspection, apply_repairs, inspect_layers
from compat.envs.dialect import Contact, EnvHints, learn_dialect
from compat.envs.findings import EnvFault, Finding
from compat.envs.layers import layers, name_of, private_copy
from compat.envs.native import Dialect, Native
from compat.envs.randomness import borrowed_globals, fresh_seed


@dataclass
class Examination:
    """What is known of an env. After a fault, only what was learnt before it."""

    inspection: Inspection
    convention: str = "unknown"
    findings: list[Finding] = field(default_factory=list)  # of the env with its wrappers mended
    fault: EnvFault | None = None
    dialect: Dialect | None = None
    plan: ResetPlan | None = None
    steps: int = 0
    ends: int = 0

    @property
    def all_findings(self) -> list[Finding]:
        faults = [self.fault.finding] if self.fault else []
        return self.inspection.findings + self.findings + faults


def _unseeded_base(env: Any) -> list[Finding]:
    if not isinstance(env, gymnasium.Env):
        return []
    unwrapped = env.unwrapped
    unwrapped._np_random = None
    env.reset(seed=fresh_seed())
    seeded, unwrapped._np_random = unwrapped._np_random is not None, None
    if seeded:
        return []
    problem = "reset() does not seed self.np_random, which Gymnasium's checker requires."
    fix = "Call super().reset(seed=seed)."
    return [Finding("seed", problem, fix, adaptable=True, layer=name_of(unwrapped))]


def _run(env: Any, contact: Contact, result: Examination, budget: Budget, disposable: bool) -> None:
    watch, native = Watch(contact.dialect), Native(env, contact.dialect)
    try:
        if contact.dialect.vector:
            survey = survey_resets(native, watch, budget, disposable=disposable)
            result.plan = survey.plan
            result.findings += reset_findings(survey)
        else:
            result.dialect = watch_episodes(native, watch, budget)
    finally:
        # Plain types are part of the convention, and need no line of their own beside it.
        told = any(finding.code == "convention" for finding in result.findings)
        result.findings += [f for f in watch.summary() if not (told and f.code == "types")]
        result.steps, result.ends = watch.steps, watch.ends


def _examine(
    env: Any, hints: EnvHints, budget: Budget, *, disposable: bool, deep: bool
) -> Examination:
    with borrowed_globals() as used:
        result = Examination(inspect_layers(env, hints, always=deep))
        repairs, contact = result.inspection.repairs, result.inspection.outcomes[0][1]
        env = apply_repairs(env, repairs)
        try:
            contact = learn_dialect(env, hints) if repairs else contact
            if isinstance(contact, EnvFault):
                raise contact
            told = (repair.convention for repair in repairs if repair.convention)
            result.convention = next(told, None) or convention_of(env, contact.dialect)
            result.findings += convention_findings(env, contact)
            result.dialect = contact.dialect
            # An env that cannot be copied is run as little as possible, and never seeded.
            gentle = not (disposable or deep)
            brief = gentle and not contact.dialect.vector
            _run(env, contact, result, Budget(steps=1) if brief else budget, disposable)
            result.dialect = replace(result.dialect, global_generators=used())
            if not gentle:
                result.dialect, found = check_seeding(env, result.dialect)
                sound = not (found or result.findings or result.dialect.agents)
                result.findings += _unseeded_base(env) if sound else found
        except EnvFault as fault:
            result.fault = fault
    return result


def examine(env: Any, hints: EnvHints, budget: Budget, *, deep: bool = False) -> Examination:
    """Run an env briefly, as a copy if possible. `deep` also checks each wrapper and the seed."""
    twin = private_copy(env)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        subject = env if twin is None else twin
        result = _examine(subject, hints, budget, disposable=twin is not None, deep=deep)
        if result.fault is not None and twin is not None and _copy_is_to_blame(env, hints, result):
            result = _examine(env, hints, budget, disposable=False, deep=deep)
    outermost = name_of(apply_repairs(env, result.inspection.repairs))
    result.findings = [replace(found, layer=found.layer or outermost) for found in result.findings]
    return result


def _copy_is_to_blame(env: Any, hints: EnvHints, result: Examination) -> bool:
    """Whether only the copy fails, because the env's own pickling left out a live part."""
    if result.dialect is not None or not any(map(_customises_pickling, layers(env))):
        return False
    with borrowed_globals():
        return isinstance(inspect_layers(env, hints, always=False).outcomes[0][1], Contact)


def _customises_pickling(layer: Any) -> bool:
    hooks = ("__getstate__", "__reduce__", "__reduce_ex__")
    return any(getattr(type(layer), hook) is not getattr(object, hook) for hook in hooks)
