"""An env that follows a script, in whichever convention the installed Ray expects.

Ray's own sampler runs in it. So what a script is handed is what a real env would have received.
"""

from __future__ import annotations

import copy
import importlib
from abc import ABC, abstractmethod
from typing import Any, Dict, Mapping, Sequence, Tuple

from rllib_compat_guest.releases import since

#: The agent of a single-agent env.
ALONE = None

ByAgent = Dict[Any, Any]
#: An observation space and an action space.
Spaces = Tuple[Any, Any]


class ScriptOver(BaseException):
    """Stops the sampler. It is no Exception, which a sampler would take for a crashed env.

    The sampler never sees an episode end, and so never postprocesses one, which can train.
    """


class Script(ABC):
    """One episode of an env, with everything keyed by agent."""

    @abstractmethod
    def begin(self) -> ByAgent:
        """The first observations."""

    @abstractmethod
    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent]:
        """The next observations, and the rewards that come with them. May raise ScriptOver."""


class Replay(Script):
    """Shows each agent its recorded observations and rewards, whatever it does."""

    def __init__(self, episodes: Mapping[Any, Sequence[tuple[Any, float]]]) -> None:
        self._episodes, self._time = episodes, 0
        #: The actions that arrived for each agent.
        self.received: dict[Any, list[Any]] = {agent: [] for agent in episodes}

    def _now(self) -> tuple[ByAgent, ByAgent]:
        seen, rewards = {}, {}
        for agent, steps in self._episodes.items():
            if self._time < len(steps):
                seen[agent], rewards[agent] = copy.deepcopy(steps[self._time])
        if not seen:
            raise ScriptOver
        return seen, rewards

    def begin(self) -> ByAgent:
        return self._now()[0]

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent]:
        for agent, action in actions.items():
            self.received[agent].append(copy.deepcopy(action))
        self._time += 1
        return self._now()


def gym() -> Any:
    """The gym package that the installed Ray uses."""
    return importlib.import_module("gymnasium" if since("2.3") else "gym")


def _single_agent(script: Script, spaces: Spaces) -> type:
    is_modern = since("2.3")

    class Scripted(gym().Env):  # type: ignore[misc]
        def __init__(self, config: Any = None) -> None:
            self.observation_space, self.action_space = spaces

        def reset(self, *, seed: Any = None, options: Any = None) -> Any:
            seen = script.begin()[ALONE]
            return (seen, {}) if is_modern else seen

        def step(self, action: Any) -> Any:
            seen, rewards = script.step({ALONE: action})
            ends = (False, False) if is_modern else (False,)
            return (seen[ALONE], rewards[ALONE], *ends, {})

    return Scripted


def _multi_agent(script: Script, spaces: Mapping[Any, Spaces]) -> type:
    from ray.rllib.env.multi_agent_env import MultiAgentEnv

    is_modern = since("2.3")

    class Scripted(MultiAgentEnv):
        def __init__(self, config: Any = None) -> None:
            self._agent_ids = set(spaces)
            self.agents, self.possible_agents = list(spaces), list(spaces)
            self.observation_spaces = {agent: pair[0] for agent, pair in spaces.items()}
            self.action_spaces = {agent: pair[1] for agent, pair in spaces.items()}
            self.observation_space = gym().spaces.Dict(list(self.observation_spaces.items()))
            self.action_space = gym().spaces.Dict(list(self.action_spaces.items()))
            self._obs_space_in_preferred_format = self._action_space_in_preferred_format = True
            super().__init__()

        def reset(self, *, seed: Any = None, options: Any = None) -> Any:
            return (script.begin(), {}) if is_modern else script.begin()

        def step(self, action_dict: Any) -> Any:
            ends = [{"__all__": False} for _ in range(2 if is_modern else 1)]
            return (*script.step(action_dict), *ends, {})

    return Scripted


def env_class(script: Script, spaces: Mapping[Any, Spaces]) -> type:
    """The class of an env that follows `script`. `spaces` is by agent, or has the one key ALONE."""
    if ALONE in spaces:
        return _single_agent(script, spaces[ALONE])
    return _multi_agent(script, spaces)
