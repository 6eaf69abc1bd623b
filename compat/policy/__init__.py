"""Running a policy model: it becomes an ONNX graph, which a `Policy` runs. No Ray, no torch.

`base.Policy` is the interface that users call. Start at `OnnxPolicy.of`, which has `graph` build
the graph. `exported_file` stores one, and `replay` compares a policy with a probe. Names are
imported on first use, so that describing a file loads neither onnxruntime nor Gymnasium.
"""

from typing import TYPE_CHECKING

from compat.lazy_imports import lazy_getattr

if TYPE_CHECKING:
    from compat.policy.base import Outputs, Policy
    from compat.policy.exported_file import describe_file, is_exported
    from compat.policy.onnx_policy import OnnxPolicy

__all__ = ["OnnxPolicy", "Outputs", "Policy", "describe_file", "is_exported"]

_SUBMODULES = {
    "OnnxPolicy": "onnx_policy",
    "Outputs": "base",
    "Policy": "base",
    "describe_file": "exported_file",
    "is_exported": "exported_file",
}
__getattr__ = lazy_getattr(__name__, _SUBMODULES)
