"""A TensorFlow network as ONNX: its variables become constants, and tf2onnx converts the graph."""

from __future__ import annotations

import traceback
from pathlib import Path
from typing import Any, Callable, Sequence

import tensorflow
import tree

from rllib_compat_guest import user_lines
from rllib_compat_guest.live import frameworks
from rllib_compat_guest.tracing import UntraceableError
from rllib_compat_guest.tracing.calls import Columns, NetworkCall, states_in
from rllib_compat_guest.tracing.feeds import Feeds

tf = tensorflow.compat.v1
_OPSET = 17
_PYTHON_CALLS = ("PyFunc", "PyFuncStateless", "EagerPyFunc")


def _require_no_python(outputs: Sequence[Any]) -> None:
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


def _placeholders(policy: Any, columns: Columns) -> dict[Any, Any]:
    """What to put in the place of each placeholder that the sampler feeds."""
    named = {"obs": policy._obs_input, "prev_actions": policy._prev_action_input}
    named.update(getattr(policy, "_input_dict", {}), prev_rewards=policy._prev_reward_input)
    named.update({f"state_in_{at}": it for at, it in enumerate(policy._state_inputs)})
    fed = {policy._is_exploring: False, policy._timestep: 0, policy._is_training: False}
    for name in columns.keys() & named.keys():
        fed.update(zip(tree.flatten(named[name]), tree.flatten(columns[name])))
    if states_in(columns):
        fed[policy._seq_lens] = tf.ones(tf.shape(states_in(columns)[0])[:1])
    return {it: value for it, value in fed.items() if hasattr(it, "op")}


def copy_of_graph(policy: Any, columns: Columns, *, with_actions: bool) -> tuple[Any, Any, Any]:
    """Copy what a graph-mode policy computes into the default graph, with `columns` as inputs.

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
    _require_no_python(outputs)
    frozen = tf.graph_util.convert_variables_to_constants(
        policy._sess, policy._sess.graph.as_graph_def(), [it.op.name for it in outputs]
    )
    kept = {node.name for node in frozen.node}
    inputs = {
        placeholder.name: tf.cast(value, placeholder.dtype)
        for placeholder, value in _placeholders(policy, columns).items()
        if placeholder.op.name in kept
    }
    copies = tf.import_graph_def(frozen, inputs, [it.name for it in outputs], name="policy")
    return tree.unflatten_as(wanted, copies)


def _in_graph_mode(run: Callable[..., Any], specs: Sequence[Any]) -> tuple[Any, Any, Any]:
    with tf.Graph().as_default() as graph:
        inputs = [tf.placeholder(it.dtype, it.shape, it.name) for it in specs]
        outputs = run(*inputs)
    return graph, inputs, outputs


def _in_eager_mode(run: Callable[..., Any], specs: Sequence[Any]) -> tuple[Any, Any, Any]:
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    def renamed(*tensors: Any) -> Any:
        tf.get_default_graph().name = "policy"  # By its first name, Keras takes it for TF 1's.
        return run(*tensors)

    function = tf.wrap_function(renamed, specs)
    _require_no_python(function.outputs)
    # Pruning leaves out what only has side effects, such as counting the steps.
    pruned = function.prune(function.inputs[: len(specs)], function.outputs)
    frozen = convert_variables_to_constants_v2(pruned, lower_control_flow=False)
    return frozen.graph, frozen.inputs, frozen.outputs


def _sizes(graph: Any, inputs: Sequence[Any], outputs: Sequence[Any], feeds: Feeds) -> list[int]:
    with tf.Session(graph=graph) as session:
        fed = {it.name: example for it, example in zip(inputs, feeds.examples)}
        return [it.size for it in session.run([it.name for it in outputs], fed)]


def export(call: NetworkCall, feeds: Feeds, file: Path) -> dict[str, int]:
    """Write the file, and return each output's size."""
    import tf2onnx

    names: list[str] = []

    def run(*tensors: Any) -> list[Any]:
        results = call.run(feeds.columns(tensors, tf.constant)).by_name()
        names[:] = results
        return [tf.identity(tf.cast(it, tf.float32)) for it in results.values()]

    def specs(batch: int | None) -> list[Any]:
        pairs = zip(feeds.names, feeds.examples)
        return [tf.TensorSpec((batch, *it.shape[1:]), it.dtype, name) for name, it in pairs]

    if frameworks.has_session(call.policy):
        graph, inputs, outputs = _in_graph_mode(run, specs(None))
    else:
        try:
            graph, inputs, outputs = _in_eager_mode(run, specs(None))
        except Exception:  # Eager code often takes the batch's size for a Python number.
            graph, inputs, outputs = _in_eager_mode(run, specs(1))
    own_names = [it.name for it in (*inputs, *outputs)]
    tf2onnx.convert.from_graph_def(
        graph.as_graph_def(),
        input_names=own_names[: len(inputs)],
        output_names=own_names[len(inputs) :],
        tensors_to_rename=dict(zip(own_names, [*feeds.names, *names])),
        opset=_OPSET,
        output_path=str(file),
    )
    return dict(zip(names, _sizes(graph, inputs, outputs, feeds)))
