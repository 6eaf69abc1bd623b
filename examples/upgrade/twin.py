"""The same network for today's Ray. Its layers keep their names, so the weights find them."""

from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import nn

from examples.upgrade.ferries import FERRIES


class MaskedModule(TorchRLModule, ValueFunctionAPI):
    def setup(self):
        self.trunk = nn.Sequential(nn.Linear(FERRIES, 16), nn.Tanh())
        self.actor, self.critic = nn.Linear(16, FERRIES), nn.Linear(16, 1)

    def _forward(self, batch, **keywords):
        logits = self.actor(self.trunk(batch["obs"]["speeds"]))
        return {"action_dist_inputs": logits - 1e4 * (1 - batch["obs"]["action_mask"])}

    def compute_values(self, batch, embeddings=None):
        return self.critic(self.trunk(batch["obs"]["speeds"])).squeeze(-1)
