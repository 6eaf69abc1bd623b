"""A user's envs and connectors, for the tests of contradictions."""

import gymnasium as gym
from gymnasium.envs.classic_control import PendulumEnv
from ray.rllib.connectors.connector_v2 import ConnectorV2


class StrongerPendulum(PendulumEnv):
    def __init__(self, config=None):
        super().__init__()
        self.action_space = gym.spaces.Box(-5, 5, (1,))


class AddNothing(ConnectorV2):
    def __call__(self, *, batch, **kwargs):
        return batch


def add_nothing(env=None, spaces=None, device=None):
    return AddNothing()
