"""The one place that imports onnxruntime, and how its sessions are set up."""

from __future__ import annotations

import os

# Its official builds send usage events to Microsoft, unless this is set before they start.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

from onnxruntime import InferenceSession, SessionOptions

__all__ = ["InferenceSession", "start_session"]


def start_session(model: bytes) -> InferenceSession:
    """Start a CPU session for the bytes of an .onnx file."""
    options = SessionOptions()
    options.log_severity_level = 4  # Its errors also come as exceptions.
    # Threads that spin between two actions would take the cores from the env.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if (threads := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        options.intra_op_num_threads = int(threads)
    return InferenceSession(model, options, providers=["CPUExecutionProvider"])
