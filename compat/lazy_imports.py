"""Importing the public names of a package on first use, which keeps start-up short."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from importlib import import_module


def lazy_getattr(package: str, submodules: Mapping[str, str]) -> Callable[[str], object]:
    """Return a module `__getattr__` that imports each name from the submodule given for it."""

    def get(name: str) -> object:
        if name not in submodules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{submodules[name]}"), name)

    return get
