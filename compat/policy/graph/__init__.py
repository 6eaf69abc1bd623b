"""Building the ONNX graph of a policy model.

`build_graph` chains `observations`, `layers`, `memory`, `heads` and `actions`. docs/formats.md
gives the names of the graph's inputs and outputs.
"""

from __future__ import annotations

import numpy as np

from compat.model.policy_model import PolicyModel, input_width
from compat.model.trace import Trace
from compat.policy.graph.actions import add_action_outputs, greedy_choices
from compat.policy.graph.heads import head_outputs
from compat.policy.graph.layers import encoded, stacked
from compat.policy.graph.memory import Recurrence
from compat.policy.graph.observations import observation_row
from compat.policy.graph.traced import build_traced_graph
from compat.policy.onnx_format import Graph


def build_graph(model: PolicyModel) -> bytes:
    """Return the serialized graph from the env's observation to the greedy action."""
    graph, network = Graph(), model.network
    if isinstance(network, Trace):
        return build_traced_graph(model, network)
    row = observation_row(graph, model.observation_space, model.inputs)
    recurrence = Recurrence(graph, network, model.actions)
    features = recurrence.through(network.trunk.memory, encoded(graph, network.trunk.encoder, row))

    width = sum(input_width(part.distribution) for part in model.actions)
    dist_inputs = head_outputs(graph, network.head, features, width)
    choices = greedy_choices(graph, model.actions, dist_inputs)
    add_action_outputs(graph, model.actions, choices)
    graph.output("dist_inputs", dist_inputs, np.float32, [width])

    if (value := network.value) is not None:
        if value.trunk is not None:
            features = encoded(graph, value.trunk.encoder, row)
            features = recurrence.through(value.trunk.memory, features, prefix="value_")
        values = graph.reshape(stacked(graph, value.layers, features), [])
        graph.output("values", values, np.float32, [])
    recurrence.add_outputs(choices)
    return graph.encoded()
