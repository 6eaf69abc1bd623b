"""From a policy model to an ONNX graph, and the `Policy` that runs it. No Ray, no torch.

`OnnxPolicy.of(model, policy_id)` is the way in. `graph` builds the graph, `onnx_policy` runs it,
and `exported` stores it in a file.
"""

from compat.policy.base import Outputs, Policy
from compat.policy.onnx_policy import OnnxPolicy

__all__ = ["OnnxPolicy", "Outputs", "Policy"]
