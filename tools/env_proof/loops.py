"""Playing episodes with a fixed policy, in each convention's own way and in Gymnasium's.

The loops for the old conventions use nothing of the adapters, so the two can be compared.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import gymnasium
import numpy as np

Policy = Callable[[Any], Any]


@dataclass
class Episode:
    """`cut_off` is None, and the final observation is missing, where an env does not give them."""

    observations: list[np.ndarray]
    rewards: list[float] = field(default_factory=list)
    cut_off: bool | None = None
    actions: list[Any] = field(default_factory=list)  # only in episodes that RLlib sampled


class Recorder:
    """The first episodes of each row or agent."""

    def __init__(self, wanted: int) -> None:
        self.wanted = wanted
        self.finished: dict[Any, list[Episode]] = {}
        self._running: dict[Any, Episode] = {}

    @property
    def full(self) -> bool:
        return min(map(len, self.finished.values()), default=0) == self.wanted

    def begin(self, who: Any, observation: Any) -> None:
        self.finished.setdefault(who, [])
        self._running[who] = Episode([np.array(observation, np.float32)])

    def step(self, who: Any, observation: Any, reward: Any, done: Any, cut_off: Any = None) -> None:
        episode = self._running[who]
        episode.rewards.append(float(reward))
        if observation is not None:
            episode.observations.append(np.array(observation, np.float32))
        if done and len(self.finished[who]) < self.wanted:
            episode.cut_off = None if cut_off is None else bool(cut_off)
            self.finished[who].append(episode)


def scrambling_policy(space: Any) -> Policy:
    """Actions that look random but depend on the observation alone."""

    def act(observation: Any) -> Any:
        phase = 50 * float(np.asarray(observation, np.float32).sum())
        if isinstance(space, gymnasium.spaces.Discrete):
            return int(phase) % int(space.n)
        return (space.high * np.sin(phase + np.arange(space.shape[0]))).astype(np.float32)

    return act


def _cut(info: Any) -> bool | None:
    return None if info is None else bool(info.get("TimeLimit.truncated", False))


def play_adapted(env: Any, seed: int, act: Policy, record: Recorder) -> None:
    """Any kind of env that `adapt` returns."""
    if isinstance(env, gymnasium.vector.VectorEnv):
        _play_vector(env, seed, act, record)
    elif hasattr(env, "possible_agents"):
        _play_agents(env, seed, act, record)
    else:
        play_gymnasium(env, seed, act, record)


def play_gymnasium(env: Any, seed: int | None, act: Policy, record: Recorder) -> None:
    while not record.full:
        (seen, _), done, seed = env.reset(seed=seed), False, None
        record.begin(0, seen)
        while not done:
            seen, reward, terminated, truncated, _ = env.step(act(seen))
            done = terminated or truncated
            record.step(0, seen, reward, done, None if terminated and truncated else truncated)


def _play_vector(env: Any, seed: int, act: Policy, record: Recorder) -> None:
    seen, _ = env.reset(seed=seed)
    for row in range(env.num_envs):
        record.begin(row, seen[row])
    ended = np.zeros(env.num_envs, bool)
    while not record.full:
        resetting = ended
        seen, rewards, terminated, truncated, _ = env.step(np.array([act(row) for row in seen]))
        ended = terminated | truncated
        for row in range(env.num_envs):
            if resetting[row]:
                record.begin(row, seen[row])
            else:
                record.step(row, seen[row], rewards[row], ended[row], truncated[row])


def _play_agents(env: Any, seed: int | None, act: Policy, record: Recorder) -> None:
    while not record.full:
        (seen, _), seed = env.reset(seed=seed), None
        for agent in seen:
            record.begin(agent, seen[agent])
        while seen:
            seen, rewards, terminated, truncated, _ = env.step({a: act(seen[a]) for a in seen})
            for agent in list(seen):
                done = terminated[agent] or truncated[agent]
                record.step(agent, seen[agent], rewards[agent], done, truncated[agent])
                seen = {a: part for a, part in seen.items() if not (done and a == agent)}


def play_old_gym(env: Any, seed: int, act: Policy, record: Recorder) -> None:
    """Also for a single ElegantRL env, which has no `seed` and draws from NumPy's generator."""
    getattr(env, "seed", np.random.seed)(seed)
    while not record.full:
        seen, done = env.reset(), False
        record.begin(0, seen)
        while not done:
            seen, reward, done, info = env.step(act(seen))
            record.step(0, seen, reward, done, _cut(info))


def play_old_agents(env: Any, seed: int, act: Policy, record: Recorder) -> None:
    env.seed(seed)
    while not record.full:
        seen, dones = env.reset(), {"__all__": False}
        for agent in seen:
            record.begin(agent, seen[agent])
        while not dones["__all__"]:
            seen, rewards, dones, infos = env.step(
                {a: act(seen[a]) for a in seen if not dones.get(a)}
            )
            for agent in seen:
                record.step(agent, seen[agent], rewards[agent], dones[agent], _cut(infos[agent]))


def play_d2c(env: Any, seed: int, act: Policy, record: Recorder, options: Any = None) -> None:
    """The whole batch runs until its last row has ended."""
    np.random.seed(seed)
    while not record.full:
        seen = env.reset(options=options)
        live = set(range(len(seen)))
        for row in live:
            record.begin(row, seen[row])
        while live:
            seen, rewards, dones, _ = env.step(np.array([act(row) for row in seen]))
            for row in live:
                record.step(row, seen[row], rewards[row], dones[row], False)
            live = {row for row in live if not dones[row]}


def play_elegantrl(env: Any, seed: int, act: Policy, record: Recorder) -> None:
    import torch

    torch.manual_seed(seed)
    seen = env.reset().numpy()
    for row in range(len(seen)):
        record.begin(row, seen[row])
    while not record.full:
        states, rewards, dones, _ = env.step(torch.tensor(np.array([act(row) for row in seen])))
        seen = states.numpy()
        for row, done in enumerate(dones.tolist()):
            record.step(row, None if done else seen[row], rewards[row], done)
            if done:
                record.begin(row, seen[row])


def play_tianshou(env: Any, seed: int, act: Policy, record: Recorder) -> None:
    env.seed(seed)
    seen = env.reset()
    for row in range(len(seen)):
        record.begin(row, seen[row])
    while not record.full:
        seen, rewards, dones, infos = env.step(np.array([act(row) for row in seen]))
        for row, done in enumerate(dones):
            record.step(row, seen[row], rewards[row], done, _cut(infos[row]))
            if done:
                fresh = env.reset([row])
                seen[row] = fresh[row if len(fresh) > 1 else 0]
                record.begin(row, seen[row])


def play_lockstep(env: Any, seed: int, act: Policy, record: Recorder) -> None:
    """A vector env whose rows all end together, whether or not it then resets them."""
    seen, _ = env.reset(seed=seed)
    while not record.full:
        ended = np.zeros(1, bool)
        for row in range(len(seen)):
            record.begin(row, seen[row])
        while not ended.all():
            seen, rewards, ended, cut, info = env.step(np.array([act(row) for row in seen]))
            for row, shown in enumerate(info.get("final_obs", seen)):
                record.step(row, shown, rewards[row], ended[row], cut[row])
        seen = seen if info else env.reset()[0]
