"""`View`, the interface to a live algorithm, with the parts that both APIs share."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Callable, ContextManager, Dict, Iterator, Mapping, Sequence

import numpy as np

from rllib_compat_guest.digests import digest
from rllib_compat_guest.scripted import Script, Spaces

Arrays = Dict[str, np.ndarray]

#: The coefficients, by the names that a migration's report has for them.
KL, ALPHA, TARGET_ENTROPY = "KL coefficient", "alpha", "target entropy"

_OFF_POLICY = ("DQN", "SAC", "SimpleQ", "DDPG", "TD3", "Apex", "APEX", "R2D2", "CQL")
_ASYNCHRONOUS = ("IMPALA", "Impala", "APPO", "Apex", "APEX")


class UntriedError(Exception):
    """The harness has no way to check this. That is never Ray's fault."""


@dataclass(frozen=True)
class Moment:
    """One of an optimizer's running averages for one parameter."""

    parameter: str
    #: In torch's words, such as "exp_avg".
    kind: str
    value: np.ndarray
    #: The parameter's own values.
    weight: np.ndarray
    step: int | None

    @property
    def name(self) -> str:
        return f"{self.parameter}:{self.kind}"


@dataclass(frozen=True)
class Coefficient:
    """A number in the loss, such as PPO's KL coefficient."""

    value: float
    #: Whether it is part of the state that this release saves.
    saved: bool


@dataclass(frozen=True)
class TargetNetwork:
    """A target network."""

    #: Under the names that they have in the network that it trails.
    weights: Arrays
    #: Whether it is part of the state that this release saves.
    saved: bool


@dataclass(frozen=True)
class Decision:
    """The network's outputs for one observation, as the sampler received them."""

    agent: Any
    policy_id: str
    #: What the network was given, as a batch of one.
    inputs: Any
    dist_inputs: np.ndarray
    #: Where the sampler has it at hand.
    value: float | None = None


@dataclass(frozen=True)
class Statistics:
    """One leaf of an observation filter."""

    count: int
    mean: np.ndarray
    variance: np.ndarray


class NoCallbacks:
    """Callbacks that do nothing, in place of the run's own, which expect its real env's infos."""

    def __getattr__(self, name: str) -> Callable[..., None]:
        return lambda *args, **kwargs: None


@contextmanager
def swapped(owner: Any, **attributes: Any) -> Iterator[None]:
    """Give an object other values for these attributes, until the block ends."""
    before = {name: getattr(owner, name) for name in attributes}
    vars(owner).update(attributes)
    try:
        yield
    finally:
        vars(owner).update(before)


def first_attribute(owner: Any, *names: str) -> Any:
    """Return the first of these attributes that is set. List newer names first: old ones warn."""
    for name in names:
        if hasattr(type(owner), name) or name in vars(owner):
            return getattr(owner, name)
    return None


def _evaluation_group(algorithm: Any) -> Any:
    return first_attribute(algorithm, "eval_env_runner_group", "evaluation_workers")


def runner_group(algorithm: Any) -> Any:
    """Return the algorithm's env runners. An offline one may have only evaluation runners."""
    group = first_attribute(algorithm, "env_runner_group", "workers")
    return _evaluation_group(algorithm) if group is None else group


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
    """Copy a tensor to an array, since training goes on changing the original."""
    if hasattr(tensor, "detach"):
        tensor = tensor.detach().cpu()
    return np.array(tensor.numpy() if hasattr(tensor, "numpy") else tensor)


def row(batch: Any, index: int) -> Any:
    """One row of each array in a nest, as a batch of one."""
    import tree

    return tree.map_structure(lambda it: it[index : index + 1] if np.ndim(it) else it, batch)


def trial_actions(count: int, space: Any) -> np.ndarray | None:
    """Fixed actions in [-1, 1] to put to a critic. None if it values every action at once."""
    if not hasattr(space, "low"):
        return None
    size = int(np.prod(space.shape))
    return np.sin(np.arange(1.0, count * size + 1)).astype(np.float32).reshape(count, size)


def filter_statistics(filters: Sequence[Any]) -> list[Statistics]:
    """The leaves of any running mean and variance among these filters."""
    import tree

    found = [first_attribute(each, "running_stats", "rs") for each in filters]
    leaves = [leaf for leaf in tree.flatten(found) if leaf is not None]
    return [Statistics(int(it.n), np.array(it.mean), np.array(it.var)) for it in leaves]


class View(ABC):
    """Reads an algorithm's state, and asks its policies what they would do."""

    api: str

    def __init__(self, algorithm: Any, runner: Any = None) -> None:
        self.algorithm = algorithm
        self.runner = local_runner(algorithm) if runner is None else runner
        lineage = [each.__name__ for each in type(algorithm).__mro__]
        self.off_policy = any(name.startswith(_OFF_POLICY) for name in lineage)
        #: Whether it learns in a thread, which goes on after `train` returns.
        self.asynchronous = any(name.startswith(_ASYNCHRONOUS) for name in lineage)
        #: Whether a Learner reads its data from files, so that training updates no runner.
        self.offline = getattr(algorithm, "offline_data", None) is not None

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
    def moments(self, policy_id: str) -> list[Moment]:
        """The state of its optimizers. Empty before the first step."""

    def stray_moments(self, policy_id: str) -> list[np.ndarray]:
        """The moments that its optimizers hold and apply to no parameter."""
        return []

    @abstractmethod
    def optimizer_kind(self, policy_id: str) -> str:
        """The class name of its first torch optimizer, such as "Adam"."""

    @abstractmethod
    def coefficients(self, policy_id: str) -> dict[str, Coefficient]:
        """Return the loss coefficients that it has, of KL, ALPHA and TARGET_ENTROPY."""

    @abstractmethod
    def schedule_step(self, policy_id: str) -> int:
        """The step count that the sampler's schedules read."""

    @abstractmethod
    def is_custom(self, policy_id: str) -> bool:
        """Whether its network is the user's own, so that no probe need read all of it."""

    @abstractmethod
    def spaces(self, policy_id: str, agent: Any = None) -> tuple[Any, Any]:
        """The observation and action space as the environment has them."""

    @abstractmethod
    def sample(
        self, script: Script, spaces: Mapping[Any, Spaces], policy_id: str | None = None
    ) -> list[Decision]:
        """Run the release's own sampler through a script, greedy and with the filter frozen.

        `spaces` is by agent. With `policy_id`, that policy acts whatever the mapping says.
        The algorithm is left as it was.
        """

    @abstractmethod
    def values(self, episode: Sequence[Decision]) -> list[float] | None:
        """The value of each step of one agent's episode, if there is a value function."""

    @abstractmethod
    def critics(self, decisions: Sequence[Decision], *, target: bool = False) -> np.ndarray | None:
        """The Q-values of SAC's critics, or of their targets, side by side."""

    @abstractmethod
    def target(self, policy_id: str) -> TargetNetwork | None:
        """Its target network, if it has one."""

    @abstractmethod
    def holding(self, policy_id: str, weights: Arrays) -> ContextManager[None]:
        """Swap other weights into the acting network until the block ends."""

    def assumptions(self) -> Iterator[str]:
        """Where `sample` departs from what the release's sampler does."""
        return iter(())

    def agent_spaces(self) -> dict[Any, Spaces]:
        """The spaces of a multi-agent env's agents, where the sampler needs to know them."""
        return {}

    def agent_for(self, policy_id: str, agent: Any) -> Any:
        """The name under which a probe's agent appears in a script."""
        return agent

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
        evaluation = _evaluation_group(self.algorithm)
        for kind, group in (("env", runner_group(self.algorithm)), ("evaluation", evaluation)):
            if group is not None:
                each = first_attribute(group, "foreach_env_runner", "foreach_worker")
                for number, found in enumerate(each(lambda runner: read(runner, policy_id))):
                    yield f"{kind} runner {number}", found

    def adapts_kl(self) -> bool:
        """Whether the loss has a KL term. Early releases have no key for it in PPO."""
        return bool(self.algorithm.config.get("use_kl_loss", not self.asynchronous))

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
