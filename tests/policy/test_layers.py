"""Each kind of layer and head, against torch or NumPy."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box
from scipy.special import expit, softmax
from torch.nn import functional

from compat.model.network import (
    Activation,
    Atoms,
    BoundedHead,
    Branch,
    BranchedEncoder,
    Convolution,
    Dense,
    DirectHead,
    ImageEncoder,
    QHead,
    Trunk,
    VectorEncoder,
)
from compat.model.tensors import Tensor
from tests.policy.models import Weights, passing_on, vector

ACTIVATIONS = {
    Activation.LINEAR: lambda x: x,
    Activation.RELU: functional.relu,
    Activation.RELU6: functional.relu6,
    Activation.TANH: torch.tanh,
    Activation.ELU: functional.elu,
    Activation.SELU: functional.selu,
    Activation.SWISH: functional.silu,
    Activation.MISH: functional.mish,
    Activation.GELU: functional.gelu,
    Activation.SIGMOID: torch.sigmoid,
    Activation.HARD_SIGMOID: lambda x: (0.2 * x + 0.5).clamp(0, 1),
    Activation.SOFTPLUS: functional.softplus,
    Activation.SOFTSIGN: functional.softsign,
    Activation.LEAKY_RELU: functional.leaky_relu,
    Activation.STEEP_LEAKY_RELU: lambda x: functional.leaky_relu(x, 0.2),
}


@pytest.fixture
def make():
    return Weights()


def tensors(layer):
    return [None if it is None else torch.from_numpy(it.value) for it in (layer.weight, layer.bias)]


def linear(layer, x):
    return x @ layer.weight.value.T + layer.bias.value


def assert_gives(expected, x, **parts):
    expected = np.asarray(expected)
    policy = passing_on(Box(-999, 999, x.shape[1:]), expected.shape[1], **parts)
    np.testing.assert_allclose(policy.act_batch(x), expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("activation", Activation)
def test_activations(activation):
    x = np.float32([[-200, -30, -3, -1, -0.2, 0, 0.3, 1, 2.4, 7, 30, 200]])
    layer = Dense(Tensor(np.eye(12), ()), None, activation)
    assert_gives(ACTIVATIONS[activation](torch.from_numpy(x)), x, head=DirectHead((layer,)))


def test_a_layer_norm_between_dense_layers(make):
    first, last = make.dense(3, 8), make.dense(8, 2, bias=False)
    norm, x = make.norm(8, activation=Activation.RELU), make.tensor(5, 3).value
    hidden = functional.linear(torch.from_numpy(x), *tensors(first))
    hidden = functional.layer_norm(hidden, [8], *tensors(norm), norm.epsilon).relu()
    trunk = Trunk(VectorEncoder((first, norm, last)))
    assert_gives(functional.linear(hidden, *tensors(last)), x, trunk=trunk)


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(
    "padding", [(0, 0, 0, 0), (1, 0, 2, 1), (-1, 2, 1, -2), (0, -1, -2, 0), (2, 3, 1, 5)]
)
def test_a_convolution_and_its_layer_norm(make, padding, channels_last):
    layer = Convolution(make.tensor(4, 2, 3, 4), make.tensor(4), (2, 1), padding, Activation.TANH)
    top, left, bottom, right = padding
    x = make.tensor(3, 9, 8, 2).value * 10
    image = functional.pad(torch.from_numpy(x).permute(0, 3, 1, 2), (left, right, top, bottom))
    image = functional.conv2d(image, *tensors(layer), layer.stride).tanh()
    norm = make.norm(*image.shape[1:])
    image = functional.layer_norm(image, image.shape[1:], *tensors(norm), norm.epsilon)
    expected = (image.permute(0, 2, 3, 1) if channels_last else image).flatten(1)
    assert_gives(expected, x, trunk=Trunk(ImageEncoder((9, 8, 2), (layer, norm), channels_last)))


def test_branches_are_joined_in_their_own_order(make):
    dense, after, last = make.dense(2, 3), make.dense(12, 4), make.dense(8, 2)
    branches = (
        Branch(3, 15, ImageEncoder((2, 3, 2), (), False, (after,))),
        Branch(0, 2, VectorEncoder((dense,))),
        Branch(2, 3, VectorEncoder(())),
    )
    x = make.tensor(4, 15).value
    image = x[:, 3:].reshape(4, 2, 3, 2).transpose(0, 3, 1, 2).reshape(4, 12)
    joined = np.hstack([linear(after, image), linear(dense, x[:, :2]), x[:, 2:3]])
    assert_gives(linear(last, joined), x, trunk=Trunk(BranchedEncoder(branches, (last,))))


def test_free_log_stds_follow_the_means_and_only_they_are_limited():
    head = DirectHead((), Tensor(np.float32([-7, 0.5]), ()), log_std_limit=2)
    assert_gives([[5, -6, -2, 0.5], [1, 0, -2, 0.5]], np.float32([[5, -6], [1, 0]]), head=head)


def test_a_bounded_head(make):
    x, low, span = make.tensor(4, 2).value, np.array([-1, 3]), np.array([2, 5])
    assert_gives(low + span * expit(2 * x), x, head=BoundedHead((), low, span))


@pytest.mark.parametrize("value_outputs", [1, 3])
def test_a_dueling_head(make, value_outputs):
    advantage, value, x = make.dense(2, 3), make.dense(2, value_outputs), make.tensor(4, 2).value
    scores = linear(advantage, x)
    expected = linear(value, x) + scores - scores.mean(axis=1, keepdims=True)
    assert_gives(expected, x, head=QHead((advantage,), (value,)))


@pytest.mark.parametrize("mean_axis", [None, 1, 2])
def test_atoms(make, mean_axis):
    advantage, value, x = make.dense(2, 15), make.dense(2, 5), make.tensor(4, 2).value
    logits = linear(advantage, x).reshape(4, 3, 5)
    if mean_axis:
        logits = linear(value, x)[:, None] + logits - logits.mean(axis=mean_axis, keepdims=True)
    head = QHead((advantage,), mean_axis and (value,), Atoms(5, -2, 6), mean_axis == 2)
    assert_gives(softmax(logits, axis=2) @ [-2, 0, 2, 4, 6], x, head=head)


def test_an_empty_network_passes_its_input_on():
    assert passing_on(vector(2), 2).act([1, 2]).tolist() == [1, 2]
