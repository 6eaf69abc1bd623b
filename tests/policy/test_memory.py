"""Recurrent networks: against torch and NumPy, and their state in batches."""

import copy
import pickle

import numpy as np
import pytest
import torch
from gymnasium.vector.utils import concatenate, create_empty_array
from scipy.special import expit, softmax

from compat.errors import InputError
from compat.model.network import Activation, History, LayerNorm, Lstm, Trunk, VectorEncoder
from compat.policy import OnnxPolicy
from tests.policy.models import Weights, passing_on, recurrent_model, vector

each_kind = pytest.mark.parametrize("kind", ["lstm", "attention"])


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)


def through(layers, x):
    for layer in layers:
        if isinstance(layer, LayerNorm):
            centred = x - x.mean(-1, keepdims=True)
            x = centred / np.sqrt(x.var(-1, keepdims=True) + layer.epsilon) * layer.weight.value
        else:
            x = x @ layer.weight.value.T
        x = x + (layer.bias.value if layer.bias else 0)
        x = {"linear": x, "relu": np.maximum(x, 0), "tanh": np.tanh(x)}[layer.activation]
    return x


def lstm_reference(lstm, sequence):
    reference = torch.nn.LSTM(sequence.shape[1], lstm.hidden_weight.value.shape[1])
    own = lstm.input_weight, lstm.hidden_weight, lstm.input_bias, lstm.hidden_bias
    with torch.no_grad():
        for parameter, tensor in zip(reference.parameters(), own, strict=True):
            parameter.copy_(torch.from_numpy(tensor.value))
        return reference(torch.tensor(sequence, dtype=torch.float32))[0][-1].numpy()


def gated(gate, h, x):
    r = expit(x @ gate.w_r.value + h @ gate.u_r.value)
    z = expit(x @ gate.w_z.value + h @ gate.u_z.value - gate.bias_z.value)
    return (1 - z) * h + z * np.tanh(x @ gate.w_h.value + (h * r) @ gate.u_h.value)


def attention_reference(attention, sequence):
    """The whole episode again, a unit and a head at a time."""
    x, steps = through([attention.embedding], sequence), len(attention.positions)
    for unit in attention.units:
        padded, attended = np.vstack([np.zeros((steps - 1, x.shape[1])), x]), []
        heads, size = unit.content_bias.value.shape
        places = through([unit.position], attention.positions).reshape(steps, heads, size)
        for time in range(len(x)):
            qkv = through([unit.norm, unit.qkv], padded[time : time + steps])
            q, k, v = (it.reshape(steps, heads, size) for it in np.split(qkv, 3, axis=1))
            scores = np.einsum("hd,jhd->hj", q[-1] + unit.content_bias.value, k)
            scores += np.einsum("hd,jhd->hj", q[-1] + unit.position_bias.value, places)
            attended.append(np.einsum("hj,jhd->hd", softmax(scores / size**0.5, axis=1), v).ravel())
        x = gated(unit.attention_gate, x, through([unit.output], np.array(attended)))
        x = gated(unit.feed_forward_gate, x, through(unit.feed_forward, x))
    return x[-1]


def features(trunk, rows, histories):
    sequence = np.hstack([through(trunk.encoder.layers, np.array(rows)), histories])
    reference = lstm_reference if isinstance(trunk.memory, Lstm) else attention_reference
    return reference(trunk.memory, sequence)


def samples(policy, count):
    policy.observation_space.seed(0)
    return [policy.observation_space.sample() for _ in range(count)]


@each_kind
@pytest.mark.parametrize(
    "history", [History(), History(1, 1), History(2, 3), History(2, 0, one_hot=False)]
)
def test_an_episode_with_its_history(kind, history):
    model = recurrent_model(kind, history)
    policy, network = OnnxPolicy.of(model, "test"), model.network
    rows, histories, actions, rewards = [], [], [(0, np.zeros(2))] * 2, [0.0] * 3
    for time, observation in enumerate(samples(policy, 6)):
        reward = 0.3 * time + 1
        rewards.append(reward if time else 0)  # The first is of an earlier episode.
        choice, counts = observation["extra"]
        rows.append([*observation["position"], *np.eye(3)[choice - 1], *counts])
        past = []
        for gear, push in actions[len(actions) - history.actions :]:
            past += [*(np.eye(3)[gear] if history.one_hot else [gear]), *push]
        histories.append(past + rewards[len(rewards) - history.rewards :])
        expected = through(network.head.layers, features(network.trunk, rows, histories))
        value = through(network.value.layers, features(network.value.trunk, rows, histories))

        outputs = policy.outputs(observation, reward)
        assert_close(outputs.dist_inputs, expected)
        assert_close(outputs["values"], value[0])
        action = policy.act(observation, reward)
        assert action in policy.action_space
        assert action["gear"] == expected[:3].argmax()
        assert_close(action["push"], np.clip(1 + 3 * expected[3:5], -2, 4))
        actions.append((action["gear"], expected[3:5]))


def test_an_lstm_with_hard_sigmoid_gates():
    make = Weights()
    lstm = make.lstm(2, 3, History(), gate_activation=Activation.HARD_SIGMOID)
    policy = passing_on(vector(2), 3, Trunk(VectorEncoder(()), lstm))
    h = c = np.zeros(3)
    for x in make.tensor(4, 2).value * 4:
        gates = lstm.input_weight.value @ x + lstm.hidden_weight.value @ h
        gates = (gates + lstm.input_bias.value + lstm.hidden_bias.value).reshape(4, 3)
        admit, keep, _, emit = np.clip(0.2 * gates + 0.5, 0, 1)
        c = keep * c + admit * np.tanh(gates[2])
        h = emit * np.tanh(c)
        assert_close(policy.act(x), h)


def test_attention_that_remembers_nothing():
    attention = Weights().attention(2, 6, History(), remembered=0)
    policy = passing_on(vector(2), 6, Trunk(VectorEncoder(()), attention))
    assert_close(policy.act([1, 2]), attention_reference(attention, np.array([[1.0, 2]])))


def test_the_network_sees_the_sampled_action_as_its_previous_one():
    model = recurrent_model("lstm", History(actions=1))
    policy = OnnxPolicy.of(model, "test")
    observation = {"position": [1, 2], "extra": (1, [0, 3])}
    greedy = copy.deepcopy(policy).act(observation)
    policy.seed(0)
    for _ in range(100):
        policy.reset()
        sampled = policy.act(observation, explore=True)
        is_clipped = np.isin(sampled["push"], [-2, 4]).any()
        if sampled["gear"] != greedy["gear"] and not is_clipped:
            break
    else:
        pytest.fail("Each sample had the greedy gear, or was hidden by clipping.")
    histories = [[1, 0, 0, 0, 0], [*np.eye(3)[sampled["gear"]], *(sampled["push"] - 1) / 3]]
    hidden = features(model.network.trunk, [[1, 2, 1, 0, 0, 0, 3]] * 2, histories)
    assert_close(
        policy.outputs(observation).dist_inputs, through(model.network.head.layers, hidden)
    )


@each_kind
@pytest.mark.parametrize("rows", [[1], np.array([False, True, False]), -2])
def test_each_row_of_a_batch_has_its_own_episode(kind, rows):
    together = OnnxPolicy.of(recurrent_model(kind), "test")
    alone, space = [copy.deepcopy(together) for _ in range(3)], together.observation_space
    observations = samples(together, 18)
    for time in range(6):
        if time == 3:
            together.reset(rows)
            alone[1].reset()
        listed, rewards = observations[3 * time : 3 * time + 3], [time, -1, 0.5]
        batched = concatenate(space, listed, create_empty_array(space, 3))
        actions = together.act_batch(batched if time % 2 else listed, rewards)
        for row, policy in enumerate(alone):
            expected = policy.act(listed[row], rewards[row])
            assert actions["gear"][row] == expected["gear"]
            assert_close(actions["push"][row], expected["push"])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda policy, batch: policy.act_batch(batch[:2]), "batch of 3, but got a batch of 2"),
        (lambda policy, batch: policy.act(batch[0]), "call reset"),
        (lambda policy, batch: policy.outputs(batch[0]), "call reset"),
        (lambda policy, batch: policy.act_batch(batch, [1, 2]), "3 finite rewards"),
        (lambda policy, batch: policy.act_batch(batch, [1, 2, np.inf]), "infinity"),
        (lambda policy, batch: policy.act_batch([*batch[:2], {}]), "row 2 lacks the key"),
        (lambda policy, batch: policy.reset([0, 3]), "rows from 0 to 2"),
        (lambda policy, batch: policy.reset([True, False]), "mask for 3 rows"),
        (lambda policy, batch: policy.reset([0.5]), "indices or as a boolean mask"),
        (lambda policy, batch: policy.seed(-1), "seed"),
    ],
)
def test_a_mistake_is_explained_and_leaves_the_state_alone(mistake, message):
    upset = OnnxPolicy.of(recurrent_model(), "test")
    batch = samples(upset, 3)
    upset.act_batch(batch)
    steady = pickle.loads(pickle.dumps(upset))
    with pytest.raises(InputError, match=message):
        mistake(upset, batch)
    upset.reset([])
    assert np.array_equal(upset.act_batch(batch)["push"], steady.act_batch(batch)["push"])
    upset.reset()
    assert len(upset.act_batch(batch[:2])["gear"]) == 2
