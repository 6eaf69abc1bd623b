"""Flattening, the observation filter and reward clipping, as connectors."""

from __future__ import annotations

import re
from typing import Any

from compat.configs.draft import Draft, Observations
from compat.configs.expressions import Call, Helper, Named
from compat.configs.translate.agents import is_multi_agent
from compat.configs.translate.environment import is_atari, is_gymnasiums

_PARTIAL = Named("functools", "partial")
#: These observe a vector of 32-bit floats, which needs no preparing.
_READY = re.compile(r"(CartPole|Pendulum|MountainCar|Acrobot|LunarLander|BipedalWalker)\w*-v\d+")


def _observation_options(draft: Draft) -> dict[str, Any] | None:
    """The arguments of `observation_connectors`, or None where it would have nothing to do."""
    known = draft.request.observations or Observations()
    filtered = draft.get("observation_filter") not in (None, "NoFilter")
    normalize = filtered if known.filter is None else known.filter
    env = draft.out.get("env")
    ready = not draft.changes_api or (is_gymnasiums(env) and bool(_READY.fullmatch(env or "")))
    image = len(known.shape or ()) == 3 and (draft.changes_api or known.flatten is None)
    flatten = False if known.flatten is None and ready else known.flatten
    if flatten is False and not (normalize or image):
        return None
    options = {
        "multi_agent": is_multi_agent(draft) or None,
        "flatten": flatten,
        "normalize": normalize or None,
        "clip": None if known.clip == float("inf") else known.clip,
    }
    if filtered and is_multi_agent(draft):
        draft.differences.append("The filter keeps statistics for each agent, not for each policy.")
    return {name: value for name, value in options.items() if value is not None}


def _reward_limit(draft: Draft) -> dict[str, Any] | None:
    """Return the options for reward clipping, or None. A limit of None means the sign."""
    clip = draft.get("clip_rewards")
    if clip is True or (clip is None and is_atari(draft)):
        return {"limit": None}
    return {"limit": float(clip)} if clip else None


def translate(draft: Draft) -> None:
    """Add connectors for the flattening, filtering and clipping that the old API did by itself."""
    if draft.api == "old":
        if draft.get("clip_rewards") is None and is_atari(draft):
            draft.put("clip_rewards", True, "clip_rewards")
        if draft.get("observation_filter") is None:
            draft.out.pop("observation_filter", None)
        return
    if draft.get("env_to_module_connector") is not None:
        return
    options, limit = _observation_options(draft), _reward_limit(draft)
    factory = Helper("observation_connectors")
    if draft.get("observation_filter") in (None, "NoFilter"):
        draft.ignore("observation_filter", "It asks for no filter.")
    if limit is None:
        draft.ignore("clip_rewards", "It asks for no clipping.")
    elif draft.get("n_step", 1) != 1:
        factory, options = Helper("clipping_each_reward"), (options or {"flatten": False}) | limit
        draft.translate("clip_rewards", "env_to_module_connector", "Before n steps are added up.")
        draft.differences.append("Reported returns add up clipped rewards, because of `n_step`.")
    else:
        draft.put("learner_connector", Call(_PARTIAL, (Helper("ClipRewards"),), limit))
    if options is not None:
        connector = Call(_PARTIAL, (factory,), options) if options else factory
        draft.put("env_to_module_connector", connector)
