"""Capturing a custom network as ONNX, in the stack where its code still runs.

`calls` learns from the release's sampler what the network is given. `torch_export` and
`tensorflow_export` run it once on such inputs and keep the operations. `preprocessors` does the
same for NumPy code before the network. `tracer` leads through these. Whether a trace is right is
decided outside the stack, from the sampler's answers.
"""

#: The variable that names the folder with onnx and tf2onnx, which no stack has of its own.
TOOLS = "RLLIB_COMPAT_TRACING_TOOLS"
#: In the work folder: what became of each policy, and further probes for the check.
OUTCOMES, TRIALS = "traces.json", "trials.npz"


class UntraceableError(Exception):
    """Some code cannot become a graph. The message names its line, where that is known."""
