"""Custom torch networks, as users wrote them. Fixtures name these, so they never move."""

from __future__ import annotations

from typing import Any

import torch
from ray.rllib.models.torch.recurrent_net import RecurrentNetwork
from ray.rllib.models.torch.torch_modelv2 import TorchModelV2
from torch import nn


class Remembering(RecurrentNetwork, nn.Module):
    """An LSTM whose cell does not start at zero."""

    def __init__(self, obs_space: Any, action_space: Any, *others: Any) -> None:
        nn.Module.__init__(self)
        TorchModelV2.__init__(self, obs_space, action_space, *others)
        self.cell = nn.LSTM(obs_space.shape[0], 6, batch_first=True)
        self.policy, self.value = nn.Linear(6, int(action_space.n)), nn.Linear(6, 1)

    def get_initial_state(self) -> list[Any]:
        return [torch.zeros(6), torch.full((6,), 0.5)]

    def forward_rnn(self, inputs: Any, state: Any, seq_lens: Any) -> tuple[Any, Any]:
        self._features, after = self.cell(inputs, tuple(it.unsqueeze(0) for it in state))
        return self.policy(self._features), [it.squeeze(0) for it in after]

    def value_function(self) -> Any:
        return self.value(self._features).reshape(-1)


def _towers(network: Any) -> None:
    network.actor = nn.Sequential(nn.Linear(4, 12), nn.Tanh(), nn.Linear(12, 4))
    network.critic = nn.Sequential(nn.Linear(4, 12), nn.Tanh(), nn.Linear(12, 1))


def masked_model(lowest: float = -3.4e38) -> type:
    """A ModelV2 that masks actions. It is in no module, so a checkpoint holds it by value."""

    class Masked(TorchModelV2, nn.Module):
        def __init__(self, *arguments: Any) -> None:
            TorchModelV2.__init__(self, *arguments)
            nn.Module.__init__(self)
            _towers(self)

        def forward(self, input_dict: Any, state: Any, seq_lens: Any) -> tuple[Any, Any]:
            self._prices = input_dict["obs"]["prices"]
            mask = torch.clamp(torch.log(input_dict["obs"]["stocked"]), min=lowest)
            return self.actor(self._prices) + mask, state

        def value_function(self) -> Any:
            return self.critic(self._prices).squeeze(1)

    return Masked


def masked_module() -> Any:
    """The spec of an RLModule that does the same, and is held by value too."""
    from ray.rllib.core.rl_module.apis import ValueFunctionAPI
    from ray.rllib.core.rl_module.rl_module import RLModuleSpec
    from ray.rllib.core.rl_module.torch import TorchRLModule

    class Masked(TorchRLModule, ValueFunctionAPI):
        def setup(self) -> None:
            _towers(self)

        def _forward(self, batch: Any, **keywords: Any) -> dict[str, Any]:
            mask = torch.clamp(torch.log(batch["obs"]["stocked"]), min=-3.4e38)
            return {"action_dist_inputs": self.actor(batch["obs"]["prices"]) + mask}

        def compute_values(self, batch: Any, embeddings: Any = None) -> Any:
            return self.critic(batch["obs"]["prices"]).squeeze(-1)

    return RLModuleSpec(module_class=Masked)
