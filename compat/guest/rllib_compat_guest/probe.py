"""Probes: raw observations, with what the stack that wrote a checkpoint answered to them.

There is one for each agent. It is named after the agent's policy, and a policy's further agents
are named `POLICY@AGENT`. `probe.npz` holds no pickle. Its array `layout` is JSON with the format
version and, for each probe, its agent and policy and the nesting of its observations and actions.
"""

from __future__ import annotations

import json
from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Iterator, Mapping, Sequence

import numpy as np

FORMAT = 2
RTOL, ATOL = 1e-4, 1e-5
DEFAULT_POLICY = "default_policy"
#: The fields of `Answers` that are plain arrays, and what a message calls them.
OUTPUTS = {
    "dist_inputs": "distribution inputs",
    "values": "values",
    "critics": "the critics' outputs",
    "targets": "the target network's outputs",
}


@dataclass(frozen=True)
class Answers:
    """An agent's outputs and actions, a row for each observation. None if it lacks that network."""

    dist_inputs: np.ndarray
    values: np.ndarray | None
    #: The greedy actions that the env received.
    actions: list[Any]
    #: The Q-values of each of SAC's critics, side by side.
    critics: np.ndarray | None = None
    #: What the target network gives in place of `critics`, or else in place of `dist_inputs`.
    targets: np.ndarray | None = None


@dataclass(frozen=True)
class Probe:
    """One agent's observations in rollout order, each with the reward that came with it."""

    observations: list[Any]
    starts: np.ndarray
    rewards: np.ndarray
    answers: Answers | None = None
    #: None in a single-agent env, and for a policy that no agent was seen to use.
    agent: str | int | None = None
    #: The policy that answered.
    policy: str = DEFAULT_POLICY
    #: Whether `policy_mapping_fn` gave the agent other policies in other episodes.
    mapping_varies: bool = False
    format: int = FORMAT

    @property
    def is_mapped(self) -> bool:
        """Whether a replay leaves the choice of the policy to `policy_mapping_fn`."""
        return self.agent is not None and not self.mapping_varies

    def episodes(self) -> list[list[tuple[Any, float]]]:
        """Each episode's observations, with their rewards."""
        episodes: list[list[tuple[Any, float]]] = []
        for observation, start, reward in zip(self.observations, self.starts, self.rewards):
            if start or not episodes:
                episodes.append([])
            episodes[-1].append((observation, float(reward)))
        return episodes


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


def layout_of(example: Any, name: str) -> Any:
    """The layout of nests like `example`, whose arrays' names begin with `name`."""
    return _split([example], name, {})


def join(layout: Any, arrays: Mapping[str, np.ndarray]) -> list[Any]:
    """The nests that the arrays hold, one for each row."""
    if isinstance(layout, str):
        rows = arrays[layout]
        return rows.tolist() if rows.ndim == 1 and rows.dtype.kind in "iu" else list(rows)
    ((kind, children),) = layout.items()
    keys = [key for key, _ in children]
    rows_of_values = zip(*(join(child, arrays) for _, child in children))
    if kind == "tuple":
        return list(rows_of_values)
    mapping = OrderedDict if kind == "ordered" else dict
    return [mapping(zip(keys, values)) for values in rows_of_values]


def save(path: Path, probes: Mapping[str, Probe]) -> None:
    arrays: dict[str, Any] = {}
    entries = {}
    for name, probe in probes.items():
        assert probe.answers is not None
        entries[name] = {
            "agent": probe.agent.item() if isinstance(probe.agent, np.generic) else probe.agent,
            "policy": probe.policy,
            "mapping_varies": probe.mapping_varies,
            "obs": _split(probe.observations, f"{name}/obs", arrays),
            "actions": _split(probe.answers.actions, f"{name}/actions", arrays),
        }
        arrays[f"{name}/obs_starts"] = probe.starts
        arrays[f"{name}/obs_rewards"] = probe.rewards
        for output in OUTPUTS:
            if getattr(probe.answers, output) is not None:
                arrays[f"{name}/{output}"] = getattr(probe.answers, output)
    arrays["layout"] = np.array(json.dumps({"format": FORMAT, "policies": entries}))
    np.savez_compressed(str(path), **arrays)


def load(path: Path) -> dict[str, Probe]:
    """Each probe by its name. Raises ValueError for a file that is no probe of a known format."""
    try:
        with np.load(str(path), allow_pickle=False) as file:
            arrays = dict(file)
        layout = json.loads(str(arrays["layout"]))
        if layout["format"] > FORMAT:
            raise ValueError(f"it has format {layout['format']}; upgrade rllib-compat")
        probes = {name: _probe(name, layout, arrays) for name in layout["policies"]}
    except Exception as error:
        raise ValueError(f"Cannot read the probe {path}: {error}") from error
    if not probes or not all(probe.observations for probe in probes.values()):
        raise ValueError(f"The probe {path} holds no observations.")
    return probes


def _probe(name: str, layout: dict[str, Any], arrays: Mapping[str, np.ndarray]) -> Probe:
    entry = layout["policies"][name]
    answers = Answers(
        arrays[f"{name}/dist_inputs"],
        arrays.get(f"{name}/values"),
        join(entry["actions"], arrays),
        arrays.get(f"{name}/critics"),
        arrays.get(f"{name}/targets"),
    )
    return Probe(
        join(entry["obs"], arrays),
        arrays[f"{name}/obs_starts"],
        arrays[f"{name}/obs_rewards"],
        answers,
        entry["agent"],
        entry.get("policy", name),
        entry.get("mapping_varies", False),
        layout["format"],
    )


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


def _table(rows: Any) -> np.ndarray:
    return np.stack([_flat(row) for row in rows])


def varies(actions: Sequence[Any]) -> bool:
    """Whether one constant action would fail a comparison with these."""
    table = _table(actions)
    middle = (table.min(axis=0) + table.max(axis=0)) / 2
    return not np.allclose(middle, table, rtol=RTOL, atol=ATOL)


def caveats(probes: Mapping[str, Probe]) -> Iterator[str]:
    """What agreeing with these probes does not show."""
    if any(probe.format == 1 for probe in probes.values()):
        yield (
            "fixture format 1: no env logged its actions, it has no outputs of critics or target "
            "networks, and moments are compared in any order. Record it again"
        )
    policies = sorted({probe.policy for probe in probes.values()})
    for policy in policies:
        own = [probe for probe in probes.values() if probe.policy == policy]
        if not varies([action for it in own if it.answers for action in it.answers.actions]):
            yield f"{policy}: the probe's greedy action never varies"
        if any(probe.mapping_varies for probe in own):
            yield f"{policy}: its agents change with the episode, so their mapping is not graded"
        elif len(policies) > 1 and not any(probe.is_mapped for probe in own):
            yield f"{policy}: no agent was seen to use it, so its mapping is not graded"


def disagreement(what: str, expected: Any, found: Any) -> str | None:
    """Say how the rows of `found` differ from those of `expected`, or return None."""
    if expected is None:
        return None
    if found is None:
        return f"{what} were recorded, but the restored policy gives none"
    wanted, got = _table(expected), _table(found)
    if wanted.shape != got.shape:
        return f"{what} have shape {got.shape}, but {wanted.shape} was recorded"
    wrong = ~np.isclose(got, wanted, rtol=RTOL, atol=ATOL).all(axis=1)
    if not wrong.any():
        return None
    worst = np.abs(got - wanted)[wrong].max()
    return f"{what} differ on {wrong.sum()} of {len(wrong)} observations, by up to {worst:.3g}"


def compare(expected: Answers | None, found: Answers | None) -> list[str]:
    """Each way in which `found` disagrees with what was recorded."""
    if expected is None or found is None:
        raise ValueError("The probe has no answers to compare.")
    problems = [
        disagreement(what, getattr(expected, name), getattr(found, name))
        for name, what in {**OUTPUTS, "actions": "greedy actions"}.items()
    ]
    return [problem for problem in problems if problem]
