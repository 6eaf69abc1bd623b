"""From the env's observation to the row of float32 that the network reads."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import DTypeLike

from compat.model.policy_model import Coding, Inputs, Leaf, Normalization
from compat.policy.nests import leaves, tensor_name
from compat.policy.onnx_format import Graph


def observation_row(graph: Graph, space: Space[Any], inputs: Inputs) -> str:
    """Declare an input for each leaf of the space, and return them coded, joined and filtered."""
    for place, part in leaves(space):
        graph.input(tensor_name("obs", place), part.dtype, part.shape or ())
    if inputs.normalization is None:
        return graph.concat([_columns(graph, leaf, np.float32) for leaf in inputs.leaves])
    row = graph.concat([_columns(graph, leaf, np.float64) for leaf in inputs.leaves])
    return graph.cast(_normalized(graph, row, inputs.normalization), np.float32)


def one_hot(graph: Graph, numbers: str, sizes: list[int], starts: list[int]) -> str:
    """Each int64 along the last axis of `numbers` becomes as many booleans as its size."""
    if len(sizes) > 1:
        entries = graph.constant(np.repeat(np.arange(len(sizes)), sizes), np.int64)
        numbers = graph.apply("Gather", numbers, entries, axis=-1)
    choices = [start + np.arange(size) for start, size in zip(starts, sizes, strict=True)]
    return graph.apply("Equal", numbers, graph.constant(np.concatenate(choices), np.int64))


def _columns(graph: Graph, leaf: Leaf, dtype: DTypeLike) -> str:
    name, space = tensor_name("obs", leaf.place), leaf.space
    flat = [math.prod(space.shape or ())]
    if leaf.coding is Coding.ONE_HOT and isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
        numbers = graph.reshape(graph.cast(name, np.int64), flat)
        return graph.cast(one_hot(graph, numbers, sizes, np.ravel(space.start).tolist()), dtype)

    columns = graph.cast(name, dtype)
    if len(space.shape or ()) != 1:  # Each operator costs microseconds, even one that does nothing.
        columns = graph.reshape(columns, flat)
    if leaf.coding is Coding.ATARI_RAM:
        columns = graph.apply("Sub", columns, graph.constant(128, dtype))
    elif leaf.coding is Coding.WRAPPED_ATARI_RAM:
        # Adding 128 is the same modulo 256, and leaves no negative number to fmod.
        columns = graph.apply("Add", columns, graph.constant(128, dtype))
        columns = graph.apply("Mod", columns, graph.constant(256, dtype), fmod=1)
    else:
        return columns
    return graph.apply("Div", columns, graph.constant(128, dtype))


def _normalized(graph: Graph, row: str, normalization: Normalization) -> str:
    row = graph.apply("Sub", row, graph.constant(np.ravel(normalization.mean), np.float64))
    row = graph.apply("Div", row, graph.constant(np.ravel(normalization.scale), np.float64))
    if normalization.clip is not None:
        row = graph.clip(row, -normalization.clip, normalization.clip, np.float64)
    if normalization.rounded_to is None:
        return row
    if np.dtype(normalization.rounded_to).kind == "b":
        return graph.cast(row, bool)
    # A cast from a negative float to an unsigned type is undefined. From int64 it wraps around.
    return graph.cast(graph.cast(row, np.int64), normalization.rounded_to)
