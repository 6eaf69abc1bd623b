"""Probes: raw observations, with what the stack that wrote a checkpoint answered to them.

`probe.npz` holds no pickle. Its array `layout` is JSON with the format version and, for each
policy, the nesting of its observations and actions. Inputs have `obs` in their name.
"""

from __future__ import annotations

import json
from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Mapping, Sequence

import numpy as np

FORMAT = 1
RTOL, ATOL = 1e-4, 1e-5


@dataclass(frozen=True)
class Answers:
    """One row per observation. Actions are as the environment receives them."""

    dist_inputs: np.ndarray
    values: np.ndarray | None
    actions: list[Any]


@dataclass(frozen=True)
class Probe:
    """One policy's observations in rollout order, each with the reward that came with it."""

    observations: list[Any]
    starts: np.ndarray
    rewards: np.ndarray
    answers: Answers | None = None
    #: The agent that saw the observations, in a multi-agent environment.
    agent: str | int | None = None


def _split(items: Sequence[Any], name: str, arrays: dict[str, Any]) -> Any:
    """Store a list of alike nests as one array per leaf, and return their layout."""
    first = items[0]
    if isinstance(first, dict):
        kind = "ordered" if isinstance(first, OrderedDict) else "dict"
        keys = list(first)
    elif isinstance(first, tuple):
        kind, keys = "tuple", list(range(len(first)))
    else:
        arrays[name] = np.stack([np.asarray(item) for item in items])
        if arrays[name].dtype == object:
            raise ValueError(f"A probe holds only numbers, but {name} has {type(first).__name__}.")
        return name
    return {
        kind: [[key, _split([it[key] for it in items], f"{name}/{key}", arrays)] for key in keys]
    }


def _join(layout: Any, arrays: Mapping[str, np.ndarray]) -> list[Any]:
    if isinstance(layout, str):
        rows = arrays[layout]
        return rows.tolist() if rows.ndim == 1 and rows.dtype.kind in "iu" else list(rows)
    ((kind, children),) = layout.items()
    keys = [key for key, _ in children]
    rows_of_values = zip(*(_join(child, arrays) for _, child in children))
    if kind == "tuple":
        return list(rows_of_values)
    mapping = OrderedDict if kind == "ordered" else dict
    return [mapping(zip(keys, values)) for values in rows_of_values]


def save(path: Path, probes: Mapping[str, Probe]) -> None:
    arrays: dict[str, Any] = {}
    policies = {}
    for policy_id, probe in probes.items():
        assert probe.answers is not None
        policies[policy_id] = {
            "agent": probe.agent,
            "obs": _split(probe.observations, f"{policy_id}/obs", arrays),
            "actions": _split(probe.answers.actions, f"{policy_id}/actions", arrays),
        }
        arrays[f"{policy_id}/obs_starts"] = probe.starts
        arrays[f"{policy_id}/obs_rewards"] = probe.rewards
        arrays[f"{policy_id}/dist_inputs"] = probe.answers.dist_inputs
        if probe.answers.values is not None:
            arrays[f"{policy_id}/values"] = probe.answers.values
    arrays["layout"] = np.array(json.dumps({"format": FORMAT, "policies": policies}))
    np.savez_compressed(str(path), **arrays)


def load(path: Path) -> dict[str, Probe]:
    """Each policy's probe. Raises ValueError for a file that is no probe of a known format."""
    try:
        with np.load(str(path), allow_pickle=False) as file:
            arrays = dict(file)
        layout = json.loads(str(arrays["layout"]))
        if layout["format"] > FORMAT:
            raise ValueError(f"it has format {layout['format']}; upgrade rllib-compat")
        probes = {name: _probe(name, entry, arrays) for name, entry in layout["policies"].items()}
    except Exception as error:
        raise ValueError(f"Cannot read the probe {path}: {error}") from error
    if not probes or not all(probe.observations for probe in probes.values()):
        raise ValueError(f"The probe {path} holds no observations.")
    return probes


def _probe(name: str, entry: dict[str, Any], arrays: Mapping[str, np.ndarray]) -> Probe:
    actions = _join(entry["actions"], arrays)
    answers = Answers(arrays[f"{name}/dist_inputs"], arrays.get(f"{name}/values"), actions)
    starts, rewards = arrays[f"{name}/obs_starts"], arrays[f"{name}/obs_rewards"]
    return Probe(_join(entry["obs"], arrays), starts, rewards, answers, entry["agent"])


def assumptions(manifest: Mapping[str, Any]) -> list[str]:
    """What `record` had to take for granted. A probe says nothing about whether these are true."""
    recorded = manifest.get("recorded")
    lines = recorded.get("assumed") if isinstance(recorded, dict) else None
    return list(map(str, lines)) if isinstance(lines, list) else []


def _flat(value: Any) -> np.ndarray:
    if isinstance(value, dict):
        value = tuple(value[key] for key in sorted(value))
    if isinstance(value, tuple):
        return np.concatenate([_flat(item) for item in value])
    return np.asarray(value, dtype=np.float64).ravel()


def _disagreement(what: str, expected: Any, found: Any) -> str | None:
    if expected is None:
        return None
    if found is None:
        return f"{what} were recorded, but the restored policy gives none"
    wanted, got = (np.stack([_flat(row) for row in rows]) for rows in (expected, found))
    if wanted.shape != got.shape:
        return f"{what} have shape {got.shape}, but {wanted.shape} was recorded"
    wrong = ~np.isclose(got, wanted, rtol=RTOL, atol=ATOL).all(axis=1)
    if not wrong.any():
        return None
    worst = np.abs(got - wanted)[wrong].max()
    return f"{what} differ on {wrong.sum()} of {len(wrong)} observations, by up to {worst:.3g}"


def compare(expected: Answers | None, found: Answers) -> list[str]:
    """Each way in which `found` disagrees with what was recorded."""
    if expected is None:
        raise ValueError("The probe has no recorded answers to compare with.")
    problems = (
        _disagreement("distribution inputs", expected.dist_inputs, found.dist_inputs),
        _disagreement("values", expected.values, found.values),
        _disagreement("greedy actions", expected.actions, found.actions),
    )
    return [problem for problem in problems if problem]
