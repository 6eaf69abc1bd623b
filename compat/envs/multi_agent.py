"""An old multi-agent env as RLlib's current MultiAgentEnv."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import gymnasium
from ray.rllib.env.multi_agent_env import MultiAgentEnv

from compat.envs.agents import agent_endings, agent_infos, agent_rewards, naming_agent
from compat.envs.layers import Adapter, peek
from compat.envs.native import Native
from compat.envs.single import render, render_modes


class MultiAgentAdapter(Adapter, MultiAgentEnv):
    """A current MultiAgentEnv over an old one, which is `native`."""

    def __init__(self, native: Native) -> None:
        self.native = native.env
        self._calls = native
        self.observation_spaces: dict[Any, Any] = {}
        self.action_spaces: dict[Any, Any] = {}
        self.agents: list[Any] = []
        self.possible_agents: list[Any] = []
        self._agent_ids: set[Any] = set()
        for agent in native.dialect.agents or ():
            self._admit(agent)
        self.observation_space = gymnasium.spaces.Dict(list(self.observation_spaces.items()))
        self.action_space = gymnasium.spaces.Dict(list(self.action_spaces.items()))
        self.metadata = render_modes(native.env)
        self.render_mode = peek(native.env, "render_mode")
        super().__init__()

    def _admit(self, agent: Any) -> None:
        """Add an agent. Old envs did not have to list theirs, so one may appear at any step."""
        self.observation_spaces[agent] = self._calls.dialect.observation_space[agent]
        self.action_spaces[agent] = self._calls.dialect.action_space[agent]
        self.agents.append(agent)
        self.possible_agents.append(agent)
        self._agent_ids.add(agent)

    def _observations(self, observations: Mapping[Any, Any]) -> dict[Any, Any]:
        conformed = {}
        for agent, seen in observations.items():
            if agent not in self._agent_ids:
                self._admit(agent)
            with naming_agent(agent):
                conformed[agent] = self._calls.conformed(seen, self.observation_spaces[agent])
        return conformed

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[Any, Any], dict[Any, Any]]:
        super().reset(seed=seed)
        observations, infos = self._calls.reset(seed, options)
        return self._observations(observations), agent_infos(infos, observations)

    def step(self, actions: Mapping[Any, Any]) -> tuple[dict[Any, Any], ...]:
        step = self._calls.step(actions)
        return (
            self._observations(step.observation),
            agent_rewards(step.reward),
            *agent_endings(step),
            agent_infos(step.info, step.observation),
        )

    def render(self) -> Any:
        return render(self.native, self.render_mode)

    def close(self) -> None:
        if callable(close := peek(self.native, "close")):
            close()
