"""An environment with the right spaces and nothing behind them, for when the real one is absent."""

from __future__ import annotations

import importlib
from collections import OrderedDict
from typing import Any, Mapping

import numpy as np

from rllib_compat_guest.releases import since


def _gym() -> Any:
    return importlib.import_module("gymnasium" if since("2.3") else "gym")


def space(description: Mapping[str, Any]) -> Any:
    """A space of the installed gym, from the JSON that `record` is given."""
    spaces, kind = _gym().spaces, description["kind"]
    if kind == "Box":
        low, high = (np.array(description[it], description["dtype"]) for it in ("low", "high"))
        return spaces.Box(low, high, dtype=np.dtype(description["dtype"]))
    if kind == "Discrete":
        start = {"start": description["start"]} if description["start"] else {}
        return spaces.Discrete(description["n"], **start)
    if kind == "MultiDiscrete":
        return spaces.MultiDiscrete(description["nvec"])
    if kind == "MultiBinary":
        shape = description["shape"]
        return spaces.MultiBinary(shape[0] if len(shape) == 1 else shape)
    parts = OrderedDict((key, space(child)) for key, child in description["children"])
    if kind in ("Dict", "Tuple"):
        return spaces.Dict(parts) if kind == "Dict" else spaces.Tuple(tuple(parts.values()))
    raise ValueError(f"A {kind} space cannot be rebuilt, so the real environment is needed.")


def _single_agent(observations: Any, actions: Any) -> Any:
    class StandIn(_gym().Env):  # type: ignore[misc]
        def __init__(self, config: Any = None) -> None:
            self.observation_space, self.action_space = observations, actions

        def reset(self, *, seed: Any = None, options: Any = None) -> Any:
            return (observations.sample(), {}) if since("2.3") else observations.sample()

        def step(self, action: Any) -> Any:
            return (observations.sample(), 0.0, *[False] * (1 + since("2.3")), {})

    return StandIn


def _multi_agent(observations: dict[str, Any], actions: dict[str, Any]) -> Any:
    from ray.rllib.env.multi_agent_env import MultiAgentEnv

    class StandIn(MultiAgentEnv):
        def __init__(self, config: Any = None) -> None:
            self._agent_ids = set(actions)
            self.agents, self.possible_agents = list(actions), list(actions)
            self.observation_spaces, self.action_spaces = observations, actions
            self.observation_space = _gym().spaces.Dict(observations)
            self.action_space = _gym().spaces.Dict(actions)
            self._obs_space_in_preferred_format = self._action_space_in_preferred_format = True
            super().__init__()

        def _seen(self) -> dict[str, Any]:
            return {agent: each.sample() for agent, each in observations.items()}

        def reset(self, *, seed: Any = None, options: Any = None) -> Any:
            return (self._seen(), {}) if since("2.3") else self._seen()

        def step(self, action_dict: Any) -> Any:
            ends = [{"__all__": False}] * (1 + since("2.3"))
            return (self._seen(), dict.fromkeys(actions, 0.0), *ends, {})

    return StandIn


def settings(spaces: Mapping[str, Any]) -> dict[str, Any]:
    """Config keys that put a stand-in in place, given each policy's two spaces.

    With several policies, each gets one agent of its own name.
    """
    from ray.tune.registry import register_env

    observations, actions = ({it: space(pair[n]) for it, pair in spaces.items()} for n in (0, 1))
    result: dict[str, Any] = {"env": "stand-in-v0"}
    if list(spaces) == ["default_policy"]:
        stand_in = _single_agent(observations["default_policy"], actions["default_policy"])
    else:
        stand_in = _multi_agent(observations, actions)
        result["policy_mapping_fn"] = lambda agent, *args, **kwargs: agent
    register_env(result["env"], lambda config: stand_in(config))
    return result
