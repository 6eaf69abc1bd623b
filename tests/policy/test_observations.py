"""How the graph codes and filters an observation."""

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from compat.errors import RefusedError
from compat.model.policy_model import Coding, Inputs, Leaf, Normalization
from tests.policy.models import inputs_of, passing_on, vector

SPACES = [
    Discrete(4, start=-1),
    MultiDiscrete([[2, 3], [4, 1]], start=[[0, 1], [-2, 0]]),
    MultiBinary([2, 2]),
    Box(0, 1, ()),
    Box(0, 1, (3,), bool),
    Box(0, 255, (2, 2, 3), np.uint8),
    Box(-1, 1, (2,), np.float16),
    Tuple([Discrete(2), Discrete(3)]),
    Dict([("b", Tuple([Box(-1, 1, (2,), np.float64), Discrete(2)])), ("a", MultiBinary(2))]),
]


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_leaves_are_flattened_as_gymnasium_does_it(space):
    space.seed(0)
    observations = [space.sample() for _ in range(2)]
    expected = np.float32([spaces.flatten(space, it) for it in observations])
    policy = passing_on(space, spaces.flatdim(space))
    assert np.array_equal(policy.act(observations[0]), expected[0])
    assert np.array_equal(policy.act_batch(observations), expected)
    assert np.array_equal(policy.act_batch(tuple(observations)), expected)


def test_the_models_order_of_leaves_counts_and_not_the_spaces():
    space = Dict(a=vector(1), b=Discrete(5))
    inputs = Inputs((Leaf(("b",), space["b"], Coding.NUMBERS), inputs_of(space).leaves[0]))
    assert passing_on(space, 2, inputs=inputs).act({"a": [7], "b": 3}).tolist() == [3, 7]


@pytest.mark.parametrize(
    ("coding", "dtype"), [(Coding.ATARI_RAM, float), (Coding.WRAPPED_ATARI_RAM, np.uint8)]
)
def test_atari_ram(coding, dtype):
    space, ram = Box(0, 255, (256,), np.uint8), np.arange(256, dtype=np.uint8)
    policy = passing_on(space, 256, inputs=Inputs((Leaf((), space, coding),)))
    assert np.array_equal(policy.act(ram), (ram.astype(dtype) - 128) / 128)


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ({}, [-2.5, 1.75, 40]),
        ({"clip": 2}, [-2, 1.75, 2]),
        ({"rounded_to": (np.dtype(np.int32),)}, [-2, 1, 40]),
        ({"rounded_to": (np.dtype(np.uint8),)}, [254, 1, 40]),
    ],
)
def test_the_filter(more, expected):
    normalization = Normalization(np.array([5.0, 1, 0]), np.array([2, 4, 0.1]), **more)
    policy = passing_on(vector(3), 3, inputs=inputs_of(vector(3), normalization))
    assert policy.act([0, 8, 4]).tolist() == expected


def test_the_filter_sees_all_the_precision_that_the_env_gave():
    normalization = Normalization(np.array([1.0]), np.array([1e-9]))
    policy = passing_on(vector(1), 1, inputs=inputs_of(vector(1), normalization))
    assert policy.act(np.array([1 + 2e-9])) == pytest.approx(2)
    assert policy.act(np.float32([1 + 2e-9])) == 0


def test_fractions_in_a_box_of_integers_are_not_cut():
    assert passing_on(Box(0, 9, (2,), np.uint8), 2).act([0.5, 300]).tolist() == [0.5, 300]


def test_two_leaves_with_one_name_are_refused():
    with pytest.raises(RefusedError, match="both be named 'obs/a/b'"):
        passing_on(Dict({"a/b": vector(1), "a": Dict(b=vector(1))}), 2)
