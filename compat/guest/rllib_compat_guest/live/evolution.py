"""ES and ARS, which have no RolloutWorker: one policy, run by their own `rollout` function.

That function neither unsquashes nor clips. Without noise a Box action is the network's output. A
Discrete one is still drawn from the distribution, so here the likeliest is taken in its place.
"""

from __future__ import annotations

import copy
import sys
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, ContextManager, Iterator, Mapping, Sequence

import numpy as np

from rllib_compat_guest import scripted
from rllib_compat_guest.live import frameworks
from rllib_compat_guest.live.base import (
    Arrays,
    Coefficient,
    Decision,
    Moment,
    Statistics,
    View,
    filter_statistics,
    to_numpy,
)
from rllib_compat_guest.live.worker_sampler import frozen_filter
from rllib_compat_guest.probe import DEFAULT_POLICY

#: The name of the one vector that holds all weights.
FLAT = "flat"


def is_evolution(algorithm: Any) -> bool:
    return hasattr(vars(algorithm).get("policy"), "get_flat_weights")


class _Graph:
    """A stand-in for a graph-mode policy's session that also fetches the distribution's inputs."""

    def __init__(self, policy: Any) -> None:
        self.heard: list[np.ndarray] = []
        self._session = policy.sess
        with policy.sess.graph.as_default():
            inputs, _ = policy.model({"obs": policy.inputs})
            self._fetches = inputs, policy.dist_class(inputs, policy.model).deterministic_sample()

    def run(self, sampler: Any, feed_dict: Any) -> Any:
        inputs, actions = self._session.run(self._fetches, feed_dict=feed_dict)
        self.heard.append(inputs)
        return actions


class EvolutionView(View):
    api = "old"

    def __init__(self, algorithm: Any) -> None:
        self._policy = algorithm.policy
        super().__init__(algorithm, runner=algorithm)
        self._graph = _Graph(self._policy) if getattr(self._policy, "sess", None) else None

    def policy_ids(self) -> list[str]:
        return [DEFAULT_POLICY]

    def trainable(self, policy_id: str) -> bool:
        return True

    def tensors(self, policy_id: str) -> Arrays:
        return self.runner_tensors(self.runner, policy_id)

    def buffers(self, policy_id: str) -> set[str]:
        return set()

    def moments(self, policy_id: str) -> list[Moment]:
        return []  # no release saves them

    def optimizer_kind(self, policy_id: str) -> str:
        return type(self.algorithm.optimizer).__name__

    def coefficients(self, policy_id: str) -> dict[str, Coefficient]:
        return {}

    def schedule_step(self, policy_id: str) -> int:
        return 0

    def is_custom(self, policy_id: str) -> bool:
        return bool(self.algorithm.config["model"].get("custom_model"))

    def spaces(self, policy_id: str, agent: Any = None) -> tuple[Any, Any]:
        return self._policy.observation_space, self._policy.action_space

    def assumptions(self) -> Iterator[str]:
        import tree

        parts = tree.flatten(self._policy.action_space_struct)
        if not all(hasattr(part, "low") for part in parts):
            yield (
                f"{DEFAULT_POLICY}: ES and ARS draw a discrete action even without noise. The "
                "probe holds the likeliest one."
            )

    def sample(
        self,
        script: scripted.Script,
        spaces: Mapping[Any, scripted.Spaces],
        policy_id: str | None = None,
    ) -> list[Decision]:
        heard: list[np.ndarray] = []

        def distribution(inputs: Any, model: Any) -> Any:
            heard.append(to_numpy(inputs))
            own = self._policy.dist_class(inputs, model)
            return SimpleNamespace(sample=own.deterministic_sample)

        policy = copy.copy(self._policy)
        policy.observation_filter = frozen_filter(policy.observation_filter)
        policy.dist_class = distribution
        if self._graph is not None:
            policy.sess, self._graph.heard = self._graph, heard
        with suppress(scripted.ScriptOver):
            self._rollout()(policy, scripted.env_class(script, spaces)(), add_noise=False)
        return [Decision(scripted.ALONE, DEFAULT_POLICY, None, it.ravel()) for it in heard]

    def _rollout(self) -> Any:
        """The function with which the algorithm's workers play an episode."""
        homes = [each.__module__ for each in type(self.algorithm).__mro__]
        return sys.modules[next(it for it in homes if it.startswith("ray.rllib."))].rollout

    def values(self, episode: Sequence[Decision]) -> None:
        return None

    def critics(self, decisions: Sequence[Decision], *, target: bool = False) -> None:
        return None

    def target(self, policy_id: str) -> None:
        return None

    def holding(self, policy_id: str, weights: Arrays) -> ContextManager[None]:
        return frameworks.holding(self._policy, self._policy.model, weights)

    def env_steps(self) -> int:
        return int(self.algorithm._timesteps_total or 0)

    @staticmethod
    def runner_tensors(runner: Any, policy_id: str) -> Arrays:
        return {FLAT: np.array(runner.policy.get_flat_weights())}

    @staticmethod
    def runner_filter(runner: Any, policy_id: str) -> list[Statistics]:
        return filter_statistics([runner.policy.observation_filter])
