"""Making the env, only when needed, to learn what the checkpoint does not hold."""

from __future__ import annotations

from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import gymnasium as gym

from compat.configs import Conversion
from compat.configs.expressions import brief
from compat.configs.interface import convert_config
from compat.configs.translate.environment import is_gymnasiums, successor_id
from compat.configs.trust import Trust, load, name_of
from compat.errors import CompatError
from compat.model.run import Run
from compat.releases.quirks import Quirk
from compat.spaces import Pair, to_gymnasium
from compat.user_code import resolve


@dataclass(frozen=True)
class Seen:
    """The spaces of an env, by agent. A single-agent env has the one key None."""

    spaces: dict[Any, Pair]
    notes: tuple[str, ...] = ()
    why_not: str = ""  #: why there are no spaces
    needs_package: bool = False


@dataclass(frozen=True, eq=False)
class Environment:
    """The env that the user or the config names."""

    run: Run

    @property
    def is_named_by_user(self) -> bool:
        """Whether any option names the env or sets its config."""
        keys = (*self.run.hints.replacements, *(self.run.own or ()))
        return bool(self.run.hints.env) or any(
            str(key).partition(".")[0] in ("env", "env_config") for key in keys
        )

    @property
    def is_gymnasiums(self) -> bool:
        """Whether this is one of Gymnasium's own envs, whose spaces have never changed."""
        env = self._gymnasium_id
        return env is not None and "mujoco" not in str(gym.registry[env].entry_point)

    @property
    def _named(self) -> Any:
        return self.run.hints.env or self.run.settings.get("env")

    @property
    def name(self) -> str:
        """The env's name, for messages."""
        return name_of(self._named) or brief(self._named)

    @property
    def _gymnasium_id(self) -> str | None:
        if not isinstance(self._named, str):
            return None
        return self._named if is_gymnasiums(self._named) else successor_id(self._named)

    @property
    def factory(self) -> Any:
        """The factory from `--env MODULE:FACTORY`, or None."""
        env = self.run.hints.env
        if isinstance(env, str):
            return resolve(env) if ":" in env else None
        return env

    @cached_property
    def seen(self) -> Seen:
        """The env's spaces.

        A factory from the user must work, but an env from the config may fail.
        """
        if self.factory is not None:
            return self._bound()
        try:
            with closing(self._make()) as env:
                return Seen(_spaces_of(env))
        except Exception as error:
            return Seen({}, why_not=str(error).strip().splitlines()[0] if str(error) else "")

    def make(self) -> Any:
        """Make a new instance of the env, without adapting its convention."""
        if self.factory is None:
            return self._make()
        from compat.envs.context import driver_context
        from compat.envs.factories import call_factory

        env_config = self._conversion.settings.get("env_config") or {}
        return call_factory(self.factory, driver_context(env_config))

    def example(self, agent: Any) -> Any:
        """Return one observation from a reset, or None if the env cannot be run."""
        try:
            with closing(self._make()) as env:
                observation = env.reset()[0]
            return observation if agent is None else observation[agent]
        except Exception:  # The order is then assumed, and the report says so.
            return None

    def policy_of(self, agent: Any) -> str | None:
        """Return an agent's policy id, from the mapping function or else from the probe."""
        with suppress(Exception):  # It may be absent, not ours to import, or need an episode.
            given = self.run.settings["policy_mapping_fn"]
            mapping = load(Trust(self.run.hints.imports).code(given, "policy_mapping_fn"))
            for arguments in ((agent, None), (agent, None, None)):
                with suppress(TypeError):
                    return str(mapping(*arguments))
            return str(mapping(agent))
        probes = self.run.opened.probes.values()
        return next((it.policy for it in probes if it.is_mapped and it.agent == agent), None)

    def agents_of(self, policy_id: str) -> list[Any]:
        """Return the env's agents that may use a policy."""
        agents = list(self.seen.spaces)
        mapped = [it for it in agents if it is not None and self.policy_of(it) == policy_id]
        pairs = list(self.seen.spaces.values())
        return mapped or (agents if all(pair == pairs[0] for pair in pairs) else [])

    @cached_property
    def _conversion(self) -> Conversion:
        """The conversion of the env's own config keys only, so that no other key can block it."""
        settings, hints = self.run.settings, self.run.hints
        config = {key: settings.get(key) for key in ("env", "env_config", "preprocessor_pref")}
        config["model"] = {key: settings.get(f"model.{key}") for key in ("dim", "framestack")}
        inside = {
            key: it for key, it in hints.replacements.items() if key.startswith("env_config.")
        }
        return convert_config(
            config,
            algorithm="PPO",
            from_ray=str(self.run.ray),
            env=hints.env,
            imports=hints.imports,
            replacements=inside,
            drop=[key for key in hints.drop if key.startswith("env_config")],
            strict=False,
            trained=True,
        )

    def _bound(self) -> Seen:
        from compat.envs import bind_env

        bound = bind_env(self.factory, self._conversion.settings.get("env_config"))
        notes = list(bound.notes)
        if bound.needs_package:
            notes.append("This env is adapted as it is made, so restoring needs rllib-compat too.")
        alone = {None: (bound.observation_space, bound.action_space)}
        return Seen(dict(bound.agent_spaces or alone), tuple(notes), "", bound.needs_package)

    def _make(self) -> Any:
        """Make the env by its name.

        Beyond Gymnasium's and Ray's own, the user must have supplied it.
        """
        settings, hints = self.run.settings, self.run.hints
        if self._named is None:
            raise CompatError("no env is named")
        if self._gymnasium_id:
            arguments = Trust().data(settings.get("env_config") or {}, "env_config")
            reaches = self.run.release.has(Quirk.ENV_CONFIG_REACHES_MAKE)
            return gym.make(self._gymnasium_id, **(arguments if reaches else {}))
        is_offered = self.is_named_by_user or bool(hints.imports)
        is_rays = self.name.startswith(("ray.", "gym")) and not self.run.is_inspected
        if not (is_offered or is_rays or self.run.may_have_registrations):
            raise CompatError(f"the env {self.name!r} is neither registered nor imported")
        from compat.configs.live_env import make_env  # Slow to import, and seldom needed.

        return make_env(self._conversion, trusts_gymnasium=is_offered)


def _spaces_of(env: Any) -> dict[Any, Pair]:
    core = getattr(env, "unwrapped", env)
    if not hasattr(core, "get_observation_space"):  # as RLlib's MultiAgentEnv has
        return {None: (to_gymnasium(env.observation_space), to_gymnasium(env.action_space))}
    agents = core.possible_agents or core.agents or sorted(core._agent_ids, key=str)
    return {
        it: (to_gymnasium(core.get_observation_space(it)), to_gymnasium(core.get_action_space(it)))
        for it in agents
    }
