"""An old config's `horizon`, and its default policy, with an env that is named later."""

import numpy as np
import pytest
from gymnasium import spaces
from ray import tune
from ray.rllib.env.multi_agent_env import MultiAgentEnv

import compat
from compat.envs.examples.batched import AllRowsVector
from tests.configs.envs import Steady
from tests.envs.test_with_env import train_once

pytestmark = pytest.mark.filterwarnings("ignore")

OLD = {"num_workers": 0, "train_batch_size": 40, "log_sys_usage": False, "horizon": 10}
OLD |= {"model": {"fcnet_hiddens": [4]}}
PPO = OLD | {"sgd_minibatch_size": 40, "num_sgd_iter": 1}
DQN = OLD | {"min_sample_timesteps_per_iteration": 40, "learning_starts": 20, "train_batch_size": 4}


class OldPair(MultiAgentEnv):
    """Two agents in the old convention, who see a Discrete space and are never done."""

    def __init__(self):
        self.observation_space, self.action_space = spaces.Discrete(3), spaces.Discrete(2)

    def reset(self):
        return {0: 1, 1: 2}

    def step(self, actions):
        return {0: 1, 1: 2}, {0: 1.0, 1: 1.0}, {"__all__": False}, {}


class Turns(MultiAgentEnv):
    """Two agents who take turns for ever. A move pays 1."""

    def __init__(self, config=None):
        super().__init__()
        self.agents = self.possible_agents = ["a", "b"]
        self.observation_spaces = dict.fromkeys(self.agents, spaces.Box(0, 1, (1,)))
        self.action_spaces = dict.fromkeys(self.agents, spaces.Discrete(2))

    def reset(self, *, seed=None, options=None):
        return {"a": np.zeros(1, np.float32)}, {}

    def step(self, actions):
        (mover,) = actions
        seen = {"b" if mover == "a" else "a": np.zeros(1, np.float32)}
        return seen, {mover: 1.0}, {"__all__": False}, {"__all__": False}, {}


class OneSpace(Turns):
    """It declares one space for all agents, which only the old API takes."""

    def __init__(self, config=None):
        super().__init__()
        self.observation_space, self.action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)
        self.observation_spaces = self.action_spaces = None


def converted(old, algorithm="PPO", **options):
    return compat.convert_config(old, algorithm=algorithm, from_ray="2.2.0", **options).config


def registered(creator):
    tune.register_env("several-agents", creator)
    return "several-agents"


def first_end(env):
    """The length of an episode, and its two flags."""
    env.reset()
    for length in range(1, 100):
        *_, terminated, truncated, _ = env.step(0)
        if terminated or truncated:
            return length, terminated, truncated
    return None


@pytest.mark.parametrize("name", ["endless", "CartPole-v1", Steady])
def test_with_env_keeps_the_horizon_in_training_and_in_evaluation(name):
    config = converted(PPO | {"env": name, "evaluation_config": {"horizon": 20}})
    config = compat.with_env(config, Steady)
    assert first_end(config.env({})) == (10, False, True)
    assert first_end(config.get_evaluation_config_object().env({})) == (20, False, True)
    assert first_end(compat.with_env(config, Steady).env({})) == (10, False, True)


def test_with_env_keeps_no_done_at_end():
    config = converted(PPO | {"env": "endless", "no_done_at_end": True})
    assert first_end(compat.with_env(config, Steady).env({"length": 4})) == (4, False, True)


def test_a_horizon_is_not_dropped_in_silence_for_a_batched_env():
    with pytest.raises(compat.CompatError, match="--drop horizon"):
        compat.with_env(converted(PPO | {"env": "endless"}), AllRowsVector)


@pytest.mark.parametrize(
    ("make_config", "total"),
    [
        (lambda: converted(PPO, env=OldPair), 20),
        (lambda: converted(PPO, env=OldPair, api="old"), 20),
        (lambda: converted(PPO | {"env": OneSpace}), 10),
        (lambda: compat.with_env(converted(DQN | {"env": "pair"}, "DQN"), OldPair), 20),
        (lambda: converted(PPO, env=Turns), 10),
        (lambda: converted(PPO | {"env": registered(lambda _: Turns())}), 10),
    ],
    ids=["new", "old", "one space", "with_env and DQN", "turns", "registered"],
)
def test_several_agents_train_within_the_horizon(local_ray, make_config, total):
    result = train_once(make_config().build_algo())
    assert (result["episode_len_mean"], result["episode_return_mean"]) == (10, total)


def test_the_env_tells_whether_agents_share_the_default_policy():
    def conversion(env, **more):
        return compat.convert_config({"env": env, **more}, algorithm="PPO", from_ray="2.9.3")

    only_default = {"policies": {"default_policy": (None, None, None, {"lr": 0.5})}}
    config = conversion(Turns, **only_default, policies_to_train=["default_policy"]).config
    assert list(config.policies) == config.policies_to_train == ["shared_policy"]
    assert config.get_config_for_module("shared_policy").lr == 0.5
    assert not conversion(Steady).config.is_multi_agent
    assert conversion(lambda _: OldPair()).api == "old"  # It does not list its agents.
    assert any("has one agent" in line for line in conversion("unregistered").assumed)
