"""Seeding envs that draw from a global generator, or from one that they never seed."""

from __future__ import annotations

import pickle
import random
import secrets
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from compat.envs.layers import attributes, layers


@dataclass(frozen=True)
class _Global:
    get: Callable[[], Any]
    set: Callable[[Any], Any]
    seed: Callable[[int], Any]


def _globals() -> dict[str, _Global]:
    found = {
        "NumPy": _Global(np.random.get_state, np.random.set_state, np.random.seed),
        "Python": _Global(random.getstate, random.setstate, random.seed),
    }
    if (torch := sys.modules.get("torch")) is not None:
        found["torch"] = _Global(torch.get_rng_state, torch.set_rng_state, torch.manual_seed)
    return found


def global_names() -> tuple[str, ...]:
    return tuple(_globals())


def fresh_seed() -> int:
    """Return a random seed for a trial run. A fixed one could make all workers' envs alike."""
    return secrets.randbits(30)


def _fingerprint(state: Any) -> bytes:
    return state.numpy().tobytes() if hasattr(state, "numpy") else pickle.dumps(state)


@contextmanager
def borrowed_globals() -> Iterator[Callable[[], tuple[str, ...]]]:
    """Put the global generators back afterwards. Yields a function that names those drawn from."""
    generators = _globals()
    before = {name: generator.get() for name, generator in generators.items()}

    def used() -> tuple[str, ...]:
        now = {name: _fingerprint(generator.get()) for name, generator in generators.items()}
        return tuple(name for name in now if now[name] != _fingerprint(before[name]))

    try:
        yield used
    finally:
        for name, generator in generators.items():
            generator.set(before[name])


class PrivateStream:
    """One env's own state of the global generators, swapped in while the env runs.

    So a seed fixes that env's episodes whatever else draws meanwhile, and the program's own random
    numbers are not reset by it. Until the first seed, the env draws from the globals as ever.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self._names = tuple(names)
        self._states: list[Any] = []

    def seed(self, seed: int) -> None:
        generators = [_globals()[name] for name in self._names]
        with borrowed_globals():
            for generator in generators:
                generator.seed(seed % 2**32)
            self._states = [generator.get() for generator in generators]

    def call(self, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        if not self._states:
            return function(*arguments, **keywords)
        self._swap()
        try:
            return function(*arguments, **keywords)
        finally:
            self._swap()

    def _swap(self) -> None:
        generators = _globals()
        for index, name in enumerate(self._names):
            outside = generators[name].get()
            generators[name].set(self._states[index])
            self._states[index] = outside


def seed_attributes(env: Any, seed: int) -> None:
    """Seed, in place, every generator that the env or a wrapper keeps as an attribute."""
    for layer in layers(env):
        for value in attributes(layer).values():
            if isinstance(value, np.random.Generator):
                value.bit_generator.state = type(value.bit_generator)(seed).state
            elif isinstance(value, np.random.RandomState | random.Random):
                value.seed(seed % 2**32)
            elif hasattr(type(value), "manual_seed"):
                value.manual_seed(seed)
            else:
                continue
            seed += 1
