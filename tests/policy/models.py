"""Small policy models with random weights."""

import numpy as np
from gymnasium import spaces

from compat.model.network import (
    Activation,
    Attention,
    AttentionUnit,
    Dense,
    DirectHead,
    Gate,
    History,
    LayerNorm,
    Lstm,
    Network,
    Trunk,
    ValueFunction,
    VectorEncoder,
)
from compat.model.policy_model import (
    ActionPart,
    Categorical,
    Coding,
    Deterministic,
    Gaussian,
    Inputs,
    Leaf,
    OutputStep,
    PolicyModel,
)
from compat.model.tensors import Tensor
from compat.policy import OnnxPolicy
from compat.spaces import leaves

NOTHING = Trunk(VectorEncoder(()))


class Weights:
    """Makes layers, always the same ones in the same order."""

    def __init__(self):
        self.random = np.random.default_rng(0)

    def tensor(self, *shape):
        scale = np.prod(shape[1:]) ** -0.5
        return Tensor((self.random.normal(size=shape) * scale).astype(np.float32), ())

    def dense(self, inputs, outputs, activation=Activation.LINEAR, bias=True):
        return Dense(
            self.tensor(outputs, inputs), self.tensor(outputs) if bias else None, activation
        )

    def norm(self, *shape, activation=Activation.LINEAR):
        return LayerNorm(self.tensor(*shape), self.tensor(*shape), 1e-3, activation)

    def lstm(self, inputs, size, history, **more):
        weights = self.tensor(4 * size, inputs), self.tensor(4 * size, size)
        return Lstm(*weights, self.tensor(4 * size), self.tensor(4 * size), history, **more)

    def gate(self, size):
        return Gate(*(self.tensor(size, size) for _ in range(6)), self.tensor(size))

    def attention(self, inputs, size, history, remembered=3, heads=2, head_size=4):
        units = tuple(
            AttentionUnit(
                self.norm(size),
                self.dense(size, 3 * heads * head_size, bias=False),
                self.dense(size, heads * head_size, bias=False),
                self.tensor(heads, head_size),
                self.tensor(heads, head_size),
                self.dense(heads * head_size, size, Activation.RELU, bias=False),
                self.gate(size),
                (self.norm(size), self.dense(size, 5, Activation.RELU), self.dense(5, size)),
                self.gate(size),
            )
            for _ in range(2)
        )
        positions = self.tensor(remembered + 1, size).value
        return Attention(self.dense(inputs, size), units, positions, history)


def vector(size):
    return spaces.Box(-9, 9, (size,))


def inputs_of(space, normalization=None):
    found = []
    for place, part in leaves(space).items():
        is_choice = isinstance(part, spaces.Discrete | spaces.MultiDiscrete)
        found.append(Leaf(place, part, Coding.ONE_HOT if is_choice else Coding.NUMBERS))
    return Inputs(tuple(found), normalization)


def passing_on(space, width, trunk=NOTHING, head=None, inputs=None):
    """A policy whose action is the `width` outputs of its head."""
    network = Network(trunk, head or DirectHead(()))
    part = ActionPart((), vector(width), Deterministic(width))
    model = PolicyModel(space, part.space, inputs or inputs_of(space), network, (part,))
    return OnnxPolicy.of(model, "test")


def choosing(width, action_space, *parts):
    """A policy whose observation is the input of its distributions."""
    space, network = vector(width), Network(NOTHING, DirectHead(()))
    return OnnxPolicy.of(PolicyModel(space, action_space, inputs_of(space), network, parts), "test")


def recurrent_model(kind="lstm", history=None):
    """Nested observations and actions, a memory that reads its history, and a value function."""
    history = history or History(actions=2, rewards=3)
    make = Weights()
    sensors = spaces.Tuple([spaces.Discrete(3, start=1), spaces.Box(0, 3, (2,), np.uint8)])
    observations = spaces.Dict([("position", vector(2)), ("extra", sensors)])
    actions = spaces.Dict([("push", spaces.Box(-2, 4, (2,))), ("gear", spaces.Discrete(3))])
    parts = (
        ActionPart(("gear",), actions["gear"], Categorical((3,))),
        ActionPart(("push",), actions["push"], Gaussian(2), (OutputStep.UNSQUASH,)),
    )
    width = 4 + history.actions * (5 if history.one_hot else 3) + history.rewards

    def trunk():
        memory = getattr(make, kind)(width, 6, history)
        return Trunk(VectorEncoder((make.dense(7, 4, Activation.TANH),)), memory)

    value = ValueFunction((make.dense(6, 1),), trunk())
    network = Network(trunk(), DirectHead((make.dense(6, 7, bias=False),)), value)
    return PolicyModel(observations, actions, inputs_of(observations), network, parts)
