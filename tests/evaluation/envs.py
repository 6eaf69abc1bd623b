"""CartPole in each convention, and envs with faults. Tests name them with --env."""

import gymnasium
import numpy as np


def cartpole():
    return gymnasium.make("CartPole-v1")


class OldGym:
    def __init__(self):
        self.inner, self.next_seed = cartpole(), None
        self.observation_space = self.inner.observation_space
        self.action_space = self.inner.action_space

    def seed(self, seed):
        self.next_seed = seed

    def reset(self):
        seed, self.next_seed = self.next_seed, None
        return self.inner.reset(seed=seed)[0]

    def step(self, action):
        observation, reward, terminated, truncated, _ = self.inner.step(action)
        return observation, reward, terminated or truncated, {}


def three_rows():
    return gymnasium.vector.SyncVectorEnv([cartpole] * 3)


def three_rows_that_reset_at_once():
    mode = gymnasium.vector.AutoresetMode.SAME_STEP
    return gymnasium.vector.SyncVectorEnv([cartpole] * 3, autoreset_mode=mode)


class TwoPoles:
    """An old multi-agent env. Agent `b` has the next seed's episode, and each ends by itself."""

    def __init__(self):
        self.poles = {"a": OldGym(), "b": OldGym()}
        self.observation_space = self.poles["a"].observation_space
        self.action_space = self.poles["a"].action_space

    def seed(self, seed):
        for offset, pole in enumerate(self.poles.values()):
            pole.seed(seed + offset)

    def reset(self):
        self.playing = set(self.poles)
        return {name: pole.reset() for name, pole in self.poles.items()}

    def step(self, actions):
        assert set(actions) == self.playing
        steps = {name: self.poles[name].step(action) for name, action in actions.items()}
        seen, rewards, dones, infos = ({n: s[i] for n, s in steps.items()} for i in range(4))
        self.playing -= {name for name, done in dones.items() if done}
        return seen, rewards, dones | {"__all__": not self.playing}, infos


class Faulty(gymnasium.Wrapper):
    """It has its fault with the seed 3 alone, so that a trial run does not find it."""

    def __init__(self, config):
        super().__init__(cartpole())
        self.fault = config["fault"]

    def reset(self, *, seed=None, options=None):
        self.is_due = seed == 3
        print("chatter")
        return super().reset(seed=seed)

    def step(self, action):
        observation, reward, *rest = super().step(action)
        if self.is_due and self.fault == "raises":
            raise KeyError("no such pole")
        return observation, np.nan if self.is_due else reward, *rest


def swapped(agent_id):
    return "rival" if agent_id == "left" else "learner"
