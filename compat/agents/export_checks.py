"""The checks that a file must pass before `export` writes it. They run on the file's bytes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from gymnasium import Space, spaces

from compat.errors import RefusedError
from compat.policy import OnnxPolicy
from compat.policy.exported_file import ExportedFile
from compat.policy.onnx_format import tensor_name
from compat.policy.replay import disagreements
from compat.policy.sessions import start_session
from compat.spaces import leaf_at, leaves, nested
from rllib_compat_guest.probe import Probe

BATCH_SIZES = (1, 2, 7)


def require_sound(
    content: bytes, probes: Mapping[str, Probe], source: str, *, is_traced: bool = False
) -> None:
    """Raise `RefusedError` unless the file is valid ONNX, acts, and gives these probes' answers."""
    failed = f"Nothing was written, because the file for {source}"
    try:
        onnx.checker.check_model(content, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise RefusedError(f"{failed} is not valid ONNX: {error}") from error
    policy = OnnxPolicy.from_file(ExportedFile.decoded(content, source), source)
    for name, recorded in probes.items():
        if problems := disagreements(policy, _in_its_dtypes(recorded, policy.observation_space)):
            message = f"{failed} does not answer as the probe {name!r}: {'; '.join(problems)}."
            if not disagreements(policy, recorded):
                message += (
                    " The env gave numbers that the dtype of its observation space cannot hold, "
                    "and the file takes that dtype. `compat.load_policy` takes them as they are."
                )
            raise RefusedError(message)
    if is_traced:  # It was run in batches when it was made. Samples may be what it rejects.
        return
    if problem := _problem_on_samples(content, policy.observation_space):
        raise RefusedError(f"{failed} does not act on samples of its space: {problem}.")


def _in_its_dtypes(recorded: Probe, space: Space[Any]) -> Probe:
    """Return the probe with its observations cast to the dtypes that the file takes."""

    def cast(observation: Any) -> Any:
        arrays = {
            place: np.asarray(leaf_at(observation, place)).astype(part.dtype)
            for place, part in leaves(space).items()
        }
        return nested(space, arrays)

    return replace(recorded, observations=[cast(it) for it in recorded.observations])


def _problem_on_samples(content: bytes, space: Space[Any]) -> str | None:
    """Run the file on random batches with plain onnxruntime, and return the first problem."""
    session, random = start_session(content), np.random.default_rng(0)
    for count in BATCH_SIZES:
        feeds = {
            it.name: np.zeros([count, *it.shape[1:]], np.float32) for it in session.get_inputs()
        }
        for place, part in leaves(space).items():
            feeds[tensor_name("obs", place)] = _samples(part, count, random)
        for output, result in zip(session.get_outputs(), session.run(None, feeds), strict=True):
            if list(result.shape) != [count, *output.shape[1:]]:
                return f"{output.name} has the shape {result.shape} in a batch of {count}"
            if np.isnan(result).any():
                return f"{output.name} holds NaN"
    return None


def _samples(space: Space[Any], count: int, random: np.random.Generator) -> np.ndarray:
    """Draw a batch from a space. A Box's values stay near zero, since huge ones would overflow."""
    shape = (count, *(space.shape or ()))
    numbers: np.ndarray
    if isinstance(space, spaces.Box):
        numbers = np.clip(random.normal(size=shape), space.low, space.high)
    elif isinstance(space, spaces.Discrete):
        numbers = int(space.start) + random.integers(int(space.n), size=shape)
    elif isinstance(space, spaces.MultiDiscrete):
        numbers = space.start + random.integers(space.nvec, size=shape)
    else:
        numbers = random.integers(2, size=shape)
    return numbers.astype(space.dtype)
