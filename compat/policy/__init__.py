"""From a policy model to an ONNX graph, and the `Policy` that runs it. No Ray, no torch.

`OnnxPolicy.of(model, policy_id)` is the way in. `graph` builds the graph, `onnx_policy` runs it,
and `exported_file` stores it. Each name is imported on first use, so that describing a file loads
neither onnxruntime nor Gymnasium.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from compat.policy.base import Outputs, Policy
    from compat.policy.exported_file import describe_file, is_exported
    from compat.policy.onnx_policy import OnnxPolicy

__all__ = ["OnnxPolicy", "Outputs", "Policy", "describe_file", "is_exported"]

_HOMES = {
    "OnnxPolicy": "onnx_policy",
    "Outputs": "base",
    "Policy": "base",
    "describe_file": "exported_file",
    "is_exported": "exported_file",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
