"""Holding a policy to a probe: what the release that wrote the checkpoint answered."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from compat.policy.base import Policy
from rllib_compat_guest import probe


def disagreements(policy: Policy, recorded: probe.Probe) -> list[str]:
    """Each way in which the policy answers otherwise. Critics and targets are no part of it."""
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
