"""Converting TensorFlow's weights to the names and layout of the same network in torch.

Every later step then sees only torch. Graph mode saved names, and `keras_lists` works them out for
eager mode (tf2). Names repeat from one network to the next, so the layers are read in their order.
"""

from __future__ import annotations

import re
from collections import Counter, deque
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from compat.model.decoding import keras_lists
from compat.model.decoding.convolutions import channels_first
from compat.model.decoding.keras_layers import KerasLayer, keras_layers, kernel, unknown
from compat.model.errors import MisfitError
from compat.model.tensors import Tensor, Tensors, layers
from compat.releases.algorithms import Family
from compat.releases.quirks import Quirk
from compat.spaces import leaves

if TYPE_CHECKING:
    from compat.model.facts import Facts

#: The layers of a dense or convolutional network, and the torch submodule for each.
_HOMES = {
    r"fc_\d+": "_hidden_layers",
    r"conv\d+|post_fcnet_\d+": "_convs",
    r"fc_out|conv_out": "_logits",
    r"fc_value_\d+|conv_value_\d+|conv_value_out": "_value_branch_separate",
    r"value_out": "_value_branch",
}
_VALUE_OUTPUT = r"(conv_)?value_out"
#: The layers of a network that ends in neither outputs nor further dense layers.
_TOWERS = rf"(fc_|conv|fc_value_|conv_value_)\d+|{_VALUE_OUTPUT}"
_NORM = r"layer_normalization|LayerNorm_\d+"
_GATE = [f"_fan_in_layer._{it}" for it in ("w_r", "w_z", "w_h", "u_r", "u_z", "u_h", "bias_z")]
#: The variables of a GTrXL unit's two halves, in Keras's order. Not all of them have names there.
_ATTENTION = [
    "_layer._uvar",
    "_layer._vvar",
    *(f"_layer.{it}.weight" for it in ("_qkv_layer", "_linear_layer", "_pos_proj")),
    *(f"_layer._input_layernorm.{leaf}" for leaf in ("weight", "bias")),
    *_GATE,
]
_FEED_FORWARD = [*(f"_layer.{i}.{leaf}" for i in range(3) for leaf in ("weight", "bias")), *_GATE]
#: What may read the flattened output of convolutions, in the order in which it is looked for.
_AFTER_CONVOLUTIONS = ("_convs", "lstm", "gtrxl.linear_layer", "_logits", "action_model")


def to_torch(tensors: Tensors, facts: Facts) -> Tensors:
    """Rename and transpose. A target network, where one was saved, goes under `target.`."""
    if facts.policy.layout == "listed":
        tensors = keras_lists.named(list(tensors.values()), facts)
    result: Tensors = {}
    for prefix, copy in zip(("", "target."), copies(tensors), strict=False):
        reader = _Reader(facts, deque(keras_layers(copy)))
        result |= _under(prefix, _in_channel_order(reader.whole(), facts))
    return result


def copies(tensors: Tensors) -> list[Tensors]:
    """Split the variables into the policy's and, if the second half repeats them, its target's."""
    items = list(tensors.items())
    first, second = items[: len(items) // 2], items[len(items) // 2 :]

    def outline(half: list[tuple[str, Tensor]]) -> list[tuple[str, tuple[int, ...]]]:
        return [(re.sub(r"[\d_]|target", "", name), it.value.shape) for name, it in half]

    return [dict(first), dict(second)] if outline(first) == outline(second) else [tensors]


def _under(prefix: str, tensors: Tensors) -> Tensors:
    return {prefix + name: tensor for name, tensor in tensors.items()}


def _in_row(home: str, found: list[KerasLayer]) -> Tensors:
    result: Tensors = {}
    for index, layer in enumerate(found):
        result |= layer.as_torch(f"{home}.{index}")
    return result


class _Reader:
    """Consumes one policy's layers in the order in which RLlib built them, and renames them."""

    def __init__(self, facts: Facts, rest: deque[KerasLayer]) -> None:
        self.facts, self.rest = facts, rest

    def whole(self) -> Tensors:
        facts = self.facts
        if facts.family is Family.SOFT_ACTOR:
            result = self._soft_actor()
        elif facts.family is Family.DETERMINISTIC_ACTOR:
            result = self._deterministic_actor()
        elif facts.family is Family.Q_LEARNING:
            result = self._q_network()
        else:
            result = self._model(facts.observation_space)
        if self._has("inverse_net_0|curiosity"):
            result |= _in_row("_curiosity", self._take(".*"))
        if self.rest:
            raise unknown(self.rest)
        return result

    def _next_is(self, pattern: str) -> bool:
        return bool(self.rest) and self.rest[0].is_named(pattern)

    def _has(self, pattern: str) -> bool:
        return any(layer.is_named(pattern) for layer in self.rest)

    def _take(self, pattern: str, last: str = "") -> list[KerasLayer]:
        """Pop the leading layers that match `pattern`, stopping after one named `last`."""
        taken: list[KerasLayer] = []
        while self._next_is(pattern) and not (taken and taken[-1].is_named(last)):
            taken.append(self.rest.popleft())
        return taken

    def _one(self, pattern: str, home: str) -> Tensors:
        if not self._next_is(pattern):
            raise unknown(self.rest) if self.rest else _incomplete(home)
        return self.rest.popleft().as_torch(home)

    def _model(self, space: gym.Space[Any], *, ends_hidden: bool = False) -> Tensors:
        """Read one ModelV2, with any LSTM or attention that wraps it."""
        result: Tensors = {}
        for layer in self._take("log_std"):
            result["_append_free_log_std.log_std"] = layer.variables["value"]
        if self._is_branched():
            result |= self._branched(space)
        else:
            result |= _network(self._plain_layers(), ends_hidden=ends_hidden)
        if self._next_is("lstm"):
            result, names = _wrapped(result) | self._one("lstm", "lstm"), ("logits", "values")
        elif self._next_is("dense") and self._has("gtrxl"):
            result = _wrapped(result) | self._one("dense", "gtrxl.linear_layer")
            result, names = result | self._attention(), ("dense", "dense")
        else:
            return result
        result |= self._one(names[0], "_logits_branch.0")
        return result | self._one(names[1], "_value_branch.0")

    def _plain_layers(self) -> list[KerasLayer]:
        """Take the layers of one dense or convolutional network, even after its value output."""
        towers = self._take("|".join(_HOMES), last=_VALUE_OUTPUT)
        if not any(layer.is_named("fc_out|conv_out") for layer in towers):
            towers += self._take("conv_out", last=".*")
        return towers + self._take(r"post_fcnet_\d+")

    def _is_branched(self) -> bool:
        """Whether a `ComplexInputNetwork` is next. Each of its branches has a value output."""
        ends = 0
        for layer in self.rest:
            if not layer.is_named(_TOWERS):
                break
            ends += layer.is_named(_VALUE_OUTPUT)
        return ends > 1

    def _branched(self, space: gym.Space[Any]) -> Tensors:
        """Read a `ComplexInputNetwork`.

        TensorFlow could build an image's branch only if it ends in one pixel, so no order differs.
        """
        result: Tensors = {}
        bare_vectors = self.facts.has(Quirk.BARE_VECTOR_BRANCHES)
        for branch in [*keras_lists.branches(space, bare_vectors), "post_fc_stack"]:
            if not (found := self._take(_TOWERS, last=_VALUE_OUTPUT)):
                raise _incomplete(f"the branch {branch}")
            result |= _under(f"{branch}.", _network(found))
        if self._next_is("logits"):
            result |= self._one("logits", "logits_layer.0")
            result |= self._one("value_out", "value_layer.0")
        return result

    def _attention(self) -> Tensors:
        found = self._take("gtrxl")
        variables = [tensor for layer in found for tensor in layer.variables.values()]
        units, extra = divmod(len(variables), len(_ATTENTION) + len(_FEED_FORWARD))
        if extra or not units:
            raise unknown(found or self.rest)
        names = [
            f"gtrxl.attention_layers.{number}.{name}"
            for number, half in enumerate((_ATTENTION, _FEED_FORWARD) * units)
            for name in half
        ]
        return {
            name: kernel(it) if name.endswith(".weight") and it.value.ndim == 2 else it
            for name, it in zip(names, variables, strict=True)
        }

    def _q_network(self) -> Tensors:
        """Read DQN's network.

        With `hiddens: []` and no noise, only the value layer follows the model.
        """
        has_hidden = self._has(rf"hidden_\d+|{_NORM}")
        result = self._model(self.facts.observation_space, ends_hidden=has_hidden)
        advantage = self._take(r"hidden_\d+")
        while len(self.rest) > 1 and self.rest[1].is_named(_NORM):
            advantage += self._take(rf"dense|{_NORM}", last=_NORM) or self._take(".*")
        if has_hidden or self._next_is("output"):
            advantage += self._take("dense|output", last=".*")
        value = self._take(rf"dense|dueling_\w+|{_NORM}")
        return result | _in_row("advantage_module", advantage) | _in_row("value_module", value)

    def _deterministic_actor(self) -> Tensors:
        result = self._model(self.facts.observation_space, ends_hidden=True)
        result |= _in_row("policy_model", self._take(rf"actor_\w+|{_NORM}"))
        result |= _in_row("q_model", self._take(r"q_\w+"))
        return result | _in_row("twin_q_model", self._take(r"twin_q_\w+"))

    def _soft_actor(self) -> Tensors:
        facts = self.facts
        seen = facts.observation_space
        if self._has("action_out"):  # One model of the observation, and then three plain stacks.
            result = self._model(seen)
            for home, name in (
                ("action_model", "action"),
                ("q_net", "q"),
                ("twin_q_net", "twin_q"),
            ):
                result |= _in_row(f"{home}._hidden_layers", self._take(rf"{name}_(hidden_)?\d+"))
                result |= _in_row(f"{home}._logits", self._take(f"{name}_out"))
        else:
            result = _under("action_model.", self._model(seen))
            if isinstance(facts.action_space, gym.spaces.Box):
                seen = gym.spaces.Tuple([seen, facts.action_space])
            for home in ("q_net.", "twin_q_net."):
                result |= _under(home, self._model(seen))
        for layer in self._take("log_alpha"):
            scalar = layer.variables["value"]
            result["log_alpha"] = scalar.moved(lambda it: np.reshape(it, 1), "a scalar as a vector")
        return result


def _incomplete(what: str) -> MisfitError:
    return MisfitError(
        f"TensorFlow saved no variables for {what}. Give the run's own spaces with --spaces or "
        "--env."
    )


def _network(found: list[KerasLayer], *, ends_hidden: bool = False) -> Tensors:
    """Rename a dense or convolutional network.

    With `ends_hidden`, its last layer counts as hidden.
    """
    homes = {
        layer.name: next(home for pattern, home in _HOMES.items() if layer.is_named(pattern))
        for layer in found
    }
    dense = [name for name in homes if name.startswith("post_fcnet")]
    if dense and "conv_out" in homes:
        homes["conv_out"], homes[dense[-1]] = "_convs", "_logits"
    result: Tensors = {}
    counts: Counter[str] = Counter()
    for layer in found:
        home = homes[layer.name]
        if ends_hidden and home == "_logits":
            home = "_hidden_layers" if layer.name == "fc_out" else "_convs"
        tensors = layer.as_torch(f"{home}.{counts[home]}")
        if layer.name == "conv_out" and dense and "post_fcnet_0" not in dense:
            name = f"{home}.{counts[home]}.weight"  # It stands for the first of the dense layers.
            why = "a 1x1 convolution as a dense layer"
            tensors[name] = tensors[name].moved(lambda it: it[:, :, 0, 0], why)
        result |= tensors
        counts[home] += 1
    return result


def _wrapped(tensors: Tensors) -> Tensors:
    """Rename a wrapped network's value head, whose name the wrapper's own head takes."""
    return {
        re.sub(r"^_value_branch\.0", "_value_branch_separate.out", name): tensor
        for name, tensor in tensors.items()
    }


def _in_channel_order(tensors: Tensors, facts: Facts) -> Tensors:
    """Reorder the weight that reads an image's features from channels last to channels first."""
    convolutions = layers(tensors, "_convs")
    readers = (
        name
        for home in _AFTER_CONVOLUTIONS
        for name, tensor in tensors.items()
        if name.startswith(f"{home}.") and tensor.value.ndim == 2
    )
    shapes = [leaf.shape or () for leaf in leaves(facts.observation_space).values()]
    seen = facts.policy.network_observation_space
    shape = tuple(seen.shape if seen and seen.shape else shapes[0])
    if not convolutions or len(shape) != 3 or (name := next(readers, None)) is None:
        return tensors
    order = channels_first(convolutions, facts.settings.get("model.conv_filters"), shape)
    return tensors | {name: _reordered(tensors[name], order)}


def _reordered(weight: Tensor, order: np.ndarray) -> Tensor:
    """Permute a weight's first columns. Those for previous actions and rewards stay in place."""
    columns = np.arange(weight.value.shape[1])
    if len(order) > len(columns):
        raise MisfitError(
            f"The convolutions give {len(order)} features, but the next layer reads "
            f"{len(columns)}. Give the run's own spaces and config with --spaces and --config."
        )
    if (order == columns[: len(order)]).all():
        return weight
    columns[: len(order)] = order
    return weight.moved(lambda value: value[:, columns], "torch flattens channels first")
