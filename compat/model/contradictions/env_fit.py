"""Checking that an env has the spaces that a policy was trained with."""

from __future__ import annotations

from compat.errors import InputError
from compat.model.acting_settings import SCALING
from compat.model.environment import Environment
from compat.model.facts import Facts
from compat.releases.algorithms import Family
from compat.spaces import Pair, misfit, rescaling, shown


def require_fitting_env(facts: Facts, env: Environment) -> list[str]:
    """Refuse an env whose spaces the policy cannot take. Return what had to be assumed."""
    if env.is_named_by_user and not env.seen.spaces:
        return [f"The env has the policies' spaces. It could not be made: {env.seen.why_not}."]
    if why := env_misfit(facts, env):
        raise InputError(
            f"The policy {facts.policy.id!r} does not fit the env {env.name}: {why}\n"
            "Name the env that it was trained on, or a wrapper that has its spaces, with --env."
        )
    return []


def env_misfit(facts: Facts, env: Environment) -> str | None:
    """Say how the env's spaces differ from the policy's, or return None if they fit."""
    policy_id, by_agent = facts.policy.id, env.seen.spaces
    owners = {agent: env.policy_of(agent) for agent in by_agent if agent is not None}
    if own := [agent for agent, owner in owners.items() if owner == policy_id]:
        return next(filter(None, (_pair_misfit(facts, by_agent[it]) for it in own)), None)
    # Where the mapping does not place an agent, it is enough that the policy fits one such.
    unplaced = [
        pair
        for agent, pair in by_agent.items()
        if owners.get(agent) not in env.run.snapshot.policies
    ]
    reasons = [_pair_misfit(facts, pair) for pair in unplaced]
    return reasons[0] if reasons and all(reasons) else None


def _pair_misfit(facts: Facts, pair: Pair) -> str | None:
    scales = facts.family is Family.SOFT_ACTOR or any(facts.settings.get(key) for key in SCALING)
    sides = (
        ("observation", facts.observation_space, pair[0], misfit),
        ("action", facts.action_space, pair[1], rescaling if scales else misfit),
    )
    for side, trained, found, compare in sides:
        if why := compare(trained, found):
            return (
                f"its {side} space differs in {why}.\n"
                f"  the policy's: {shown(trained)}\n  the env's:    {shown(found)}"
            )
    return None
