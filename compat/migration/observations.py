"""Reproducing a policy's observation preprocessing in the installed Ray."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from compat.migration.errors import NotExactError
from compat.migration.networks.blueprint import Blueprint
from compat.model import Resolved, connectors
from compat.model.decoding import inputs
from compat.model.policy_model import Coding, Leaf
from compat.model.run import Api
from compat.reading import Filter, RunningStats
from compat.reading.connectors import FLATTEN
from compat.releases.quirks import Quirk
from compat.spaces import leaves, to_gymnasium

#: Above this standard deviation, the filter's two epsilons differ by under 2e-5 of the result.
_NEGLIGIBLE = 0.05


@dataclass(frozen=True, eq=False)
class Connectors:
    """The flattening and filtering that come before one policy's new network."""

    space: gym.Space[Any]  #: what the network receives
    flatten: bool = False
    filter: Filter | None = None
    normalise: bool = False  #: whether there is a filter, even if its statistics were not saved
    #: For each of today's input columns, the one that the saved network had it in.
    columns: np.ndarray | None = None
    is_raw: bool = False  #: whether the network takes observations as the env gives them


def for_old_api(resolved: Resolved) -> Connectors:
    """Plan the steps on the old API. Raises NotExactError where its preprocessing has changed."""
    for leaf in resolved.leaves:
        _require_one_hot(leaf)
        if leaf.coding is Coding.WRAPPED_ATARI_RAM:
            raise NotExactError("that release's rescaling of Atari RAM wrapped around")
        if leaf.coding is Coding.WRAPPED_ONE_HOT:
            raise NotExactError(f"that release did not take the start off {leaf.space}")
    space, normalization = resolved.facts.observation_space, resolved.normalization
    is_raw = any(it.place == () and inputs.integer_dtype(it) is not None for it in resolved.leaves)
    if normalization and is_raw and not normalization.rounded_to:
        raise NotExactError("today's old API rounds filtered integer observations")
    return Connectors(space, False, _todays_filter(resolved), resolved.is_filtered)


def _stays_raw(resolved: Resolved) -> bool:
    """Whether the run gave a custom network each part of the observation under its own key."""
    facts, space = resolved.facts, resolved.facts.observation_space
    if facts.api is Api.NEW:
        return not connectors.observation_steps(facts)
    if resolved.is_filtered or resolved.network:
        return False
    return isinstance(space, spaces.Dict | spaces.Tuple) or not inputs.preprocesses(facts)


def for_new_api(resolved: Resolved, *, has_factory: bool, is_own: bool) -> Connectors:
    """Plan the steps on the new API. Raises NotExactError if they cannot be reproduced.

    Args:
        resolved: The policy.
        has_factory: Whether a function of the user's makes the connectors.
        is_own: Whether the network is the user's code, which must get what it got in its run.
    """
    facts, statistics = resolved.facts, _todays_filter(resolved)
    space, seen = facts.observation_space, facts.policy.network_observation_space
    if is_own and _stays_raw(resolved):
        return Connectors(space, is_raw=True)
    if facts.api is Api.NEW:
        if resolved.normalization and resolved.normalization.rounded_to:
            raise NotExactError(
                "its filter rounded integer observations, which today are cast first"
            )
        names = [step.rpartition(".")[2] for step in connectors.observation_steps(facts)]
        flatten = FLATTEN in names or not (is_own or isinstance(space, spaces.Box))
        received = _floats((spaces.flatdim(space),) if flatten else space.shape or ())
        if seen is not None and (has_factory or is_own):
            received = to_gymnasium(seen)
        return Connectors(received, flatten, statistics, resolved.is_filtered)
    _require_plain_observations(resolved)
    is_image = any(tensor.value.ndim == 4 for tensor in facts.tensors.values())
    if isinstance(space, spaces.Box) and (is_image or is_own or len(space.shape) == 1):
        return Connectors(_floats(space.shape), False, statistics, resolved.is_filtered)
    flat = Connectors(_floats((spaces.flatdim(space),)), True, statistics, resolved.is_filtered)
    columns = _columns(resolved.leaves, space)
    if (columns == np.arange(len(columns))).all():
        return flat
    if is_own:
        raise NotExactError("the new API flattens a Dict's keys in another order than the run did")
    return replace(flat, columns=columns, filter=statistics and _reordered(statistics, columns))


def reorder(blueprint: Blueprint, columns: np.ndarray | None) -> Blueprint:
    """Permute each encoder's first layer, so that it reads keys in the order that Ray now uses."""
    if columns is None:
        return blueprint
    why = "input columns in the order of the sorted keys"
    moved = {
        name: [stack[0].moved(lambda weight: weight[:, columns], why), *stack[1:]]
        for name, stack in blueprint.parts.items()
        if name.endswith(("encoder", "tokenizer"))
    }
    return blueprint.with_parts(moved)


def _floats(shape: tuple[int, ...]) -> spaces.Box:
    return spaces.Box(-np.inf, np.inf, shape, np.float32)


def _require_one_hot(leaf: Leaf) -> None:
    if isinstance(leaf.space, spaces.MultiDiscrete) and leaf.coding is Coding.NUMBERS:
        raise NotExactError(
            "that release gave MultiDiscrete observations to the network as plain numbers, and "
            "today's Ray one-hot codes them. Have the env give a Box, and name it with --env"
        )


def _require_plain_observations(resolved: Resolved) -> None:
    facts = resolved.facts
    for leaf in resolved.leaves:
        _require_one_hot(leaf)
        is_shrunk = leaf.space.shape == inputs.ATARI_SCREEN and inputs.preprocesses(facts)
        if is_shrunk or leaf.coding in (Coding.ATARI_RAM, Coding.WRAPPED_ATARI_RAM):
            raise NotExactError(
                f"only the old API rescales observations of shape {leaf.space.shape}"
            )
        if leaf.coding is Coding.ONE_HOT and np.any(getattr(leaf.space, "start", 0)):
            raise NotExactError(f"the new API does not take the start off {leaf.space}")
    if resolved.is_filtered and facts.policy.filter and set(facts.policy.filter.leaves) != {()}:
        raise NotExactError("its filter works on the parts of an observation, before flattening")
    if resolved.normalization and resolved.normalization.rounded_to:
        raise NotExactError("only the old API rounds filtered integer observations")


def _todays_filter(resolved: Resolved) -> Filter | None:
    """Return the filter's statistics, adjusted for the larger epsilon that Ray adds today."""
    statistics = resolved.facts.policy.filter if resolved.is_filtered else None
    if statistics is None or not resolved.facts.has(Quirk.SMALL_FILTER_EPSILON):
        return statistics

    def shifted(leaf: RunningStats) -> RunningStats:
        deviation = np.sqrt(leaf.variance)
        wanted = np.maximum(deviation + inputs.FIRST_EPSILON - inputs.EPSILON, 0)
        exact = wanted**2 * max(leaf.count - 1, 0)
        return replace(leaf, squares=np.where(deviation < _NEGLIGIBLE, exact, leaf.squares))

    return replace(statistics, leaves={key: shifted(it) for key, it in statistics.leaves.items()})


def _columns(saved: tuple[Leaf, ...], space: gym.Space[Any]) -> np.ndarray:
    """Return the saved column for each of the new API's input columns, whose keys are sorted."""
    ends = np.cumsum([leaf.width for leaf in saved])
    spans = {it.place: range(end - it.width, end) for it, end in zip(saved, ends, strict=True)}
    return np.array([column for place in leaves(space, sort=True) for column in spans[place]])


def _reordered(statistics: Filter, columns: np.ndarray) -> Filter:
    leaf = statistics.leaves[()]
    moved = replace(leaf, mean=leaf.mean[columns], squares=leaf.squares[columns])
    return replace(statistics, leaves={(): moved})
