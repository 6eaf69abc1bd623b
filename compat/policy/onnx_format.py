"""Writing ONNX graphs, and the few things that a policy reads from one or changes in it.

The field numbers are those of onnx.proto, and are written in its order.
"""

from __future__ import annotations

import enum
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from compat.errors import RefusedError
from compat.policy.protobuf import Buffer, Field, decode, encode, texts, values

#: The first operator set with LayerNormalization, and the file version that came with it.
OPSET, IR_VERSION = 17, 8
_MAX_BYTES = 2**31 - 2**24  # Protocol Buffers' limit, less room for the metadata

_ELEMENT_TYPES = {
    "float32": 1,
    "uint8": 2,
    "int8": 3,
    "uint16": 4,
    "int16": 5,
    "int32": 6,
    "int64": 7,
    "bool": 9,
    "float16": 10,
    "float64": 11,
    "uint32": 12,
    "uint64": 13,
}
_Model = enum.IntEnum("_Model", {"IR": 1, "PRODUCER": 2, "GRAPH": 7, "OPSET": 8, "METADATA": 14})
_Graph = enum.IntEnum("_Graph", {"NODE": 1, "NAME": 2, "CONSTANT": 5, "INPUT": 11, "OUTPUT": 12})
_Node = enum.IntEnum("_Node", {"INPUT": 1, "OUTPUT": 2, "OPERATOR": 4, "ATTRIBUTE": 5})
_Tensor = enum.IntEnum("_Tensor", {"SIZE": 1, "TYPE": 2, "NAME": 8, "DATA": 9})
_Value = enum.IntEnum("_Value", {"NAME": 1, "TYPE": 2})
_Entry = enum.IntEnum("_Entry", {"KEY": 1, "VALUE": 2})
_ATTRIBUTE_GRAPH = 6

Attribute = int | float | Sequence[int]


class Graph:
    """A builder of ONNX graphs. Tensors are names, and each method returns that of its result.

    The shapes that its methods take leave out the batch axis.
    """

    def __init__(self) -> None:
        self._fields: list[Field] = []
        self._interface: set[str] = set()

    def input(self, name: str, dtype: DTypeLike, shape: Sequence[int]) -> str:
        self._declare(_Graph.INPUT, name, dtype, shape)
        return name

    def output(self, name: str, tensor: str, dtype: DTypeLike, shape: Sequence[int]) -> None:
        self._declare(_Graph.OUTPUT, name, dtype, shape)
        self._node("Identity", [tensor], name, {})

    def constant(self, value: ArrayLike, dtype: DTypeLike = np.float32) -> str:
        array = np.asarray(value, np.dtype(dtype).newbyteorder("<"))
        name = f"constant_{len(self._fields)}"
        fields: list[Field] = [(_Tensor.SIZE, size) for size in array.shape]
        fields += (_Tensor.TYPE, _element_type(dtype)), (_Tensor.NAME, name)
        self._fields.append((_Graph.CONSTANT, encode([*fields, (_Tensor.DATA, array.tobytes())])))
        return name

    def apply(self, operator: str, *inputs: str, **attributes: Attribute) -> str:
        """Add one of ONNX's operators."""
        name = f"{operator.lower()}_{len(self._fields)}"
        self._node(operator, inputs, name, attributes)
        return name

    def cast(self, tensor: str, dtype: DTypeLike) -> str:
        return self.apply("Cast", tensor, to=_element_type(dtype))

    def reshape(self, tensor: str, shape: Sequence[int]) -> str:
        """Reshape each row. One size may be -1, for whatever is left."""
        batch = 0 if -1 in shape else -1  # 0 keeps the size that the axis has
        return self.apply("Reshape", tensor, self.constant([batch, *shape], np.int64))

    def slice(self, tensor: str, start: int, stop: int | None, axis: int = 1) -> str:
        """Slice along one axis, with Python's meaning of `start` and `stop`."""
        bounds = (start, 2**62 if stop is None else stop, axis)
        return self.apply("Slice", tensor, *(self.constant([it], np.int64) for it in bounds))

    def concat(self, tensors: Sequence[str], axis: int = 1) -> str:
        return tensors[0] if len(tensors) == 1 else self.apply("Concat", *tensors, axis=axis)

    def clip(
        self, tensor: str, low: ArrayLike, high: ArrayLike, dtype: DTypeLike = np.float32
    ) -> str:
        """Clip to bounds that are single numbers, or have one for each column."""
        lows, highs = np.ravel(low), np.ravel(high)
        if (lows == lows[0]).all() and (highs == highs[0]).all():
            bounds = self.constant(lows[0], dtype), self.constant(highs[0], dtype)
            return self.apply("Clip", tensor, *bounds)
        tensor = self.apply("Max", tensor, self.constant(lows, dtype))
        return self.apply("Min", tensor, self.constant(highs, dtype))

    def include(self, graph: Buffer, inputs: Mapping[str, str]) -> None:
        """Add another graph's operators, with a tensor of this graph for each of its inputs."""
        for name, tensor in inputs.items():
            self._node("Identity", [tensor], name, {})
        self._fields += [it for it in decode(graph) if it[0] in (_Graph.NODE, _Graph.CONSTANT)]

    def encoded(self) -> bytes:
        """Return the finished graph as a serialized GraphProto."""
        fields = [*self._fields, (_Graph.NAME, "policy")]
        graph = encode(sorted(fields, key=lambda field: field[0]))
        if len(graph) > _MAX_BYTES:
            raise RefusedError("The policy has more than the 2 GB of weights that ONNX holds.")
        return graph

    def _declare(self, side: int, name: str, dtype: DTypeLike, shape: Sequence[int]) -> None:
        if name in self._interface:
            raise RefusedError(f"Two parts of the policy's spaces would both be named {name!r}.")
        self._interface.add(name)
        self._fields.append((side, _declaration(name, dtype, shape)))

    def _node(
        self, operator: str, inputs: Sequence[str], output: str, attributes: Mapping[str, Attribute]
    ) -> None:
        fields: list[Field] = [(_Node.INPUT, name) for name in inputs]
        fields += (_Node.OUTPUT, output), (_Node.OPERATOR, operator)
        fields += [(_Node.ATTRIBUTE, _attribute(*pair)) for pair in attributes.items()]
        self._fields.append((_Graph.NODE, encode(fields)))


def tensor_name(root: str, place: Iterable[str | int]) -> str:
    """Return a leaf's name in a graph: `obs`, `obs/position` or `obs/sensors/0`."""
    return "/".join([root, *map(str, place)])


def model_file(graph: Buffer, metadata: Mapping[str, str] | None = None) -> bytes:
    """Return the bytes of an .onnx file that holds this graph."""
    fields: list[Field] = [
        (_Model.IR, IR_VERSION),
        (_Model.PRODUCER, "rllib-compat"),
        (_Model.GRAPH, graph),
        (_Model.OPSET, encode([(1, ""), (2, OPSET)])),  # the default domain, and its version
    ]
    for key, value in (metadata or {}).items():
        fields.append((_Model.METADATA, encode([(_Entry.KEY, key), (_Entry.VALUE, value)])))
    return encode(fields)


def read_model_file(content: bytes) -> tuple[bytes, dict[str, str]]:
    """The graph and the metadata of an .onnx file. Raises ValueError for anything else."""
    graphs = values(content, _Model.GRAPH)
    if len(graphs) != 1:
        raise ValueError("it holds no graph")
    metadata = {
        "".join(texts(entry, _Entry.KEY)): "".join(texts(entry, _Entry.VALUE))
        for entry in values(content, _Model.METADATA)
    }
    return bytes(graphs[0]), metadata


def input_names(graph: Buffer) -> list[str]:
    return [name for entry in values(graph, _Graph.INPUT) for name in texts(entry, _Value.NAME)]


def output_names(graph: Buffer) -> list[str]:
    return [name for entry in values(graph, _Graph.OUTPUT) for name in texts(entry, _Value.NAME)]


def _read_by(node: Buffer) -> list[str]:
    """A node's inputs, and those of the nodes in its branches or its loop's body."""
    names = texts(node, _Node.INPUT)
    for attribute in values(node, _Node.ATTRIBUTE):
        for body in values(attribute, _ATTRIBUTE_GRAPH):
            names += [name for inner in values(body, _Graph.NODE) for name in _read_by(inner)]
    return names


def pruned(graph: Buffer, outputs: Collection[str]) -> bytes:
    """Remove the nodes that these outputs do not need, since onnxruntime would run them."""
    needed = set(outputs)
    for node in reversed(values(graph, _Graph.NODE)):
        if needed.intersection(texts(node, _Node.OUTPUT)):
            needed.update(_read_by(node))
    name_fields: dict[int, int] = {
        _Graph.NODE: _Node.OUTPUT,
        _Graph.CONSTANT: _Tensor.NAME,
        _Graph.OUTPUT: _Value.NAME,
    }
    return encode(
        (number, value)
        for number, value in decode(graph)
        if number not in name_fields or needed.intersection(texts(value, name_fields[number]))
    )


def with_float64_inputs(graph: Buffer, shapes: Mapping[str, Sequence[int]]) -> bytes:
    """Redeclare these inputs as float64. Each must go straight into a Cast."""
    fields: list[Field] = []
    for number, value in decode(graph):
        if number == _Graph.INPUT and (name := texts(value, _Value.NAME)[0]) in shapes:
            fields.append((number, _declaration(name, np.float64, shapes[name])))
        else:
            fields.append((number, value))
    return encode(fields)


def _element_type(dtype: DTypeLike) -> int:
    name = np.dtype(dtype).name
    if name not in _ELEMENT_TYPES:
        raise RefusedError(f"ONNX has no tensors of the dtype {name}.")
    return _ELEMENT_TYPES[name]


def _declaration(name: str, dtype: DTypeLike, shape: Sequence[int]) -> bytes:
    """A ValueInfoProto. An axis has a size as its field 1, or a name as its field 2."""
    axes = [encode([(2, "batch")]), *(encode([(1, int(size))]) for size in shape)]
    tensor_type = encode([(1, _element_type(dtype)), (2, encode((1, axis) for axis in axes))])
    return encode([(_Value.NAME, name), (_Value.TYPE, encode([(1, tensor_type)]))])


def _attribute(name: str, value: Attribute) -> bytes:
    """An AttributeProto. Each kind of value has its own field, and the field 20 tells the kind."""
    if isinstance(value, float):
        return encode([(1, name), (2, value), (20, 1)])
    if isinstance(value, int):
        return encode([(1, name), (3, value), (20, 2)])
    return encode([(1, name), *((8, int(item)) for item in value), (20, 7)])
