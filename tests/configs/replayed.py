"""What a DQN's buffer gives for episodes whose every n-step return is known.

This uses plain Ray alone, so that it also runs in the stack of an earlier target.
"""

import gymnasium
import numpy as np
from ray.rllib.env.multi_agent_env import MultiAgentEnv

LENGTH = 5
#: By the step that a sample starts at: its return, the step that it leads to, the number of steps
#: that it spans, and whether it ends the episode. Step t pays t + 1, and gamma is a half.
THREE_STEP = {
    0: (2.75, 3, 3, False),
    1: (4.5, 4, 3, False),
    2: (6.25, 5, 3, True),
    3: (6.5, 5, 2, True),
    4: (5.0, 5, 1, True),
}


class Counting(gymnasium.Env):
    """Shows the number of its step."""

    observation_space = gymnasium.spaces.Box(0, LENGTH, (1,), np.float32)
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, config=None):
        self.steps = 0

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        seen = np.full(1, self.steps, np.float32)
        return seen, float(self.steps), self.steps == LENGTH, False, {}


class CountingPair(MultiAgentEnv):
    def __init__(self, config=None):
        super().__init__()
        self.agents = self.possible_agents = ["a", "b"]
        self.observation_spaces = dict.fromkeys(self.agents, Counting.observation_space)
        self.action_spaces = dict.fromkeys(self.agents, Counting.action_space)
        self.inner = Counting()

    def reset(self, *, seed=None, options=None):
        return dict.fromkeys(self.agents, self.inner.reset()[0]), {}

    def step(self, actions):
        *outcome, _ = self.inner.step(0)
        seen, paid, ended, cut = (dict.fromkeys(self.agents, each) for each in outcome)
        return seen, paid, ended | {"__all__": ended["a"]}, cut | {"__all__": False}, {}


def by_name(agent_id, *args, **kwargs):
    return agent_id


def old_config(prioritized, multi_agent):
    """A config of Ray 1.13, with a buffer so small that it drops episodes."""
    old = {
        "env": CountingPair if multi_agent else Counting,
        "num_workers": 0,
        "n_step": 3,
        "gamma": 0.5,
        "prioritized_replay": prioritized,
        "buffer_size": 32,
        "learning_starts": 10,
        "train_batch_size": 4,
        "rollout_fragment_length": LENGTH,
        "timesteps_per_iteration": 60,
        "min_time_s_per_iteration": 0,
    }
    if multi_agent:
        old["multiagent"] = {"policies": {"a", "b"}, "policy_mapping_fn": by_name}
    return old


def replayed(algorithm):
    """Train once. Return each distinct sample, as its first step and then as in `THREE_STEP`."""
    algorithm.train()
    drawn = algorithm.local_replay_buffer.sample(
        num_items=500, n_step=3, gamma=0.5, beta=0.4, batch_length_T=0, sample_episodes=True
    )
    found = {
        (
            int(it.get_observations(0)[0]),
            float(it.get_rewards(0)),
            int(it.get_observations(-1)[0]),
            int(it.get_extra_model_outputs("n_step", 0)),
            bool(it.is_terminated),
        )
        for it in drawn
    }
    return [list(each) for each in sorted(found)]


EXPECTED = [[step, *sample] for step, sample in THREE_STEP.items()]
