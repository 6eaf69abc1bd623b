"""One saved policy, with all that a mapping may ask about it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import gymnasium as gym
from packaging.version import Version

from compat.errors import RefusedError
from compat.migration.networks import keras_lists, tensorflow
from compat.model.tensors import Tensor, Tensors, layers, saved
from compat.reading import Policy, Ref

#: Ways in which earlier releases computed, each with the first release that no longer did.
_QUIRKS = {
    "rectified image value": "1.0",
    "discrete values as numbers": "1.2",
    "bare vector branches": "1.10",
    "smaller filter epsilon": "1.10",
    "filter returns floats": "1.10",
    "TensorFlow 1 possible": "2.0",
    "atoms centred over actions": "2.41",
}

#: Submodules that a later release renamed, as a pattern and its replacement.
_RENAMED = {
    r"^(action_model|q_net|twin_q_net)\.\w+_out\.": r"\1._logits.",
    r"^(action_model|q_net|twin_q_net)\.[a-z_]+_(\d+)\._model": r"\1._hidden_layers.\2._model",
    r"^target_encoder\.": "_target_encoder.",
    r"^(af|vf)_target\.": r"_target_\1.",
    r"^qf_target(\w*)\.": r"target_qf\1.",
}

#: TensorFlow's activations whose torch namesake computes the same. Its leaky ReLU is steeper.
_TF_ACTIVATIONS = {
    **{name: name for name in ("linear", "relu", "tanh", "elu", "swish", "silu")},
    "selu": "SELU",
    "sigmoid": "Sigmoid",
    "softplus": "Softplus",
    "softsign": "Softsign",
    "relu6": "ReLU6",
    "gelu": "GELU",
}


@dataclass(frozen=True, eq=False)
class Source:
    """A policy as it was saved, and the settings that it ran with."""

    policy: Policy
    algorithm: str  #: the one that it migrates to
    api: str  #: "old", "hybrid" or "new"
    ray: str | None  #: the release that wrote it, or the latest that can have
    settings: Mapping[str, Any]  #: flat, with dotted keys and that release's defaults
    observation_space: gym.Space[Any]  #: as the env has it
    action_space: gym.Space[Any]

    @property
    def is_tensorflow(self) -> bool:
        """Whether the weights are in TensorFlow's layout."""
        return self.policy.layout == "listed" or self.policy.framework in ("tf", "tf2")

    @property
    def action_count(self) -> int:
        """The number of actions, which must be Discrete."""
        return gym.spaces.flatdim(self.action_space)

    @cached_property
    def tensors(self) -> Tensors:
        """The weights in torch's layout, under the latest names that their network had."""
        found = saved(self.policy.weights)
        if self.is_tensorflow and self.api == "old":
            return tensorflow.to_torch(
                found,
                self.algorithm,
                self.settings,
                self.observation_space,
                listed=self.policy.layout == "listed",
                bare_vectors=self.has("bare vector branches"),
            )
        if self.is_tensorflow:
            return keras_lists.module_to_torch(found, self.settings)
        if self.settings.get("model.custom_model"):
            return found
        return {_current_name(name): tensor for name, tensor in found.items()}

    def layers(self, prefix: str) -> list[Tensor]:
        """The weights and biases of a submodule, in order."""
        return layers(self.tensors, prefix)

    def has(self, quirk: str) -> bool:
        """Whether the writing release had one of the `_QUIRKS`."""
        return self.ray is not None and Version(self.ray) < Version(_QUIRKS[quirk])

    def activation(self, value: Any) -> str:
        """The name under which the installed Ray finds a saved config's activation."""
        if isinstance(value, Ref) and value.module.startswith("torch.nn"):
            return value.name
        name = "linear" if value is None else value
        if isinstance(name, str) and not self.is_tensorflow:
            return name
        if isinstance(name, str) and name.lower() in _TF_ACTIVATIONS:
            return _TF_ACTIVATIONS[name.lower()]
        raise RefusedError(f"The activation {name} has no exact counterpart in torch.")


def _current_name(name: str) -> str:
    for pattern, replacement in _RENAMED.items():
        name = re.sub(pattern, replacement, name)
    return name
