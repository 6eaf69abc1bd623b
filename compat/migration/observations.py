"""What happened to an observation before it reached the network: flattening, then the filter."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import gymnasium as gym
import numpy as np
import tree
from gymnasium import spaces
from ray.rllib.models.preprocessors import ATARI_OBS_SHAPE, ATARI_RAM_OBS_SHAPE
from ray.rllib.utils.spaces.space_utils import flatten_space

from compat.configs.spaces import to_gymnasium
from compat.errors import RefusedError
from compat.migration.connector_steps import require_only_rays_steps
from compat.migration.errors import NotExactError
from compat.migration.networks.source import Source
from compat.model.tensors import Network
from compat.model.spaces import parts
from compat.reading import Filter, RunningStats
from compat.reading.connectors import FILTER, FLATTEN

_LEAVES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_FILTERS = ("MeanStdFilter", "ConcurrentMeanStdFilter")
#: What the filter adds to the standard deviation before it divides: at first, and today.
_FIRST_EPSILON, _EPSILON = 1e-8, 1e-6
#: Above this standard deviation, the two give results that differ by under 2e-5 of their size.
_NEGLIGIBLE = 0.05

Path = tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class Inputs:
    """The steps before one policy's network, as the installed Ray is to take them."""

    space: gym.Space[Any]  #: what the network receives
    flatten: bool = False
    filter: Filter | None = None
    normalise: bool = False  #: whether there is a filter, even if its statistics were not saved
    #: For each of today's input columns, the one that the saved network had it in.
    columns: np.ndarray | None = None
    assumed: tuple[str, ...] = ()


def for_old_api(source: Source) -> Inputs:
    """The old API still preprocesses as it did, with two exceptions."""
    _require_same_coding(source)
    if _filters_integers(source) and source.has("filter returns floats"):
        raise RefusedError(
            "Today's old API rounds filtered integer observations. That one did not."
        )
    return Inputs(source.observation_space, False, _todays_filter(source), _normalises(source))


def from_preprocessors(source: Source, example: Any, dict_order: str | None) -> Inputs:
    """The connectors that do what the old API's preprocessor and filter did.

    `example` is an observation as the env gave it, or None.
    """
    _require_same_coding(source)
    _require_plain_observations(source)
    space, statistics = source.observation_space, _todays_filter(source)
    is_image = any(tensor.value.ndim == 4 for tensor in source.tensors.values())
    if isinstance(space, spaces.Box) and (is_image or len(space.shape) == 1):
        return Inputs(_floats(space.shape), False, statistics, _normalises(source))
    inputs = Inputs(_floats((spaces.flatdim(space),)), True, statistics, _normalises(source))
    then = list(_leaves(space, example, dict_order))
    if example is None and dict_order is None and _has_choice(space):
        inputs = replace(inputs, assumed=(_order_assumption([path for path, _ in then]),))
    columns = _columns(then, list(_leaves(space, None, "sorted")))
    if (columns == np.arange(len(columns))).all():
        return inputs
    return replace(inputs, columns=columns, filter=statistics and _reordered(statistics, columns))


def from_connectors(source: Source, steps: list[str], replaced: bool) -> Inputs:
    """The connectors that the new API ran. `steps` are those that the run chose.

    Ray's flattening and filter are rebuilt. Other steps need a `replaced` function to make them.
    """
    space, seen = source.observation_space, source.policy.network_observation_space
    names = [step.rpartition(".")[2] for step in steps]
    flatten, normalise = FLATTEN in names, FILTER in names
    plain = isinstance(space, spaces.Box)
    rebuilt = [name for name in (FLATTEN, FILTER) if name in steps]
    if not replaced and (sorted(steps) != rebuilt or not (plain or steps == rebuilt)):
        raise RefusedError(
            f"Observations went through {', '.join(steps)}, set up by a function that is not "
            "revived. Give yours with --set env_to_module_connector=MODULE:NAME."
        )
    flat = _floats((spaces.flatdim(space),) if flatten or not plain else space.shape or ())
    received = to_gymnasium(seen) if seen is not None and replaced else flat
    return Inputs(received, flatten or not plain, source.policy.filter, normalise)


def reorder(network: Network, columns: np.ndarray | None) -> Network:
    """Permute each encoder's first layer, so that it reads keys in the order that Ray now uses."""
    if columns is None:
        return network
    why = "input columns in the order of the sorted keys"
    moved = {
        name: [stack[0].moved(lambda weight: weight[:, columns], why), *stack[1:]]
        for name, stack in network.parts.items()
        if name.endswith(("encoder", "tokenizer"))
    }
    return network.with_parts(moved)


def order_is_open(space: gym.Space[Any]) -> bool:
    """Whether two keys of a Dict are so alike that the old Ray could have had either first."""
    kinds = [_kind(child) for child in parts(space).values()]
    alike = isinstance(space, spaces.Dict) and len(set(kinds)) < len(kinds)
    return alike or any(order_is_open(child) for child in parts(space).values())


def install(statistics: Filter, live: Any) -> None:
    """Put saved statistics into one of Ray's filters.

    The delta fields stay zero. Ray adds them to the driver's filter at each synchronisation, so
    remote runners would count the whole history again.
    """
    live.demean, live.destd, live.clip = statistics.demean, statistics.destd, statistics.clip
    found = dict(tree.flatten_with_path(live.running_stats))
    for path, leaf in statistics.leaves.items():
        if path not in found or found[path].mean_array.size != leaf.mean.size:
            raise RefusedError(
                f"The saved observation filter has statistics of shape {leaf.mean.shape}, which "
                "do not fit the observations. Give the right spaces with --spaces or --env."
            )
        target = found[path]
        target.num_pushes = int(leaf.count)
        target.mean_array = np.array(leaf.mean, np.float64).reshape(target.shape)
        target.sum_sq_diff_array = np.array(leaf.squares, np.float64).reshape(target.shape)


def _floats(shape: tuple[int, ...]) -> spaces.Box:
    return spaces.Box(-np.inf, np.inf, shape, np.float32)


def _normalises(source: Source) -> bool:
    asked = source.settings.get("observation_filter") not in (None, "NoFilter")
    return asked or source.policy.filter is not None


def _require_same_coding(source: Source) -> None:
    require_only_rays_steps(source.policy)
    if (found := source.policy.filter) and found.kind not in _FILTERS:
        raise RefusedError(f"Observations went through {found.kind}, which cannot be rebuilt.")
    leaves = flatten_space(source.observation_space)
    multi = any(isinstance(leaf, spaces.MultiDiscrete) for leaf in leaves)
    if multi and source.has("discrete values as numbers"):
        raise RefusedError(
            "That release gave MultiDiscrete observations to the network as plain numbers, and "
            "today's Ray one-hot codes them. Have the env give a Box, and name it with --env."
        )


def _require_plain_observations(source: Source) -> None:
    for leaf in flatten_space(source.observation_space):
        if not isinstance(leaf, _LEAVES):
            raise NotExactError(f"the new API cannot flatten observations of kind {leaf}")
        preprocessed = not source.settings.get("_disable_preprocessor_api")
        if preprocessed and leaf.shape in (ATARI_OBS_SHAPE, ATARI_RAM_OBS_SHAPE):
            raise NotExactError(f"only the old API rescales observations of shape {leaf.shape}")
    if source.policy.filter and set(source.policy.filter.leaves) != {()}:
        raise NotExactError("its filter works on the parts of an observation, before flattening")
    if _filters_integers(source) and not source.has("filter returns floats"):
        raise NotExactError("only the old API rounds filtered integer observations")


def _filters_integers(source: Source) -> bool:
    space = source.observation_space
    whole = isinstance(space, spaces.Box | spaces.MultiBinary) and np.dtype(space.dtype).kind != "f"
    return whole and source.policy.filter is not None


def _todays_filter(source: Source) -> Filter | None:
    """The statistics that make today's filter divide by what the saved one did."""
    statistics = source.policy.filter
    if statistics is None or not source.has("smaller filter epsilon"):
        return statistics

    def shifted(leaf: RunningStats) -> RunningStats:
        deviation = np.sqrt(leaf.variance)
        exact = np.maximum(deviation + _FIRST_EPSILON - _EPSILON, 0) ** 2 * max(leaf.count - 1, 0)
        return replace(leaf, squares=np.where(deviation < _NEGLIGIBLE, exact, leaf.squares))

    return replace(statistics, leaves={key: shifted(it) for key, it in statistics.leaves.items()})


def _has_choice(space: gym.Space[Any]) -> bool:
    children = parts(space)
    several = isinstance(space, spaces.Dict) and len(children) > 1
    return several or any(_has_choice(child) for child in children.values())


def _kind(space: gym.Space[Any]) -> tuple[type, int]:
    return type(space), spaces.flatdim(space)


def _leaves(
    space: gym.Space[Any], example: Any, order: str | None, path: Path = ()
) -> Iterator[tuple[Path, int]]:
    """Each leaf's path and width, in the order in which it is flattened.

    The old API kept the order of an `OrderedDict` and sorted any other dict. The new API sorts.
    """
    children = parts(space)
    if not children:
        yield path, spaces.flatdim(space)
        return
    keys = list(children)
    if isinstance(space, spaces.Dict) and order != "space":
        if order is None and isinstance(example, OrderedDict):
            keys = list(example)
        elif order == "sorted" or example is not None:
            keys = sorted(keys)
    for key in keys:
        part = None if example is None else example[key]
        yield from _leaves(children[key], part, order, (*path, key))


def _columns(then: list[tuple[Path, int]], now: list[tuple[Path, int]]) -> np.ndarray:
    ends = np.cumsum([width for _, width in then])
    spans = {path: range(end - width, end) for (path, width), end in zip(then, ends, strict=True)}
    return np.array([column for path, _ in now for column in spans[path]])


def _reordered(statistics: Filter, columns: np.ndarray) -> Filter:
    leaf = statistics.leaves[()]
    moved = replace(leaf, mean=leaf.mean[columns], squares=leaf.squares[columns])
    return replace(statistics, leaves={(): moved})


def _order_assumption(paths: list[Path]) -> str:
    order = ", ".join("/".join(map(str, path)) for path in paths)
    return (
        f"Dict observations were flattened in the space's order: {order}. The old Ray sorted the "
        "keys unless the env returned an OrderedDict, and the checkpoint does not say which it "
        "returned. For a plain dict, pass --dict-order sorted."
    )
