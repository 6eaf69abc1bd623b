"""A pickle interpreter that records what a pickle asks for, and does none of it.

Where `pickle` would import a name or call something, this records a `Ref` or a `RecordedCall`.
It is not built on `pickle.Unpickler`, which copies every array, allocates whatever a file asks
for, and hashes keys before their depth can be checked. Here byte strings stay views of the input,
and nothing is hashed.
"""

from __future__ import annotations

import codecs
import pickletools
import struct
from collections.abc import Callable
from functools import partial
from typing import Any

from compat.reading import limits
from compat.reading.limits import Damaged, OverLimit
from compat.reading.storage import memory_maps
from compat.reading.values import Ref

DICT, SET, FROZENSET = (Ref("builtins", name) for name in ("dict", "set", "frozenset"))
PERSISTENT = Ref("pickle", "persistent_id")
SKIPPED = Ref("pickle", "skipped")

_PYTHON_2_MODULES = {"__builtin__": "builtins", "copy_reg": "copyreg"}
#: cloudpickle makes an empty function or class, and then has one of these fill it in.
_FILLERS = {"_function_setstate", "_class_setstate", "_fill_function", "_rehydrate_skeleton_class"}
_MEMOIZE, _SHORT_TEXT, _SHORT_GET, _LONG_GET, _STACK_GLOBAL, _STOP = b"\x94\x8chj\x93."
_CONSTANTS = dict(zip(b"N\x88\x89)", (None, True, False, ()), strict=True))
_BUFFER = "local_replay_buffer"
_TRUNCATED = "it ends in the middle of a pickle, so it is truncated or damaged"


class RecordedCall:
    """A call that was not made, with what the pickle went on to put in its result."""

    __slots__ = ("args", "callee", "items", "pairs", "state")

    def __init__(self, callee: Any, args: tuple[Any, ...] = ()) -> None:
        self.callee = callee
        self.args = args
        self.state: Any = None
        self.items: list[Any] = []
        self.pairs: list[Any] = []  #: key, value, key, value, ...

    @property
    def name(self) -> str:
        """The name of what is called, or "" if that is itself the result of a call."""
        return self.callee.name if isinstance(self.callee, Ref) else ""

    def get(self, key: str) -> Any:
        """The value under one of the first text keys, for a call that stands for a dict."""
        pairs = zip(self.pairs[:512:2], self.pairs[1:512:2], strict=False)
        return next((value for name, value in pairs if type(name) is str and name == key), None)


class Machine:
    """Runs one pickle that starts at `position`, and leaves `position` just past its end."""

    def __init__(self, data: memoryview, position: int = 0, steps: int = 0) -> None:
        self.data = data
        self.position = position
        self.steps = steps
        self.references: dict[Ref, None] = {}
        self.calls: list[RecordedCall] = []
        self._stack: list[Any] = []
        self._outer: list[list[Any]] = []
        self._memo: dict[int, Any] = {}
        self._memo_size = 0
        self._skipped = False

    def run(self) -> Any:
        """The pickle's value, made of plain values, `Ref`s and `RecordedCall`s."""
        try:
            return self._run()
        except (LookupError, ValueError, TypeError, AttributeError) as error:
            if self.position >= len(self.data):
                raise Damaged(_TRUNCATED) from error
            raise Damaged(f"it is damaged near byte {self.position:,} of a pickle") from error

    def _run(self) -> Any:
        """Three quarters of all opcodes are the first four here, which are inline for speed."""
        data, at, memo, stack = self.data, self.position, self._memo, self._stack
        steps = self.steps
        try:
            for steps in range(self.steps + 1, limits.PICKLE_STEPS):  # noqa: B007
                opcode = data[at]
                at += 1
                if opcode == _MEMOIZE:
                    memo[self._memo_size] = stack[-1]
                    self._memo_size += 1
                elif opcode == _SHORT_TEXT:
                    start, at = at + 1, at + 1 + data[at]
                    stack.append(str(data[start:at], "utf-8", "surrogatepass"))
                elif opcode == _SHORT_GET and data[at] in memo:
                    stack.append(memo[data[at]])
                    at += 1
                elif opcode in _CONSTANTS:
                    stack.append(_CONSTANTS[opcode])
                elif opcode == _STOP:
                    return stack.pop()
                else:
                    self.position = at
                    _ACTIONS[opcode](self)
                    at, stack = self.position, self._stack
        finally:
            self.position, self.steps = max(at, self.position), steps
        raise OverLimit(f"it takes more than the limit of {limits.PICKLE_STEPS:,} pickle steps")

    def _take(self, count: int) -> memoryview:
        start, self.position = self.position, self.position + count
        if self.position > len(self.data):
            raise Damaged(_TRUNCATED)
        return self.data[start : self.position]

    def _integer(self, width: int, signed: bool = False) -> int:
        return int.from_bytes(self._take(width), "little", signed=signed)

    def _counted(self, width: int) -> memoryview:
        return self._take(self._integer(width))

    def _line(self) -> bytes:
        for window in (2**8, 2**12, 2**16, 2**20, 2**23, 2**26):
            end = bytes(self.data[self.position : self.position + window]).find(b"\n")
            if end >= 0:
                return bytes(self._take(end + 1)[:-1])
        raise Damaged(_TRUNCATED)

    def _long(self, width: int) -> int:
        digits = self._counted(width)
        if len(digits) > 1024:
            raise OverLimit("it holds an integer of more than the limit of 1,024 bytes")
        return int.from_bytes(digits, "little", signed=True)

    def _marked(self) -> list[Any]:
        items, self._stack = self._stack, self._outer.pop()
        return items

    def _last(self, count: int) -> list[Any]:
        if len(self._stack) < count:
            raise IndexError(count)
        items = self._stack[-count:]
        del self._stack[-count:]
        return items

    def _mark(self) -> None:
        stack = self._stack
        in_samples = len(stack) > 1 and stack[-2] == "_storage" and type(stack[-1]) is list
        levels = (*self._outer[:2], stack) if in_samples and stack[-1] else ()
        if any(_BUFFER in level[-12:] for level in levels):
            self._skip_samples()
            return
        if len(self._outer) > 100 * limits.DEPTH:
            raise OverLimit(f"it nests deeper than the limit of {limits.DEPTH} levels")
        self._outer.append(stack)
        self._stack = []

    def _skip_samples(self) -> None:
        """Pass over one batch of a replay buffer, keeping only the names that it uses.

        A buffer holds up to millions of small objects that no snapshot needs. Its first batch was
        read in full, so whatever the rest of the pickle shares with it is known.
        """
        data, position, depth, memo = self.data, self.position, 1, self._memo
        before = last = None
        self._skipped = True
        self.position = len(data)  # so that running off the end counts as truncation
        while depth:
            opcode = data[position]
            width = _WIDTHS[opcode]
            position += 1
            if opcode == _MEMOIZE:
                if type(last) is str:
                    memo[self._memo_size] = last
                self._memo_size += 1
                continue
            value = None
            if opcode == _SHORT_GET:
                value = memo.get(data[position])
            elif opcode == _LONG_GET:
                value = memo.get(int.from_bytes(data[position : position + 4], "little"))
            elif opcode == _SHORT_TEXT:
                value = str(data[position + 1 : position + 1 + data[position]], "utf-8", "replace")
            elif opcode == _STACK_GLOBAL:
                self._name(before, last)
            elif width is None:
                self.position = position
                self._skip_lines(opcode)
                position, width = self.position, 0
            else:
                depth += _MARKS[opcode]
            if width < 0:
                width = int.from_bytes(data[position : position - width], "little") - width
            position += width
            before, last = last, value
        self.position = position
        memory_maps.release_pages(data)

    def _skip_lines(self, opcode: int) -> None:
        if opcode not in b"ci":
            raise ValueError(opcode)
        self._name(self._line().decode(), self._line().decode())

    def _name(self, module: Any, name: Any) -> Ref:
        if type(module) is not str or type(name) is not str or len(module) + len(name) > 2000:
            raise TypeError("a name must be short text")
        reference = Ref(_PYTHON_2_MODULES.get(module, module), name)
        self.references[reference] = None
        limits.check_names(len(self.references))
        return reference

    def _call(self, callee: Any, args: Any) -> Any:
        if type(args) is not tuple or not isinstance(callee, Ref | RecordedCall):
            raise TypeError("not a call")
        if isinstance(callee, Ref) and callee.name in _FILLERS and type(args[0]) is RecordedCall:
            args[0].state = args[1]
            return args[0]
        self.calls.append(RecordedCall(callee, args))
        return self.calls[-1]

    def _new_with_keywords(self) -> Any:
        callee, args, keywords = self._last(3)
        return self._call(callee, (*args, keywords) if keywords.pairs else args)

    def _instance(self) -> Any:
        callee = self._name(self._line().decode(), self._line().decode())
        return self._call(callee, tuple(self._marked()))

    def _object(self) -> Any:
        callee, *args = self._marked()
        return self._call(callee, tuple(args))

    def _extend(self, items: list[Any]) -> None:
        target = self._stack[-1]
        (target if type(target) is list else target.items).extend(items)

    def _update(self, pairs: list[Any]) -> None:
        if len(pairs) % 2:
            raise ValueError("a key has no value")
        self._stack[-1].pairs.extend(pairs)

    def _filled(self, kind: Ref, fill: Callable[[Machine, list[Any]], None]) -> None:
        items = self._marked()
        self._stack.append(RecordedCall(kind))
        fill(self, items)

    def _build(self) -> None:
        state = self._stack.pop()
        if not isinstance(self._stack[-1], Ref):
            self._stack[-1].state = state

    def _put(self, index: int) -> None:
        self._memo[index] = self._stack[-1]

    def _get(self, index: int) -> Any:
        return (
            RecordedCall(SKIPPED)
            if self._skipped and index not in self._memo
            else self._memo[index]
        )

    def _protocol(self) -> None:
        if (protocol := self._integer(1)) > 5:
            raise Damaged(f"it uses pickle protocol {protocol}, and 5 is the newest known")

    def _unknown(self) -> None:
        raise ValueError("unknown opcode")


def _pushing(make: Callable[[Machine], Any]) -> Callable[[Machine], None]:
    def action(machine: Machine) -> None:
        value = make(machine)  # first, since this may switch to the outer stack
        machine._stack.append(value)

    return action


def _text(width: int, machine: Machine) -> str:
    return str(machine._counted(width), "utf-8", "surrogatepass")


def _old_integer(line: bytes) -> int:
    return {b"00": False, b"01": True}.get(line, int(line.rstrip(b"L")))


_VALUES: dict[str, Callable[[Machine], Any]] = {
    "INT": lambda m: _old_integer(m._line()),
    "LONG": lambda m: int(m._line().rstrip(b"L")),
    "BININT": lambda m: m._integer(4, signed=True),
    "BININT1": lambda m: m._integer(1),
    "BININT2": lambda m: m._integer(2),
    "LONG1": lambda m: m._long(1),
    "LONG4": lambda m: m._long(4),
    "FLOAT": lambda m: float(m._line()),
    "BINFLOAT": lambda m: struct.unpack(">d", m._take(8))[0],
    "STRING": lambda m: codecs.decode(m._line()[1:-1], "unicode_escape"),
    "BINSTRING": lambda m: str(m._counted(4), "latin-1"),
    "SHORT_BINSTRING": lambda m: str(m._counted(1), "latin-1"),
    "UNICODE": lambda m: m._line().decode("raw-unicode-escape"),
    "BINUNICODE": partial(_text, 4),
    "BINUNICODE8": partial(_text, 8),
    "SHORT_BINBYTES": lambda m: m._counted(1),
    "BINBYTES": lambda m: m._counted(4),
    "BINBYTES8": lambda m: m._counted(8),
    "BYTEARRAY8": lambda m: m._counted(8),
    "TUPLE": lambda m: tuple(m._marked()),
    "TUPLE1": lambda m: (m._stack.pop(),),
    "TUPLE2": lambda m: tuple(m._last(2)),
    "TUPLE3": lambda m: tuple(m._last(3)),
    "EMPTY_LIST": lambda m: [],
    "LIST": Machine._marked,
    "EMPTY_DICT": lambda m: RecordedCall(DICT),
    "EMPTY_SET": lambda m: RecordedCall(SET),
    "DUP": lambda m: m._stack[-1],
    "GET": lambda m: m._get(int(m._line())),
    "BINGET": lambda m: m._get(m._integer(1)),
    "LONG_BINGET": lambda m: m._get(m._integer(4)),
    "GLOBAL": lambda m: m._name(m._line().decode(), m._line().decode()),
    "STACK_GLOBAL": lambda m: m._name(*m._last(2)),
    "REDUCE": lambda m: m._call(*m._last(2)),
    "NEWOBJ": lambda m: m._call(*m._last(2)),
    "NEWOBJ_EX": Machine._new_with_keywords,
    "INST": Machine._instance,
    "OBJ": Machine._object,
    "PERSID": lambda m: RecordedCall(PERSISTENT, (m._line().decode(),)),
    "BINPERSID": lambda m: RecordedCall(PERSISTENT, (m._stack.pop(),)),
}
_EFFECTS: dict[str, Callable[[Machine], Any]] = {
    "PROTO": Machine._protocol,
    "FRAME": lambda m: m._take(8),
    "READONLY_BUFFER": lambda m: None,
    "MARK": Machine._mark,
    "POP": lambda m: m._stack.pop() if m._stack else m._marked(),
    "POP_MARK": Machine._marked,
    "APPEND": lambda m: m._extend(m._last(1)),
    "APPENDS": lambda m: m._extend(m._marked()),
    "ADDITEMS": lambda m: m._extend(m._marked()),
    "SETITEM": lambda m: m._update(m._last(2)),
    "SETITEMS": lambda m: m._update(m._marked()),
    "DICT": lambda m: m._filled(DICT, Machine._update),
    "FROZENSET": lambda m: m._filled(FROZENSET, Machine._extend),
    "BUILD": Machine._build,
    "PUT": lambda m: m._put(int(m._line())),
    "BINPUT": lambda m: m._put(m._integer(1)),
    "LONG_BINPUT": lambda m: m._put(m._integer(4)),
}

_ACTIONS: list[Callable[[Machine], Any]] = [Machine._unknown] * 256
#: For skipping: an argument's size, or minus the size of its length. None for lines of text.
_WIDTHS: list[Any] = [None] * 256
_MARKS = [0] * 256
_LENGTHS = {-1: None, -2: -1, -3: -4, -4: -4, -5: -8}

for _opcode in pickletools.opcodes:
    _byte, _size = ord(_opcode.code), _opcode.arg.n if _opcode.arg else 0
    if _opcode.name in _VALUES:
        _ACTIONS[_byte] = _pushing(_VALUES[_opcode.name])
    else:
        _ACTIONS[_byte] = _EFFECTS.get(_opcode.name, Machine._unknown)
    _WIDTHS[_byte] = _LENGTHS.get(_size, _size)
    _MARKS[_byte] = (_opcode.name == "MARK") - (pickletools.markobject in _opcode.stack_before)
