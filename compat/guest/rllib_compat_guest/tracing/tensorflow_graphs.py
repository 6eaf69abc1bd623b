"""Copying a graph-mode TensorFlow policy into another graph, with its variables as constants."""

from __future__ import annotations

import traceback
from typing import Any, Mapping, Sequence

import tensorflow
import tree

from rllib_compat_guest import user_lines
from rllib_compat_guest.live import frameworks
from rllib_compat_guest.tracing import UntraceableError

tf = tensorflow.compat.v1
_PYTHON_CALLS = ("PyFunc", "PyFuncStateless", "EagerPyFunc")


def require_no_python(outputs: Sequence[Any]) -> None:
    """Refuse a graph that calls back into Python, as `tf.numpy_function` does."""
    pending, seen = [tensor.op for tensor in outputs], set()
    while pending:
        operation = pending.pop()
        if operation.type in _PYTHON_CALLS:
            frames = [traceback.FrameSummary(*tuple(it)[:3]) for it in operation.traceback]
            place = user_lines.in_stack(frames) or f"the operation {operation.name}"
            raise UntraceableError(
                f"at {place}, the graph calls Python. Write that with TensorFlow's operations"
            )
        if operation not in seen:
            seen.add(operation)
            pending.extend(tensor.op for tensor in operation.inputs)


def _placeholders(policy: Any, columns: Mapping[str, Any], states: Sequence[Any]) -> dict[Any, Any]:
    """What to put in the place of each placeholder that the sampler feeds."""
    named = {"obs": policy._obs_input, "prev_actions": policy._prev_action_input}
    named.update(getattr(policy, "_input_dict", {}), prev_rewards=policy._prev_reward_input)
    named.update({f"state_in_{at}": it for at, it in enumerate(policy._state_inputs)})
    fed = {policy._is_exploring: False, policy._timestep: 0, policy._is_training: False}
    for name in columns.keys() & named.keys():
        fed.update(zip(tree.flatten(named[name]), tree.flatten(columns[name])))
    if states:
        fed[policy._seq_lens] = tf.ones(tf.shape(states[0])[:1])
    return {it: value for it, value in fed.items() if hasattr(it, "op")}


def copy_of_graph(
    policy: Any, columns: Mapping[str, Any], states: Sequence[Any], *, with_actions: bool
) -> tuple[Any, Any, Any]:
    """Copy what a graph-mode policy computes into the default graph, with `columns` as inputs.

    `states` are the recurrent inputs among the columns.
    Return its greedy actions, its states and its extra outputs, as `compute_actions` does.
    """
    with frameworks.graph_of(policy):
        fetches = policy.extra_compute_action_fetches()
        extra = {
            name: fetches[name] for name in ("action_dist_inputs", "vf_preds") & fetches.keys()
        }
        actions = None if "action_dist_inputs" in extra else policy._sampled_action
        if with_actions and actions is None:
            distribution = policy.dist_class(extra["action_dist_inputs"], policy.model)
            actions = distribution.deterministic_sample()
    wanted = (() if actions is None else actions, list(policy._state_outputs), extra)
    outputs = tree.flatten(wanted)
    require_no_python(outputs)
    frozen = tf.graph_util.convert_variables_to_constants(
        policy._sess, policy._sess.graph.as_graph_def(), [it.op.name for it in outputs]
    )
    kept = {node.name for node in frozen.node}
    inputs = {
        placeholder.name: tf.cast(value, placeholder.dtype)
        for placeholder, value in _placeholders(policy, columns, states).items()
        if placeholder.op.name in kept
    }
    copies = tf.import_graph_def(frozen, inputs, [it.name for it in outputs], name="policy")
    return tree.unflatten_as(wanted, copies)
