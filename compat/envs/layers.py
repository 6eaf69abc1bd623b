"""Looking into an env and its wrappers without trusting them, and copying one safely."""

from __future__ import annotations

import inspect
import io
import pickle
import types
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import cloudpickle
import numpy as np
from gymnasium.vector import VectorEnv


class Adapter:
    """The base class of our adapters. `layers` stops at one, since what it wraps is dealt with."""

    native: Any


def is_env(thing: Any) -> bool:
    """Whether this is an env object, as opposed to a class or a factory."""
    if isinstance(thing, type | types.ModuleType):
        return False
    return all(callable(peek(thing, name)) for name in ("reset", "step"))


def peek(thing: Any, *names: str) -> Any:
    """Return the first of these attributes that is set, or None, and ignore any error.

    Old vector envs answer with a list that has an item for each row, or recurse without end.
    """
    for name in names:
        with suppress(Exception):
            value = getattr(thing, name)
            if value is not None and not (isinstance(value, list) and value[0] is None):
                return value
    return None


def peek_count(thing: Any, *names: str) -> int | None:
    """The first of these attributes that is a positive whole number."""
    values = (peek(thing, name) for name in names)
    return next((int(n) for n in values if isinstance(n, int | np.integer) and n > 0), None)


def attributes(thing: Any) -> dict[str, Any]:
    """An object's own attributes, with nothing forwarded from the layer below."""
    try:
        return vars(thing)
    except TypeError:
        return {}


def parameters(function: Any) -> Mapping[str, inspect.Parameter]:
    """A callable's parameters; none if it does not tell."""
    try:
        return inspect.signature(function).parameters
    except (TypeError, ValueError):
        return {}


def _inner_name(env: Any) -> str | None:
    if isinstance(env, Adapter):
        return None
    names = [
        name
        for name, value in attributes(env).items()
        if value is not env and hasattr(type(value), "step") and hasattr(type(value), "reset")
    ]
    if "env" in names:
        return "env"
    # A simulator or a scheduler may have both methods too, but it has no spaces.
    names = [n for n in names if peek(vars(env)[n], "action_space", "action_dim") is not None]
    return names[0] if len(names) == 1 else None


def layers(env: Any) -> list[Any]:
    """The env and everything that it wraps, outermost first."""
    found = [env]
    while (name := _inner_name(found[-1])) is not None:
        inner = vars(found[-1])[name]
        if any(inner is layer for layer in found):
            break
        found.append(inner)
    return found


def rewrap(wrapper: Any, inner: Any) -> Any:
    """Return a copy of a wrapper around another env. The original is left as it is."""
    twin = object.__new__(type(wrapper))
    vars(twin).update(vars(wrapper), **{str(_inner_name(wrapper)): inner})
    return twin


def name_of(layer: Any) -> str:
    return type(layer).__name__


def close_quietly(env: Any) -> None:
    """Close a throwaway env, which may be broken or have no such method."""
    with suppress(Exception):
        env.close()


class _Copier(cloudpickle.Pickler):
    """A pickler that shares code with the original, and refuses objects that hold a resource."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.shared: list[Any] = []

    def persistent_id(self, thing: Any) -> int | None:
        plain_function = isinstance(thing, types.FunctionType) and not thing.__closure__
        if plain_function or isinstance(thing, type | types.ModuleType):
            self.shared.append(thing)
            return len(self.shared) - 1
        # The copy of a pipe or an actor handle would share the original's, then close it.
        if getattr(type(thing), "__del__", None) not in (None, getattr(VectorEnv, "__del__", None)):
            raise pickle.PicklingError(f"{name_of(thing)} holds a resource")
        return None


def private_copy(env: Any) -> Any | None:
    """Return an independent copy of an env, or None if it cannot be copied safely."""
    file = io.BytesIO()
    copier = _Copier(file)
    try:
        copier.dump(env)
        file.seek(0)

        class Reader(pickle.Unpickler):
            def persistent_load(self, index: int) -> Any:
                return copier.shared[index]

        twin = Reader(file).load()
    except Exception:
        return None
    # An env that is pickled as its constructor's arguments may come back as something else.
    return twin if type(twin) is type(env) and twin is not env else None
