"""What `act` takes as an observation, and what it refuses."""

from collections import OrderedDict

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

import compat
from compat.errors import InputError
from compat.policy.observation_check import checked

NESTED = Dict(a=Box(-1, 1, (2,)), b=Tuple([Discrete(3, start=1), MultiDiscrete([2, 4])]))


@pytest.mark.parametrize(
    ("space", "observation", "why"),
    [
        (Box(-1, 1, (4,)), np.zeros((1, 4)), r"shape \(1, 4\), not \(4,\)"),
        (Box(-1, 1, (4,)), 0.0, r"shape \(\)"),
        (Box(-1, 1, (2,)), [0, [1]], "does not make an array"),
        (Box(-1, 1, (2,)), ["0", "1"], "not all numbers"),
        (Box(-1, 1, (2,)), [0, np.nan], "NaN"),
        (Discrete(4), 4, "from 0 to 3"),
        (Discrete(4), -1, "from 0 to 3"),
        (Discrete(4), 1.5, "must be whole"),
        (Discrete(4), [1], "shape"),
        (MultiBinary(2), [0, 2], "from 0 to 1"),
        (NESTED, {"a": [0, 0]}, "lacks the key 'b'"),
        (NESTED, {"a": [0, 0], "b": (1, [0, 0]), "c": 0}, "unknown key 'c'"),
        (NESTED, {"a": [0, 0], "b": (1,)}, r"\['b'\] has 1 parts, not 2"),
        (NESTED, {"a": [0, 0], "b": (0, [0, 0])}, r"\['b'\]\[0\] is 0.*from 1 to 3"),
        (NESTED, {"a": [0, 0], "b": (1, [2, 0])}, r"\['b'\]\[1\] is \[2, 0\]"),
        (NESTED, np.zeros(11), "not a dict"),
    ],
)
def test_what_is_not_of_the_space_is_refused(space, observation, why):
    with pytest.raises(InputError, match=f"Expected an observation from .*{why}"):
        checked(observation, space)


def test_lists_become_the_spaces_values_and_an_ordered_dict_keeps_its_order():
    found = checked(OrderedDict(b=[3, [1, 3]], a=[0, 0.5]), NESTED)
    assert found in NESTED
    assert isinstance(found, OrderedDict) and list(found) == ["b", "a"]


@pytest.mark.parametrize("name", ["2.9.3/ppo-lstm", "2.9.3/ppo-attention-tune"])
def test_a_refused_step_leaves_the_recurrent_state_alone(checkpoints, name):
    steady, upset = (compat.load_policy(checkpoints / f"ray-{name}") for _ in range(2))
    space, draw = steady.observation_space, np.random.default_rng(0)
    for _ in range(60):
        observation = draw.uniform(np.maximum(space.low, -1), np.minimum(space.high, 1))
        with pytest.raises(InputError):
            upset.act(observation[1:])
        with pytest.raises(InputError, match="reward"):
            upset.act(observation, np.nan)
        assert np.allclose(upset.act(observation.tolist()), steady.act(observation), atol=1e-5)
