"""The old API's two wrappers around a network: the LSTM, and GTrXL's attention."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from gymnasium import spaces

from compat.model.decoding.actions import decode_actions
from compat.model.decoding.encoders import Model
from compat.model.decoding.layers import dense_stack, norm_epsilon
from compat.model.errors import MissingFactsError, Need
from compat.model.facts import Facts
from compat.model.network import (
    Activation,
    Attention,
    AttentionUnit,
    Dense,
    Encoder,
    Gate,
    History,
    LayerNorm,
    Lstm,
    Memory,
)
from compat.model.settings import Origin
from compat.model.shapes import encoder_width, history_width
from compat.model.tensors import Tensor
from compat.releases.quirks import Quirk

_GATE = ("w_r", "w_z", "w_h", "u_r", "u_z", "u_h", "bias_z")


def decode_memory(model: Model, encoder: Encoder) -> Memory | None:
    if model.has("lstm.weight_ih_l0"):
        return _lstm(model, encoder)
    return _attention(model, encoder) if model.has("gtrxl.") else None


def lstm_cell(facts: Facts, prefix: str, history: History) -> Lstm:
    names = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    input_weight, hidden_weight, *biases = (facts.tensors[f"{prefix}.{it}_l0"] for it in names)
    return Lstm(input_weight, hidden_weight, biases[0], biases[1], history)


def _history(
    model: Model, encoder: Encoder, weight: Tensor, keys: tuple[str, str], most: int
) -> History:
    """Work out how many previous actions and rewards `weight` reads, up to `most` of each.

    `keys` are the two settings that count them. Where the config sets neither, the weight's width
    must tell.
    """
    facts = model.facts
    names = [f"{model.section}.{key}" for key in keys]
    # Parts of a Dict or Tuple action were plain numbers, unless the actions were kept nested.
    is_nested = isinstance(facts.action_space, spaces.Dict | spaces.Tuple)
    as_numbers = is_nested and not facts.settings.get("_disable_action_flattening")
    one_hot = not (as_numbers or facts.has(Quirk.PAST_ACTIONS_AS_NUMBERS))
    actions, rewards = (int(facts.settings.get(name) or 0) for name in names)
    stated = History(actions, rewards, one_hot)
    if any(facts.settings.fact(name).origin is not Origin.DEFAULT for name in names):
        return stated
    features = encoder_width(encoder, sum(leaf.width for leaf in model.leaves))
    extra = weight.value.shape[1] - features
    one_hot = not facts.has(Quirk.PAST_ACTIONS_AS_NUMBERS)
    each = history_width(History(1, 0, one_hot), decode_actions(facts))
    fitting = [
        History(count, extra - count * each, one_hot)
        for count in range(min(most, extra // each) + 1)
        if extra - count * each <= most
    ]
    if len(fitting) > 1:
        raise MissingFactsError(
            str(facts.run.snapshot.path),
            [Need(" and ".join(names), ("--config FILE",))],
            f"Its memory takes {extra} inputs beside the observation's features. They may be past "
            f"rewards, or past actions of {each} each.",
        )
    return fitting[0] if fitting else stated


def _lstm(model: Model, encoder: Encoder) -> Lstm:
    facts = model.facts
    weight = facts.tensors[f"{model.prefix}lstm.weight_ih_l0"]
    history = _history(model, encoder, weight, ("lstm_use_prev_action", "lstm_use_prev_reward"), 1)
    cell = lstm_cell(facts, f"{model.prefix}lstm", history)
    if facts.is_tensorflow and facts.has(Quirk.HARD_LSTM_GATES):
        return replace(cell, gate_activation=Activation.HARD_SIGMOID)
    if facts.is_tensorflow and facts.has(Quirk.MAYBE_TENSORFLOW_1):
        facts.doubts.append("The LSTM ran on TensorFlow 2. On TensorFlow 1 its gates differed.")
    return cell


def _attention(model: Model, encoder: Encoder) -> Attention:
    facts = model.facts
    (embedding,) = dense_stack(model.layers("gtrxl.linear_layer"))
    assert isinstance(embedding, Dense)
    units: list[AttentionUnit] = []
    while model.has(f"gtrxl.attention_layers.{2 * len(units)}."):
        units.append(_unit(model, len(units)))
    length = int(facts.settings.decide(f"{model.section}.attention_memory_inference", 50))
    keys = ("attention_use_n_prev_actions", "attention_use_n_prev_rewards")
    history = _history(model, encoder, embedding.weight, keys, embedding.weight.value.shape[1])
    has_past = history.actions or history.rewards
    if has_past and facts.policy.observation_connectors:  # Their collector is off by one.
        history = replace(history, ring=max(length, history.actions, history.rewards))
    positions = _positions(length + 1, len(embedding.weight.value))
    return Attention(embedding, tuple(units), positions, history)


def _positions(count: int, size: int) -> np.ndarray:
    """Return GTrXL's position encoding: sines, then cosines, of each step's age."""
    frequencies = 1 / 10000 ** (np.arange(0, size, 2) / size)
    angles = np.outer(np.arange(count - 1, -1, -1), frequencies)
    return np.hstack([np.sin(angles), np.cos(angles)]).astype(np.float32)


def _unit(model: Model, number: int) -> AttentionUnit:
    attention, feed_forward = (f"gtrxl.attention_layers.{2 * number + it}" for it in (0, 1))

    def tensor(name: str) -> Tensor:
        return model.facts.tensors[model.prefix + name]

    def linear(name: str, after: Activation = Activation.LINEAR) -> Dense:
        weight, *bias = model.layers(name)
        return Dense(weight, bias[0] if bias else None, after)

    def norm(name: str) -> LayerNorm:
        return LayerNorm(
            tensor(f"{name}.weight"), tensor(f"{name}.bias"), norm_epsilon(model.facts)
        )

    def gate(name: str) -> Gate:
        return Gate(*(tensor(f"{name}._fan_in_layer._{part}") for part in _GATE))

    return AttentionUnit(
        norm=norm(f"{attention}._layer._input_layernorm"),
        qkv=linear(f"{attention}._layer._qkv_layer"),
        position=linear(f"{attention}._layer._pos_proj"),
        content_bias=tensor(f"{attention}._layer._uvar"),
        position_bias=tensor(f"{attention}._layer._vvar"),
        output=linear(f"{attention}._layer._linear_layer", Activation.RELU),
        attention_gate=gate(attention),
        feed_forward=(
            norm(f"{feed_forward}._layer.0"),
            linear(f"{feed_forward}._layer.1", Activation.RELU),
            linear(f"{feed_forward}._layer.2", Activation.RELU),
        ),
        feed_forward_gate=gate(feed_forward),
    )
