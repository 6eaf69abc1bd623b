"""The deployed agent. It needs onnxruntime and NumPy, and neither Ray nor this project's code."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # before the import

import numpy as np
import onnxruntime

session = onnxruntime.InferenceSession("ferries.onnx")


def choose(speeds, sails):
    observation = {"obs/speeds": np.float32([speeds]), "obs/action_mask": np.float32([sails])}
    return int(session.run(["actions"], observation)[0][0])
