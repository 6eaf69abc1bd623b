"""A custom preprocessor's steps as operators. Each step's result is a row of float64."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from compat.model.trace import Preprocessing
from compat.policy.onnx_format import Graph, tensor_name

_ARITHMETIC = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "power": "Pow",
    "maximum": "Max",
    "minimum": "Min",
    "negative": "Neg",
    "absolute": "Abs",
    "sqrt": "Sqrt",
}
#: onnxruntime has some of these only for float32.
_FUNCTIONS = {it.lower(): it for it in "Sign Floor Ceil Exp Log Tanh Sin Cos".split()}
_COMPARISONS = {
    "greater": "Greater",
    "greater_equal": "GreaterOrEqual",
    "less": "Less",
    "less_equal": "LessOrEqual",
    "equal": "Equal",
}
_REDUCTIONS = {"mean": "ReduceMean", "max": "ReduceMax", "min": "ReduceMin"}


def preprocessed(graph: Graph, preprocessing: Preprocessing) -> str:
    """Add a custom preprocessor's steps after the observation inputs, and return their result."""
    reads = [step for step in preprocessing.steps if step["do"] == "read"]
    first = graph.slice(_read(graph, reads[0]), 0, 1)
    zeros = graph.cast(graph.apply("Less", first, first), np.float64)  # to give constants a batch
    rows: list[str] = []
    for step in preprocessing.steps:
        rows.append(_step(graph, step, [rows[number] for number in step["of"]], zeros))
    return rows[-1]


def _read(graph: Graph, step: Mapping[str, Any]) -> str:
    return graph.reshape(graph.cast(tensor_name("obs", tuple(step["place"])), np.float64), [-1])


def _step(graph: Graph, step: Mapping[str, Any], rows: list[str], zeros: str) -> str:
    match step["do"]:
        case "read":
            return _read(graph, step)
        case "constant":
            return graph.apply("Add", zeros, graph.constant(step["numbers"], np.float64))
        case "take" if step["places"] is None:
            return graph.concat(rows)
        case "take":
            places = graph.constant(step["places"], np.int64)
            return graph.apply("Gather", graph.concat(rows), places, axis=1)
        case "cast":
            is_whole = np.dtype(step["dtype"]).kind in "iu"  # From int64, small types wrap around.
            row = graph.cast(rows[0], np.int64) if is_whole else rows[0]
            return graph.cast(graph.cast(row, step["dtype"]), np.float64)
        case "where":
            return graph.apply("Where", graph.cast(rows[0], bool), *rows[1:])
        case "sum":
            groups, axes = graph.reshape(rows[0], [step["size"], -1]), graph.constant([2], np.int64)
            return graph.apply("ReduceSum", groups, axes, keepdims=0)
        case name if name in _REDUCTIONS:
            groups = graph.reshape(rows[0], [step["size"], -1])
            return graph.apply(_REDUCTIONS[name], groups, axes=[2], keepdims=0)
        case name if name in _FUNCTIONS:
            result = graph.apply(_FUNCTIONS[name], graph.cast(rows[0], np.float32))
            return graph.cast(result, np.float64)
        case name:
            return graph.cast(graph.apply((_ARITHMETIC | _COMPARISONS)[name], *rows), np.float64)
