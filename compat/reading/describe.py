"""A snapshot as the JSON that `inspect` gives: small, and without arrays or stand-ins."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import Any

import numpy as np

from compat.errors import InputError
from compat.reading.blockers import Blocker, find_blockers, verdict
from compat.reading.checkpoints import find
from compat.reading.connectors import chosen_steps
from compat.reading.files import Node, naming
from compat.reading.installed import Installed
from compat.reading.snapshot import Filter, Policy, Snapshot, Versions

#: Parts of weights' names that show what kind of network they belong to.
_KINDS = {
    "LSTM": ("lstm", "weight_hh"),
    "attention": ("gtrxl", "attention", "mha_"),
    "dueling": ("advantage_module", "af.net"),
}
_SETTINGS = ("custom_model", "fcnet_hiddens", "fcnet_activation")
_SHOWN = 64


def inspect_all(paths: Iterable[str], installed: Installed) -> Iterator[dict[str, Any]]:
    """An entry for each checkpoint, with one in memory at a time. A bad one hides no other."""
    for path in paths:
        try:
            checkpoints = find(path)
        except InputError as error:
            yield _unreadable(path, error)
            continue
        for checkpoint in checkpoints:
            try:
                with naming(Node("", checkpoint.location.path)):
                    entry = _describe(checkpoint.read(), installed)
            except InputError as error:
                entry = _unreadable(checkpoint.location.path, error)
            yield entry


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
        "notes": list(snapshot.notes),
        "verdict": verdict(blockers),
        "blockers": [asdict(blocker) for blocker in blockers],
    }


def _unreadable(path: str, error: Exception) -> dict[str, Any]:
    """The entry of a checkpoint that could not be read, with the keys that every entry has."""
    blocker = Blocker("unreadable", str(error), "Check the path, or fetch another copy.")
    unknown = dict.fromkeys(("ray_version", "algorithm", "framework", "api"))
    empty = {"policies": {}, "code": [], "verdict": "blocked", "blockers": [asdict(blocker)]}
    return {"path": path, "error": str(error), **unknown, **empty}


def _text(value: object) -> str | None:
    return None if value is None else str(value)


def _versions(versions: Versions) -> dict[str, Any]:
    return {**asdict(versions), "text": str(versions)}


def _policy(policy: Policy) -> dict[str, Any]:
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
        "timestep": _finite(policy.extra.get("global_timestep")),
        "trainable": policy.trainable,
    }


def _network(policy: Policy) -> dict[str, Any]:
    names = " ".join(policy.weights).lower()
    kinds = [kind for kind, parts in _KINDS.items() if any(part in names for part in parts)]
    if any(array.ndim == 4 for array in policy.weights.values()):
        kinds.append("convolutional")
    layers = _layers(policy)
    settings = {key: policy.model_config.get(key) for key in _SETTINGS}
    return {
        "class": _text(policy.module_class or policy.policy_class),
        "layout": policy.layout,
        "kinds": kinds,
        "inputs": layers[0][0] if layers and "convolutional" not in kinds else None,
        "layers": layers,
        "size": sum(array.size for array in policy.weights.values()),
        "settings": {key: str(value) for key, value in settings.items() if value is not None},
        "tensors": {name: list(array.shape) for name, array in policy.weights.items()},
    }


def _layers(policy: Policy) -> list[list[int]]:
    """Inputs and outputs of each dense or convolutional layer, those of the trunk first."""
    is_head = ("_logits", "_value_branch.", "_append_free_log_std")
    names = sorted(policy.weights, key=lambda name: name.startswith(is_head))
    shapes = [shape for name in names if len(shape := policy.weights[name].shape) in (2, 4)]
    torch = policy.framework == "torch"
    return [[shape[1], shape[0]] if torch else list(shape[-2:]) for shape in shapes]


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


def _numbers(array: np.ndarray) -> list[float | None] | None:
    """The numbers of a small array. An image's statistics would drown the rest."""
    return [_finite(n) for n in array.ravel().tolist()] if array.size <= _SHOWN else None
