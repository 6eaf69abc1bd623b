"""Old RLlib's `horizon` and `no_done_at_end`, which a wrapper of the env must now provide."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium

from compat.envs.agents import ALL
from compat.envs.layers import layers

#: The attribute in which an env class of ours keeps its `TimeLimit`'s fields and its source.
#: `wrapped_env` in a converted config sets it too, and may not import this module.
MARK = "episode_ends"


@dataclass(frozen=True)
class TimeLimit:
    """When a config ends episodes, apart from the ends that the env gives."""

    horizon: int | None = None
    never_terminate: bool = False  #: every end counts as a truncation

    def __bool__(self) -> bool:
        return bool(self.horizon or self.never_terminate)

    @classmethod
    def of(cls, env: Any, env_config: Mapping[str, Any]) -> TimeLimit:
        """The limit that goes with a config's `env` and `env_config`."""
        marked = getattr(env, MARK, {})
        horizon, source = marked.get("horizon"), source_of(env)
        if not horizon and isinstance(source, str) and source in gymnasium.registry:
            horizon = env_config.get("max_episode_steps")
        is_set = isinstance(horizon, int) and horizon > 0  # Gymnasium takes -1 for "none".
        return cls(horizon if is_set else None, marked.get("never_terminate", False))

    def beyond(self, own: int | None) -> TimeLimit:
        """Return the part of this limit that an env which stops after `own` steps still needs."""
        is_met = own and self.horizon and own <= self.horizon
        return TimeLimit(None, self.never_terminate) if is_met else self

    def applied_to(self, env: Any, *, has_agents: bool) -> Any:
        """An env in today's convention, with this limit."""
        if not self:
            return env
        if not has_agents:
            return _Limited(env, self)
        # RLlib tells a multi-agent env by its class, so the env itself must stay outermost.
        limited = _LimitedAgents(env, self)
        env.reset, env.step = limited.reset, limited.step
        return env

    def ending(self, terminated: bool, truncated: bool, steps: int) -> tuple[bool, bool]:
        """The two flags under this limit, after an episode's first `steps` steps."""
        if terminated and not self.never_terminate:
            return terminated, truncated
        return False, bool(terminated or truncated or steps == self.horizon)


def own_time_limit(env: Any) -> int | None:
    """The steps after which Gymnasium's `TimeLimit` wrapper stops the env, if it has one."""
    wrappers = [it for it in layers(env) if isinstance(it, gymnasium.wrappers.TimeLimit)]
    return min((wrapper._max_episode_steps for wrapper in wrappers), default=None)


def source_of(env: Any) -> Any:
    """The id, class or function behind a config's `env`."""
    return getattr(env, MARK, {}).get("source", env)


class _Limited(gymnasium.Wrapper):
    def __init__(self, env: Any, limit: TimeLimit) -> None:
        super().__init__(env)
        self._limit, self._steps = limit, 0

    def reset(self, **arguments: Any) -> Any:
        self._steps = 0
        return self.env.reset(**arguments)

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._steps += 1
        return observation, reward, *self._limit.ending(terminated, truncated, self._steps), info


class _LimitedAgents:
    def __init__(self, env: Any, limit: TimeLimit) -> None:
        self._reset, self._step = env.reset, env.step
        self._limit, self._steps = limit, 0
        self._latest: dict[Any, Any] = {}  #: the last observation of each agent that is not done

    def reset(self, **arguments: Any) -> Any:
        observations, infos = self._reset(**arguments)
        self._steps, self._latest = 0, dict(observations)
        return observations, infos

    def step(self, actions: Any) -> Any:
        observations, rewards, terminated, truncated, infos = self._step(actions)
        self._steps += 1
        self._latest.update(observations)
        agents = [ALL, *self._latest, *terminated, *truncated]
        ends = {agent: self._ending(agent, terminated, truncated) for agent in agents}
        observations = dict(observations)
        for agent in list(self._latest):
            has_ended, is_cut = ends[agent]
            if not has_ended and (is_cut or ends[ALL][1]):
                # RLlib needs an observation of it, even if it was waiting for its turn.
                observations[agent] = self._latest[agent]
            if has_ended or is_cut:
                del self._latest[agent]
        terminated = {agent: flags[0] for agent, flags in ends.items()}
        truncated = {agent: flags[1] for agent, flags in ends.items()}
        return observations, rewards, terminated, truncated, infos

    def _ending(self, agent: Any, terminated: Any, truncated: Any) -> tuple[bool, bool]:
        flags = terminated.get(agent, False), truncated.get(agent, False)
        return self._limit.ending(*flags, self._steps)
