"""A neural network as typed data: layers with their weights. It names no framework's class.

Weights are in one layout, whatever saved them: a dense layer's is (outputs, inputs), and a
convolution's is (outputs, inputs, height, width).
"""

from __future__ import annotations

import enum
from dataclasses import dataclass

import numpy as np

from compat.model.tensors import Tensor


class Activation(enum.StrEnum):
    LINEAR = "linear"
    RELU = "relu"
    RELU6 = "relu6"
    TANH = "tanh"
    ELU = "elu"
    SELU = "selu"
    SWISH = "swish"
    MISH = "mish"
    GELU = "gelu"  #: the exact one, with erf
    SIGMOID = "sigmoid"
    HARD_SIGMOID = "hard sigmoid"  #: Keras's: clip(0.2 x + 0.5, 0, 1)
    SOFTPLUS = "softplus"
    SOFTSIGN = "softsign"
    LEAKY_RELU = "leaky relu"  #: with the slope 0.01
    STEEP_LEAKY_RELU = "steep leaky relu"  #: with the slope 0.2


@dataclass(frozen=True, eq=False)
class Dense:
    """A fully connected layer and its activation."""

    weight: Tensor
    bias: Tensor | None
    activation: Activation = Activation.LINEAR
    #: One number, which makes a swish x * sigmoid(swish_beta * x).
    swish_beta: Tensor | None = None


@dataclass(frozen=True, eq=False)
class Convolution:
    """A 2D convolution and its activation."""

    weight: Tensor
    bias: Tensor | None
    stride: tuple[int, int]
    #: Zeros to add at the top, left, bottom and right. A negative number crops.
    padding: tuple[int, int, int, int]
    activation: Activation = Activation.LINEAR
    swish_beta: Tensor | None = None  #: as in `Dense`


@dataclass(frozen=True, eq=False)
class LayerNorm:
    """Layer normalization over all axes of its weight: features, or (channels, height, width)."""

    weight: Tensor
    bias: Tensor
    epsilon: float
    activation: Activation = Activation.LINEAR


Layer = Dense | Convolution | LayerNorm
#: Layers in a row. An empty stack passes its input on.
Stack = tuple[Layer, ...]


@dataclass(frozen=True, eq=False)
class VectorEncoder:
    """Dense layers on the flat observation."""

    layers: Stack


@dataclass(frozen=True, eq=False)
class ImageEncoder:
    """Convolutions on a (height, width, channels) input, then flattening and dense layers."""

    shape: tuple[int, int, int]
    convolutions: Stack
    #: Whether the result is flattened as (height, width, channels), or with the channels first.
    channels_last: bool
    layers: Stack = ()


@dataclass(frozen=True, eq=False)
class Branch:
    """An encoder for the columns `start:stop` of the input."""

    start: int
    stop: int
    encoder: VectorEncoder | ImageEncoder


@dataclass(frozen=True, eq=False)
class BranchedEncoder:
    """Several encoders whose outputs are concatenated and passed through dense layers."""

    branches: tuple[Branch, ...]
    layers: Stack


#: Each takes the observation as one flat row, and gives one flat row.
Encoder = VectorEncoder | ImageEncoder | BranchedEncoder


@dataclass(frozen=True, eq=False)
class History:
    """The previous actions, then rewards, that are appended to the encoder's output for a memory.

    Each runs from the oldest to the latest. An action is as the distribution gave it, before any
    output step, with its parts in their order. Before an episode's start both are zeros, so a
    one-hot coded action is then the first.
    """

    actions: int = 0
    rewards: int = 0
    #: Whether Discrete and MultiDiscrete actions are one-hot coded, or go in as their numbers.
    one_hot: bool = True
    #: If not 0, each comes from one step earlier than it should, out of a ring of so many steps.
    ring: int = 0

    def shifts(self, count: int) -> list[int]:
        """Return the steps that `count` past values come from, where -1 is the previous step."""
        meant = range(-count, 0)
        if not self.ring:
            return list(meant)
        return [-1 if shift == -self.ring else shift - 1 for shift in meant]


@dataclass(frozen=True, eq=False)
class Lstm:
    """An LSTM cell.

    The gates are stacked as input, forget, cell and output. Both biases are added.
    """

    input_weight: Tensor
    hidden_weight: Tensor
    input_bias: Tensor
    hidden_bias: Tensor
    history: History = History()
    gate_activation: Activation = Activation.SIGMOID


@dataclass(frozen=True, eq=False)
class Gate:
    """GTrXL's gate, which mixes a sub-layer's input `h` with its output `x`.

    r = sigmoid(x @ w_r + h @ u_r), z = sigmoid(x @ w_z + h @ u_z - bias_z), and the result is
    (1 - z) * h + z * tanh(x @ w_h + (h * r) @ u_h). These matrices are (inputs, outputs).
    """

    w_r: Tensor
    w_z: Tensor
    w_h: Tensor
    u_r: Tensor
    u_z: Tensor
    u_h: Tensor
    bias_z: Tensor


@dataclass(frozen=True, eq=False)
class AttentionUnit:
    """One unit of GTrXL. It attends over its own last inputs, oldest first, and the present one.

    Those pass `norm`, and `qkv` gives queries, keys and values side by side. For each head, the
    score of step j is ((q + content_bias) . k_j + (q + position_bias) . p_j) / sqrt(head size),
    where p is `position` applied to the row j of `Attention.positions`.
    """

    norm: LayerNorm
    qkv: Dense
    position: Dense
    content_bias: Tensor  #: (heads, head size)
    position_bias: Tensor
    output: Dense
    attention_gate: Gate
    feed_forward: Stack
    feed_forward_gate: Gate


@dataclass(frozen=True, eq=False)
class Attention:
    """GTrXL, one step at a time. Each unit's memory is zeros when an episode starts."""

    embedding: Dense
    units: tuple[AttentionUnit, ...]
    #: A row for each remembered step and one for the present, so it gives the memory's length.
    positions: np.ndarray
    history: History = History()


Memory = Lstm | Attention


@dataclass(frozen=True, eq=False)
class Trunk:
    """An encoder and an optional memory, which turn the observation into features for a head."""

    encoder: Encoder
    memory: Memory | None = None


@dataclass(frozen=True, eq=False)
class DirectHead:
    """A head whose layers give the distribution's inputs directly."""

    layers: Stack
    #: Log standard deviations that depend on no observation. They follow the layers' outputs.
    log_std: Tensor | None = None
    #: The second half of the outputs is kept within plus or minus this.
    log_std_limit: float | None = None


@dataclass(frozen=True, eq=False)
class BoundedHead:
    """DDPG's head: `low + span * sigmoid(2 x)`, where x is the output of its layers."""

    layers: Stack
    low: np.ndarray
    span: np.ndarray


@dataclass(frozen=True)
class Atoms:
    """The support of distributional DQN: evenly spaced returns.

    An action's Q-value is their mean under the softmax of its logits.
    """

    count: int
    lowest: float
    highest: float


@dataclass(frozen=True, eq=False)
class QHead:
    """Gives a Q-value for each action, and these are the distribution's inputs.

    `advantage` has an output for each action, or for each action and then atom. With `value` it is
    dueling: value + advantage - mean(advantage over the actions). `value` has one output, or one
    for each atom, or without atoms one for each action.
    """

    advantage: Stack
    value: Stack | None = None
    atoms: Atoms | None = None
    #: Whether the mean is over the atoms instead, so that the softmax undoes all of the dueling.
    centres_atoms: bool = False


Head = DirectHead | BoundedHead | QHead


@dataclass(frozen=True, eq=False)
class ValueFunction:
    """Layers that end in one output. Without a trunk of its own, it reads the policy's features."""

    layers: Stack
    trunk: Trunk | None = None


@dataclass(frozen=True, eq=False)
class Network:
    """A policy's network, and its value function if it has one."""

    trunk: Trunk
    head: Head
    value: ValueFunction | None = None
