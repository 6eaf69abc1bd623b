"""The project's network, as it was written for Ray 2.9."""

from ray.rllib.models.torch.torch_modelv2 import TorchModelV2
from torch import nn

from examples.upgrade.ferries import FERRIES


class MaskedModel(TorchModelV2, nn.Module):
    def __init__(self, *arguments):
        TorchModelV2.__init__(self, *arguments)
        nn.Module.__init__(self)
        self.trunk = nn.Sequential(nn.Linear(FERRIES, 16), nn.Tanh())
        self.actor, self.critic = nn.Linear(16, FERRIES), nn.Linear(16, 1)

    def forward(self, input_dict, state, seq_lens):
        self.features = self.trunk(input_dict["obs"]["speeds"])
        return self.actor(self.features) - 1e4 * (1 - input_dict["obs"]["action_mask"]), state

    def value_function(self):
        return self.critic(self.features).squeeze(-1)
