"""Deciding which classes and functions that a config names may be imported.

A live function or class came from the caller. A name, be it in a pickle, in a repr string or in a
dotted string, is imported only if the user passed its module, or it is one of Ray's example
classes. Code saved by value is never revived.
"""

from __future__ import annotations

import re
import shlex
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from compat.configs.expressions import Call, Named, brief
from compat.configs.ray_examples import todays_example
from compat.configs.space_expression import space_expression
from compat.errors import RefusedError
from compat.reading import Code, Instance, Ref
from compat.spaces import is_space
from compat.user_code import import_user_module

_CLASS_REPR = re.compile(r"<class '([\w.<>]+)'>")
_FUNCTION_REPR = re.compile(r"<(?:function|bound method) ([\w.<>]+) (?:at|of) .*>")
_OBJECT_REPR = re.compile(r"<[\w.<>]+ object at 0x\w+>")
_DOTTED = re.compile(r"[A-Za-z_]\w*(\.\w+)*[.:]\w+")
#: What RLlib puts in a config by itself. Each release has its own, so today's takes over.
_RAY_DEFAULTS = re.compile(
    r"(ray\.rllib\.[\w.]*\.)?(DefaultCallbacks|RLlibCallback|SimpleListCollector|RolloutWorker"
    r"|(Single|Multi)AgentEnvRunner|AlgorithmConfig\.DEFAULT_POLICY_MAPPING_FN"
    r"|AlgorithmConfig\.__init__\.<locals>\.<lambda>)"
)


class NotAllowed(ValueError):
    """A value cannot be used. The message says why, and what would help."""


class CodeNotAtHand(NotAllowed):
    """A value names code that we may not import, and that the user could supply."""

    def __init__(self, cause: str, remedy: str, options: list[list[str]]) -> None:
        super().__init__(f"{cause} {remedy}")
        self.cause = cause
        self.options = tuple(map(shlex.join, options))  #: any one gives it


def name_of(value: Any) -> str | None:
    """Return the dotted name of a class or function: live, pickled, or as text. Else None."""
    if isinstance(value, Ref | Code):
        return str(value)
    if isinstance(value, Named):
        return f"{value.module}.{value.name}"
    if isinstance(value, str):
        found = _CLASS_REPR.fullmatch(value) or _FUNCTION_REPR.fullmatch(value)
        return found.group(1) if found else value
    if hasattr(value, "__qualname__"):
        return f"{value.__module__}.{value.__qualname__}"
    return None


def _is_repr(value: Any) -> bool:
    """Whether this is all that `params.json` kept of a class, a function or an object."""
    patterns = (_CLASS_REPR, _FUNCTION_REPR, _OBJECT_REPR)
    return isinstance(value, str) and any(pattern.fullmatch(value) for pattern in patterns)


def is_ray_default(value: Any) -> bool:
    """Whether this is a class or function that RLlib itself filled in."""
    return bool(_RAY_DEFAULTS.fullmatch(name_of(value) or ""))


def is_rays(value: Any) -> bool:
    """Whether this names something in RLlib proper."""
    name = name_of(value) or ""
    return name.startswith("ray.rllib.") and not name.startswith("ray.rllib.examples.")


def reference(value: Any) -> Named | None:
    """The module and name that a value points to, if it has both."""
    if isinstance(value, Ref):
        return Named(value.module, value.name)
    name = name_of(value) if isinstance(value, str) else None
    if name and _DOTTED.fullmatch(name) and not _FUNCTION_REPR.fullmatch(value):
        module, _, attribute = name.replace(":", ".").rpartition(".")
        return Named(module, attribute)
    return None


def load(value: Any) -> Any:
    """Import what a `Named` refers to. Any other value is returned as it is."""
    if isinstance(value, Named):
        return reduce(getattr, value.name.split("."), import_user_module(value.module))
    return value


@dataclass(frozen=True)
class Trust:
    """The modules that the user passed with `--import`."""

    modules: tuple[str, ...] = ()

    def code(self, value: Any, key: str) -> Any:
        """Return an allowed callable, or a list of them. Raises NotAllowed for any other value."""
        if isinstance(value, list | tuple) and value:
            return [self.code(item, key) for item in value]
        if callable(value) or isinstance(value, Named):
            return value
        named = reference(value)
        if named and named.module in self.modules:
            return self._defined_there(named)
        if named and (example := todays_example(named)):
            return example
        replacement = ["--set", f"{key}=MODULE:NAME"]
        if named and named.module != "__main__":
            raise CodeNotAtHand(
                f"It names {name_of(value)}, which is not imported unless you say so.",
                f"Pass --import {named.module}, or {' '.join(replacement)}.",
                [["--import", named.module], replacement],
            )
        if isinstance(value, int | float):
            raise NotAllowed(f"Expected a name, a class or a function, but found {value}.")
        raise CodeNotAtHand(
            f"It holds {name_of(value) or brief(value)}, which cannot be imported.",
            f"Replace it with {' '.join(replacement)}.",
            [replacement],
        )

    def _defined_there(self, named: Named) -> Named:
        """Refuse a name that the user's module only imports, such as its `os`."""
        try:
            found = load(named)
        except AttributeError:
            raise NotAllowed(f"The module {named.module} has no {named.name}.") from None
        home = getattr(found, "__module__", None) or ""
        packages = {module.partition(".")[0] for module in self.modules}
        if not callable(found) or home.partition(".")[0] not in packages:
            raise NotAllowed(f"{name_of(named)} is not a class or function of that module.")
        return named

    def data(self, value: Any, key: str) -> Any:
        """Copy free-form data such as `env_config`, and check any code inside it with `code`."""
        if isinstance(value, dict):
            if len(value) == 1 and isinstance(value.get("eval"), str):
                raise NotAllowed("Tune would run this text as Python. Put the value in its place.")
            return {self.data(name, key): self.data(item, key) for name, item in value.items()}
        if type(value) in (list, tuple, set, frozenset):
            return type(value)(self.data(item, key) for item in value)
        if isinstance(value, Ref | Code | Instance) or _is_repr(value):
            return self.code(value, key)
        if is_space(value):
            return self.space(value)
        return value.item() if isinstance(value, np.generic) else value

    def space(self, value: Any) -> Call | Any:
        """A Gymnasium space. One that the caller made with Gymnasium stays itself."""
        if type(value).__module__.startswith("gymnasium."):
            return value
        try:
            return space_expression(value)
        except RefusedError as error:
            raise NotAllowed(str(error)) from error
