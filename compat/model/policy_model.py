"""What one policy computes, from the env's observation to the env's action, as typed data."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from compat.model.network import Network
from compat.model.trace import Preprocessing, Trace
from compat.spaces import Place


class Coding(enum.Enum):
    """How one leaf of an observation becomes columns."""

    NUMBERS = enum.auto()  #: its values, flattened
    ONE_HOT = enum.auto()  #: of a Discrete or each entry of a MultiDiscrete, less its `start`
    WRAPPED_ONE_HOT = enum.auto()  #: the same with no `start` taken off: -1 is the last column
    ATARI_RAM = enum.auto()  #: (x - 128) / 128
    WRAPPED_ATARI_RAM = enum.auto()  #: ((x - 128) mod 256) / 128, as uint8 arithmetic gave it


@dataclass(frozen=True, eq=False)
class Leaf:
    """One innermost space of the observation, and how it is coded for the network."""

    place: Place
    space: gym.Space[Any]
    coding: Coding

    @property
    def width(self) -> int:
        """The number of input columns that it takes up."""
        if self.coding in (Coding.ONE_HOT, Coding.WRAPPED_ONE_HOT):
            return gym.spaces.flatdim(self.space)
        return int(np.prod(self.space.shape or ()))


@dataclass(frozen=True, eq=False)
class Normalization:
    """The frozen observation filter: clip((x - mean) / scale), worked out in float64."""

    mean: np.ndarray  #: one for each column
    scale: np.ndarray
    clip: float | None = None
    #: For each leaf, any integer type that its result is cast to, which rounds it toward zero.
    #: Empty if no leaf has one.
    rounded_to: tuple[np.dtype[Any] | None, ...] = ()


@dataclass(frozen=True, eq=False)
class Inputs:
    """How an observation becomes one float32 row: the leaves are concatenated, then normalized."""

    leaves: tuple[Leaf, ...]
    normalization: Normalization | None = None
    #: A custom preprocessor. The leaves are then those of its result.
    preprocessing: Preprocessing | None = None

    @property
    def width(self) -> int:
        return sum(leaf.width for leaf in self.leaves)


@dataclass(frozen=True)
class Categorical:
    """Independent choices. It takes the logits of each in turn, and greedily gives the largest."""

    sizes: tuple[int, ...]


@dataclass(frozen=True)
class Gaussian:
    """It takes the means and then the log standard deviations, and greedily gives the means."""

    size: int


@dataclass(frozen=True)
class SquashedGaussian:
    """A Gaussian whose samples pass through tanh."""

    size: int
    #: The log standard deviations are kept within these.
    log_std_range: tuple[float, float]
    #: Whether the greedy action is tanh of the mean, or the mean itself.
    squashes_mean: bool = True


@dataclass(frozen=True)
class Beta:
    """On [0, 1]. It takes all alphas and then all betas, and greedily gives the mean.

    Each is 1 + softplus(x), with x kept within plus or minus log(1e6).
    """

    size: int


@dataclass(frozen=True)
class Deterministic:
    """No distribution: the network's outputs are the action."""

    size: int


@dataclass(frozen=True)
class Traced:
    """A custom distribution. The trace gives its greedy action, and it cannot be sampled."""

    size: int


Distribution = Categorical | Gaussian | SquashedGaussian | Beta | Deterministic | Traced


def input_width(distribution: Distribution) -> int:
    """Return how many of the network's outputs a distribution takes."""
    if isinstance(distribution, Categorical):
        return sum(distribution.sizes)
    return distribution.size * (1 if isinstance(distribution, Deterministic) else 2)


class OutputStep(enum.Enum):
    """A step that scales or clips an action to the bounds of its Box."""

    UNSQUASH = enum.auto()  #: low + (a + 1) * (high - low) / 2, then clipped to the bounds
    CLIP = enum.auto()
    ADD_LOW = enum.auto()  #: for a Box of integers, which is chosen from as 0, 1, ...


@dataclass(frozen=True, eq=False)
class ActionPart:
    """One leaf of the action: its distribution, and the steps that follow it."""

    place: Place
    space: gym.Space[Any]
    distribution: Distribution
    steps: tuple[OutputStep, ...] = ()


@dataclass(frozen=True, eq=False)
class PolicyModel:
    """All that a policy computes: input steps, a network, and the parts of its action."""

    #: As the env has them.
    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]
    inputs: Inputs
    network: Network | Trace
    #: In the order in which they take the network's outputs.
    actions: tuple[ActionPart, ...]
