"""Asking the env for what the checkpoint does not hold. It is made only if there is a question."""

from __future__ import annotations

from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import gymnasium as gym
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.tune.registry import ENV_CREATOR, _global_registry

from compat.configs import Conversion
from compat.configs.expressions import brief
from compat.configs.spaces import to_gymnasium
from compat.configs.translate.environment import is_gymnasiums, successor_id
from compat.configs.trust import name_of
from compat.envs import bind_env
from compat.errors import CompatError
from compat.migration.converting import Converter
from compat.migration.hints import Hints
from compat.migration.spaces import Pair
from compat.user_code import resolve
from rllib_compat_guest.live.base import policy_of
from rllib_compat_guest.rollouts import make_env


@dataclass(frozen=True)
class Seen:
    """What an env showed. `spaces` is by agent, or has the one key None."""

    spaces: dict[Any, Pair]
    notes: tuple[str, ...] = ()
    why_not: str = ""  #: why there are no spaces
    needs_package: bool = False


@dataclass(frozen=True, eq=False)
class Environment:
    """The env that the user or the config names."""

    converter: Converter  #: of the whole run

    @property
    def conversion(self) -> Conversion:
        """The run's settings, with the user's over them."""
        return self.converter.survey

    @property
    def hints(self) -> Hints:
        """What the user gave."""
        return self.converter.hints

    @property
    def policy_ids(self) -> list[str]:
        """Those that the checkpoint has."""
        return list(self.converter.snapshot.policies)

    @property
    def is_named_by_user(self) -> bool:
        """Whether an option names the env or sets its arguments, in any of the ways."""
        keys = (*self.hints.replacements, *(self.converter.own or ()))
        return bool(self.hints.env) or any(
            str(key).partition(".")[0] in ("env", "env_config") for key in keys
        )

    @property
    def is_gymnasiums(self) -> bool:
        """Whether it is one of Gymnasium's own, whose spaces are as they always were."""
        env = successor_id(self.name) or self.name
        return is_gymnasiums(env) and "mujoco" not in str(gym.registry[env].entry_point)

    @property
    def name(self) -> str:
        """What the user or the config calls it."""
        env = self.hints.env or self.conversion.settings.get("env")
        return name_of(env) or brief(env)

    @property
    def factory(self) -> Any:
        """What `--env MODULE:FACTORY` names, if it was given."""
        env = self.hints.env
        if isinstance(env, str):
            return resolve(env) if ":" in env else None
        return env

    @cached_property
    def seen(self) -> Seen:
        """Its spaces. An env that the user named must work; one that the config names need not."""
        if self.factory is not None:
            return self._bound()
        try:
            with closing(self._make()) as env:
                return Seen(_spaces_of(env))
        except Exception as error:
            return Seen({}, why_not=str(error).strip().splitlines()[0] if str(error) else "")

    def example(self, agent: Any) -> Any:
        """One observation as the env gives it, or None."""
        try:
            with closing(self._make()) as env:
                observation = env.reset()[0]
            return observation if agent is None else observation[agent]
        except Exception:  # The order is then assumed, and the report says so.
            return None

    def policy_of(self, agent: Any) -> str | None:
        """The policy that acts for an agent, if there is a function that says."""
        try:
            return policy_of(self.conversion, agent)
        except Exception:  # It may be absent, or need a running episode.
            return None

    def agents_of(self, policy_id: str) -> list[Any]:
        """The env's agents that may use a policy."""
        agents = list(self.seen.spaces)
        mapped = [it for it in agents if it is not None and self.policy_of(it) == policy_id]
        pairs = list(self.seen.spaces.values())
        return mapped or (agents if all(pair == pairs[0] for pair in pairs) else [])

    def _bound(self) -> Seen:
        bound = bind_env(self.factory, self.conversion.settings.get("env_config"))
        notes = list(bound.notes)
        if bound.needs_package:
            notes.append("This env is adapted as it is made, so restoring needs rllib-compat too.")
        alone = {None: (bound.observation_space, bound.action_space)}
        return Seen(dict(bound.agent_spaces or alone), tuple(notes), "", bound.needs_package)

    def _make(self) -> Any:
        config = self.conversion.config
        env = config.env
        if env is None:
            raise CompatError("no env is named that may be imported")
        users = self.is_named_by_user or self.hints.imports
        if isinstance(env, str) and not (
            is_gymnasiums(env)
            or _global_registry.contains(ENV_CREATOR, env)
            or (users and env in gym.registry)
        ):
            raise CompatError(f"the env {env!r} is not registered")
        return make_env(env, config.env_config)


def _spaces_of(env: Any) -> dict[Any, Pair]:
    core = getattr(env, "unwrapped", env)
    if not isinstance(core, MultiAgentEnv):
        return {None: (to_gymnasium(env.observation_space), to_gymnasium(env.action_space))}
    agents = core.possible_agents or core.agents or sorted(core._agent_ids, key=str)
    return {
        it: (to_gymnasium(core.get_observation_space(it)), to_gymnasium(core.get_action_space(it)))
        for it in agents
    }
