"""What happened to an observation before it reached the network: flattening, then the filter."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from compat.errors import InputError, RefusedError
from compat.model.errors import MisfitError, NeedsCodeError
from compat.model.facts import Facts
from compat.model.policy_model import Coding, Leaf, Normalization, Place
from compat.model.run import Api
from compat.reading import Filter
from compat.reading.connectors import FLATTEN
from compat.releases.quirks import Quirk
from compat.spaces import leaves, parts

ATARI_SCREEN, ATARI_RAM = (210, 160, 3), (128,)
#: What the filter adds to the standard deviation before it divides: at first, and today.
FIRST_EPSILON, EPSILON = 1e-8, 1e-6


def _heeds_preference(facts: Facts) -> bool:
    return any(
        map(facts.has, (Quirk.PREFERENCE_ENDS_PREPROCESSING, Quirk.PREFERENCE_BRIEFLY_ENDS_IT))
    )


def preprocesses(facts: Facts) -> bool:
    """Whether the old API's preprocessors ran. Without them the network gets the nest itself."""
    if facts.api is Api.NEW or facts.settings.get("_disable_preprocessor_api"):
        return False
    is_unwanted = facts.settings.get("preprocessor_pref", "deepmind") is None
    return not (is_unwanted and _heeds_preference(facts))


def order_is_open(space: gym.Space[Any]) -> bool:
    """Whether a Dict has two parts of one type and size, whose order weights cannot show."""
    kinds = [(type(child), spaces.flatdim(child)) for child in parts(space).values()]
    alike = isinstance(space, spaces.Dict) and len(set(kinds)) < len(kinds)
    return alike or any(order_is_open(child) for child in parts(space).values())


def decode_leaves(facts: Facts, example: Any) -> tuple[Leaf, ...]:
    """Return the observation's leaves in the order in which Ray flattened them.

    `example` is an observation as the env gave it, or None.
    """
    space, order = facts.observation_space, facts.run.hints.dict_order
    by_place = leaves(space, sort=True)
    places = list(by_place)
    if order not in (None, "space", "sorted"):
        stated = _in_stated_order(list(_flattened(space, None, "space")), str(order))
        places = stated if preprocesses(facts) else places
    elif preprocesses(facts):
        places = list(_flattened(space, None if order else example, order))
        if example is None and order is None and places != list(by_place):
            facts.doubts.append(_order_assumption(places, "--dict-order sorted"))
        elif example is None and order is None and order_is_open(space):
            facts.doubts.append(
                _order_assumption(places, "--env, a recorded probe, or the keys as --dict-order")
            )
    return tuple(Leaf(place, by_place[place], _coding(facts, by_place[place])) for place in places)


def _flattened(space: gym.Space[Any], example: Any, order: str | None) -> Iterator[Place]:
    """Yield the places in the old API's order: that of an `OrderedDict`, else sorted by key."""
    children = parts(space)
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        yield ()
    keys = list(children)
    if isinstance(space, spaces.Dict) and isinstance(example, OrderedDict):
        keys = list(example)
    elif isinstance(space, spaces.Dict) and (order == "sorted" or example is not None):
        keys = sorted(keys)
    for key in keys:
        part = None if example is None else example[key]
        yield from ((key, *place) for place in _flattened(children[key], part, order))


def _in_stated_order(places: list[Place], order: str) -> list[Place]:
    """Sort the places by `--dict-order`: keys such as `b,a`, or `a/x` for a nested one."""
    names = {place: "/".join(map(str, place)) for place in places}
    keys = [key.strip() for key in order.split(",")]
    groups = [[it for it in places if f"{names[it]}/".startswith(f"{key}/")] for key in keys]
    stated = [place for group in groups for place in group]
    if not all(groups) or sorted(map(names.__getitem__, stated)) != sorted(names.values()):
        has = f"its keys are {','.join(names.values())}" if any(places) else "it is no Dict"
        raise InputError(
            "--dict-order takes space or sorted, or each key of the observation once, with commas "
            f"between. It got {order!r}, but {has}."
        )
    return stated


def _order_assumption(places: list[Place], remedy: str) -> str:
    order = ", ".join("/".join(map(str, place)) for place in places)
    return (
        f"Dict observations were flattened in the space's order: {order}. The old Ray sorted the "
        "keys unless the env returned an OrderedDict, and the checkpoint does not say which it "
        f"returned. To settle that, give {remedy}."
    )


def _coding(facts: Facts, space: gym.Space[Any]) -> Coding:
    if isinstance(space, spaces.MultiDiscrete) and facts.has(Quirk.DISCRETE_AS_NUMBERS):
        return Coding.NUMBERS
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return _one_hot(facts, space) if np.any(space.start) else Coding.ONE_HOT
    if space.shape == ATARI_RAM and facts.api is not Api.NEW:
        if _heeds_preference(facts):
            facts.settings.decide("preprocessor_pref", "deepmind")
        if preprocesses(facts):
            wraps = space.dtype == np.uint8 and facts.has(Quirk.RAM_WRAPS_AROUND)
            return Coding.WRAPPED_ATARI_RAM if wraps else Coding.ATARI_RAM
    return Coding.NUMBERS


def _one_hot(facts: Facts, space: spaces.Discrete[Any] | spaces.MultiDiscrete) -> Coding:
    """Return the coding of a discrete space whose `start` is not 0.

    Where Ray ignored `start`, NumPy counted a negative index from the end.
    """
    if preprocesses(facts):
        return Coding.WRAPPED_ONE_HOT if facts.has(Quirk.ONE_HOT_IGNORES_START) else Coding.ONE_HOT
    if facts.api is Api.NEW:
        return Coding.WRAPPED_ONE_HOT
    raise RefusedError(
        f"The network one-hot coded {space} itself, without taking off its start, which cannot be "
        "rebuilt. Use this policy in the Ray that wrote it."
    )


def require_no_resizing(facts: Facts) -> None:
    shapes = [leaf.shape for leaf in leaves(facts.observation_space).values()]
    if ATARI_SCREEN in shapes and preprocesses(facts):
        raise NeedsCodeError(f"Ray shrank its images of shape {ATARI_SCREEN} with OpenCV.")


def decode_normalization(facts: Facts, inputs: tuple[Leaf, ...], saved: Filter) -> Normalization:
    """Turn a saved MeanStdFilter into a fixed mean, scale and clip."""
    if set(saved.leaves) == {()}:
        statistics = [saved.leaves[()]]
    elif all(leaf.coding is Coding.NUMBERS and leaf.place in saved.leaves for leaf in inputs):
        statistics = [saved.leaves[leaf.place] for leaf in inputs]
    else:
        raise NeedsCodeError("Its filter works on the parts of an observation, some no numbers.")
    mean = np.concatenate([np.ravel(it.mean) for it in statistics]).astype(np.float64)
    variance = np.concatenate([np.ravel(it.variance) for it in statistics]).astype(np.float64)
    width = sum(leaf.width for leaf in inputs)
    if mean.size != width:
        raise MisfitError(
            f"The saved observation filter has statistics of {mean.size} numbers, but the "
            f"observations have {width}. Give the right spaces with --spaces or --env."
        )
    epsilon = FIRST_EPSILON if facts.has(Quirk.SMALL_FILTER_EPSILON) else EPSILON
    return Normalization(
        mean if saved.demean else np.zeros(width),
        np.sqrt(np.maximum(variance, 0)) + epsilon if saved.destd else np.ones(width),
        saved.clip if saved.clip and np.isfinite(saved.clip) else None,
        _rounding(facts, inputs, is_by_leaf=set(saved.leaves) != {()}),
    )


def _rounding(
    facts: Facts, inputs: tuple[Leaf, ...], *, is_by_leaf: bool
) -> tuple[np.dtype[Any] | None, ...]:
    """Return the integer dtype, if any, that the filter cast each leaf's result back to.

    The filter returns the dtype that it got, and flattened observations are floats already.
    """
    is_flattened = inputs[0].place != () or FLATTEN in facts.policy.observation_connectors
    is_cast = not facts.has(Quirk.FILTER_RETURNS_FLOATS) or (
        facts.policy.framework == "tf"
        and facts.has(Quirk.GRAPHS_KEEP_INTEGERS)
        and facts.settings.get("_use_trajectory_view_api", True)
    )
    if not is_cast or (is_flattened and not is_by_leaf):
        return ()
    dtypes = tuple(integer_dtype(leaf) for leaf in inputs)
    return dtypes if any(it is not None for it in dtypes) else ()


def integer_dtype(leaf: Leaf) -> np.dtype[Any] | None:
    """Return a leaf's dtype if it reaches the network as integers, else None."""
    is_raw = leaf.coding is Coding.NUMBERS and isinstance(
        leaf.space, spaces.Box | spaces.MultiBinary
    )
    dtype = np.dtype(leaf.space.dtype)
    return dtype if is_raw and dtype.kind != "f" else None
