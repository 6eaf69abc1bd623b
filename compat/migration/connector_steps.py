"""The connectors that a run had, and whether each can be had again."""

from __future__ import annotations

from compat.errors import RefusedError
from compat.migration.converting import Converter
from compat.model.layering import stated
from compat.reading import Policy
from compat.reading.connectors import chosen_steps, steps_made_by

_INWARD, _OUTWARD = "env_to_module_connector", "module_to_env_connector"


def observation_steps(converter: Converter, policy: Policy) -> list[str]:
    """Those that the run chose to put before an RLModule. See `chosen_steps`."""
    if policy.observation_connectors:
        return chosen_steps(policy.observation_connectors, policy.connector_modules)
    return steps_made_by(stated(converter.snapshot.config).get(_INWARD))


def has_observation_factory(converter: Converter) -> bool:
    """Whether the user gave, or let us import, the function that makes those steps."""
    return converter.survey.settings.get(_INWARD) is not None


def require_action_steps(converter: Converter, policy: Policy) -> None:
    """Refuse to leave out a step between an RLModule and the env, unless the user dropped it."""
    steps = chosen_steps(policy.action_connectors, policy.connector_modules)
    dropped = _OUTWARD in stated(dict.fromkeys(converter.hints.drop))
    if steps and converter.survey.settings.get(_OUTWARD) is None and not dropped:
        raise RefusedError(
            f"Actions went through {', '.join(steps)}, set up by a function that is not revived. "
            f"Give yours with --set {_OUTWARD}=MODULE:NAME."
        )


def require_only_rays_steps(policy: Policy) -> None:
    """Refuse a Policy with a connector that its config alone would not bring back."""
    sides = {"Observations": policy.observation_connectors, "Actions": policy.action_connectors}
    for side, names in sides.items():
        if steps := chosen_steps(names, {}):
            raise RefusedError(
                f"{side} went through {', '.join(steps)}, which cannot be rebuilt: the old API "
                "saved no way to make it. Use this policy in the Ray that wrote it, or remove the "
                "step there, save again, and do its work in a wrapper of the env."
            )
