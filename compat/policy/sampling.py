"""Random choices from a policy's action distributions. A graph itself holds no randomness."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from compat.model.policy_model import (
    ActionPart,
    Beta,
    Categorical,
    Deterministic,
    Distribution,
    SquashedGaussian,
    input_width,
)
from compat.policy.graph.actions import BETA_LIMIT


def sampled_choices(
    parts: Sequence[ActionPart], dist_inputs: np.ndarray, random: np.random.Generator
) -> list[np.ndarray]:
    """Sample each part of the action, as a matrix before its output steps."""
    choices, start = [], 0
    for part in parts:
        stop = start + input_width(part.distribution)
        choices.append(_sample(part.distribution, dist_inputs[:, start:stop], random))
        start = stop
    return choices


def _sample(
    distribution: Distribution, inputs: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    if isinstance(distribution, Deterministic):
        return np.ascontiguousarray(inputs)
    if isinstance(distribution, Categorical):
        # The largest of the logits plus Gumbel noise is a sample from their softmax.
        noisy = inputs + random.gumbel(size=inputs.shape)
        groups = np.split(noisy, np.cumsum(distribution.sizes)[:-1], axis=1)
        return np.stack([group.argmax(axis=1) for group in groups], axis=1).astype(np.int64)
    size = distribution.size
    if isinstance(distribution, Beta):
        both = 1 + np.logaddexp(0, np.clip(inputs, -BETA_LIMIT, BETA_LIMIT))
        return random.beta(both[:, :size], both[:, size:]).astype(np.float32)
    mean, log_std = inputs[:, :size], inputs[:, size:]
    noise = random.standard_normal(mean.shape, np.float32)
    if isinstance(distribution, SquashedGaussian):
        std = np.exp(np.clip(log_std, *distribution.log_std_range))
        return np.tanh(mean + std * noise).astype(np.float32)
    return mean + np.exp(log_std) * noise
