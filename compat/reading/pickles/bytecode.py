"""Functions and classes that were saved by value: their names, and which Python compiled them.

The arguments that would have gone to `types.CodeType` are only looked at. To recognise a new
Python, add it to `PYTHONS` and to `versions._WHEELS`, and its opcode for RESUME to `_RESUME`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from compat.reading.pickles.machine import RecordedCall
from compat.reading.values import Code, Ref

PYTHONS = ("2.7", "3.5", "3.6", "3.7", "3.8", "3.9", "3.10", "3.11", "3.12", "3.13", "3.14")

_FUNCTION_MAKERS = {"_make_function", "_make_skel_func", "_create_function"}
_FUNCTION_MAKERS |= {"FunctionType", "LambdaType"}
_CODE_MAKERS = {"CodeType", "_create_code"}
#: Where each maker of classes takes the name and the bases.
_CLASS_MAKERS = {"_make_skeleton_class": (1, 2), "_create_type": (1, 2)}
_CLASS_MAKERS |= {"_make_skeleton_enum": (1, 0), "type": (0, 1), "ClassType": (0, 1)}

#: In this order, since the later numbers mean something else in the earlier Pythons.
_RESUME = {151: {"3.11", "3.12"}, 149: {"3.13"}, 128: {"3.14"}}
#: The empty cache slots after an opcode, in 3.11 and in 3.12.
_CACHES = {25: (4, 1), 93: (0, 1), 106: (4, 9), 107: (2, 1), 116: (5, 4), 171: (4, 3)}
_ONLY_IN = {"3.11": {160, 166}, "3.12": {121}, "3.8": {53, 81, 88, 149, 150, 151, 152, 153, 158}}
_ONLY_IN["3.9"] = {48, 49, 74, 82, 117, 118, 121, 164, 165}


@dataclass(frozen=True)
class _Compiled:
    """The arguments of `types.CodeType`, under the same names for every Python."""

    counts: tuple[int, ...]  #: the leading integers, from argcount to flags
    instructions: bytes
    constants: tuple[Any, ...]
    names: tuple[Any, ...]
    variables: tuple[Any, ...]
    filename: str
    name: str
    lines: bytes
    has_qualified_name: bool


def _maker(call: RecordedCall) -> str:
    """Name what a call calls. Picklers spell a built-in type as a call that looks it up."""
    callee = call.callee
    if (
        isinstance(callee, RecordedCall)
        and callee.name in ("_builtin_type", "_load_type")
        and callee.args
    ):
        return callee.args[0] if isinstance(callee.args[0], str) else ""
    return call.name


def _bytes(value: Any) -> bytes:
    if isinstance(value, RecordedCall) and value.name == "encode" and value.args:
        value = value.args[0]
    if isinstance(value, str):
        return value[:65536].encode("latin-1", "replace")
    return bytes(value[:65536]) if isinstance(value, memoryview) else b""


def _compiled(call: Any) -> _Compiled | None:
    if not isinstance(call, RecordedCall) or _maker(call) not in _CODE_MAKERS:
        return None
    args = call.args[:20]
    if args and type(args[0]) is not int:  # dill puts a line table first
        args = args[1:]
    count = next((i for i, value in enumerate(args) if type(value) is not int), 0)
    rest = args[count:]
    if count < 4 or len(rest) < 8 or not all(type(part) is tuple for part in rest[1:4]):
        return None
    qualified = isinstance(rest[6], str)
    filename, name = (text if isinstance(text, str) else "" for text in rest[4:6])
    lines = b"" if qualified else _bytes(rest[7])
    return _Compiled(
        args[:count], _bytes(rest[0]), rest[1], rest[2], rest[3], filename, name, lines, qualified
    )


def _parameters(code: _Compiled) -> tuple[str, ...]:
    names = [name for name in code.variables[:256] if isinstance(name, str)]
    positional, flags = code.counts[0], code.counts[-1]
    end = positional + (code.counts[-4] if len(code.counts) > 4 else 0)
    starred = iter(names[end:])
    star = [f"*{next(starred, 'args')}"] if flags & 4 else []
    stars = [f"**{next(starred, 'kwargs')}"] if flags & 8 else []
    return (*names[:positional], *star, *names[positional:end], *stars)


def _setting(call: RecordedCall, *keys: str) -> str | None:
    """Return a string attribute from the dicts that fill in a pickled function or class."""
    state = call.state if type(call.state) is tuple else (call.state,)
    holders = [part for part in (*state[:4], *call.args[:6]) if isinstance(part, RecordedCall)]
    found = (holder.get(key) for key in keys for holder in holders)
    return next((value for value in found if isinstance(value, str)), None)


def _outside(function: RecordedCall) -> Iterator[tuple[str, Ref | Code]]:
    """The code that a function takes from its globals and its closure."""
    state = function.state if type(function.state) is tuple else (function.state,)
    for holder in (part for part in state[:4] if isinstance(part, RecordedCall)):
        scope, cells = holder.get("__globals__"), holder.get("__closure__")
        pairs = scope.pairs[:512] if isinstance(scope, RecordedCall) else []
        values = list(zip(pairs[::2], pairs[1::2], strict=False))
        for place, cell in enumerate(cells[:256] if type(cells) is tuple else ()):
            if isinstance(cell, RecordedCall):
                values += [(f"<cell {place}>", content) for content in cell.args[:1]]
        for name, value in values:
            if isinstance(name, str) and (code := _code_behind(value)):
                yield name, code


def _code_behind(value: Any) -> Ref | Code | None:
    if isinstance(value, RecordedCall) and value.name == "partial" and value.args:
        value = value.args[0]
    if not isinstance(value, RecordedCall):
        return value if isinstance(value, Ref) else None
    if value.name == "subimport" and value.args and isinstance(value.args[0], str):
        return Ref(value.args[0], "")
    if isinstance(value.callee, Ref):
        return by_value(value, depth=1) or value.callee
    return by_value(value, depth=1) or by_value(value.callee, depth=1)


def by_value(call: Any, depth: int = 0) -> Code | None:
    """The function or class that a call would have made, or None if it makes something else."""
    if not isinstance(call, RecordedCall) or not call.args:
        return None
    maker = _maker(call)
    if maker in _FUNCTION_MAKERS and (code := _compiled(call.args[0])):
        return Code(
            "function",
            _setting(call, "__module__", "module"),
            _setting(call, "__qualname__", "qualname") or code.name,
            parameters=_parameters(code),
            names=tuple(name for name in code.names[:256] if isinstance(name, str)),
            constants=tuple(c for c in code.constants[:256] if isinstance(c, str | int | float)),
            outside=() if depth else tuple(_outside(call)),
        )
    if maker in _CLASS_MAKERS and len(call.args) > 2:
        name, bases = (call.args[place] for place in _CLASS_MAKERS[maker])
        if isinstance(name, str) and type(bases) is tuple:
            # Distant ancestors are cut off, since a file may make them endless.
            parents = [
                base if isinstance(base, Ref) else by_value(base, depth + 1)
                for base in bases[: max(0, 8 - 3 * depth, depth < 6)]
            ]
            module = _setting(call, "__module__")
            return Code("class", module, name, bases=tuple(filter(None, parents)))
    return None


def pythons(call: RecordedCall) -> frozenset[str] | None:
    """The Pythons that can have compiled a code object. None if the call makes something else."""
    code = _compiled(call)
    if code is None:
        return None
    fitting = _by_instructions(code)
    folder = re.search(r"[Pp]ython(\d)\.?(\d+)[/\\]", code.filename)
    named = {f"{folder[1]}.{folder[2]}"} if folder else set()
    return frozenset(fitting & named or fitting)


def _by_instructions(code: _Compiled) -> set[str]:
    opcodes = code.instructions[::2]
    if len(code.counts) < 6:
        return {"2.7"} if len(code.counts) == 4 else {"3.5", "3.6", "3.7"}
    if not code.has_qualified_name:
        if sum(code.lines[::2]) == len(code.instructions):  # from 3.10, the table covers it all
            return {"3.10"}
        return _narrowed({"3.8", "3.9"}, opcodes)
    fitting = next((fit for opcode, fit in _RESUME.items() if opcode in opcodes), set(PYTHONS[7:]))
    if fitting == _RESUME[151]:
        if opcodes == bytes([151, 100, 83]):  # 3.12 returns a constant in one instruction
            return {"3.11"}
        for run in re.finditer(rb"([^\0])(\0*)", opcodes):
            if len(run[2]) in (slots := _CACHES.get(run[1][0], ())):
                return {("3.11", "3.12")[slots.index(len(run[2]))]}
    return _narrowed(fitting, opcodes)


def _narrowed(fitting: set[str], opcodes: bytes) -> set[str]:
    shown = {python for python in fitting if _ONLY_IN.get(python, set()) & set(opcodes)}
    return shown or fitting
