"""From a network's features to the inputs of its action distribution."""

from __future__ import annotations

import numpy as np

from compat.model.network import BoundedHead, DirectHead, Head, QHead
from compat.policy.graph.layers import stacked
from compat.policy.onnx_format import Graph


def head_outputs(graph: Graph, head: Head, features: str, width: int) -> str:
    """Add a head to the graph, and return the distribution's inputs, which are `width` wide."""
    if isinstance(head, DirectHead):
        return _direct(graph, head, features, width)
    if isinstance(head, BoundedHead):
        return _bounded(graph, head, features)
    return _q_values(graph, head, features, width)


def _direct(graph: Graph, head: DirectHead, features: str, width: int) -> str:
    outputs = stacked(graph, head.layers, features)
    if head.log_std is not None:
        log_std = np.ravel(head.log_std.value)
        outputs = graph.apply("Pad", outputs, graph.constant([0, 0, 0, log_std.size], np.int64))
        outputs = graph.apply(
            "Add", outputs, graph.constant(np.pad(log_std, (width - log_std.size, 0)))
        )
    if head.log_std_limit is not None:
        limits = np.full(width, np.inf)
        limits[width // 2 :] = head.log_std_limit
        outputs = graph.clip(outputs, -limits, limits)
    return outputs


def _bounded(graph: Graph, head: BoundedHead, features: str) -> str:
    doubled = graph.apply("Mul", stacked(graph, head.layers, features), graph.constant(2))
    scaled = graph.apply(
        "Mul", graph.apply("Sigmoid", doubled), graph.constant(np.ravel(head.span))
    )
    return graph.apply("Add", scaled, graph.constant(np.ravel(head.low)))


def _q_values(graph: Graph, head: QHead, features: str, actions: int) -> str:
    atoms = head.atoms
    scores = stacked(graph, head.advantage, features)
    if atoms is not None:
        scores = graph.reshape(scores, [actions, atoms.count])
    if head.value is not None:
        value = stacked(graph, head.value, features)
        if atoms is not None:
            value = graph.apply("Unsqueeze", value, graph.constant([1], np.int64))
        axis = 2 if atoms is not None and head.centres_atoms else 1
        centred = graph.apply("Sub", scores, graph.apply("ReduceMean", scores, axes=[axis]))
        scores = graph.apply("Add", value, centred)
    if atoms is None:
        return scores
    returns = graph.constant(np.linspace(atoms.lowest, atoms.highest, atoms.count)[:, None])
    means = graph.apply("MatMul", graph.apply("Softmax", scores, axis=2), returns)
    return graph.reshape(means, [actions])
