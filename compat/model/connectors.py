"""The connectors that a run used, and whether a policy model can reproduce them."""

from __future__ import annotations

from compat.configs import saved_helpers
from compat.errors import RefusedError
from compat.model.errors import NeedsCodeError
from compat.model.facts import Facts
from compat.model.run import Api
from compat.model.settings import Origin
from compat.reading.connectors import FILTER, FLATTEN, chosen_steps, steps_made_by

INWARD, OUTWARD = "env_to_module_connector", "module_to_env_connector"
#: A migration's own step. It only casts images to floats, as every policy model does.
_CAST = f"{saved_helpers.MODULE}.ImagesToFloats"


def observation_steps(facts: Facts) -> list[str]:
    """Return the env-to-module connectors that the run added to Ray's default ones."""
    policy = facts.policy
    if facts.api is not Api.NEW:
        return []
    if policy.observation_connectors:
        steps = chosen_steps(policy.observation_connectors, policy.connector_modules)
        return [step for step in steps if step != _CAST]
    return steps_made_by(facts.run.as_saved.settings.get(INWARD))


def action_steps(facts: Facts) -> list[str]:
    """Return the module-to-env connectors that the run added, unless the user dropped them."""
    given = facts.settings.fact(OUTWARD)
    if facts.api is not Api.NEW or (given.origin is Origin.USER and given.value is None):
        return []
    return chosen_steps(facts.policy.action_connectors, facts.policy.connector_modules)


def is_filtered(facts: Facts) -> bool:
    """Whether observations pass a filter, even if its statistics were not saved."""
    if facts.api is Api.NEW:
        return FILTER in [step.rpartition(".")[2] for step in observation_steps(facts)]
    asked = facts.settings.fact("observation_filter")
    if asked.origin is Origin.USER or facts.policy.filter is None:
        if asked.origin is Origin.USER:
            facts.settings.decide(asked.name)
        return asked.value not in (None, "NoFilter")
    return True


def require_known_steps(facts: Facts) -> None:
    """Raise NeedsCodeError for any connectors but Ray's flattening followed by its filter."""
    if facts.api is not Api.NEW:
        _require_plain_policy(facts)
        return
    steps = observation_steps(facts)
    known = [name for name in (FLATTEN, FILTER) if name in steps]
    is_plain = len(facts.observation_space.shape or ()) == 1
    if sorted(steps) != known or not (is_plain or steps == known):
        raise _made_by_a_function("Observations", steps, INWARD)
    if steps := action_steps(facts):
        raise _made_by_a_function("Actions", steps, OUTWARD)
    for key in (INWARD, OUTWARD):
        given = facts.settings.fact(key)
        if given.origin is Origin.USER and given.value is not None:
            raise NeedsCodeError(f"It was given a function as its {key}.")


def _made_by_a_function(side: str, steps: list[str], key: str) -> NeedsCodeError:
    return NeedsCodeError(
        f"{side} went through {', '.join(steps)}, set up by a function that is not revived.",
        key,
    )


def _require_plain_policy(facts: Facts) -> None:
    """Refuse an old-API Policy with a connector, filter or preprocessor that we cannot rebuild."""
    policy = facts.policy
    sides = {"Observations": policy.observation_connectors, "Actions": policy.action_connectors}
    for side, names in sides.items():
        if steps := chosen_steps(names, {}):
            raise RefusedError(
                f"{side} went through {', '.join(steps)}, which cannot be rebuilt: the old API "
                "saved no way to make it. Use this policy in the Ray that wrote it, or remove the "
                "step there, save again, and do its work in a wrapper of the env."
            )
    if policy.filter and not policy.filter.kind.endswith("MeanStdFilter"):
        raise RefusedError(
            f"Observations went through {policy.filter.kind}, which cannot be rebuilt."
        )
    for key in ("model.custom_preprocessor", "observation_fn"):
        if facts.settings.get(key):
            raise NeedsCodeError(f"Observations went through its {key}, which is its author's own.")
