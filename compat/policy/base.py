"""What every policy offers its user, whatever runs its network."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from compat.errors import InputError, RefusedError
from compat.policy.observation_check import checked, checked_batch


@dataclass(frozen=True, eq=False)
class Outputs:
    """What a network gives for one observation. `outputs["values"]` is `outputs.values`."""

    #: Logits, Q-values, or means and then log standard deviations.
    dist_inputs: np.ndarray
    #: None if the policy has no value function.
    values: np.float32 | None = None

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def keys(self) -> list[str]:
        return [name for name, output in vars(self).items() if output is not None]

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())


class Policy(ABC):
    """A trained policy: the env's observation in, an action out that is ready for `env.step`.

    The public methods check their arguments, so a subclass gets only sound ones. It must define
    `_act` and `_reset`. Each other method with an underscore refuses until it is overridden.
    """

    def __init__(
        self,
        policy_id: str,
        observation_space: gym.Space[Any],
        action_space: gym.Space[Any],
        assumed: Iterable[str] = (),
    ) -> None:
        self.policy_id = policy_id
        #: As the env has them.
        self.observation_space = observation_space
        self.action_space = action_space
        #: What the checkpoint did not tell, or the options overrode.
        self.assumed = tuple(assumed)
        self._random = np.random.default_rng()

    def act(self, observation: Any, reward: float = 0.0, *, explore: bool = False) -> Any:
        """Return the action for the episode's next observation. The filter is not updated.

        Args:
            observation: As the env gives it. Lists may stand for arrays.
            reward: What the previous action earned. Only a network that reads it needs it.
            explore: Whether to sample from the policy's distribution, or take the greedy action.

        Raises:
            InputError: The observation is not of the space, or the reward is not finite. The
                recurrent state stays as it was.
        """
        observation = checked(observation, self.observation_space)
        if explore:
            return self._sample(observation, _finite(reward))
        return self._act(observation, _finite(reward))

    def act_batch(
        self, observations: Any, rewards: ArrayLike | None = None, *, explore: bool = False
    ) -> Any:
        """Return an action for each of many envs, batched as a vector env takes them.

        Args:
            observations: A sequence of observations, or a batch as a vector env gives it. Each row
                has its own recurrent state, so an env must keep its row.
            rewards: What each row's previous action earned. None stands for zeros.
            explore: As for `act`.

        Raises:
            InputError: As for `act`, or a recurrent policy got another number of rows than it has
                had since `reset()`.
        """
        batch, count = checked_batch(observations, self.observation_space)
        return self._act_batch(batch, _finite_rewards(rewards, count), explore)

    def outputs(self, observation: Any, reward: float = 0.0) -> Outputs:
        """Return what the network gives if this is the episode's next observation.

        The arguments and errors are those of `act`. The recurrent state does not advance.
        """
        return self._outputs(checked(observation, self.observation_space), _finite(reward))

    def reset(self, rows: ArrayLike | None = None) -> None:
        """Forget the recurrent state. Call it between episodes.

        Args:
            rows: The rows of `act_batch` whose episodes ended, as indices or as a boolean mask.
                None stands for all, and the next batch may then have any size.

        Raises:
            InputError: `rows` does not fit the batch.
        """
        if rows is None:
            self._reset()
        else:
            self._reset_rows(_indices_or_mask(rows))

    def seed(self, seed: int | None = None) -> None:
        """Fix the samples that `explore=True` draws from now on. None makes them unpredictable."""
        try:
            self._random = np.random.default_rng(seed)
        except (TypeError, ValueError):
            raise InputError(
                f"Expected a whole number from 0 up as the seed, but found {seed!r}."
            ) from None

    @abstractmethod
    def _act(self, observation: Any, reward: float) -> Any:
        """The greedy action. The recurrent state advances."""

    @abstractmethod
    def _reset(self) -> None:
        """Forget all recurrent state."""

    def _sample(self, observation: Any, reward: float) -> Any:
        """Like `_act`, with an action that is drawn with `self._random`."""
        self._refuse("explore=True")

    def _act_batch(self, observations: Any, rewards: np.ndarray, explore: bool) -> Any:
        """Each leaf of `observations` has a row for each of `rewards`."""
        self._refuse("act_batch")

    def _reset_rows(self, rows: np.ndarray) -> None:
        """`rows` is a vector of integers or of booleans."""
        self._refuse("reset(rows)")

    def _outputs(self, observation: Any, reward: float) -> Outputs:
        self._refuse("outputs")

    def _refuse(self, feature: str) -> NoReturn:
        raise RefusedError(
            f"{feature} is not available for the policy {self.policy_id!r}, because it runs your "
            "own code through Ray. act(observation) and reset() work."
        )


def _finite(reward: Any) -> float:
    """NaN would stay in the recurrent state for the rest of the episode."""
    try:
        number = float(reward)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"Expected a finite number as the reward, but found {reward!r}.")
    return number


def _finite_rewards(rewards: ArrayLike | None, count: int) -> np.ndarray:
    if rewards is None:
        return np.zeros(count, np.float32)
    expected = f"Expected {count} finite rewards, one for each observation"
    try:
        numbers = np.asarray(rewards, np.float32)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{expected}, but they are not all numbers.") from None
    if numbers.shape != (count,):
        raise InputError(f"{expected}, but found the shape {numbers.shape}.")
    if not np.isfinite(numbers).all():
        raise InputError(f"{expected}, but found NaN or an infinity.")
    return numbers


def _indices_or_mask(rows: ArrayLike) -> np.ndarray:
    problem = "Expected the rows as indices or as a boolean mask, but found"
    try:
        array = np.atleast_1d(rows)
    except ValueError:
        raise InputError(f"{problem} {rows!r}.") from None
    if array.size == 0:
        return np.zeros(0, np.int64)
    if array.ndim != 1 or array.dtype.kind not in "biu":
        raise InputError(f"{problem} {rows!r}.")
    return array
