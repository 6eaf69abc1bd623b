"""A TensorFlow network as ONNX: its variables become constants, and tf2onnx converts the graph."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Callable, Sequence

import tensorflow

from rllib_compat_guest.live import frameworks
from rllib_compat_guest.tracing.calls import NetworkCall
from rllib_compat_guest.tracing.feeds import Feeds
from rllib_compat_guest.tracing.tensorflow_graphs import require_no_python

tf = tensorflow.compat.v1
_OPSET = 17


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
    require_no_python(function.outputs)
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
