"""The first EnvRunner, in Ray 2.9: `python first_runner.py FOLDER`.

It saves an agent whose config asks for unsquashing, and what its env was shown and sent.
"""

import os
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

from rllib_compat_guest.runtime import private_ray

STEPS = []


class Lever(gym.Env):
    observation_space = gym.spaces.Box(-1, 1, (3,), np.float32)
    action_space = gym.spaces.Box(3, 4, (2,), np.float32)

    def __init__(self, config=None):
        self.now = self.observation_space.sample()

    def reset(self, *, seed=None, options=None):
        return self.now, {}

    def step(self, action):
        STEPS.append((self.now, np.array(action)))
        self.now = self.observation_space.sample()
        return self.now, 0.0, False, False, {}


def main(folder):
    config = PPOConfig().environment(Lever, normalize_actions=True, disable_env_checking=True)
    config.framework("torch").experimental(_enable_new_api_stack=True)
    algorithm = config.rollouts(num_rollout_workers=0, env_runner_cls=SingleAgentEnvRunner).build()
    runner = algorithm.workers.local_worker()
    for module in (runner.module, algorithm.learner_group._learner.module["default_policy"]):
        *_, bias = module.pi.parameters()
        bias.data[2:] = -20  # This runner draws its actions even when it does not explore.
    algorithm.save(str(folder / "lever"))
    runner.sample(num_timesteps=32, explore=False)
    np.savez(folder / "steps.npz", shown=[it[0] for it in STEPS], received=[it[1] for it in STEPS])


if __name__ == "__main__":
    import first_runner  # The checkpoint is to name this module, not `__main__`.

    with private_ray():
        first_runner.main(Path(sys.argv[1]))
    os._exit(0)
