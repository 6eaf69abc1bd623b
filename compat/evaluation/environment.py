"""The env that an agent is evaluated in: the one that the options name, else its config's."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import gymnasium as gym

from compat.configs import read_config_file
from compat.configs.translate.environment import is_gymnasiums, successor_id
from compat.envs import adapt
from compat.envs.context import driver_context, registered_creator
from compat.envs.factories import call_factory
from compat.envs.findings import EnvWarning
from compat.errors import CompatError, InputError
from compat.model.environment import Environment
from compat.model.hints import Hints
from compat.user_code import resolve
from rllib_compat_guest import user_lines

_WAYS = "--env ID or --env MODULE:FACTORY, or pass --import for the module that registers it"


@dataclass(frozen=True)
class EnvSource:
    """How to make an env."""

    name: str
    make: Callable[[], Any]
    #: As text, which is only compared.
    arguments: str = ""
    #: The steps after which the run's own Ray ended an episode.
    horizon: int | None = None
    notes: tuple[str, ...] = ()

    @classmethod
    def of_run(cls, env: Environment) -> EnvSource:
        settings, name, notes = env.run.settings, env.name, []
        if not (env.run.hints.env or settings.get("env")):
            raise InputError(f"The checkpoint names no env. Name it with {_WAYS}.")
        if successor := successor_id(name):
            notes.append(f"Gymnasium retired {name}. Its successor {successor} may differ.")
        horizon = settings.get("horizon")
        return cls(
            successor or name,
            env.make,
            repr(settings.get("env_config") or {}),
            horizon if isinstance(horizon, int) else None,
            tuple(notes),
        )

    @classmethod
    def of_options(cls, hints: Hints) -> EnvSource:
        """For an exported file, which holds no config."""
        config = read_config_file(hints.config).config if hints.config else {}
        named = hints.env or hints.replacements.get("env")
        if named is None and is_gymnasiums(config.get("env")):
            named = config["env"]
        if named is None:
            raise InputError(
                "An exported file names no env. Pass --env ID or --env MODULE:FACTORY, or "
                "evaluate its checkpoint along with it."
            )
        hints.import_modules()
        arguments = dict(config.get("env_config") or {})
        return cls(named, partial(_make, named, arguments), repr(arguments))

    @property
    def key(self) -> str:
        return f"{self.name} {self.arguments} {self.horizon}"

    def open(self, notes: list[str]) -> Any:
        """A new env in Gymnasium's convention. What is wrong with it is added to `notes`."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", EnvWarning)
            try:
                native = self.make()
            except Exception as error:
                cause = error if isinstance(error, CompatError) else user_lines.summary(error)
                raise InputError(
                    f"Cannot make the env {self.name}: {str(cause).rstrip('.')}. "
                    f"Name it with {_WAYS}."
                ) from error
            env = adapt(native)
        notes += [str(it.message) for it in caught if issubclass(it.category, EnvWarning)]
        return env


def _make(name: str, arguments: dict[str, Any]) -> Any:
    if ":" in name:
        return call_factory(resolve(name), driver_context(arguments))
    if creator := registered_creator(name):
        return creator(driver_context(arguments))
    return gym.make(name, **arguments)
