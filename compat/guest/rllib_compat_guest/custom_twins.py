"""The masking network, written again for today's Ray with other names. Fixtures name it."""

from __future__ import annotations

from typing import Any

import torch
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import nn


class MaskedTwin(TorchRLModule, ValueFunctionAPI):
    def setup(self) -> None:
        self.pi_hidden, self.pi_out = nn.Linear(4, 12), nn.Linear(12, 4)
        self.vf_hidden, self.vf_out = nn.Linear(4, 12), nn.Linear(12, 1)

    def _forward(self, batch: Any, **keywords: Any) -> dict[str, Any]:
        logits = self.pi_out(torch.tanh(self.pi_hidden(batch["obs"]["prices"])))
        mask = torch.clamp(torch.log(batch["obs"]["stocked"]), min=-3.4e38)
        return {"action_dist_inputs": logits + mask}

    def compute_values(self, batch: Any, embeddings: Any = None) -> Any:
        return self.vf_out(torch.tanh(self.vf_hidden(batch["obs"]["prices"]))).squeeze(-1)
