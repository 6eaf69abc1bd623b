"""How far training had come: counters, adaptive coefficients, and what could not come along."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from compat.migration import tune_script
from compat.migration.plan import MigrationPlan
from compat.migration.report import Ledger, Loss
from compat.migration.training.elapsed import elapsed_seconds
from compat.model.facts import Facts
from compat.model.run import Api
from compat.model.tensors import listing
from compat.reading.formats.progress import spellings
from compat.releases.algorithms import Family

#: The counters that only the old API has a place for, under their saved names.
OLD_API_COUNTERS = ("num_agent_steps_trained", "last_target_update_ts", "num_target_updates")
#: Ray copies the config for each module that overrides it, and each copy holds all earlier ones.
_MOST_OWN_VALUES = 4


def count(plan: MigrationPlan, name: str) -> int:
    """Return a saved counter, or zero."""
    return int(plan.snapshot.counters.get(name) or 0)


def _saved_number(facts: Facts, exact: str, *logged: str) -> tuple[float | None, bool]:
    """Return a number from the policy's state or else its last metrics, and whether it is exact."""
    extra = facts.policy.extra
    places = [(extra, exact), *((extra.get("metrics", {}), name) for name in logged)]
    for place, name in places:
        if place.get(name) is not None:
            return float(np.ravel(place[name])[0]), place is extra
    return None, False


def _kl_coefficient(facts: Facts) -> tuple[float | None, bool]:
    return _saved_number(facts, "kl_coeff", "cur_kl_coeff", "curr_kl_coeff")


def _alpha(facts: Facts) -> tuple[float | None, bool]:
    if tensor := facts.tensors.get("log_alpha"):
        return math.exp(tensor.value.item()), True
    logarithm, exact = _saved_number(facts, "log_alpha", "log_alpha_value")
    if logarithm is not None:
        return math.exp(logarithm), exact
    return _saved_number(facts, "alpha", "alpha_value")


@dataclass(frozen=True)
class _Coefficient:
    """A policy's adaptive coefficient, as training left it."""

    key: str  #: the config key that it starts from
    title: str
    value: float | None
    is_exact: bool


def _coefficient(facts: Facts) -> _Coefficient | None:
    if facts.family is Family.SOFT_ACTOR:
        found = _Coefficient("initial_alpha", "alpha", *_alpha(facts))
    elif facts.settings.get("use_kl_loss", facts.run.algorithm in ("PPO", "DDPPO")):
        found = _Coefficient("kl_coeff", "KL coefficient", *_kl_coefficient(facts))
    else:
        return None
    return found if math.isfinite(found.value or 0) else replace(found, value=None)


def coefficients(facts: Facts, ledger: Ledger) -> dict[str, float]:
    """Return config values that start the adaptive coefficients where training left them."""
    found, policy = _coefficient(facts), facts.policy.id
    if found is None:
        return {}
    if found.value is None:
        if facts.policy.trainable is not False:
            why = f"the checkpoint does not hold it, so it starts again from {found.key}"
            ledger.lost.append(Loss(found.title, policy, why))
        return {}
    origin = "" if found.is_exact else ", as last logged, which may be one update behind"
    ledger.carried.append(f"{policy}: {found.title} {found.value:.6g}{origin}")
    return {found.key: found.value}


def module_coefficients(plan: MigrationPlan, ledger: Ledger) -> dict[str, dict[str, float]]:
    """Return `coefficients` by policy, with few enough distinct values for the new API.

    Policies that train come first. Any beyond the limit get the value that most have.
    """
    policies = sorted(plan.policies.items(), key=lambda it: it[1].facts.policy.trainable is False)
    saved = {name: _coefficient(policy.facts) for name, policy in policies}
    known = {name: it for name, it in saved.items() if it and it.value is not None}
    values = sorted(it.value or 0 for it in known.values())
    middle = statistics.median_low(values or [0])
    usual = min(statistics.multimode(values), key=lambda it: abs(it - middle), default=0)
    unusual = [name for name, it in known.items() if it.value != usual]
    result = {}
    for name, policy in policies:
        if name not in unusual[_MOST_OWN_VALUES:]:
            result[name] = coefficients(policy.facts, ledger)
            continue
        result[name] = {known[name].key: usual}
        why = (
            f"it was {known[name].value:.6g}, and adapts again from the others' {usual:.6g}. Each "
            "policy with a value of its own doubles the time that Ray takes to restore"
        )
        ledger.lost.append(Loss(known[name].title, name, why))
    return result


def target_entropy(facts: Facts) -> dict[str, float]:
    """Return what "auto" meant to the old API's discrete SAC. To the new API's it means -1."""
    if facts.family is not Family.SOFT_ACTOR or facts.api is not Api.OLD:
        return {}
    if tensor := facts.tensors.get("target_entropy"):
        return {"target_entropy": tensor.value.item()}
    if facts.settings.get("target_entropy") in (None, "auto"):
        return {"target_entropy": 0.98 * math.log(facts.action_count)}
    return {}


def agent_steps(plan: MigrationPlan) -> int:
    """Return the agent steps that the result starts from. The new API would need them by agent."""
    if not plan.multi_agent:
        return count(plan, "env_steps")
    return count(plan, "agent_steps") if plan.api is Api.OLD else 0


def starting_point(plan: MigrationPlan) -> dict[str, float]:
    """Return the counters that training goes on from, by the keys of Tune's results."""
    return {
        tune_script.ITERATION: count(plan, "iteration"),
        tune_script.STEPS: count(plan, "env_steps"),
        tune_script.SECONDS: round(elapsed_seconds(plan.run.opened), 3),
    }


def _restarted(plan: MigrationPlan) -> Iterator[Loss]:
    """Yield the counters that Ray does not restore, or that the result has no place for."""
    why = "neither the checkpoint nor a result.json beside it tells it, so it starts from zero"
    if seconds := elapsed_seconds(plan.run.opened):
        why = f"Ray restores it from no checkpoint. The lines for Tune go on from {seconds:.6g} s"
    yield Loss("time_total_s", None, why)
    settled = spellings("iteration", "env_steps", "env_steps_trained", "agent_steps", "seconds")
    if plan.api is Api.OLD:
        settled.update(OLD_API_COUNTERS)
    else:
        settled |= spellings("episodes")
    rest = [
        f"{name} ({value:g})"
        for name, value in plan.snapshot.saved_counters.items()
        if value and name not in settled and not _is_carried_by_agent(plan, name)
    ]
    if rest:
        yield Loss("other counters", None, f"these start from zero: {listing(rest, most=12)}")


def _is_carried_by_agent(plan: MigrationPlan, name: str) -> bool:
    return plan.api is Api.NEW and name.endswith("num_agent_steps_sampled_lifetime/default_agent")


def account(plan: MigrationPlan, ledger: Ledger) -> None:
    """Add the counters, and whatever else the checkpoint held, to the ledger."""
    counters = plan.snapshot.counters
    titles = {"iteration": "iteration", "env_steps": "env step"}
    if found := [f"{title} {count(plan, key)}" for key, title in titles.items() if key in counters]:
        follows = "; schedules go on from that step" if "env_steps" in counters else ""
        ledger.carried.append(f"counters: {', '.join(found)}{follows}")
    if absent := [title for key, title in titles.items() if key not in counters]:
        why = f"the checkpoint holds no {' or '.join(absent)} count, so that starts from zero"
        ledger.lost.append(Loss("counters" if len(absent) == 2 else "a counter", None, why))
    if count(plan, "agent_steps") and not agent_steps(plan):
        why = "the new API counts them by agent, and the checkpoint has only their sum"
        ledger.lost.append(Loss("agent steps", None, why))
    ledger.lost += _restarted(plan)
    for what in plan.snapshot.also_saved:
        if what == "metrics":
            ledger.notes.append("Logged metrics, such as the mean return, start afresh.")
        elif what != "replay buffer":
            ledger.lost.append(Loss(what, None, "today's Ray has no place for it"))
