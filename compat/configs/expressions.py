"""Values that a converted config holds beside plain data.

The same expression is evaluated to build the config, and written out to make the Python file.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from inspect import Parameter, Signature
from typing import Any

import numpy as np

from compat.errors import RefusedError

_DEFAULTS = {True: None, False: Parameter.empty}


@dataclass(frozen=True)
class Named:
    """A reference to an importable object that is allowed: Ray's, Gymnasium's or the user's."""

    module: str
    name: str


@dataclass(frozen=True)
class Helper:
    """A function or class of `portable.py`."""

    name: str


@dataclass(frozen=True)
class Call:
    """The result of calling `function`."""

    function: Named | Helper
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Expression:
    """Source text from the user's script. It is written out, and never evaluated here."""

    text: str
    needs: tuple[str, ...] = ()  #: the statements that define its names
    is_search: bool = False  #: one of Tune's samplers
    #: Of a function: each parameter with whether it has a default, and `**` if it takes any.
    parameters: tuple[tuple[str, bool], ...] | None = None
    needs_old: str = ""  #: why it works on the old API only

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Refuse. An expression is callable only so that it passes for a class or function."""
        raise RefusedError(f"`{brief(self)}` is not run. Write the config to a file with -o.")

    @property
    def __signature__(self) -> Signature | None:
        if self.parameters is None:
            return None
        return Signature(
            [
                Parameter("kwargs", Parameter.VAR_KEYWORD)
                if name == "**"
                else Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=_DEFAULTS[optional])
                for name, optional in self.parameters
            ]
        )


def same(left: Any, right: Any) -> bool:
    """Equality for config values, in which a list equals a tuple and arrays may occur."""
    if isinstance(left, Call) and isinstance(right, Call):
        return same(vars(left), vars(right))
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same(left[key], right[key]) for key in left)
    if isinstance(left, list | tuple) and isinstance(right, list | tuple):
        return len(left) == len(right) and all(map(same, left, right))
    if isinstance(left, np.ndarray) or isinstance(right, np.ndarray):
        return np.array_equal(left, right)
    return left is right or (left == right) is True


def merged(base: Any, overrides: Any) -> Any:
    """Merge `overrides` into `base`, recursing into dicts."""
    if not (isinstance(base, dict) and isinstance(overrides, dict)):
        return overrides
    return base | {key: merged(base.get(key), value) for key, value in overrides.items()}


def brief(value: Any, width: int = 60) -> str:
    """Format a value on one short line, for a report."""
    if isinstance(value, Call):
        text = f"{value.function.name}(...)"
    elif isinstance(value, Named | Helper):
        text = value.name
    elif isinstance(value, Expression):
        text = " ".join(value.text.split())
    else:
        text = " ".join(repr(value).split())
    return text if len(text) <= width else text[: width - 3] + "..."
