"""A snapshot as the JSON that `inspect` gives: small, and without arrays or stand-ins."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict
from typing import Any

import numpy as np

from compat.errors import InputError, show_if_verbose
from compat.reading.checkpoints import Checkpoint, find
from compat.reading.connectors import chosen_steps
from compat.reading.inspection import networks
from compat.reading.inspection.blockers import Blocker, find_blockers, verdict
from compat.reading.inspection.installed import Installed
from compat.reading.parallel import map_in_order
from compat.reading.snapshot import Filter, SavedPolicy, Snapshot, Versions
from compat.reading.storage.nodes import Node, naming

_SETTINGS = ("custom_model", "fcnet_hiddens", "fcnet_activation")
_SHOWN = 64
_UNCHECKED = "Its weights are large, so they were not checked for NaN. --check-values does that."

Entry = dict[str, Any]


def inspect_all(
    paths: Iterable[str],
    installed: Installed,
    complete: Callable[[Entry, Snapshot], Entry] = lambda entry, snapshot: entry,
    *,
    check_values: bool = False,
) -> Iterator[Entry]:
    """An entry for each checkpoint, in order. One that cannot be read hides no other.

    Args:
        paths: Each is searched for checkpoints.
        installed: The Ray in which a stock restore is judged.
        complete: Adds to an entry while its snapshot is at hand. It may run in another process.
        check_values: Look for NaN in the weights even where they are large.
    """

    def entry_of(checkpoint: Checkpoint) -> Entry:
        try:
            with naming(Node("", checkpoint.location.path)):
                snapshot = checkpoint.read(skim=not check_values)
                return complete(_describe(snapshot, installed), snapshot)
        except InputError as error:
            return unreadable(checkpoint.location.path, error)

    for path in paths:
        try:
            checkpoints = find(path)
        except InputError as error:
            yield unreadable(path, error)
            continue
        # Forked workers would share an archive's position, or a remote connection.
        is_on_disk = all(checkpoint.location.restore_path for checkpoint in checkpoints)
        yield from (map_in_order if is_on_disk else map)(entry_of, checkpoints)


def _describe(snapshot: Snapshot, installed: Installed) -> dict[str, Any]:
    """One checkpoint's entry. None stands for what is unknown."""
    blockers = find_blockers(snapshot, installed)
    return {
        "path": snapshot.path,
        "error": None,
        "kind": snapshot.kind,
        "format": snapshot.format,
        "encoding": snapshot.encoding,
        "ray_version": snapshot.stated_ray,
        "ray": _versions(snapshot.ray),
        "python": _versions(snapshot.python),
        "algorithm": snapshot.algorithm,
        "algorithm_inferred": snapshot.algorithm_inferred,
        "framework": snapshot.framework,
        "api": snapshot.api,
        "hybrid": snapshot.hybrid,
        "env": _text(snapshot.env),
        "config_source": snapshot.config_source,
        "progress": snapshot.counters,
        "policies": {name: _policy(policy) for name, policy in snapshot.policies.items()},
        "missing_policies": list(snapshot.missing_policies),
        "agent_filters": {str(k): _filter(found) for k, found in snapshot.agent_filters.items()},
        "also_saved": list(snapshot.also_saved),
        "code": snapshot.code,
        "embedded_code": sorted(set(map(str, snapshot.by_value))),
        "notes": [*snapshot.notes, *([_UNCHECKED] if snapshot.values_unread else [])],
        "values_checked": not snapshot.values_unread,
        "verdict": verdict(blockers),
        "blockers": [asdict(blocker) for blocker in blockers],
    }


def unreadable(path: str, error: Exception) -> dict[str, Any]:
    """The entry of a checkpoint that could not be read, with the keys that every entry has."""
    show_if_verbose(error)
    blocker = Blocker("unreadable", str(error), "Check the path, or fetch another copy.")
    unknown = dict.fromkeys(("ray_version", "algorithm", "framework", "api"))
    empty = {"policies": {}, "code": [], "verdict": "blocked", "blockers": [asdict(blocker)]}
    return {"path": path, "error": str(error), **unknown, **empty}


def _text(value: object) -> str | None:
    return None if value is None else str(value)


def _versions(versions: Versions) -> dict[str, Any]:
    return {**asdict(versions), "text": str(versions)}


def _policy(policy: SavedPolicy) -> dict[str, Any]:
    steps = (*policy.observation_connectors, *policy.action_connectors)
    return {
        "observation_space": _text(policy.observation_space),
        "network_observation_space": _text(policy.network_observation_space),
        "action_space": _text(policy.action_space),
        "network": _network(policy),
        "filter": policy.filter and _filter(policy.filter),
        "connectors": chosen_steps(steps, policy.connector_modules),
        "optimizers": [
            {"name": o.name, "step": next((s.step for s in o.slots), None), "slots": len(o.slots)}
            for o in policy.optimizers
        ],
        "timestep": _count(policy.extra.get("global_timestep")),
        "trainable": policy.trainable,
    }


def _network(policy: SavedPolicy) -> dict[str, Any]:
    settings = {key: policy.model_config.get(key) for key in _SETTINGS}
    return {
        "class": _text(policy.module_class or policy.policy_class),
        "layout": policy.layout,
        "kinds": networks.kinds(policy),
        "inputs": networks.input_count(policy),
        "layers": [list(size) for size in networks.layer_sizes(policy)],
        "size": sum(array.size for array in policy.weights.values()),
        "settings": {key: str(value) for key, value in settings.items() if value is not None},
        "tensors": {name: list(array.shape) for name, array in policy.weights.items()},
    }


def _filter(found: Filter) -> dict[str, Any]:
    leaves = {
        "/".join(map(str, path)): {
            "count": stats.count,
            "shape": list(stats.mean.shape),
            "mean": _numbers(stats.mean),
            "variance": _numbers(stats.variance),
        }
        for path, stats in found.leaves.items()
    }
    return {"kind": found.kind, "clip": _finite(found.clip), "leaves": leaves}


def _finite(number: Any) -> float | None:
    return number if isinstance(number, int | float) and math.isfinite(number) else None


def _count(number: Any) -> float | None:
    finite = _finite(number)
    return None if finite is None or finite < 0 else finite


def _numbers(array: np.ndarray) -> list[float | None] | None:
    """List a small array's numbers. None for a large one, such as an image's statistics."""
    return [_finite(n) for n in array.ravel().tolist()] if array.size <= _SHOWN else None
