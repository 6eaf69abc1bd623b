"""Running an algorithm's environment, in the old gym's convention or in Gymnasium's."""

from __future__ import annotations

import copy
import importlib
import inspect
from typing import Any, Callable

import numpy as np

from rllib_compat_guest.live import View
from rllib_compat_guest.probe import Probe
from rllib_compat_guest.releases import since

PROBE_SIZE = 32
_EPISODE_CAP = 16
_SINGLE = None  # the agent of a single-agent environment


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
    return importlib.import_module("gymnasium" if since("2.3") else "gym").make(env, **context)


class _Episodes:
    """An environment whose observations, rewards and actions are all keyed by agent."""

    def __init__(self, view: View) -> None:
        from ray.rllib.env.multi_agent_env import MultiAgentEnv

        config = view.algorithm.config
        self.env = make_env(config["env"] or view.algorithm._env_id, config["env_config"])
        self.multi_agent = isinstance(getattr(self.env, "unwrapped", self.env), MultiAgentEnv)

    def _keyed(self, value: Any) -> dict[Any, Any]:
        return copy.deepcopy(value if self.multi_agent else {_SINGLE: value})

    def reset(self, seed: int) -> dict[Any, Any]:
        if since("2.3"):
            return self._keyed(self.env.reset(seed=seed)[0])
        if hasattr(self.env, "seed"):
            self.env.seed(seed)
        return self._keyed(self.env.reset())

    def step(self, actions: dict[Any, Any]) -> tuple[dict[Any, Any], dict[Any, Any], bool]:
        seen, rewards, *ends, _ = self.env.step(actions if self.multi_agent else actions[_SINGLE])
        done = any(end.get("__all__") if self.multi_agent else end for end in ends)
        return self._keyed(seen), self._keyed(rewards), done


def _probe(rows: list[tuple[Any, bool, float]], agent: Any) -> Probe:
    observations, starts, rewards = zip(*rows[:PROBE_SIZE])
    return Probe(list(observations), np.array(starts), np.array(rewards, np.float32), agent=agent)


def _seeded(space: Any, seed: int) -> Any:
    space = copy.deepcopy(space)
    space.seed(seed)
    return space


def observations_from_env(view: View) -> dict[str, Probe]:
    """Unanswered probes from short episodes with random actions, one agent for each policy."""
    episodes = _Episodes(view)
    only = view.policy_ids()[0]
    policy_of: Callable[[Any], str] = view.policy_of if episodes.multi_agent else lambda _: only
    rows: dict[Any, list[tuple[Any, bool, float]]] = {}
    choices: dict[Any, Any] = {}
    for seed in range(PROBE_SIZE):
        seen, started = episodes.reset(seed), set()
        rewards: dict[Any, Any] = {}
        for _ in range(_EPISODE_CAP):
            for agent, observation in seen.items():
                reward = rewards.get(agent, 0.0) if agent in started else 0.0
                rows.setdefault(agent, []).append((observation, agent not in started, reward))
                started.add(agent)
                if agent not in choices:
                    choices[agent] = _seeded(view.spaces(policy_of(agent), agent)[1], len(choices))
            seen, rewards, done = episodes.step({agent: choices[agent].sample() for agent in seen})
            if done:
                break
        if all(len(each) >= PROBE_SIZE for each in rows.values()):
            break
    return {policy_of(agent): _probe(rows[agent], agent) for agent in reversed(list(rows))}


def observations_from_space(view: View, policy_id: str, agent: Any = None) -> Probe:
    """An unanswered probe of samples from the observation space."""
    import tree

    space = _seeded(view.spaces(policy_id, agent)[0], 0)

    def tame(leaf: Any) -> Any:  # bounds near the largest float give samples that overflow
        is_float = np.asarray(leaf).dtype.kind == "f"
        return np.where(np.abs(leaf) > 1e9, np.sign(leaf), leaf) if is_float else leaf

    samples = [tree.map_structure(tame, space.sample()) for _ in range(PROBE_SIZE)]
    return _probe([(it, place % _EPISODE_CAP == 0, 0.0) for place, it in enumerate(samples)], agent)


def greedy_return(view: View, *, episodes: int, cap: int) -> float:
    """The mean return of a single-agent policy, over episodes cut at `cap` steps."""
    world, total = _Episodes(view), 0.0
    for seed in range(episodes):
        actor, seen, rewards = view.actor(view.policy_ids()[0]), world.reset(seed), {_SINGLE: 0.0}
        for _ in range(cap):
            _, action = actor.step(seen[_SINGLE], rewards[_SINGLE])
            seen, rewards, done = world.step({_SINGLE: action})
            total += float(rewards[_SINGLE])
            if done:
                break
    return total / episodes
