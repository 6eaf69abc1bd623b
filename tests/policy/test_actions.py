"""Greedy and sampled actions, against Ray's own distributions and output steps."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple
from ray.rllib.models.torch import torch_action_dist as rays
from ray.rllib.utils.spaces.space_utils import clip_action, unsquash_action
from scipy.stats import ks_2samp

from compat.errors import RefusedError
from compat.model.policy_model import (
    ActionPart,
    Beta,
    Categorical,
    Deterministic,
    Gaussian,
    OutputStep,
    SquashedGaussian,
)
from compat.policy import Policy
from tests.policy.models import choosing, vector

#: Ours, its action space, Ray's class with its arguments, and the inputs.
DISTRIBUTIONS = {
    "categorical": (Categorical((3,)), Discrete(3), rays.TorchCategorical, {}, [0.5, 1.5, -1]),
    "multi-categorical": (
        Categorical((2, 3)),
        MultiDiscrete([2, 3]),
        rays.TorchMultiCategorical,
        {"input_lens": [2, 3]},
        [1, 0, -1, 0.3, 0.8],
    ),
    "gaussian": (Gaussian(2), vector(2), rays.TorchDiagGaussian, {}, [1, -2, -1, 0.5]),
    "squashed": (
        SquashedGaussian(2, (-20, 2)),
        vector(2),
        rays.TorchSquashedGaussian,
        {},
        [0.4, -1, -0.5, 3],
    ),
    "beta": (Beta(2), vector(2), rays.TorchBeta, {}, [2, -1, -3, 4]),
    "beta at its limit": (Beta(1), vector(1), rays.TorchBeta, {}, [40, 9]),
    "deterministic": (Deterministic(2), vector(2), rays.TorchDeterministic, {}, [0.3, -4]),
}


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_actions_are_distributed_as_rays(name):
    distribution, space, ray_class, arguments, inputs = DISTRIBUTIONS[name]
    policy = choosing(len(inputs), space, ActionPart((), space, distribution))
    batch = np.tile(np.float32(inputs), (20_000, 1))
    reference = ray_class(torch.from_numpy(batch), None, **arguments)
    np.testing.assert_allclose(policy.act(inputs), reference.deterministic_sample()[0], atol=1e-6)

    policy.seed(0)
    torch.manual_seed(0)
    ours, theirs = policy.act_batch(batch, explore=True), reference.sample().numpy()
    assert ours.shape == theirs.shape and ours.dtype == space.dtype
    # Rounded, since tanh saturates at another float. A sum shows if the columns are independent.
    ours, theirs = (it.reshape(len(batch), -1).astype(float) for it in (ours, theirs))
    for mine, other in zip([*ours.T, ours.sum(1)], [*theirs.T, theirs.sum(1)], strict=True):
        assert ks_2samp(mine.round(4), other.round(4), method="asymp").statistic < 0.02


def test_a_mean_that_is_not_squashed_still_has_squashed_samples():
    part = ActionPart((), vector(1), SquashedGaussian(1, (-20, 2), squashes_mean=False))
    policy = choosing(2, part.space, part)
    assert policy.act([2, -20]) == 2
    assert policy.act([2, -20], explore=True) == pytest.approx(np.tanh(2))


def test_a_seed_fixes_the_samples():
    policy = choosing(2, vector(1), ActionPart((), vector(1), Gaussian(1)))

    def drawn(seed):
        policy.seed(seed)
        return [policy.act([0, 0], explore=True).item() for _ in range(3)]

    assert drawn(1) == drawn(1) != drawn(2)
    assert len(set(drawn(1))) == 3


@pytest.mark.parametrize("explore", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("step", "reference"), [(OutputStep.UNSQUASH, unsquash_action), (OutputStep.CLIP, clip_action)]
)
def test_output_steps_are_rays(step, reference, dtype, explore):
    space = Box(dtype([[-0.1, 0], [2, -300]]), dtype([[0.1, 1], [5, 300]]), dtype=dtype)
    policy = choosing(4, space, ActionPart((), space, Deterministic(4), (step,)))
    for raw in np.float32([[-3, 3, 0.5, 1e-4], [0.05, 0.5, 4, -0.7]]):
        action = policy.act(raw, explore=explore)
        assert action in space and action.dtype == dtype
        np.testing.assert_allclose(action, reference(raw.reshape(2, 2), space), rtol=1e-6)


@pytest.mark.parametrize("explore", [False, True])
def test_nested_actions_are_of_their_space(explore):
    counts, level = Box(3, 5, (2,), np.int32), Box(0, 1, ())
    space = Tuple([Dict(level=level, counts=counts), MultiDiscrete([2], np.int8), Discrete(2)])
    policy = choosing(
        11,
        space,
        ActionPart((2,), space[2], Categorical((2,))),
        ActionPart((0, "counts"), counts, Categorical((3, 3)), (OutputStep.ADD_LOW,)),
        ActionPart((0, "level"), level, Deterministic(1), (OutputStep.CLIP,)),
        ActionPart((1,), space[1], Categorical((2,))),
    )
    inputs = [0, 99, 0, 0, 99, 99, 0, 0, 7, 99, 0]
    action = policy.act(inputs, explore=explore)
    assert action in space
    np.testing.assert_equal(action, ({"counts": [5, 3], "level": 1}, [0], 1))
    batch = policy.act_batch([inputs] * 2, explore=explore)
    np.testing.assert_equal(batch, ({"counts": [[5, 3]] * 2, "level": [1, 1]}, [[0]] * 2, [1, 1]))


def test_outputs_have_no_value_without_a_value_function():
    outputs = choosing(2, Discrete(2), ActionPart((), Discrete(2), Categorical((2,)))).outputs(
        [1, 2]
    )
    assert outputs["dist_inputs"].tolist() == [1, 2]
    assert outputs.values is None and "values" not in outputs


def test_a_policy_that_only_acts_refuses_the_rest_by_name():
    class Constant(Policy):
        def _act(self, observation, reward):
            return 1

        def _reset(self):
            pass

    policy = Constant("own", Discrete(2), Discrete(2))
    calls = {
        "explore=True": lambda: policy.act(0, explore=True),
        "act_batch": lambda: policy.act_batch([0]),
        "outputs": lambda: policy.outputs(0),
        r"reset\(rows\)": lambda: policy.reset([0]),
    }
    for feature, call in calls.items():
        with pytest.raises(RefusedError, match=f"{feature} is not available for the policy 'own'"):
            call()
