"""`exploration_config`, which the new API does not have."""

from __future__ import annotations

import sys
from typing import Any

from compat.configs.dotted_keys import leaves
from compat.configs.draft import Draft
from compat.configs.expressions import brief
from compat.configs.intake import unknown
from compat.configs.trust import NotAllowed, is_rays, name_of

#: Ray's own. It imports whatever else `type` says, at any depth.
_TYPES = (
    "StochasticSampling EpsilonGreedy PerWorkerEpsilonGreedy SoftQ ParameterNoise Random Curiosity "
    "RE3 GaussianNoise PerWorkerGaussianNoise OrnsteinUhlenbeckNoise "
    "PerWorkerOrnsteinUhlenbeckNoise"
).split()
_ARGUMENTS = (
    "type random_timesteps initial_epsilon final_epsilon warmup_timesteps epsilon_timesteps "
    "epsilon_schedule temperature stddev initial_scale final_scale scale_timesteps scale_schedule "
    "ou_theta ou_sigma ou_base_scale initial_stddev sub_exploration feature_dim feature_net_config "
    "inverse_net_hiddens inverse_net_activation forward_net_hiddens forward_net_activation "
    "beta eta lr embeds_dim encoder_net_config beta_schedule rho k_nn"
).split()
_IMPORTED = ("type", "custom_model", "custom_preprocessor", "custom_action_dist")
_TYPE = "exploration_config.type"
_BEFORE_CONFIG = ("schedule_max_timesteps", "exploration_fraction")


def _own_type(value: Any) -> str | None:
    """The short name of one of Ray's explorations."""
    name = name_of(value) or ""
    short = name.rpartition(".")[2]
    return short if short in _TYPES and (short == name or is_rays(value)) else None


def needs_old(draft: Draft) -> dict[str, str]:
    """The settings of an exploration that the new API has no counterpart for."""
    arguments = draft.under("exploration_config")
    kind = _own_type(arguments.pop("type", None))
    why = "The new API has no such exploration."
    if draft.request.source_algorithm != draft.algorithm and _TYPE not in draft.changed:
        return {}
    if draft.algorithm == "DQN" and kind in ("EpsilonGreedy", "PerWorkerEpsilonGreedy"):
        return {}
    if draft.algorithm != "DQN" and kind == "StochasticSampling":
        random = arguments.get("random_timesteps")
        return {"exploration_config.random_timesteps": why} if random else {}
    return {_TYPE: why} if draft.get(_TYPE) is not None else {}


def _epsilon(draft: Draft, old: dict[str, Any]) -> list[str]:
    """Set DQN's schedule, and return the settings that it is made of."""
    used = ["type", "initial_epsilon", "final_epsilon", "warmup_timesteps", "epsilon_timesteps"]
    names = [f"exploration_config.{name}" for name in used] + list(_BEFORE_CONFIG)
    length = old.get("epsilon_timesteps", 100_000)
    if any(name in draft.settings for name in _BEFORE_CONFIG):
        steps = draft.get(_BEFORE_CONFIG[0], 100_000) * draft.get(_BEFORE_CONFIG[1], 0.1)
        length = int(min(sys.maxsize, steps))  # The fraction may be infinite.
    first, last = old.get("initial_epsilon", 1.0), old.get("final_epsilon", 0.05)
    start = old.get("warmup_timesteps", 0)
    points = [[0, first], *([[start, first]] if start else []), [start + length, last]]
    draft.ignore("epsilon", "The run was on the old API, which ignores it.")
    draft.put("epsilon", points if length else last, *names)
    if _own_type(old.get("type")) == "PerWorkerEpsilonGreedy":
        draft.differences.append(
            "All workers share one epsilon schedule; each had its own epsilon."
        )
    return names


def _checked(draft: Draft, name: str, value: Any) -> Any:
    if name == _TYPE:
        return _own_type(value) or draft.request.trust.code(value, name)
    for key, leaf in leaves(name, value):
        last = key.rpartition(".")[2]
        if last.startswith("_") or (last in _IMPORTED and leaf and _own_type(leaf) != leaf):
            raise NotAllowed(f"Ray would import or call {brief(leaf)}. Set it on the result.")
    return draft.request.trust.data(value, name)


def _for_old_api(draft: Draft, names: list[str]) -> None:
    for name in names:
        try:
            draft.put(name, _checked(draft, name, draft.get(name)), name)
            draft.keep(name)
        except NotAllowed as error:
            draft.refuse(name, str(error))


def translate(draft: Draft) -> None:
    """Explore as the old run did."""
    old = draft.under("exploration_config")
    custom = "type" in old and not _own_type(old["type"])
    names = [f"exploration_config.{key}" for key in old if custom or key in _ARGUMENTS]
    for key in old:
        if f"exploration_config.{key}" not in names:
            real = tuple(f"exploration_config.{name}" for name in _ARGUMENTS)
            verdict = unknown(f"exploration_config.{key}", extra=real)
            draft.verdicts[f"exploration_config.{key}"] = verdict
    if draft.api == "old":
        _for_old_api(draft, names)
        return
    used = _epsilon(draft, old) if draft.algorithm == "DQN" and draft.changes_api else []
    for name in set(names) - set(used):
        if name in draft.changed and name != _TYPE and draft.get(name):
            draft.refuse(name, "The new API has nothing like it. Drop it to train without.")
        else:
            draft.ignore(name, "The new API samples actions from the policy by itself.")
