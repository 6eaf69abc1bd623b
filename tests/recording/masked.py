"""A user's project on the old API: an env that rejects illegal actions, and a masking model.

`python masked.py FOLDER` saves an agent of it. It also saves a second one, with both
`normalize_actions` and `clip_actions` on, and what that one's env was shown and sent.
"""

import os
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.models import ModelCatalog
from ray.rllib.models.torch.torch_modelv2 import TorchModelV2
from ray.tune import register_env

from rllib_compat_guest.runtime import private_ray

DOORS = 5


class Doors(gym.Env):
    """Open three doors. Each opens once."""

    def __init__(self, config=None):
        self.action_space = gym.spaces.Discrete(DOORS)
        unit = gym.spaces.Box(0, 1, (DOORS,), np.float32)
        self.observation_space = gym.spaces.Dict({"action_mask": unit, "prizes": unit})

    def observe(self):
        return {"action_mask": self.shut.copy(), "prizes": self.prizes}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shut = np.ones(DOORS, np.float32)
        self.prizes = self.np_random.random(DOORS).astype(np.float32)
        return self.observe(), {}

    def step(self, action):
        if not self.shut[action]:
            raise ValueError(f"door {action} is open")
        self.shut[action] = 0
        return self.observe(), float(self.prizes[action]), self.shut.sum() <= 2, False, {}


class Masking(TorchModelV2, torch.nn.Module):
    def __init__(self, *arguments):
        TorchModelV2.__init__(self, *arguments)
        torch.nn.Module.__init__(self)
        self.layer = torch.nn.Linear(DOORS, DOORS + 1)

    def forward(self, input_dict, state, seq_lens):
        seen = input_dict["obs"]
        outputs = self.layer(seen["prizes"])
        self.value = outputs[:, -1]
        return outputs[:, :-1] - 1e9 * (1 - seen["action_mask"]), state

    def value_function(self):
        return self.value


class Throttle(gym.Env):
    def __init__(self, config=None):
        self.observation_space = gym.spaces.Box(-1, 1, (3,), np.float32)
        self.action_space = gym.spaces.Box(0, np.inf, (2,), np.float32)
        self.shown, self.received = [], []

    def observe(self):
        self.now = self.observation_space.sample()
        return self.now

    def reset(self, *, seed=None, options=None):
        return self.observe(), {}

    def step(self, action):
        self.shown.append(self.now)
        self.received.append(np.array(action))
        return self.observe(), 0.0, False, False, {}


register_env("doors", Doors)
register_env("throttle", Throttle)
ModelCatalog.register_custom_model("masking", Masking)


def small(env, **settings):
    config = PPOConfig().environment(env, disable_env_checking=True, **settings)
    config.framework("torch").rollouts(num_rollout_workers=0).debugging(seed=0)
    return config.training(train_batch_size=32, sgd_minibatch_size=32, num_sgd_iter=1)


def main(folder):
    doors = small("doors").training(model={"custom_model": "masking"}).build()
    doors.train()
    doors.save(str(folder / "doors"))
    config = small("throttle", normalize_actions=True, clip_actions=True)
    throttle = config.exploration(explore=False).build()
    throttle.save(str(folder / "throttle"))
    worker = throttle.workers.local_worker()
    worker.sample()
    np.savez(folder / "shown.npz", **{"default_policy/obs": worker.env.shown[:32]})
    np.save(folder / "received.npy", worker.env.received[:32])


if __name__ == "__main__":
    import masked  # The checkpoints are to name this module, not `__main__`.

    with private_ray():
        masked.main(Path(sys.argv[1]))
    os._exit(0)
