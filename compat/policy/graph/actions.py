"""From a distribution's inputs to the action that the env gets.

A choice is what a distribution gives for one part of the action, before any output step. It is a
matrix: of int64 from a Categorical, and else of float32.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from gymnasium import spaces

from compat.model.policy_model import (
    ActionPart,
    Beta,
    Categorical,
    Deterministic,
    Distribution,
    OutputStep,
    SquashedGaussian,
    input_width,
)
from compat.policy.onnx_format import Graph, tensor_name

#: The inputs of a Beta are kept within plus or minus this.
BETA_LIMIT = math.log(1e6)


def choice_width(distribution: Distribution) -> int:
    return len(distribution.sizes) if isinstance(distribution, Categorical) else distribution.size


def greedy_choices(graph: Graph, parts: Sequence[ActionPart], dist_inputs: str) -> list[str]:
    """Add each action part's greedy choice to the graph, and return their tensors."""
    widths = [input_width(part.distribution) for part in parts]
    pieces = _split(graph, dist_inputs, widths)
    return [_greedy(graph, it.distribution, piece) for it, piece in zip(parts, pieces, strict=True)]


def add_action_outputs(graph: Graph, parts: Sequence[ActionPart], choices: Sequence[str]) -> None:
    """Apply each choice's output steps, and declare it as an output in its space's form."""
    for part, choice in zip(parts, choices, strict=True):
        shape, dtype = part.space.shape or (), np.dtype(part.space.dtype)
        action = _stepped(graph, part, choice)
        if len(shape) != 1:
            action = graph.reshape(action, shape)
        graph.output(tensor_name("actions", part.place), graph.cast(action, dtype), dtype, shape)


def output_steps_graph(parts: Sequence[ActionPart]) -> bytes:
    """Return a graph of only the output steps, for sampled choices. Its inputs are `choice/N`."""
    graph, choices = Graph(), []
    for index, part in enumerate(parts):
        dtype = np.int64 if isinstance(part.distribution, Categorical) else np.float32
        choices.append(graph.input(f"choice/{index}", dtype, [choice_width(part.distribution)]))
    add_action_outputs(graph, parts, choices)
    return graph.encoded()


def _split(graph: Graph, matrix: str, widths: Sequence[int]) -> list[str]:
    if len(widths) == 1:
        return [matrix]
    ends = np.cumsum(widths).tolist()
    return [graph.slice(matrix, end - width, end) for end, width in zip(ends, widths, strict=True)]


def _greedy(graph: Graph, distribution: Distribution, inputs: str) -> str:
    if isinstance(distribution, Deterministic):
        return inputs
    if isinstance(distribution, Categorical):
        logits = _split(graph, inputs, distribution.sizes)
        return graph.concat([graph.apply("ArgMax", each, axis=1) for each in logits])
    if isinstance(distribution, Beta):
        softplus = graph.apply("Softplus", graph.clip(inputs, -BETA_LIMIT, BETA_LIMIT))
        both = graph.apply("Add", softplus, graph.constant(1))
        alpha, beta = _split(graph, both, [distribution.size] * 2)
        return graph.apply("Div", alpha, graph.apply("Add", alpha, beta))
    mean = graph.slice(inputs, 0, distribution.size)
    if isinstance(distribution, SquashedGaussian) and distribution.squashes_mean:
        return graph.apply("Tanh", mean)
    return mean


def _stepped(graph: Graph, part: ActionPart, action: str) -> str:
    if not part.steps:
        return action
    dtype = np.float32 if part.space.dtype == np.float32 else np.float64
    bounds: list[np.ndarray] = [np.ravel(bound).astype(dtype) for bound in _bounds(part)]
    low, high = bounds
    for index, step in enumerate(part.steps):
        if step is OutputStep.UNSQUASH:
            # As in Ray, a choice stays float32 until it meets the bounds. Wide ones show that.
            one = graph.constant(1, np.float32 if index == 0 else dtype)
            action = graph.cast(graph.apply("Add", action, one), dtype)
            with np.errstate(over="ignore"):
                action = graph.apply("Mul", action, graph.constant((high - low) / 2, dtype))
        else:
            action = graph.cast(action, dtype)
        if step in (OutputStep.UNSQUASH, OutputStep.ADD_LOW):
            action = graph.apply("Add", action, graph.constant(low, dtype))
        if step in (OutputStep.UNSQUASH, OutputStep.CLIP):
            action = graph.clip(action, low, high, dtype)
    return action


def _bounds(part: ActionPart) -> tuple[np.ndarray, np.ndarray]:
    space = part.space
    if isinstance(space, spaces.Discrete):
        return np.asarray(space.start), np.asarray(int(space.start) + int(space.n) - 1)
    if isinstance(space, spaces.MultiDiscrete):
        return space.start, space.start + space.nvec - 1
    assert isinstance(space, spaces.Box), f"{space} has no bounds for an output step"
    return space.low, space.high
