"""`explore=True` on real checkpoints, against what the installed Ray draws from the same ones."""

import numpy as np
import pytest
import torch
from ray.rllib.core.rl_module.rl_module import RLModule
from ray.rllib.policy.policy import Policy
from ray.rllib.utils.spaces.space_utils import unsquash_action
from scipy.stats import ks_2samp

import compat
from compat.fixtures import Fixture
from compat.stacks import current_stack

DRAWS = 20_000


def through_a_module(checkpoint, observations):
    module = RLModule.from_checkpoint(checkpoint / "learner_group/learner/rl_module/default_policy")
    outputs = module.forward_exploration({"obs": torch.from_numpy(observations)})
    distribution = module.get_exploration_action_dist_cls()
    return distribution.from_logits(outputs["action_dist_inputs"]).sample().numpy()


def through_a_policy(checkpoint, observations):
    policy = Policy.from_checkpoint(str(checkpoint / "policies/default_policy"))
    # Past the first steps, in which SAC acts at random.
    return policy.compute_actions(observations, explore=True, timestep=10**6)[0]


@pytest.mark.parametrize(
    ("name", "sampled_by_ray"),
    [
        ("ppo-cartpole", through_a_module),
        ("sac-pendulum", through_a_module),
        ("ppo-cartpole-oldapi", through_a_policy),
        ("sac-pendulum-oldapi", through_a_policy),
    ],
)
def test_samples_are_distributed_as_rays(checkpoints, tmp_path, name, sampled_by_ray):
    checkpoint = Fixture.open(checkpoints / current_stack().name / name).unpack(tmp_path)
    policy = compat.load_policy(checkpoint)
    observations = np.full((DRAWS, *policy.observation_space.shape), 0.02, np.float32)
    policy.seed(0)
    torch.manual_seed(0)
    with torch.no_grad():
        rays = unsquash_action(sampled_by_ray(checkpoint, observations), policy.action_space)

    def distance(actions):
        return ks_2samp(actions.ravel(), rays.ravel(), method="asymp").statistic

    assert distance(policy.act_batch(observations, explore=True)) < 0.02
    assert distance(policy.act_batch(observations)) > 0.05, "the greedy action would pass too"
