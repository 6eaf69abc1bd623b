"""The facts of one policy: its spaces, its settings and its tensors."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import gymnasium as gym

from compat.model.decoding.names import named_tensors
from compat.model.run import Api, Run
from compat.model.settings import Origin, Settings
from compat.model.tensors import Tensor, Tensors, layers
from compat.reading import SavedPolicy
from compat.releases.algorithms import Family
from compat.releases.quirks import Quirk


@dataclass(frozen=True, eq=False)
class Facts:
    """One saved policy with its spaces and settings: the input of every decoder."""

    run: Run
    policy: SavedPolicy
    settings: Settings
    observation_space: gym.Space[Any]  #: as the env has it
    action_space: gym.Space[Any]
    #: What had to be taken for granted beside defaults, as sentences. Decoders add to it.
    doubts: list[str] = field(default_factory=list)

    @property
    def api(self) -> Api:
        return self.run.api

    @property
    def family(self) -> Family:
        return self.run.family

    @property
    def is_tensorflow(self) -> bool:
        """Whether the weights were saved in TensorFlow's layout."""
        if self.policy.layout == "flat":
            return self.flat_vector_framework != "torch"
        return self.policy.layout == "listed" or self.policy.framework in ("tf", "tf2")

    @property
    def flat_vector_framework(self) -> str:
        """The framework that saved the flat vector of ES or ARS. Only the config tells."""
        if self.policy.framework and self.settings.fact("framework").origin is Origin.DEFAULT:
            return self.policy.framework  # The first releases had `use_pytorch` instead.
        return str(self.settings.decide("framework"))

    @property
    def action_count(self) -> int:
        """The number of actions, which must be Discrete."""
        return gym.spaces.flatdim(self.action_space)

    @cached_property
    def tensors(self) -> Tensors:
        """The weights in torch's layout, under the latest names that their network had."""
        return named_tensors(self)

    def layers(self, prefix: str) -> list[Tensor]:
        """Return the weights and biases of a submodule, in order."""
        return layers(self.tensors, prefix)

    def has(self, quirk: Quirk) -> bool:
        """Whether the release that wrote the checkpoint had this quirk."""
        return self.run.release.has(quirk)
