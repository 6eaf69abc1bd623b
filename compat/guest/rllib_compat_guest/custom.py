"""A custom network, as a ModelV2 and as an RLModule. Fixtures name both, so they never move."""

from __future__ import annotations

from typing import Any

import torch
from ray.rllib.models.torch.torch_modelv2 import TorchModelV2
from torch import nn

from rllib_compat_guest.releases import since


class _Gated(nn.Module):
    """A gated layer with a skip connection, which no built-in network can imitate."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.content, self.gate = nn.Linear(inputs, 12), nn.Linear(inputs, 12)
        self.policy, self.value = nn.Linear(12 + inputs, outputs), nn.Linear(12 + inputs, 1)

    def forward(self, seen: Any) -> tuple[Any, Any]:
        gated = torch.tanh(self.content(seen)) * torch.sigmoid(self.gate(seen))
        features = torch.cat([gated, seen], dim=-1)
        return self.policy(features), self.value(features).squeeze(-1)


class GatedModel(TorchModelV2, nn.Module):
    def __init__(
        self, obs_space: Any, action_space: Any, num_outputs: int, model_config: Any, name: str
    ) -> None:
        TorchModelV2.__init__(self, obs_space, action_space, num_outputs, model_config, name)
        nn.Module.__init__(self)
        self.net = _Gated(obs_space.shape[0], int(num_outputs))

    def forward(self, input_dict: Any, state: Any, seq_lens: Any) -> tuple[Any, Any]:
        logits, self._value = self.net(input_dict["obs"].float())
        return logits, state

    def value_function(self) -> Any:
        return self._value


if since("2.38"):
    from ray.rllib.core.rl_module.apis import ValueFunctionAPI
    from ray.rllib.core.rl_module.torch import TorchRLModule

    class GatedModule(TorchRLModule, ValueFunctionAPI):
        def setup(self) -> None:
            self.net = _Gated(self.observation_space.shape[0], int(self.action_space.n))

        def _forward(self, batch: Any, **kwargs: Any) -> dict[str, Any]:
            return {"action_dist_inputs": self.net(batch["obs"])[0]}

        def compute_values(self, batch: Any, embeddings: Any = None) -> Any:
            return self.net(batch["obs"])[1]
