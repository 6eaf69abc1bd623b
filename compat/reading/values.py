"""The inert stand-ins for code, objects and spaces in anything that was read from a pickle.

Everything else comes back as itself: None, bool, int, float, complex, str, bytes, tuple, list, set,
frozenset, dict (for OrderedDict and defaultdict too), list for a deque, and NumPy arrays, scalars
and dtypes. A torch tensor comes back as a NumPy array. Large arrays may be read-only views of the
file's bytes, and bytes beyond 1 MiB are a memoryview.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np


@dataclass(frozen=True)
class Ref:
    """A class or function that a pickle names, and that Ray's loader would import."""

    module: str
    name: str  #: empty for the module itself

    def __str__(self) -> str:
        return f"{self.module}.{self.name}" if self.name else self.module


@dataclass(frozen=True)
class Code:
    """A function or class that was saved by value. Its bytecode is dropped, never rebuilt."""

    kind: Literal["function", "class"]
    module: str | None
    name: str  #: the qualified name, such as "AlgorithmConfig.__init__.<locals>.<lambda>"
    parameters: tuple[str, ...] = ()  #: of a function, with "*args" and "**kwargs" spelled so
    bases: tuple[Ref | Code, ...] = ()  #: of a class
    #: The names that a function's body uses, and its plain constants.
    names: tuple[str, ...] = ()
    constants: tuple[Any, ...] = ()
    #: The code behind a function's globals and closure, by name. An object stands as its class.
    outside: tuple[tuple[str, Ref | Code], ...] = field(default=(), repr=False)

    def __str__(self) -> str:
        return f"{self.module}.{self.name}" if self.module else self.name


@dataclass(frozen=True, eq=False)
class Instance:
    """An object that was not built: the class or function to call, and what it would be given.

    An enum member has its value in `args`. A `functools.partial` has its function there.
    """

    type: Ref | Code
    args: tuple[Any, ...] = ()
    state: Any = None  #: for most objects, the dict of their attributes
    items: list[Any] = field(default_factory=list)  #: of a list or set subclass
    entries: dict[Any, Any] = field(default_factory=dict)  #: of a dict subclass

    @property
    def attributes(self) -> dict[str, Any]:
        """The saved attributes, or an empty dict if the state has another form."""
        return self.state if isinstance(self.state, dict) else {}

    @property
    def class_name(self) -> str:
        """The last part of the type's name, such as "PolicySpec"."""
        return self.type.name.rpartition(".")[2]

    def __repr__(self) -> str:
        return f"<{self.type} object>"


@dataclass(frozen=True, eq=False)
class Space:
    """A gym or gymnasium space. Fields that a kind does not have keep their defaults."""

    #: "Box", "Discrete", "MultiDiscrete", "MultiBinary", "Dict", "Tuple", or another class's name.
    kind: str
    shape: tuple[int, ...] | None = None
    dtype: str | None = None
    low: np.ndarray | None = None
    high: np.ndarray | None = None
    n: int | None = None  #: of a Discrete
    nvec: np.ndarray | None = None
    start: int | np.ndarray = 0
    #: Of a Dict, in the saved order; of a Tuple, under the keys 0, 1, ...
    children: dict[Any, Space] = field(default_factory=dict)
    #: On a Box that RLlib made by flattening or one-hot coding: the space that it started from.
    original: Space | None = None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Space) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash((self.kind, self.shape))

    def _identity(self) -> tuple[Any, ...]:
        numbers = (self.low, self.high, self.n, self.nvec, self.start)
        listed = [np.asarray(value).tolist() for value in numbers]
        return (self.kind, self.shape, self.dtype, listed, list(self.children.items()))

    def __str__(self) -> str:
        if self.kind == "Box":
            return f"Box({_bound(self.low)}, {_bound(self.high)}, {self.shape}, {self.dtype})"
        if self.kind == "Discrete":
            start = f", start={self.start}" if np.any(self.start) else ""
            return f"Discrete({self.n}{start})"
        if self.kind == "MultiDiscrete":
            return f"MultiDiscrete({_numbers(np.asarray(self.nvec))})"
        if self.kind == "Dict":
            return f"Dict({', '.join(f'{key!r}: {part}' for key, part in self.children.items())})"
        if self.children:
            return f"{self.kind}({', '.join(map(str, self.children.values()))})"
        return f"{self.kind}({'' if self.shape is None else self.shape})"


def _numbers(values: np.ndarray) -> str:
    shown = [f"{value:.4g}" for value in values.flat[:6].tolist()]
    return f"[{', '.join(shown)}{', ...' if values.size > 6 else ''}]"


def _bound(values: np.ndarray | None) -> str:
    if values is None or not values.size:
        return "?"
    first = values.flat[0]
    return f"{first.item():.4g}" if (values == first).all() else _numbers(values)
