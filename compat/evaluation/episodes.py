"""Playing seeded episodes in an env that `adapt` returned: single, batched or multi-agent."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from compat.envs.context import is_multi_agent_class
from compat.evaluation.agent import ALONE, Agent
from compat.evaluation.results import Episode, require_finite
from compat.policy import Policy

_ALL = "__all__"


def play(agent: Agent, env: Any, seeds: range, limit: int) -> Iterator[Episode]:
    """One episode for each seed, of at most `limit` steps."""
    if isinstance(env, VectorEnv):
        for first in seeds[:: env.num_envs]:
            yield from _batch(agent, env, range(first, seeds.stop)[: env.num_envs], limit)
        return
    one_episode = _multi_agent if is_multi_agent_class(type(env.unwrapped)) else _single_agent
    for seed in seeds:
        yield one_episode(agent, env, seed, limit)


def _single_agent(agent: Agent, env: Any, seed: int, limit: int) -> Episode:
    agent.begin_episode()
    policy = agent.policy_for(ALONE, env.observation_space, env.action_space)
    observation, _ = env.reset(seed=seed)
    reward = earned = 0.0
    for length in range(1, limit + 1):
        observation, reward, terminated, truncated, _ = env.step(policy.act(observation, reward))
        reward = float(np.asarray(reward).item())
        require_finite(reward, seed)
        earned += reward
        if terminated or truncated:
            return Episode(seed, earned, length)
    return Episode(seed, earned, limit, is_cut=True)


def _batch(agent: Agent, env: VectorEnv[Any, Any, Any], seeds: range, limit: int) -> list[Episode]:
    """Play one episode in each row. Counting those that end first would favour short ones."""
    agent.begin_episode()
    policy = agent.policy_for(ALONE, env.single_observation_space, env.single_action_space)
    observations, _ = env.reset(seed=seeds[0])
    rewards, earned = np.zeros((2, env.num_envs))
    lengths = np.zeros(env.num_envs, int)
    running = np.arange(env.num_envs) < len(seeds)
    while running.any() and lengths.max() < limit:
        actions = policy.act_batch(observations, rewards)
        observations, rewards, terminated, truncated, _ = env.step(actions)
        rewards = np.where(running, rewards, 0.0)
        for row in np.flatnonzero(~np.isfinite(rewards)):
            require_finite(rewards[row], seeds[row])
        earned += rewards
        lengths += running
        running &= ~np.logical_or(terminated, truncated)
    return [
        Episode(seed, float(earned[row]), int(lengths[row]), bool(running[row]))
        for row, seed in enumerate(seeds)
    ]


def _multi_agent(agent: Agent, env: Any, seed: int, limit: int) -> Episode:
    """Play one episode. An agent acts on each observation, with its rewards since its last."""
    agent.begin_episode()
    policies: dict[Any, Policy] = {}
    earned: dict[str, float] = defaultdict(float)
    unseen: dict[Any, float] = defaultdict(float)
    ended: set[Any] = set()
    observations, _ = env.reset(seed=seed)
    length = 0
    while _ALL not in ended and length < limit:
        actions = {}
        for name, observation in observations.items():
            if name in ended:
                continue
            if name not in policies:
                core = env.unwrapped
                spaces = core.get_observation_space(name), core.get_action_space(name)
                policies[name] = agent.policy_for(name, *spaces)
                unseen[name] = 0.0
            actions[name] = policies[name].act(observation, unseen.pop(name, 0.0))
        observations, rewards, terminated, truncated, _ = env.step(actions)
        length += 1
        for name, reward in rewards.items():
            require_finite(float(reward), seed)
            earned[str(name)] += float(reward)
            unseen[name] += float(reward)
        ended.update(name for flags in (terminated, truncated) for name in flags if flags[name])
    return Episode(seed, sum(earned.values()), length, _ALL not in ended, dict(earned))
