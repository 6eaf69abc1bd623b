"""Calling a user's env factory, whichever arguments it takes, and detecting a shared instance."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

from compat.envs.findings import EnvFault, Finding, running
from compat.envs.layers import (
    Adapter,
    close_quietly,
    is_env,
    layers,
    name_of,
    parameters,
    private_copy,
)
from compat.errors import InputError

_CONFIG_NAMES = ("config", "cfg", "conf", "context", "ctx", "_")
_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def takes_config(factory: Any) -> bool:
    """Whether the first parameter is for the env config, as opposed to, say, `size=8`."""
    first = next(iter(parameters(factory).values()), None)
    if first is None or first.kind not in _POSITIONAL:
        return False
    open_ended = first.default is first.empty or isinstance(first.default, Mapping)
    return open_ended or first.name.lower().endswith(_CONFIG_NAMES)


def keyword_settings(factory: Any, env_config: Mapping[str, Any]) -> dict[str, Any]:
    """For a factory with parameters of its own, the entries of the env config that name one."""
    named = parameters(factory)
    takes_any = any(p.kind is inspect.Parameter.VAR_KEYWORD for p in named.values())
    return {key: value for key, value in env_config.items() if takes_any or key in named}


def call_factory(factory: Any, env_config: Mapping[str, Any]) -> Any:
    """Make an env with a factory. An env given in place of a factory is returned as it is."""
    if is_env(factory):
        return factory
    if not callable(factory):
        raise InputError(f"Expected a function or class that makes an env, not {name_of(factory)}.")
    with running("The factory", "Mend that error, or give the env config that it needs."):
        if takes_config(factory):
            env = factory(env_config)
        else:
            env = factory(**keyword_settings(factory, env_config))
    if not is_env(env):
        problem = f"The factory returned {name_of(env)}, which has no reset() and step()."
        raise EnvFault(Finding("factory", problem, "Return the env."))
    return env


def _core(env: Any) -> Any:
    inner = layers(env)[-1]
    return _core(inner.native) if isinstance(inner, Adapter) else inner


def first_env(factory: Any, env_config: Mapping[str, Any]) -> tuple[Any, bool]:
    """An env from the factory, and whether every call gives that same instance."""
    env, other = call_factory(factory, env_config), call_factory(factory, env_config)
    shared = _core(env) is _core(other)
    if not shared:
        close_quietly(other)
    return env, shared


def shared_instance(env: Any) -> Finding:
    """The finding for a factory that returns the same env each time."""
    return Finding(
        "shared-instance",
        "The factory gives one shared instance, so all of a process's envs would step the same "
        "episode.",
        "Build a new env in each call. compat.with_env gives each its own copy.",
        adaptable=True,
        layer=name_of(_core(env)),
    )


def own_copy(env: Any) -> Any:
    """A copy of a shared instance."""
    twin = private_copy(env)
    if twin is None:
        finding = shared_instance(env)
        fix = "Build a new env in each call; this one cannot be copied."
        raise EnvFault(Finding(finding.code, finding.problem, fix, layer=finding.layer))
    return twin
