"""From a policy model to an ONNX graph, and the `Policy` that runs it. No Ray, no torch."""

from compat.policy.base import Outputs, Policy

__all__ = ["Outputs", "Policy"]
