"""Comparing a policy with a probe, which holds the answers of the release that trained it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import Space

from compat.policy.base import Policy
from compat.policy.onnx_format import model_file, tensor_name, with_float64_inputs
from compat.policy.sessions import InferenceSession, start_session
from compat.spaces import leaf_at, leaves
from rllib_compat_guest import probe

BATCH_SIZES = (2, 3, 7, 32)


def disagreements(policy: Policy, recorded: probe.Probe) -> list[str]:
    """Replay a probe, and list where the policy differs. Critics and targets are not compared."""
    outputs, actions = [], []
    for episode in recorded.episodes():
        policy.reset()
        for observation, reward in episode:
            outputs.append(policy.outputs(observation, reward))
            actions.append(policy.act(observation, reward))
    policy.reset()
    values = None if outputs[0].values is None else np.array([it.values for it in outputs])
    found = probe.Answers(np.array([it.dist_inputs for it in outputs]), values, actions)
    expected = recorded.answers and replace(recorded.answers, critics=None, targets=None)
    return probe.compare(expected, found)


def batch_disagreements(
    graph: bytes, space: Space[Any], probes: Sequence[probe.Probe]
) -> list[str]:
    """List where a graph answers differently for a batch of episodes than for each alone."""
    shapes = {tensor_name("obs", place): part.shape or () for place, part in leaves(space).items()}
    session = start_session(model_file(with_float64_inputs(graph, shapes)))
    episodes = [episode for recorded in probes for episode in recorded.episodes()]
    alone = [_played(session, space, [episode]) for episode in episodes]
    for size in BATCH_SIZES:
        rows = [(size + row) % len(episodes) for row in range(size)]
        for name, found in _played(session, space, [episodes[it] for it in rows]).items():
            if found.shape[1] != size:
                return [f"{name} has {found.shape[1]} rows in a batch of {size}"]
            expected = np.concatenate([alone[it][name][: len(found)] for it in rows], axis=1)
            if problem := probe.disagreement(f"in a batch of {size}, {name}", expected, found):
                return [problem]
    return []


def _played(
    session: InferenceSession, space: Space[Any], episodes: Sequence[list[tuple[Any, float]]]
) -> dict[str, np.ndarray]:
    """Run episodes as one batch until the shortest ends. Each output is (steps, episodes, ...)."""
    feeds = {
        it.name: np.zeros([len(episodes), *it.shape[1:]], np.float32) for it in session.get_inputs()
    }
    names, steps = [it.name for it in session.get_outputs()], []
    for step in zip(*episodes, strict=False):
        for place in leaves(space):
            rows = [leaf_at(observation, place) for observation, _ in step]
            feeds[tensor_name("obs", place)] = np.array(rows, np.float64)
        if "reward" in feeds:
            feeds["reward"] = np.array([reward for _, reward in step], np.float32)
        results = dict(zip(names, session.run(names, feeds), strict=True))
        feeds |= {name: results.pop(f"next_{name}") for name in feeds if name.startswith("state/")}
        steps.append(results)
    return {name: np.stack([results[name] for results in steps]) for name in steps[0]}
