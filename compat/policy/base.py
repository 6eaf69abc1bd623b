"""`Policy`, the interface that `load_policy` returns, whatever runs the network."""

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
    """A network's outputs for one observation. `outputs["values"]` is `outputs.values`."""

    #: Logits, Q-values, or means and then log standard deviations.
    dist_inputs: np.ndarray
    #: None if the policy has no value function.
    values: np.float32 | None = None

    def __getitem__(self, name: str) -> np.ndarray | np.float32 | None:
        return vars(self)[name]

    def keys(self) -> list[str]:
        """Return the names of the outputs that this policy has."""
        return [name for name, output in vars(self).items() if output is not None]

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())


class Policy(ABC):
    """A trained policy: the env's observation in, an action out that is ready for `env.step`.

    The public methods check their arguments, so a subclass gets only valid ones. It must define
    `_act` and `_reset`. Each other method with an underscore refuses until it is overridden.

    Attributes:
        policy_id: Its id in the checkpoint.
        observation_space: The env's observation space, before any flattening.
        action_space: The env's action space.
        assumed: A sentence for each thing that the checkpoint did not tell, or an option overrode.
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
        """Return the action for the episode's next observation.

        The recurrent state advances, if there is one. The observation filter is not updated.

        Args:
            observation: As the env gives it. Lists may stand for arrays.
            reward: What the previous action earned. Only a network that reads it needs it.
            explore: Whether to sample from the policy's distribution, or take the greedy action.

        Returns:
            An action in the form of `action_space`, after any unsquashing and clipping.

        Raises:
            InputError: The observation is not of the space, or the reward is not finite. The
                recurrent state stays as it was.
            RefusedError: `explore` is set, and the policy chooses its actions by custom code.
        """
        observation = checked(observation, self.observation_space)
        if explore:
            return self._sample(observation, _finite(reward))
        return self._act(observation, _finite(reward))

    def act_batch(
        self, observations: Any, rewards: ArrayLike | None = None, *, explore: bool = False
    ) -> Any:
        """Return an action for each of many envs.

        Args:
            observations: A sequence of observations, or a batch as a vector env gives it. Each row
                has its own recurrent state, so an env must keep its row.
            rewards: What each row's previous action earned. None stands for zeros.
            explore: As for `act`.

        Returns:
            The actions as a vector env takes them: each array has a leading batch axis.

        Raises:
            InputError: As for `act`, or a recurrent policy got another number of rows than it has
                had since `reset()`.
            RefusedError: As for `act`, or the policy runs custom code through Ray.
        """
        batch, count = checked_batch(observations, self.observation_space)
        return self._act_batch(batch, _finite_rewards(rewards, count), explore)

    def outputs(self, observation: Any, reward: float = 0.0) -> Outputs:
        """Return the network's outputs for an observation, without advancing the recurrent state.

        Args:
            observation: The episode's next observation, as for `act`.
            reward: What the previous action earned.

        Returns:
            The action distribution's inputs, and the value if the policy has a value function.

        Raises:
            InputError: The observation is not of the space, or the reward is not finite.
            RefusedError: A custom RLModule gives neither distribution inputs nor Q-values.
        """
        return self._outputs(checked(observation, self.observation_space), _finite(reward))

    def reset(self, rows: ArrayLike | None = None) -> None:
        """Forget the recurrent state. Call it between episodes.

        Args:
            rows: The rows of `act_batch` whose episodes ended, as indices or as a boolean mask.
                None stands for all, and the next batch may then have any size.

        Raises:
            InputError: `rows` does not fit the batch.
            RefusedError: `rows` is given, and the policy runs custom code through Ray.
        """
        if rows is None:
            self._reset()
        else:
            self._reset_rows(_indices_or_mask(rows))

    def seed(self, seed: int | None = None) -> None:
        """Seed the generator that `explore=True` samples from.

        Args:
            seed: A whole number from 0 up. None makes the samples unpredictable.

        Raises:
            InputError: The seed is anything else.
        """
        try:
            self._random = np.random.default_rng(seed)
        except (TypeError, ValueError):
            raise InputError(
                f"Expected a whole number from 0 up as the seed, but found {seed!r}."
            ) from None

    @abstractmethod
    def _act(self, observation: Any, reward: float) -> Any:
        """Return the greedy action, and advance the recurrent state."""

    @abstractmethod
    def _reset(self) -> None:
        """Forget all recurrent state."""

    def _sample(self, observation: Any, reward: float) -> Any:
        """Like `_act`, with an action that is drawn with `self._random`."""
        self._refuse("explore=True")

    def _act_batch(self, observations: Any, rewards: np.ndarray, explore: bool) -> Any:
        """Return a batch of actions.

        Each leaf of `observations` has a row for each of `rewards`.
        """
        self._refuse("act_batch")

    def _reset_rows(self, rows: np.ndarray) -> None:
        """Forget the state of some rows, given as a vector of indices or of booleans."""
        self._refuse("reset(rows)")

    def _outputs(self, observation: Any, reward: float) -> Outputs:
        self._refuse("outputs")

    def _refuse(self, feature: str) -> NoReturn:
        raise RefusedError(
            f"{feature} is not available for the policy {self.policy_id!r}, because it runs your "
            "own code through Ray. act(observation) and reset() work."
        )


def _finite(reward: Any) -> float:
    """Return the reward as a float. NaN is refused, since it would stay in the recurrent state."""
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
