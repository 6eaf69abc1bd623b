"""What every view offers, and the parts that are the same on both APIs."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Callable, Dict, Iterator, Sequence

import numpy as np

from rllib_compat_guest.digests import bag, digest
from rllib_compat_guest.probe import Answers, Probe

Arrays = Dict[str, np.ndarray]

_OFF_POLICY = ("DQN", "SAC", "SimpleQ", "DDPG", "TD3", "Apex", "APEX", "R2D2", "CQL")
_ASYNCHRONOUS = ("IMPALA", "Impala", "APPO")


class UntriedError(Exception):
    """The harness has no way to check this. That is never Ray's fault."""


@dataclass(frozen=True)
class Optimizer:
    step: int | None
    moments: Arrays


@dataclass(frozen=True)
class Statistics:
    """One leaf of an observation filter."""

    count: int
    mean: np.ndarray
    variance: np.ndarray


class Actor(ABC):
    """Acts greedily through one episode, along the path that rollouts take, filter frozen."""

    @abstractmethod
    def step(self, observation: Any, reward: float) -> tuple[np.ndarray, Any]:
        """The distribution inputs, and the action as the environment receives it."""

    @abstractmethod
    def values(self) -> Sequence[float] | None:
        """The value of each observation so far, if the policy has a value function."""


def first_attribute(owner: Any, *names: str) -> Any:
    """The first of these that is set. Newer names come first: the older ones raise or warn."""
    for name in names:
        if hasattr(type(owner), name) or name in vars(owner):
            return getattr(owner, name)
    return None


def runner_group(algorithm: Any) -> Any:
    return first_attribute(algorithm, "env_runner_group", "workers")


def _local_of(group: Any) -> Any:
    runner = first_attribute(group, "local_env_runner", "local_worker")
    return runner() if hasattr(runner, "__self__") else runner


def local_runner(algorithm: Any) -> Any:
    group = runner_group(algorithm)
    runner = None if group is None else _local_of(group)
    if runner is None:
        raise UntriedError("the algorithm has no env runner in its own process")
    return runner


def to_numpy(tensor: Any) -> np.ndarray:
    """A copy, since training goes on in the original."""
    return np.array(tensor.detach().cpu().numpy() if hasattr(tensor, "detach") else tensor)


def torch_optimizer(optimizers: Sequence[Any], network: Any) -> Optimizer | None:
    """The state of a network's optimizers, by parameter name. None before the first step."""
    names = {id(parameter): name for name, parameter in network.named_parameters()}
    steps, moments = [], {}
    for number, optimizer in enumerate(optimizers):
        # Ray 2.44 to 2.55 restore the moments under keys that are no parameters.
        owned = {id(it) for group in optimizer.param_groups for it in group["params"]}
        for place, (parameter, slots) in enumerate(optimizer.state.items()):
            if id(parameter) not in owned:
                continue
            name = names.get(id(parameter), f"optimizer{number}.{place}")
            steps.append(int(slots.get("step", 0)))
            tensors = {
                key: it for key, it in slots.items() if key != "step" and hasattr(it, "shape")
            }
            moments.update({f"{name}:{key}": to_numpy(it) for key, it in tensors.items()})
    return Optimizer(max(steps), moments) if moments else None


def filter_statistics(filters: Sequence[Any]) -> list[Statistics]:
    """The leaves of any running mean and variance among these filters."""
    import tree

    found = [first_attribute(each, "running_stats", "rs") for each in filters]
    leaves = [leaf for leaf in tree.flatten(found) if leaf is not None]
    return [Statistics(int(it.n), np.array(it.mean), np.array(it.var)) for it in leaves]


class View(ABC):
    """Reads an algorithm's state, and asks its policies what they would do."""

    api: str

    def __init__(self, algorithm: Any) -> None:
        self.algorithm = algorithm
        self.runner = local_runner(algorithm)
        lineage = [each.__name__ for each in type(algorithm).__mro__]
        self.off_policy = any(name.startswith(_OFF_POLICY) for name in lineage)
        #: Whether it learns in a thread, which goes on after `train` returns.
        self.asynchronous = any(name.startswith(_ASYNCHRONOUS) for name in lineage)

    @abstractmethod
    def policy_ids(self) -> list[str]: ...

    @abstractmethod
    def trainable(self, policy_id: str) -> bool: ...

    @abstractmethod
    def tensors(self, policy_id: str) -> Arrays:
        """The weights that training updates."""

    @abstractmethod
    def buffers(self, policy_id: str) -> set[str]:
        """The names in `tensors` that are no parameters, and so have no random start."""

    @abstractmethod
    def optimizer(self, policy_id: str) -> Optimizer | None: ...

    @abstractmethod
    def spaces(self, policy_id: str, agent: Any = None) -> tuple[Any, Any]:
        """The observation and action space as the environment has them."""

    @abstractmethod
    def actor(self, policy_id: str, agent: Any = None) -> Actor:
        """An actor at the start of an episode."""

    @abstractmethod
    def env_steps(self) -> int: ...

    @staticmethod
    @abstractmethod
    def runner_tensors(runner: Any, policy_id: str) -> Arrays: ...

    @staticmethod
    @abstractmethod
    def runner_filter(runner: Any, policy_id: str) -> list[Statistics]: ...

    def filter(self, policy_id: str) -> list[Statistics]:
        return self.runner_filter(self.runner, policy_id)

    def counters(self) -> dict[str, int]:
        return {"iteration": int(self.algorithm.iteration), "env_steps": self.env_steps()}

    def policy_of(self, agent: Any) -> str:
        """The policy that acts for an agent."""
        return policy_of(self.runner, agent)

    def on_runners(
        self, read: Callable[[Any, str], Any], policy_id: str
    ) -> Iterator[tuple[str, Any]]:
        """Apply `runner_tensors` or `runner_filter` to every runner, and name each."""
        evaluation = first_attribute(self.algorithm, "eval_env_runner_group", "evaluation_workers")
        for kind, group in (("env", runner_group(self.algorithm)), ("evaluation", evaluation)):
            if group is not None:
                each = first_attribute(group, "foreach_env_runner", "foreach_worker")
                for number, found in enumerate(each(lambda runner: read(runner, policy_id))):
                    yield f"{kind} runner {number}", found

    def answer(self, policy_id: str, probe: Probe) -> Answers:
        """What the policy makes of a probe's observations."""
        actors, steps = [], []
        for observation, start, reward in zip(probe.observations, probe.starts, probe.rewards):
            if start:
                actors.append(self.actor(policy_id, probe.agent))
            steps.append(actors[-1].step(observation, float(reward)))
        episodes: list[Any] = [None if self.off_policy else actor.values() for actor in actors]
        values = None if episodes[0] is None else np.concatenate(episodes)
        return Answers(np.stack([it for it, _ in steps]), values, [it for _, it in steps])

    def fingerprint(self) -> dict[str, dict[str, str]]:
        """Every policy's tensors as digests."""
        return {
            policy_id: {name: digest(it) for name, it in self.tensors(policy_id).items()}
            for policy_id in self.policy_ids()
        }

    def settle(self) -> None:
        """Wait until a learner thread has used up what was sampled."""
        before = None
        while self.asynchronous and before != self.fingerprint():
            before = self.fingerprint()
            time.sleep(0.15)

    def state(self) -> dict[str, Any]:
        """What a manifest records."""
        policies = {policy_id: self._policy_state(policy_id) for policy_id in self.policy_ids()}
        return {"counters": self.counters(), "policies": policies, "unsaved": []}

    def _policy_state(self, policy_id: str) -> dict[str, Any]:
        buffers, optimizer = self.buffers(policy_id), self.optimizer(policy_id)
        tensors: dict[str, dict[str, Any]] = {
            name: {"shape": list(it.shape), "dtype": it.dtype.name, "digest": digest(it)}
            for name, it in self.tensors(policy_id).items()
        }
        for name, array in self.tensors(policy_id).items():
            tensors[name].update(
                {"bag": bag(array), **({"buffer": True} if name in buffers else {})}
            )
        leaves = {
            str(place): {
                "count": it.count,
                "mean": it.mean.tolist(),
                "variance": it.variance.tolist(),
            }
            for place, it in enumerate(self.filter(policy_id))
        }
        return {
            "trainable": self.trainable(policy_id),
            "tensors": tensors,
            "filter": leaves or None,
            "optimizer": optimizer
            and {
                "step": optimizer.step,
                "moments": {n: bag(m) for n, m in optimizer.moments.items()},
            },
        }


def policy_of(runner: Any, agent: Any) -> str:
    """Call the mapping function with whichever of its historical signatures it has."""
    mapping = getattr(runner, "policy_mapping_fn", None)
    if mapping is None:
        config = first_attribute(runner, "config", "policy_config")
        mapping = (config["multiagent"] if isinstance(config, dict) else config)[
            "policy_mapping_fn"
        ]
    for arguments, keywords in (((agent, None), {"worker": runner}), ((agent, None), {})):
        try:
            return str(mapping(*arguments, **keywords))
        except TypeError:
            continue
    return str(mapping(agent))
