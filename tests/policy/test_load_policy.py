"""`load_policy`, as users meet it. tests/matrix holds it to every fixture's probe."""

import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest

import compat
from compat.errors import InputError


def test_an_agent_of_2020_still_balances(checkpoints):
    policy, env = (
        compat.load_policy(checkpoints / "ray-0.8.7" / "ppo-cartpole"),
        gym.make("CartPole-v1"),
    )
    observation, _ = env.reset(seed=0)
    for _ in range(150):
        observation, _, terminated, _, _ = env.step(policy.act(observation))
        assert not terminated


@pytest.mark.parametrize("name", ["ppo-pendulum-filter", "ppo-pendulum-filter-oldapi"])
def test_acting_does_not_update_the_filter(checkpoints, name):
    policy = compat.load_policy(checkpoints / "ray-2.55.1" / name)
    observation = np.array([0.6, 0.8, 1.0], np.float32)
    first = policy.act(observation)
    for _ in range(50):
        policy.act(np.array([-1.0, 0.0, -8.0], np.float32))
    assert np.array_equal(policy.act(observation), first)


def test_several_policies_need_an_id_and_no_mapping_function(checkpoints):
    path = checkpoints / "ray-1.13.0" / "dqn-multiagent"
    with pytest.raises(InputError, match="learner, rival"):
        compat.load_policy(path)
    policy = compat.load_policy(path, "rival")
    assert policy.act(policy.observation_space.sample()) in policy.action_space


def test_a_wrong_observation_gets_a_clear_error(checkpoints):
    policy = compat.load_policy(checkpoints / "ray-2.4.0" / "ppo-cartpole")
    with pytest.raises(InputError, match="Expected an observation from Box"):
        policy.act(np.zeros(7, np.float32))


def test_it_starts_no_ray_and_imports_no_tensorflow(checkpoints):
    code = (
        "import sys, compat, ray\n"
        "for path in sys.argv[1:]:\n"
        "    policy = compat.load_policy(path)\n"
        "    policy.act(policy.observation_space.sample())\n"
        "assert not ray.is_initialized() and 'tensorflow' not in sys.modules"
    )
    paths = [checkpoints / "ray-1.13.0" / it for it in ("ppo-frozenlake-tf", "sac-pendulum")]
    subprocess.run([sys.executable, "-c", code, *paths], check=True)


def test_a_public_checkpoint_acts_without_its_env(samples):
    policy = compat.load_policy(samples / "checkpoints" / "new-api-missing-env")
    assert policy.observation_space.shape == (11,)
    assert policy.act(np.zeros(11, np.float32)) in policy.action_space


def test_a_module_alone_acts_and_says_that_it_may_lack_a_filter(checkpoints):
    policy = compat.load_policy(checkpoints.parent / "tests/reading/kinds/ray-2.61.0.zip/module")
    assert policy.act(np.zeros(4, np.float32)) in policy.action_space
    assert any("filter" in line for line in policy.assumed)
