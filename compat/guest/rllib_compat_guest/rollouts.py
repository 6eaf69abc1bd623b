"""Running an algorithm greedily in its real env, in the old gym's convention or Gymnasium's."""

from __future__ import annotations

import copy
import importlib
import inspect
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, Callable

from rllib_compat_guest.live import View
from rllib_compat_guest.releases import since
from rllib_compat_guest.scripted import ALONE, ByAgent, Script, ScriptOver, Spaces, gym


def env_creator(factory: Callable[..., Any]) -> Callable[[Any], Any]:
    """What RLlib calls, from a factory that takes nothing or the env config."""
    takes_config = bool(inspect.signature(factory).parameters)
    return lambda config: factory(config) if takes_config else factory()


def make_env(env: Any, env_config: Any) -> Any:
    """A new environment from what a config's `env` holds."""
    from ray.rllib.env.env_context import EnvContext
    from ray.tune.registry import ENV_CREATOR, _global_registry

    context = EnvContext(dict(env_config or {}), worker_index=0)
    if not isinstance(env, str):
        return env(context)
    if _global_registry.contains(ENV_CREATOR, env):
        return _global_registry.get(ENV_CREATOR, env)(context)
    module, _, name = env.rpartition(".")
    if module and name.isidentifier():
        return getattr(importlib.import_module(module), name)(context)
    return gym().make(env, **context)


@dataclass(frozen=True)
class Rollout:
    """One agent's part of one episode."""

    policy_id: str
    #: Each observation, with the reward that came since the one before.
    steps: list[tuple[Any, float]]
    actions: list[Any]
    total_reward: float


class _Episode(Script):
    """Passes the sampler's actions on to the real env, for at most `cap` steps."""

    def __init__(self, env: Any, multi_agent: bool, seed: int, cap: int) -> None:
        self._env, self._multi_agent, self._steps_left = env, multi_agent, cap
        self._unseen_rewards: dict[Any, float] = defaultdict(float)
        self._ended: set[Any] = set()
        self.steps: dict[Any, list[tuple[Any, float]]] = defaultdict(list)
        self.actions: dict[Any, list[Any]] = defaultdict(list)
        self.totals: dict[Any, float] = defaultdict(float)
        if since("2.3"):
            first = env.reset(seed=seed)[0]
        else:
            getattr(env, "seed", lambda _: None)(seed)
            first = env.reset()
        self._first = self._show(self._keyed(first))[0]

    def _keyed(self, value: Any) -> ByAgent:
        return dict(value) if self._multi_agent else {ALONE: value}

    def _show(self, seen: ByAgent) -> tuple[ByAgent, ByAgent]:
        rewards = {agent: self._unseen_rewards.pop(agent, 0.0) for agent in seen}
        for agent, observation in seen.items():
            reward = rewards[agent] if self.steps[agent] else 0.0
            self.steps[agent].append((copy.deepcopy(observation), reward))
        return seen, rewards

    def begin(self) -> ByAgent:
        return self._first

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent]:
        for agent, action in actions.items():
            self.actions[agent].append(copy.deepcopy(action))
        while True:  # until some agent has to act
            seen, rewards, *ends, _ = self._env.step(
                actions if self._multi_agent else actions[ALONE]
            )
            for agent, reward in self._keyed(rewards).items():
                self._unseen_rewards[agent] += float(reward)
                self.totals[agent] += float(reward)
            for flags in ends:
                self._ended.update(agent for agent, flag in self._keyed(flags).items() if flag)
            self._steps_left -= 1
            if self._ended & {ALONE, "__all__"} or not self._steps_left:
                raise ScriptOver
            acting = {
                agent: it for agent, it in self._keyed(seen).items() if agent not in self._ended
            }
            if acting:
                return self._show(acting)
            actions = {}


class World:
    """An algorithm and a new instance of its env."""

    def __init__(self, view: View) -> None:
        from ray.rllib.env.multi_agent_env import MultiAgentEnv

        config, self._view = view.algorithm.config, view
        self._env = make_env(config["env"] or view.algorithm._env_id, config["env_config"])
        self._multi_agent = isinstance(getattr(self._env, "unwrapped", self._env), MultiAgentEnv)

    def _spaces(self) -> dict[Any, Spaces]:
        if self._multi_agent:
            return self._view.agent_spaces()
        return {ALONE: self._view.spaces(self._view.policy_ids()[0])}

    def episode(self, seed: int, cap: int) -> dict[Any, Rollout]:
        """Each agent's part of one episode, cut after `cap` steps."""
        script = _Episode(self._env, self._multi_agent, seed, cap)
        policies = {it.agent: it.policy_id for it in self._view.sample(script, self._spaces())}
        return {
            agent: Rollout(
                policy_id, script.steps[agent], script.actions[agent], script.totals[agent]
            )
            for agent, policy_id in policies.items()
        }


def greedy_return(view: View, *, episodes: int, cap: int) -> float:
    """The mean return of a single-agent policy, over episodes cut at `cap` steps."""
    world = World(view)
    return sum(world.episode(seed, cap)[ALONE].total_reward for seed in range(episodes)) / episodes
