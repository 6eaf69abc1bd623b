"""An environment with the right spaces and nothing behind them, for when the real one is absent."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any, Mapping

from rllib_compat_guest import scripted
from rllib_compat_guest.probe import DEFAULT_POLICY
from rllib_compat_guest.space_descriptions import build_space


def space(description: Mapping[str, Any]) -> Any:
    """A space of the installed gym, from the JSON that `record` is given."""
    return build_space(description, scripted.gym().spaces)


class _Noise(scripted.Script):
    """Endless samples from each agent's observation space."""

    def __init__(self, spaces: Mapping[Any, scripted.Spaces]) -> None:
        self._spaces = spaces

    def begin(self) -> scripted.ByAgent:
        return {agent: pair[0].sample() for agent, pair in self._spaces.items()}

    def step(self, actions: scripted.ByAgent) -> tuple[scripted.ByAgent, scripted.ByAgent]:
        return self.begin(), dict.fromkeys(self._spaces, 0.0)


def settings(descriptions: Mapping[str, Any]) -> dict[str, Any]:
    """Config keys that put a stand-in in place, given each policy's two spaces.

    With several policies, each gets one agent of its own name.
    """
    from ray.tune.registry import register_env

    spaces: dict[Any, Any] = {name: tuple(map(space, pair)) for name, pair in descriptions.items()}
    result: dict[str, Any] = {"env": "stand-in-v0"}
    if list(spaces) == [DEFAULT_POLICY]:
        spaces = {scripted.ALONE: spaces[DEFAULT_POLICY]}
    else:
        result["policy_mapping_fn"] = lambda agent, *args, **kwargs: agent
    register_env(result["env"], lambda config: scripted.env_class(_Noise(spaces), spaces)(config))
    return result


def no_data(context: Any) -> Any:
    """An input with nothing in it. Before Ray 2.0, CQL reads all of its data as it is built."""
    from ray.rllib.offline import ShuffledInput

    return ShuffledInput(SimpleNamespace(read_all_files=tuple))
