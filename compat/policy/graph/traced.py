"""A traced network inside a policy's graph: its inputs, its memory and its outputs."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping

import numpy as np

from compat.model.policy_model import Place, PolicyModel
from compat.model.trace import PREFIX, Feed, Trace
from compat.policy.graph.actions import add_action_outputs, choice_width, greedy_choices
from compat.policy.graph.memory import PREVIOUS_ACTIONS
from compat.policy.graph.observations import observation_row
from compat.policy.onnx_format import Graph, read_model_file


def _spans(widths: Iterable[tuple[Place, int]]) -> Mapping[Place, tuple[int, int]]:
    """Return the start and stop of each part in a concatenated row.

    The place () is the whole row.
    """
    spans, start = {}, 0
    for place, width in widths:
        spans[place] = (start, start + width)
        start += width
    return spans | {(): (0, start)}


class _Feeder:
    """Builds the inputs of a traced network.

    Earlier steps are states of (batch, steps, numbers).
    """

    def __init__(self, graph: Graph, model: PolicyModel, trace: Trace, row: str) -> None:
        self._graph, self._trace, self._row = graph, trace, row
        self._observed = _spans((leaf.place, leaf.width) for leaf in model.inputs.leaves)
        self._chosen = _spans((it.place, choice_width(it.distribution)) for it in model.actions)
        #: By state: its shape, what it held at this step, and the tensor that joins it next.
        self._kept: dict[str, tuple[list[int], str, str]] = {}
        streams = {feed.stream for feed in trace.feeds if feed.shifts != (0,)}
        if streams:
            self._started = graph.input("state/started", np.float32, [1])
            self._has_begun = graph.cast(graph.reshape(self._started, [1, 1]), bool)
        if "reward" in streams:
            self._reward = graph.reshape(graph.input("reward", np.float32, []), [1, 1])
        if "action" in streams:
            steps = -min(min(it.shifts) for it in trace.feeds if it.stream == "action")
            shape = [steps, self._chosen[()][1]]
            self._actions = self._keep(PREVIOUS_ACTIONS, shape, graph.constant(0), "choices")

    def tensor(self, feed: Feed) -> str:
        graph, steps, name = self._graph, -min(feed.shifts), feed.name.removeprefix(PREFIX)
        width = math.prod(feed.shape) // len(feed.shifts)
        start = graph.constant(feed.start) if feed.start else ""
        latest = -1  # the step of the window's last row
        if feed.stream == "observation":
            window, latest = graph.slice(self._row, *self._observed[feed.place]), 0
            if steps:
                now = graph.reshape(graph.cast(window, np.float32), [1, width])
                window = graph.concat([self._keep(name, [steps, width], start or now, now), now])
        elif feed.stream == "reward":
            window = now = graph.apply("Where", self._has_begun, self._reward, start)
            if steps > 1:
                window = graph.concat([self._keep(name, [steps - 1, 1], start, now), now])
        elif feed.stream == "action":
            window = graph.slice(self._actions, *self._chosen[feed.place], axis=2)
        else:
            window = self._keep(name, [steps, width], start, f"{PREFIX}state_{feed.place[0]}")
        if feed.shifts != (0,):
            rows = graph.constant([shift - latest - 1 for shift in feed.shifts], np.int64)
            window = graph.apply("Gather", window, rows, axis=1)
        return graph.cast(graph.reshape(window, feed.shape), feed.dtype)

    def _keep(self, name: str, shape: list[int], start: str, newest: str) -> str:
        """Declare a state and return its value, which is `start` at an episode's first step."""
        state = self._graph.input(f"state/{name}", np.float32, shape)
        held = self._graph.apply("Where", self._has_begun, state, start)
        self._kept[name] = shape, held, newest
        return held

    def add_outputs(self, choices: list[str]) -> None:
        graph = self._graph
        for name, (shape, held, newest) in self._kept.items():
            if name == PREVIOUS_ACTIONS:
                newest = graph.concat([graph.cast(choice, np.float32) for choice in choices])
            window = graph.concat([held, graph.reshape(newest, [1, shape[1]])])
            graph.output(f"next_state/{name}", graph.slice(window, 1, None), np.float32, shape)
        if any(feed.shifts != (0,) for feed in self._trace.feeds):
            started = graph.apply("Max", self._started, graph.constant(1))
            graph.output("next_state/started", started, np.float32, [1])


def build_traced_graph(model: PolicyModel, trace: Trace) -> bytes:
    """Like `build_graph`, for a model whose network is a trace."""
    graph = Graph()
    # In float64, since a network may take large whole numbers as they are.
    row = observation_row(graph, model.observation_space, model.inputs, np.float64)
    feeder = _Feeder(graph, model, trace, row)
    given = {feed.name: feeder.tensor(feed) for feed in trace.feeds}
    graph.include(read_model_file(trace.onnx)[0], given)
    results = {name: graph.reshape(PREFIX + name, [size]) for name, size in trace.outputs.items()}

    dist_inputs = results.get("dist_inputs") or graph.cast(graph.slice(row, 0, 0), np.float32)
    if own := trace.numbered("choice"):
        joined = graph.concat([results[name] for name in own])
        spans = _spans((it.place, choice_width(it.distribution)) for it in model.actions)
        choices = [graph.slice(joined, *spans[it.place]) for it in model.actions]
    else:
        choices = greedy_choices(graph, model.actions, dist_inputs)
    add_action_outputs(graph, model.actions, choices)
    graph.output("dist_inputs", dist_inputs, np.float32, [trace.outputs.get("dist_inputs", 0)])
    if "values" in results:
        graph.output("values", graph.reshape(results["values"], []), np.float32, [])
    feeder.add_outputs(choices)
    return graph.encoded()
