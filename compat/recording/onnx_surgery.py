"""Editing an exporter's ONNX file so that it can be embedded in a policy's graph."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import onnx
from onnx import helper, numpy_helper

from compat.model.trace import PREFIX


def _graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """A graph, and the branches and loop bodies inside it."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _graphs(attribute.g)


def _rename(outer: onnx.GraphProto, prefix: str) -> None:
    """Prefix every tensor's name, and drop the exporter's notes, which name local files."""
    for graph in _graphs(outer):
        for value in (*graph.input, *graph.output, *graph.initializer):
            value.name = prefix + value.name
        for node in graph.node:
            node.input[:] = [name and prefix + name for name in node.input]
            node.output[:] = [name and prefix + name for name in node.output]
            node.name = node.doc_string = ""
        graph.doc_string = ""
        del graph.value_info[:]


def read_inputs(model: onnx.ModelProto) -> set[str]:
    """The inputs that some operator reads."""
    read = {name for graph in _graphs(model.graph) for node in graph.node for name in node.input}
    return {it.name for it in model.graph.input} & read


def prefixed(content: bytes) -> onnx.ModelProto:
    """The model, with `PREFIX` before each tensor's name."""
    model = onnx.load_from_string(content)
    _rename(model.graph, PREFIX)
    return model


def row_by_row(whole: onnx.ModelProto) -> onnx.ModelProto:
    """Wrap a model so that it runs once for each row of a batch, as in a sampler with one env.

    That is for code that takes the batch's size for a constant, or that mixes the rows.
    """
    model, read = onnx.ModelProto(), read_inputs(whole)
    model.CopyFrom(whole)
    body = model.graph
    inputs = [it for it in whole.graph.input if it.name in read]
    del body.input[:]
    body.input.extend(inputs)
    _rename(body, "row/")
    for value in (*body.input, *body.output):
        value.type.tensor_type.ClearField("shape")
    axis = numpy_helper.from_array(np.array([1], np.int64), f"{PREFIX}row axis")
    batches = [f"{it.name} as batches" for it in inputs]
    nodes = [
        helper.make_node("Unsqueeze", [it.name, axis.name], [batch])
        for it, batch in zip(inputs, batches, strict=True)
    ]
    outputs = [it.name for it in whole.graph.output]
    nodes.append(helper.make_node("Scan", batches, outputs, body=body, num_scan_inputs=len(inputs)))
    results = [helper.make_tensor_value_info(it, onnx.TensorProto.FLOAT, None) for it in outputs]
    model.graph.CopyFrom(helper.make_graph(nodes, "rows", inputs, results, [axis]))
    return model
