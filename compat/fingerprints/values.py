"""Digests of Python values: dicts, spaces, functions, classes and whatever they hold.

A pickle would not do. It has only the name of a function that can be imported, and it differs from
one process to the next for sets and for classes that are saved by value.
"""

from __future__ import annotations

import copyreg
import dis
import sys
from collections.abc import Iterator
from functools import cached_property
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

from compat.fingerprints.digests import Unknowable, digest
from compat.fingerprints.modules import named_in
from compat.fingerprints.software import is_installed

_PLAIN = (type(None), type(...), bool, int, float, complex, str, bytes)
#: What Python itself keeps in a class, some of it only once the class has been used.
_BOOKKEEPING = {"__dict__", "__weakref__", "__slotnames__", "__annotations__", "_abc_impl"}
#: The flag of a class that Python code made.
_HEAP_TYPE = 1 << 9


class Values:
    """Digests values, and gathers in `modules` the names of the modules that they lead to."""

    def __init__(self) -> None:
        self.modules: set[str] = set()
        self._depth = 0
        self._done: dict[int, tuple[Any, str]] = {}  # it holds each value, so that no id is reused

    def digest(self, value: Any) -> str:
        if type(value) in _PLAIN:
            self.modules.update(named_in(value) if isinstance(value, str) else ())
            return digest(value)
        if id(value) not in self._done:
            self._done[id(value)] = value, f"a cycle back to depth {self._depth}"
            try:
                simpler = self._parts(value)
            except Exception as error:  # an object's own pickling may raise anything
                raise Unknowable(f"an option holds a {type(value).__name__}") from error
            self._depth += 1
            parts = [self.digest(part) for part in simpler]
            self._depth -= 1
            if type(value) in (set, frozenset):
                parts.sort()
            self._done[id(value)] = value, digest(type(value).__name__, parts)
        return self._done[id(value)][1]

    def _parts(self, value: Any) -> list[Any]:
        """The simpler values that determine this one."""
        if type(value) in (list, tuple, set, frozenset):
            return list(value)
        if type(value) in (dict, MappingProxyType):
            return list(value.items())
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
            return [value.__name__]
        if isinstance(value, type | FunctionType):
            return self._parts_of_definition(value)
        if isinstance(value, CodeType):
            self.modules.update(_imported_names(value))
            arguments = value.co_argcount, value.co_kwonlyargcount, value.co_flags
            return [value.co_code, value.co_consts, value.co_names, value.co_varnames, *arguments]
        if isinstance(value, staticmethod | classmethod):
            return [value.__func__]
        if isinstance(value, property):
            return [value.fget, value.fset, value.fdel]
        if isinstance(value, cached_property):
            return [value.func]
        return self._parts_of_object(value)

    def _parts_of_definition(self, value: type | FunctionType) -> list[Any]:
        """Return a library's function or class as its name, and a user's as its whole content."""
        name = [str(value.__module__), value.__qualname__]
        if _is_of_a_library(value):
            return name
        self.modules.add(str(value.__module__))
        if isinstance(value, type):
            members = {key: it for key, it in vars(value).items() if key not in _BOOKKEEPING}
            return [*name, type(value), value.__bases__, members]
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        used = dict.fromkeys(_global_names(value.__code__))
        outside = {key: value.__globals__[key] for key in used if key in value.__globals__}
        defaults = value.__defaults__, value.__kwdefaults__
        return [*name, value.__code__, *defaults, cells, outside, vars(value)]

    def _parts_of_object(self, value: Any) -> list[Any]:
        """What pickling would save of it."""
        if any(kind.__name__ == "Space" for kind in type(value).__mro__):
            # A space makes its generator when it is first sampled, and is the same space after.
            return [type(value), {k: v for k, v in vars(value).items() if k != "_np_random"}]
        reducer = copyreg.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
        if isinstance(reduced, str):
            module = str(getattr(value, "__module__", None))
            self.modules.add(module)
            return [module, reduced, getattr(value, "__wrapped__", None)]
        return [list(part) if isinstance(part, Iterator) else part for part in reduced]


def _is_of_a_library(value: type | FunctionType) -> bool:
    """Whether its name leads to it, in a module that is installed or built in."""
    module = sys.modules.get(value.__module__)
    if module is None or module.__name__ == "__main__":
        return False
    file = getattr(module, "__file__", None)
    if not (is_installed(file) if file else module.__name__ in sys.stdlib_module_names):
        return False
    found: Any = module
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    is_compiled_type = isinstance(value, type) and not value.__flags__ & _HEAP_TYPE
    return found is value or is_compiled_type


def _global_names(code: CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield instruction.argval
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)


def _imported_names(code: CodeType) -> Iterator[str]:
    """The modules that a function's own body imports, for one that has no source file."""
    module = ""
    for instruction in dis.get_instructions(code):
        if instruction.opname == "IMPORT_NAME":
            yield (module := instruction.argval)
        elif instruction.opname == "IMPORT_FROM":
            yield f"{module}.{instruction.argval}"
