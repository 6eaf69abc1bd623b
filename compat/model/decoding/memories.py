"""The old API's two wrappers around a network: the LSTM, and GTrXL's attention."""

from __future__ import annotations

import numpy as np
from gymnasium import spaces

from compat.model.decoding.encoders import Model
from compat.model.decoding.stacks import TORCH_EPSILON, dense_stack
from compat.model.facts import Facts
from compat.model.network import (
    Activation,
    Attention,
    AttentionUnit,
    Dense,
    Gate,
    History,
    LayerNorm,
    Lstm,
    Memory,
)
from compat.model.tensors import Tensor
from compat.releases.quirks import Quirk

_GATE = ("w_r", "w_z", "w_h", "u_r", "u_z", "u_h", "bias_z")


def decode_memory(model: Model) -> Memory | None:
    if model.has("lstm.weight_ih_l0"):
        return _lstm(model)
    return _attention(model) if model.has("gtrxl.") else None


def lstm_cell(facts: Facts, prefix: str, history: History) -> Lstm:
    names = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    input_weight, hidden_weight, *biases = (facts.tensors[f"{prefix}.{it}_l0"] for it in names)
    return Lstm(input_weight, hidden_weight, biases[0], biases[1], history)


def _history(model: Model, actions: str, rewards: str) -> History:
    """Parts of a Dict or Tuple action were plain numbers, unless the actions were kept nested."""
    facts = model.facts
    counts = (int(facts.settings.get(f"{model.section}.{key}") or 0) for key in (actions, rewards))
    is_nested = isinstance(facts.action_space, spaces.Dict | spaces.Tuple)
    as_numbers = is_nested and not facts.settings.get("_disable_action_flattening")
    return History(
        next(counts), next(counts), not (as_numbers or facts.has(Quirk.DISCRETE_AS_NUMBERS))
    )


def _lstm(model: Model) -> Lstm:
    facts = model.facts
    if facts.is_tensorflow and facts.has(Quirk.MAYBE_TENSORFLOW_1):
        facts.doubts.append("The LSTM ran on TensorFlow 2. On TensorFlow 1 its gates differed.")
    history = _history(model, "lstm_use_prev_action", "lstm_use_prev_reward")
    return lstm_cell(facts, f"{model.prefix}lstm", history)


def _attention(model: Model) -> Attention:
    facts = model.facts
    (embedding,) = dense_stack(model.layers("gtrxl.linear_layer"))
    assert isinstance(embedding, Dense)
    units: list[AttentionUnit] = []
    while model.has(f"gtrxl.attention_layers.{2 * len(units)}."):
        units.append(_unit(model, len(units)))
    length = int(facts.settings.decide(f"{model.section}.attention_memory_inference", 50))
    history = _history(model, "attention_use_n_prev_actions", "attention_use_n_prev_rewards")
    positions = _positions(length + 1, len(embedding.weight.value))
    return Attention(embedding, tuple(units), positions, history)


def _positions(count: int, size: int) -> np.ndarray:
    """Sines and then cosines of each step's distance from the present."""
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
        return LayerNorm(tensor(f"{name}.weight"), tensor(f"{name}.bias"), TORCH_EPSILON)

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
