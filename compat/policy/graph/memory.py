"""The recurrent parts of a graph: LSTM, attention, and previous actions and rewards."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from gymnasium import spaces

from compat.model.network import (
    Attention,
    AttentionUnit,
    Dense,
    Gate,
    History,
    Lstm,
    Memory,
    Network,
)
from compat.model.policy_model import ActionPart, Categorical
from compat.model.tensors import Tensor
from compat.policy.graph.actions import choice_width
from compat.policy.graph.layers import activated, stacked
from compat.policy.graph.observations import one_hot
from compat.policy.onnx_format import Graph

#: The state with the last choices, as (batch, steps, numbers) and with the latest last.
PREVIOUS_ACTIONS = "previous_actions"


class Recurrence:
    """A graph's `state/NAME` inputs and `next_state/NAME` outputs.

    The policy's memory and the value function's share one record of past actions and rewards.
    """

    def __init__(self, graph: Graph, network: Network, parts: Sequence[ActionPart]) -> None:
        self._graph, self._parts = graph, parts
        self._shapes: dict[str, Sequence[int]] = {}
        self._next: dict[str, str] = {}
        trunks = [network.trunk, network.value.trunk if network.value else None]
        histories = [trunk.memory.history for trunk in trunks if trunk and trunk.memory]
        self._action_width = sum(choice_width(part.distribution) for part in self._parts)
        action_shifts, reward_shifts = [], []
        for history in histories:
            action_shifts += history.shifts(history.actions)
            reward_shifts += history.shifts(history.rewards)
        if action_shifts:
            steps = -min(action_shifts)
            self._actions = self._state(PREVIOUS_ACTIONS, [steps, self._action_width])
        if reward_shifts:
            self._rewards = self._last_rewards(-min(reward_shifts))

    def through(self, memory: Memory | None, features: str, prefix: str = "") -> str:
        """Pass an encoder's output through a memory, whose states' names begin with `prefix`."""
        if memory is None:
            return features
        x = self._graph.concat([features, *self._history(memory.history)])
        if isinstance(memory, Lstm):
            return self._lstm(memory, x, prefix)
        return self._attention(memory, x, prefix)

    def add_outputs(self, choices: Sequence[str]) -> None:
        """Declare the `next_state/` outputs, given this step's choices."""
        graph = self._graph
        if PREVIOUS_ACTIONS in self._shapes:
            latest = graph.concat([graph.cast(choice, np.float32) for choice in choices])
            window = graph.concat([self._actions, graph.reshape(latest, [1, self._action_width])])
            self._next[PREVIOUS_ACTIONS] = graph.slice(window, 1, None)
        for name, shape in self._shapes.items():
            graph.output(f"next_state/{name}", self._next[name], np.float32, shape)

    def _state(self, name: str, shape: Sequence[int]) -> str:
        self._shapes[name] = shape
        return self._graph.input(f"state/{name}", np.float32, shape)

    def _last_rewards(self, steps: int) -> str:
        graph = self._graph
        reward = graph.reshape(graph.input("reward", np.float32, []), [1])
        # A reward that comes with an episode's first observation belongs to the episode before.
        started = self._state("started", [1])
        self._next["started"] = graph.apply("Max", started, graph.constant(1))
        rewards = graph.apply("Mul", reward, started)
        if steps > 1:
            rewards = graph.concat([self._state("previous_rewards", [steps - 1]), rewards])
            self._next["previous_rewards"] = graph.slice(rewards, 1, None)
        return rewards

    def _history(self, history: History) -> list[str]:
        graph, columns = self._graph, []
        if history.actions:
            actions = self._rows(self._actions, history.shifts(history.actions))
            if history.one_hot:
                actions = self._one_hot_coded(actions)
            columns.append(graph.apply("Flatten", actions))
        if history.rewards:
            columns.append(self._rows(self._rewards, history.shifts(history.rewards)))
        return columns

    def _rows(self, window: str, shifts: Sequence[int]) -> str:
        return self._graph.apply("Gather", window, self._graph.constant(shifts, np.int64), axis=1)

    def _one_hot_coded(self, actions: str) -> str:
        graph, coded, start = self._graph, [], 0
        for part in self._parts:
            stop = start + choice_width(part.distribution)
            numbers = graph.slice(actions, start, stop, axis=2)
            is_discrete = isinstance(part.space, spaces.Discrete | spaces.MultiDiscrete)
            if is_discrete and isinstance(part.distribution, Categorical):
                sizes = list(part.distribution.sizes)
                flags = one_hot(graph, graph.cast(numbers, np.int64), sizes, [0] * len(sizes))
                numbers = graph.cast(flags, np.float32)
            coded.append(numbers)
            start = stop
        return graph.concat(coded, axis=2)

    def _lstm(self, lstm: Lstm, x: str, prefix: str) -> str:
        graph, size = self._graph, lstm.hidden_weight.value.shape[1]
        hidden, cell = self._state(f"{prefix}h", [size]), self._state(f"{prefix}c", [size])
        gates = graph.apply(
            "Add",
            stacked(graph, (Dense(lstm.input_weight, lstm.input_bias),), x),
            stacked(graph, (Dense(lstm.hidden_weight, lstm.hidden_bias),), hidden),
        )
        admit, keep, update, emit = (graph.slice(gates, i * size, (i + 1) * size) for i in range(4))

        def gated(gate: str, value: str) -> str:
            return graph.apply("Mul", activated(graph, lstm.gate_activation, gate), value)

        cell = graph.apply("Add", gated(keep, cell), gated(admit, graph.apply("Tanh", update)))
        hidden = gated(emit, graph.apply("Tanh", cell))
        self._next |= {f"{prefix}h": hidden, f"{prefix}c": cell}
        return hidden

    def _attention(self, attention: Attention, x: str, prefix: str) -> str:
        graph = self._graph
        remembered, size = len(attention.positions) - 1, attention.embedding.weight.value.shape[0]
        x = stacked(graph, (attention.embedding,), x)
        for index, unit in enumerate(attention.units):
            window = graph.reshape(x, [1, size])
            if remembered:
                name = f"{prefix}memory_{index}"
                window = graph.concat([self._state(name, [remembered, size]), window])
                self._next[name] = graph.slice(window, 1, None)
            attended = _attended(graph, unit, window, attention.positions)
            x = _mixed(graph, unit.attention_gate, x, attended)
            x = _mixed(graph, unit.feed_forward_gate, x, stacked(graph, unit.feed_forward, x))
        return x


def _attended(graph: Graph, unit: AttentionUnit, window: str, positions: np.ndarray) -> str:
    """Add multi-head attention from the window's last step to all of its steps."""
    steps, (heads, size) = len(positions), unit.content_bias.value.shape
    qkv = stacked(graph, (unit.norm, unit.qkv), graph.apply("Flatten", window, axis=2))
    qkv = graph.reshape(qkv, [steps, 3 * heads, size])
    queries, keys, values = (graph.slice(qkv, i * heads, (i + 1) * heads, axis=2) for i in range(3))
    query = graph.reshape(graph.slice(queries, -1, None), [heads, 1, size])
    places = stacked(graph, (unit.position,), graph.constant(positions))
    places = graph.reshape(places, [steps, heads, size])

    def scores(bias: Tensor, targets: str) -> str:
        """As (batch, heads, 1, steps)."""
        biased = graph.apply("Add", query, graph.constant(bias.value[:, None, :]))
        return graph.apply("MatMul", biased, graph.apply("Transpose", targets, perm=[0, 2, 3, 1]))

    total = graph.apply("Add", scores(unit.content_bias, keys), scores(unit.position_bias, places))
    total = graph.apply("Div", total, graph.constant(math.sqrt(size)))
    weights = graph.apply("Softmax", total, axis=3)
    taken = graph.apply("MatMul", weights, graph.apply("Transpose", values, perm=[0, 2, 1, 3]))
    return stacked(graph, (unit.output,), graph.reshape(taken, [heads * size]))


def _mixed(graph: Graph, gate: Gate, h: str, x: str) -> str:
    """Add GTrXL's gate. The names are those of the formula in `Gate`."""

    def products(w: Tensor, state: str, u: Tensor) -> str:
        first = graph.apply("MatMul", x, graph.constant(w.value))
        return graph.apply("Add", first, graph.apply("MatMul", state, graph.constant(u.value)))

    r = graph.apply("Sigmoid", products(gate.w_r, h, gate.u_r))
    z = graph.apply("Sub", products(gate.w_z, h, gate.u_z), graph.constant(gate.bias_z.value))
    z = graph.apply("Sigmoid", z)
    candidate = graph.apply("Tanh", products(gate.w_h, graph.apply("Mul", h, r), gate.u_h))
    kept = graph.apply("Mul", graph.apply("Sub", graph.constant(1), z), h)
    return graph.apply("Add", kept, graph.apply("Mul", z, candidate))
