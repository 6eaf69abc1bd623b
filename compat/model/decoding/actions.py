"""How the network's outputs became the env's action: a distribution, then scaling."""

from __future__ import annotations

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from compat.errors import RefusedError
from compat.model.errors import NeedsCodeError
from compat.model.facts import Facts
from compat.model.policy_model import (
    ActionPart,
    Beta,
    Categorical,
    Deterministic,
    Distribution,
    Gaussian,
    OutputStep,
    SquashedGaussian,
)
from compat.model.run import Api
from compat.releases.algorithms import Family
from compat.releases.quirks import Quirk
from compat.spaces import leaves

_HIGHEST_LOG_STD = 2.0


def decode_actions(facts: Facts) -> tuple[ActionPart, ...]:
    """Return the distribution and the output steps of each leaf of the action space."""
    if facts.settings.get("model.custom_action_dist") and facts.api is Api.OLD:
        raise NeedsCodeError("It has an action distribution of its author's own.")
    if facts.has(Quirk.MIXES_UP_DICT_ACTIONS):
        _require_unmixed_parts(facts)
    if facts.family is Family.EVOLUTION and not isinstance(facts.action_space, spaces.Box):
        facts.doubts.append(
            "The greedy action is the likeliest one. ES and ARS drew such actions at random, even "
            "without their noise, as explore=True does."
        )
    is_multi = any(
        isinstance(it, spaces.MultiDiscrete) for it in leaves(facts.action_space).values()
    )
    if is_multi and facts.api is Api.NEW and facts.has(Quirk.CUTS_MULTI_DISCRETE):
        facts.doubts.append(
            "A greedy MultiDiscrete action has all its parts, as was meant. Unless it explored, "
            "that release gave the env only the first."
        )
    if (sent := as_sent(facts, facts.action_space)) != facts.action_space:
        facts.doubts.append(
            f"The actions are fractions, since Ray {facts.run.ray} gave the env those and not the "
            f"integers of {facts.action_space}."
        )
    return tuple(
        ActionPart(place, space, _distribution(facts, space), output_steps(facts, space))
        for place, space in leaves(sent, sort=True).items()
    )


def as_sent(facts: Facts, space: gym.Space[Any]) -> gym.Space[Any]:
    """Return the space of the actions that the env really got.

    Early releases treated a Box of integers as a Box of floats.
    """
    if facts.has(Quirk.CHOOSES_INTEGERS):
        return space
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, as_sent(facts, part)) for key, part in space.items()])
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple([as_sent(facts, part) for part in space])
    if isinstance(space, spaces.Box) and np.dtype(space.dtype).kind != "f":
        return spaces.Box(space.low.astype(np.float32), space.high.astype(np.float32))
    return space


def _require_unmixed_parts(facts: Facts) -> None:
    """Refuse Dict actions whose parts Ray swapped, unless they have the same distribution."""
    sent = as_sent(facts, facts.action_space)
    declared, by_key = (
        [_distribution(facts, it) for it in leaves(sent, sort=sort).values()]
        for sort in (False, True)
    )
    if declared != by_key:
        raise RefusedError(
            f"The keys of the actions {facts.action_space} are not sorted, so Ray {facts.run.ray} "
            "gave the env each part under another part's key. Use this policy in that release. If "
            "the old env built its Dict from a plain dict, gym sorted it: give that order with "
            "--spaces."
        )


def _distribution(facts: Facts, space: gym.Space[Any]) -> Distribution:
    if isinstance(space, spaces.Discrete):
        return Categorical((int(space.n),))
    if isinstance(space, spaces.MultiDiscrete):
        return Categorical(tuple(map(int, space.nvec.flat)))
    if not isinstance(space, spaces.Box):
        raise RefusedError(f"Ray had no distribution for the actions {space}.")
    size = int(np.prod(space.shape))
    if np.dtype(space.dtype).name.startswith("int"):
        return Categorical((int(space.high.max()) - int(space.low.min()) + 1,) * size)
    if np.dtype(space.dtype).kind != "f":  # These are unsigned, and today's Ray does the same.
        raise NeedsCodeError(f"Ray gave the env fractions, not the integers of {space}.")
    is_whole = isinstance(facts.action_space, spaces.Box)  # ES gave a nested Box a Gaussian.
    if facts.family in (Family.DETERMINISTIC_ACTOR, Family.EVOLUTION) and is_whole:
        return Deterministic(size)
    if facts.family is not Family.SOFT_ACTOR:
        return Gaussian(size)
    limits = (-20.0 if facts.has(Quirk.WIDE_LOG_STD) else -5.0, _HIGHEST_LOG_STD)
    if facts.api is not Api.OLD:
        return SquashedGaussian(size, limits, squashes_mean=False)
    if not facts.settings.decide("normalize_actions"):
        return Gaussian(size)
    if facts.settings.get("_use_beta_distribution"):
        return Beta(size)
    return SquashedGaussian(size, limits)


def output_steps(facts: Facts, space: gym.Space[Any]) -> tuple[OutputStep, ...]:
    """Return the unsquashing and clipping that the writing release applied to one action leaf."""
    if not isinstance(space, spaces.Box) or facts.family is Family.EVOLUTION:
        return ()
    # A module that was saved alone may have run under a Policy, which did scale.
    had_runner = facts.api is Api.NEW and facts.settings.get("env_runner_cls") is not None
    if had_runner and facts.has(Quirk.RUNNER_NEVER_SCALES):
        return ()
    unsquash = bool(facts.settings.decide("normalize_actions"))
    is_reached = isinstance(facts.action_space, spaces.Box) or not facts.has(
        Quirk.UNSQUASHES_IN_WRAPPER
    )
    is_endless = np.dtype(space.dtype).kind == "f" and not space.is_bounded()
    is_endless &= unsquash and is_reached and facts.has(Quirk.UNSQUASHES_WITHOUT_BOUNDS)
    if is_endless:
        _note_infinite_actions(facts, space)
    if facts.has(Quirk.UNSQUASHES_IN_WRAPPER):
        clip = bool(facts.settings.decide("clip_actions"))
        if not unsquash or not isinstance(facts.action_space, spaces.Box):
            return scaling_steps(space, unsquash=False, clip=clip)
        is_narrow = (space.low > -1).any() or (space.high < 1).any()
        return (
            (OutputStep.CLIP, OutputStep.UNSQUASH) if clip and is_narrow else (OutputStep.UNSQUASH,)
        )
    if is_endless:
        return (OutputStep.UNSQUASH,)
    if np.dtype(space.dtype).kind != "f" and unsquash and not facts.has(Quirk.UNSQUASHES_INTEGERS):
        return ()
    # The old API's connectors unsquash and then clip. Every other sampler does one or the other.
    has_connectors = facts.api is not Api.NEW and bool(facts.policy.action_connectors)
    may_clip = not unsquash or (has_connectors and not space.is_bounded())
    clip = may_clip and bool(facts.settings.decide("clip_actions"))
    return scaling_steps(space, unsquash=unsquash, clip=clip)


def _note_infinite_actions(facts: Facts, space: spaces.Box) -> None:
    """Note that unsquashing into an unbounded Box gave infinities, or refuse if it gave NaN."""
    remedy = "For the network's own outputs, give a --config that sets normalize_actions to false."
    if not space.is_bounded("below"):
        raise RefusedError(
            f"With normalize_actions, Ray {facts.run.ray} gave the env NaN for the actions "
            f"{space}. {remedy}"
        )
    facts.doubts.append(
        f"An action is its lowest value or infinite, as Ray {facts.run.ray} made it when it "
        f"unsquashed into {space}. {remedy}"
    )


def scaling_steps(space: gym.Space[Any], *, unsquash: bool, clip: bool) -> tuple[OutputStep, ...]:
    """Return the steps of Ray's `unsquash_action` and `clip_action` that have an effect here."""
    if not isinstance(space, spaces.Box):
        return ()
    if unsquash and space.is_bounded():
        return (OutputStep.UNSQUASH if np.dtype(space.dtype).kind == "f" else OutputStep.ADD_LOW,)
    has_bound = np.isfinite([space.low, space.high]).any()
    return (OutputStep.CLIP,) if clip and has_bound else ()
