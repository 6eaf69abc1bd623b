"""Importing what the user named with `--import`, `--set` or `--env`."""

from __future__ import annotations

import importlib
import os
import sys
from functools import reduce
from types import ModuleType
from typing import Any

from compat.errors import InputError
from rllib_compat_guest import user_lines


def import_user_module(name: str) -> ModuleType:
    """Import a module, looking in the working folder too, as `python -m` does."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        is_absent = isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(
            f"{error.name}."
        )
        advice = "It must be importable from the working folder or through PYTHONPATH."
        if not is_absent:
            advice = "Mend that line, or name a module that works with the installed packages."
        cause = user_lines.summary(error).rstrip(".")
        raise InputError(f"Cannot import the module {name!r}: {cause}. {advice}") from error


def resolve(reference: str) -> Any:
    """Import and return the object that `MODULE:NAME` refers to."""
    module_name, _, name = reference.partition(":")
    if not module_name or not name:
        raise InputError(f"Expected MODULE:NAME, but got {reference!r}.")
    module = import_user_module(module_name)
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError as error:
        raise InputError(f"The module {module_name!r} has no {name!r}.") from error
