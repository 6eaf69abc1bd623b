"""From the env's observation to the row of float32 that the network reads."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import DTypeLike

from compat.model.policy_model import Coding, Inputs, Leaf, Normalization
from compat.policy.graph.preprocessing import preprocessed
from compat.policy.onnx_format import Graph, tensor_name
from compat.spaces import leaves


def observation_row(
    graph: Graph, space: Space[Any], inputs: Inputs, dtype: DTypeLike = np.float32
) -> str:
    """Declare an input for each leaf of the space, and return them coded, joined and filtered."""
    for place, part in leaves(space).items():
        graph.input(tensor_name("obs", place), np.dtype(part.dtype), part.shape or ())
    if inputs.preprocessing:
        row = preprocessed(graph, inputs.preprocessing)
    else:
        precision = np.float64 if inputs.normalization else dtype
        row = graph.concat([_columns(graph, leaf, precision) for leaf in inputs.leaves])
    if inputs.normalization is None:
        return graph.cast(row, dtype) if inputs.preprocessing else row
    row = _normalized(graph, row, inputs.normalization)
    for index, whole in enumerate(inputs.normalization.rounded_to):
        if whole is not None:
            is_own = [it is inputs.leaves[index] for it in inputs.leaves for _ in range(it.width)]
            row = graph.apply(
                "Where", graph.constant(is_own, bool), _rounded(graph, row, whole), row
            )
    return graph.cast(row, dtype)


def one_hot(graph: Graph, numbers: str, sizes: list[int], starts: list[int]) -> str:
    """One-hot code each int64 along the last axis of `numbers`, as booleans."""
    if len(sizes) > 1:
        entries = graph.constant(np.repeat(np.arange(len(sizes)), sizes), np.int64)
        numbers = graph.apply("Gather", numbers, entries, axis=-1)
    choices = [start + np.arange(size) for start, size in zip(starts, sizes, strict=True)]
    return graph.apply("Equal", numbers, graph.constant(np.concatenate(choices), np.int64))


def _columns(graph: Graph, leaf: Leaf, dtype: DTypeLike) -> str:
    name, space = tensor_name("obs", leaf.place), leaf.space
    flat = [math.prod(space.shape or ())]
    is_wrapped = leaf.coding is Coding.WRAPPED_ONE_HOT
    is_one_hot = is_wrapped or leaf.coding is Coding.ONE_HOT
    if is_one_hot and isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
        numbers, starts = graph.reshape(graph.cast(name, np.int64), flat), np.ravel(space.start)
        if is_wrapped:
            numbers = graph.apply("Mod", numbers, graph.constant(sizes, np.int64))
            starts = np.zeros_like(starts)
        return graph.cast(one_hot(graph, numbers, sizes, starts.tolist()), dtype)

    columns = graph.cast(name, dtype if leaf.coding is Coding.NUMBERS else np.float32)
    if len(space.shape or ()) != 1:  # Each operator costs microseconds, even one that does nothing.
        columns = graph.reshape(columns, flat)
    if leaf.coding is Coding.NUMBERS:
        return columns
    # Ray rescaled in float32, and a filter can magnify that rounding.
    if leaf.coding is Coding.ATARI_RAM:
        columns = graph.apply("Sub", columns, graph.constant(128))
    else:  # Adding 128 is the same modulo 256, and leaves no negative number to fmod.
        columns = graph.apply("Add", columns, graph.constant(128))
        columns = graph.apply("Mod", columns, graph.constant(256), fmod=1)
    return graph.cast(graph.apply("Div", columns, graph.constant(128)), dtype)


def _normalized(graph: Graph, row: str, normalization: Normalization) -> str:
    row = graph.apply("Sub", row, graph.constant(np.ravel(normalization.mean), np.float64))
    row = graph.apply("Div", row, graph.constant(np.ravel(normalization.scale), np.float64))
    if normalization.clip is None:
        return row
    return graph.clip(row, -normalization.clip, normalization.clip, np.float64)


def _rounded(graph: Graph, row: str, dtype: np.dtype[Any]) -> str:
    """Round to an integer dtype by way of int64, since negative floats have no unsigned cast."""
    whole = row if dtype.kind == "b" else graph.cast(row, np.int64)
    return graph.cast(graph.cast(whole, dtype), np.float64)
