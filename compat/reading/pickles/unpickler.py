"""The inert unpickler: turning the machine's recorded calls into plain values.

A short table says which calls stand for data, such as NumPy's `_frombuffer`; this module's own code
builds that data. Every other call becomes an `Instance` or a `Code`. The result has no cycle, and
its depth and its written-out size are bounded, so callers may walk it with plain recursion.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from compat.reading import arrays, limits, spaces
from compat.reading.limits import Damaged, OverLimit
from compat.reading.pickles import bytecode
from compat.reading.pickles.machine import PERSISTENT, Machine, RecordedCall
from compat.reading.values import Code, Instance, Ref

TORCH_MAGIC = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"
TF_VARIABLE = Ref("tensorflow", "Variable")
CYCLE = Instance(Ref("pickle", "cycle"))

_NESTED_KEYS = ("worker", "evaluator")
_IMPORTERS = ("subimport", "_import_module")
_SCALARS = {type(None), bool, int, float, Ref}
#: Arrays are copied, to be aligned and writable, until this much is used; the rest stay views.
_COPY_BYTES = 16 * limits.MIB

Storages = Callable[[str], memoryview]


class _TooMany(OverLimit):
    """A value is too large once its shared parts are written out."""


@dataclass
class Findings:
    """What the pickles of one checkpoint name and embed, in the order met."""

    references: dict[Ref, None] = field(default_factory=dict)
    by_value: dict[Code, None] = field(default_factory=dict)
    pythons: set[frozenset[str]] = field(default_factory=set)  #: that fit each code object
    attributes: dict[Ref, set[str]] = field(default_factory=dict)  #: of each of Ray's objects
    devices: set[str] = field(default_factory=set)  #: that torch tensors were on
    copied: int = 0


class Unpickler:
    """Reads one file, with the pickles nested in it, and adds to `findings`."""

    def __init__(self, findings: Findings, size: int, storages: Storages | None = None) -> None:
        self._findings = findings
        self._storages = storages
        self._allowed = limits.VALUES + size // 16
        self._steps = self._compiled = self._nesting = self._depth = self._weight = 0
        self._done: dict[int, tuple[Any, int, int, Any]] = {}
        self._deepest = 0
        self._spare_bytes = 4 * size + limits.ARCHIVE_ALLOWANCE

    def load(self, data: memoryview) -> Any:
        """The value of a pickle, or of the run of pickles that old `torch.save` writes."""
        self._nesting += 1
        try:
            if self._nesting > limits.PICKLE_DEPTH:
                raise OverLimit(f"it nests pickles past the limit of {limits.PICKLE_DEPTH} levels")
            if TORCH_MAGIC in bytes(data[:24]):
                return self._torch_stream(data)
            return self.finish(self._run(data, 0)[0])
        finally:
            self._nesting -= 1

    def finish(self, notes: Any) -> Any:
        """Convert what the machine returned, with its recorded calls, to a plain value."""
        try:
            if isinstance(notes, RecordedCall):
                for place in range(1, len(notes.pairs), 2):
                    key, value = notes.pairs[place - 1 : place + 1]
                    if type(key) is str and key in _NESTED_KEYS and _is_pickle(value):
                        notes.pairs[place] = RecordedCall(_NESTED, (value,))
            return self._value(notes)
        except (LookupError, ValueError, TypeError, AttributeError, ArithmeticError) as error:
            raise Damaged(f"it holds a malformed value ({type(error).__name__})") from error

    def _run(self, data: memoryview, position: int) -> tuple[Any, int]:
        machine = Machine(data, position, self._steps)
        try:
            notes = machine.run()
        finally:
            self._steps = machine.steps
        found = self._findings
        found.references.update(machine.references)
        for call in machine.calls:
            limits.check_names(max(self._compiled, len(found.by_value), len(found.references)))
            if code := bytecode.by_value(call):
                found.by_value[code] = None
            elif pythons := bytecode.pythons(call):
                found.pythons.add(pythons)
                self._compiled += 1
            elif call.name in _IMPORTERS and call.args and isinstance(call.args[0], str):
                found.references[Ref(call.args[0][:2000], "")] = None
        return notes, machine.position

    def _torch_stream(self, data: memoryview) -> Any:
        """Read the old `torch.save` format: five pickles, the fourth the value, then tensors."""
        parts, position = [], 0
        for _ in range(5):
            notes, position = self._run(data, position)
            parts.append(notes)
        kinds, blocks = _storage_kinds(parts[3]), {}
        for key in parts[4] if type(parts[4]) is list else ():
            if type(key) is not str or key not in kinds:
                raise Damaged("it lists a torch storage that nothing uses")
            count = int.from_bytes(data[position : position + 8], "little")
            start, position = position + 8, position + 8 + count * arrays.storage_width(kinds[key])
            if position > len(data):
                raise Damaged("it ends in the middle of a tensor, so it is truncated")
            blocks[key] = data[start:position]
        outer, self._storages = self._storages, blocks.__getitem__
        try:
            return self.finish(parts[3])
        finally:
            self._storages = outer

    def _value(self, notes: Any) -> Any:
        kind = type(notes)
        if kind in _SCALARS or kind is str:
            self._weight += 1 + len(notes) // 256 if kind is str else 1
            return notes
        if known := self._done.get(id(notes)):
            self._weight += known[1]
            self._reach(self._depth + known[2])
            return known[0]
        # The notes are kept beside the value, so that their id is not given out again.
        self._done[id(notes)] = (CYCLE, 1, 0, notes)
        before, deepest, self._deepest = self._weight, self._deepest, 0
        self._depth += 1
        try:
            self._reach(self._depth)
            value = self._convert(notes)
        finally:
            self._depth -= 1
        self._weight += 1 + getattr(value, "nbytes", 0) // 256
        if self._weight - before > self._allowed:
            raise self._too_many()
        height = self._deepest - self._depth
        self._done[id(notes)] = (value, self._weight - before, height, notes)
        self._deepest = max(deepest, self._deepest)
        return value

    def _reach(self, depth: int) -> None:
        if depth > limits.DEPTH:
            raise OverLimit(f"it nests deeper than the limit of {limits.DEPTH} levels")
        self._deepest = max(self._deepest, depth)

    def _too_many(self) -> OverLimit:
        return _TooMany(f"it repeats its parts past the limit of {self._allowed:,} values")

    def _all(self, notes: Iterable[Any]) -> list[Any]:
        # Most values are scalars, and are not worth a call.
        values = [
            n if type(n) in _SCALARS or (type(n) is str and len(n) < 256) else self._value(n)
            for n in notes
        ]
        self._weight += len(values)
        return values

    def _convert(self, notes: Any) -> Any:
        if isinstance(notes, list | tuple):
            return type(notes)(self._all(notes))
        if isinstance(notes, bytes | memoryview):
            return self._bytes(memoryview(notes))
        if not isinstance(notes, RecordedCall):
            return notes
        if isinstance(notes.callee, Ref):
            package = notes.callee.module.partition(".")[0]
            if build := _DATA.get((package, notes.callee.name)):
                value = build(self, notes)
                if value is not None:
                    return value
        return bytecode.by_value(notes) or self._object(notes)

    def _bytes(self, data: memoryview) -> bytes | memoryview:
        """Return bytes as they are. If they look like a pickle, also note what that names."""
        if len(data) > 4 and data[0] == 0x80 and 2 <= data[1] <= 5 and data[-1] == 0x2E:
            try:
                self.load(data)
            except OverLimit:
                raise
            except Damaged:
                pass
        self._weight += len(data) // 256
        return bytes(data) if len(data) <= limits.MIB else data

    def _object(self, call: RecordedCall) -> Any:
        callee, args = self._value(call.callee), call.args
        if call.name in ("_reconstructor", "__newobj__") and args:
            callee, args = self._value(args[0]), args[1:] if call.name == "__newobj__" else ()
        if isinstance(callee, Instance):
            return _tf_variable(callee) or Instance(callee.type, (callee, *self._all(args)))
        if not isinstance(callee, Ref | Code):
            raise TypeError("not callable")
        if (callee.module or "").startswith(("ray.", "gym")):
            return self._instance(callee, args, call)
        # A user's object may be the way into a vast graph. Then it keeps only its type.
        before = self._weight
        with suppress(_TooMany):
            if self._depth <= limits.DEPTH // 2:
                instance = self._instance(callee, args, call)
                if self._weight - before <= self._allowed // 16:
                    return instance
        self._weight = before
        return Instance(callee)

    def _instance(self, callee: Ref | Code, args: tuple[Any, ...], call: RecordedCall) -> Any:
        state = _merged(self._value(call.state))
        if isinstance(state, dict) and isinstance(callee, Ref):
            if spaces.is_space_class(callee):
                return spaces.from_attributes(callee.name, state)
            if callee.module.startswith("ray."):
                self._findings.attributes.setdefault(callee, set()).update(map(str, state))
        entries = self._entries(call.pairs)
        return Instance(callee, tuple(self._all(args)), state, self._all(call.items), entries)

    def _keys(self, notes: Iterable[Any]) -> list[Any]:
        return [tuple(key) if type(key) is list else key for key in self._paid(notes)]

    def _paid(self, notes: Iterable[Any]) -> list[Any]:
        """Convert values that will be hashed or copied, and charge their size to the budget."""
        before = self._weight
        values = self._all(notes)
        self._spend(8 * (self._weight - before))
        return values

    def _entries(self, pairs: list[Any]) -> dict[Any, Any]:
        return dict(zip(self._keys(pairs[::2]), self._all(pairs[1::2]), strict=True))

    def _dict(self, call: RecordedCall) -> dict[Any, Any]:
        given = self._paid(call.args[:1])[0] if call.args and call.name != "defaultdict" else ()
        return {**dict(given), **self._entries(call.pairs)}

    def _members(self, call: RecordedCall) -> list[Any]:
        given = self._paid(call.args[:1])[0] if call.args else ()
        if not isinstance(given, list | tuple):
            raise TypeError("not a sequence")
        return [*given, *self._paid(call.items)]

    def _raw(self, notes: Any) -> Any:
        """Return a view of some bytes, without looking for a pickle inside."""
        if isinstance(notes, RecordedCall) and notes.name in ("bytes", "bytearray"):
            notes = notes.args[0] if notes.args else b""
        # This is how protocol 2 spells bytes.
        if isinstance(notes, RecordedCall) and notes.name == "encode":
            notes = notes.args[0]
        if isinstance(notes, str):
            self._spend(len(notes))
            notes = notes.encode("latin-1")
        return memoryview(notes)

    def _spend(self, size: int) -> None:
        """Charge work to a budget, since a small file could otherwise ask for it endlessly."""
        self._spare_bytes -= size
        if self._spare_bytes < 0:
            raise self._too_many()

    def _own(self, array: np.ndarray) -> np.ndarray:
        if self._findings.copied + array.nbytes > _COPY_BYTES:
            return array
        self._findings.copied += array.nbytes
        return array.copy()

    def _dtype(self, call: RecordedCall) -> np.dtype | None:
        order = call.state[1] if type(call.state) is tuple else ""
        return arrays.plain_dtype(order + call.args[0]) if type(call.args[0]) is str else None

    def _array(self, data: Any, dtype: Any, shape: Any, order: Any = "C", axes: Any = None) -> Any:
        dtype = self._value(dtype)
        if not isinstance(dtype, np.dtype):
            return None
        array = arrays.from_bytes(self._raw(data), dtype, self._value(shape), order)
        return self._own(array if axes is None else array.transpose(self._value(axes)))

    def _reconstructed(self, call: RecordedCall) -> Any:
        shape, dtype, fortran, data = call.state[-4:]
        return self._array(data, dtype, shape, "F" if fortran else "C")

    def _scalar(self, call: RecordedCall) -> Any:
        dtype, data = call.args
        if isinstance(dtype, RecordedCall) and dtype.args[0][:1] == "U":
            return str(self._raw(data), "utf-32-le").rstrip("\0")
        array = self._array(data, dtype, ())
        return None if array is None else array[()]

    def _storage(self, call: RecordedCall) -> arrays.Storage | None:
        _, kind, key, device = call.args[0][:4]
        if self._storages is None or not (isinstance(kind, Ref) and type(key) is str):
            return None
        self._findings.devices.add(device if isinstance(device, str) else "cpu")
        storage = arrays.storage(kind.name, self._storages(key))
        if kind.name == arrays.BFLOAT:
            self._spend(storage.numbers.nbytes)
        return storage

    def _tensor(self, call: RecordedCall) -> np.ndarray:
        return self._own(arrays.tensor(*self._all(call.args[:4])))

    def _attribute(self, call: RecordedCall) -> Ref | None:
        owner, name = self._all(call.args[:2])
        if not (isinstance(owner, Ref) and isinstance(name, str)):
            return None
        return Ref(owner.module, f"{owner.name}.{name[:200]}")


def _is_pickle(notes: Any) -> bool:
    """Whether notes stand for bytes, which Python 2 and protocol 2 both write as text."""
    if isinstance(notes, RecordedCall):
        return notes.name == "encode"
    return type(notes) is memoryview or (type(notes) is str and notes.startswith("\x80"))


def _storage_kinds(notes: Any) -> dict[str, str]:
    """The type of each torch storage that a pickle uses, by its key."""
    kinds, seen, waiting = {}, set(), [notes]
    while waiting:
        item = waiting.pop()
        if not isinstance(item, RecordedCall | list | tuple) or id(item) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, RecordedCall):
            waiting += (item.args, item.state, item.items, item.pairs)
        elif len(item) > 2 and isinstance(item[1], Ref) and type(item[2]) is str:
            kinds[item[2]] = item[1].name
        else:
            waiting += item
    return kinds


def _merged(state: Any) -> Any:
    """Merge the pair of dicts that is the state of an object with `__slots__`."""
    paired = type(state) is tuple and len(state) == 2 and isinstance(state[1], dict)
    if paired and (state[0] is None or isinstance(state[0], dict)):
        return {**(state[0] or {}), **state[1]}
    return state


def _tf_variable(maker: Instance) -> Instance | None:
    """Recognize a TensorFlow variable, which is pickled as a call of a `functools.partial`."""
    if maker.class_name != "partial" or type(maker.state) is not tuple:
        return None
    keywords = maker.state[2]
    if not isinstance(keywords, dict) or "initial_value" not in keywords:
        return None
    saved = {"name": keywords.get("name"), "value": keywords["initial_value"]}
    return Instance(TF_VARIABLE, state=saved)


_NESTED = Ref("pickle", "nested")

#: The calls that stand for data, by package and name. A builder returns None to leave an Instance.
_DATA: dict[tuple[str, str], Callable[[Unpickler, RecordedCall], Any]] = {
    ("pickle", _NESTED.name): lambda u, call: u.load(u._raw(call.args[0])),
    ("pickle", PERSISTENT.name): Unpickler._storage,
    ("builtins", "dict"): Unpickler._dict,
    ("collections", "OrderedDict"): Unpickler._dict,
    ("collections", "defaultdict"): Unpickler._dict,
    ("collections", "Counter"): Unpickler._dict,
    ("collections", "deque"): Unpickler._members,
    ("builtins", "set"): lambda u, call: set(u._members(call)),
    ("builtins", "frozenset"): lambda u, call: frozenset(u._members(call)),
    ("builtins", "complex"): lambda u, call: complex(*u._all(call.args)),
    ("builtins", "bytes"): lambda u, call: u._bytes(u._raw(call)),
    ("builtins", "bytearray"): lambda u, call: u._bytes(u._raw(call)),
    ("_codecs", "encode"): lambda u, call: u._bytes(u._raw(call)),
    ("builtins", "getattr"): Unpickler._attribute,
    ("numpy", "dtype"): Unpickler._dtype,
    ("numpy", "_reconstruct"): Unpickler._reconstructed,
    ("numpy", "_frombuffer"): lambda u, call: u._array(*call.args),
    ("ray", "_numpy_frombuffer"): lambda u, call: u._array(*call.args),
    ("ray", "StrKey"): lambda u, call: u._value(call.args[0]),
    ("numpy", "scalar"): Unpickler._scalar,
    ("torch", "_load_from_bytes"): lambda u, call: u.load(u._raw(call.args[0])),
    ("torch", "_rebuild_tensor"): Unpickler._tensor,
    ("torch", "_rebuild_tensor_v2"): Unpickler._tensor,
    ("torch", "_rebuild_parameter"): lambda u, call: u._value(call.args[0]),
    ("torch", "_rebuild_parameter_with_state"): lambda u, call: u._value(call.args[0]),
    ("torch", "_rebuild_from_type_v2"): lambda u, call: u._value(RecordedCall(*call.args[0:3:2])),
    ("torch", "Size"): lambda u, call: tuple(u._members(call)),
    ("tensorflow", "convert_to_tensor"): lambda u, call: u._value(call.args[0]),
}
