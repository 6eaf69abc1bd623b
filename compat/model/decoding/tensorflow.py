"""TensorFlow's weights, under the names and in the layout that torch gave the same network.

Every later step then sees only torch. Graph mode saved names, and `keras_lists` works them out for
eager mode (tf2).
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from compat.errors import RefusedError
from compat.model.decoding import keras_lists
from compat.model.decoding.convolutions import channels_first
from compat.model.spaces import leaves
from compat.model.tensors import Tensor, Tensors, derived, layers, listing
from compat.releases.algorithms import Family
from compat.releases.quirks import Quirk

if TYPE_CHECKING:
    from compat.model.facts import Facts

#: A Keras layer's name, less the suffix that a second copy gets, and the torch submodule for it.
_HOMES = {
    r"fc_\d+": "_hidden_layers",
    r"conv\d+": "_convs",
    r"fc_out|conv_out": "_logits",
    r"fc_value_\d+|conv_value_\d+|conv_value_out": "_value_branch_separate",
    r"value_out": "_value_branch",
    r"lstm": "lstm",
    r"logits": "_logits_branch",
    r"values": "_lstm_value_branch",
    r"hidden_\d+": "advantage_module",
    # SAC before Ray 1.2.
    r"action_\d+": "action_model._hidden_layers",
    r"action_out": "action_model._logits",
    r"q_hidden_\d+": "q_net._hidden_layers",
    r"q_out": "q_net._logits",
    r"twin_q_hidden_\d+": "twin_q_net._hidden_layers",
    r"twin_q_out": "twin_q_net._logits",
}
_SAC_NETWORKS = ("action_model.", "q_net.", "twin_q_net.")
_VALUE_OUTPUTS = ("value_out", "conv_value_out")
_LSTM_LEAVES = {"kernel": "weight_ih_l0", "recurrent_kernel": "weight_hh_l0", "bias": "bias_ih_l0"}


@dataclass
class _Layer:
    name: str
    home: str
    leaves: Tensors = field(default_factory=dict)


def to_torch(tensors: Tensors, facts: Facts) -> Tensors:
    """Rename and transpose. A target network, where one was saved, goes under `target.`."""
    settings, observations, family = facts.settings, facts.observation_space, facts.family
    if settings.get("model.use_attention"):
        raise RefusedError("TensorFlow's attention network is not known here.")
    branches = []
    if family is Family.ACTOR_CRITIC:
        branches = _branches(observations, facts.has(Quirk.BARE_VECTOR_BRANCHES))
    if facts.policy.layout == "listed":
        wanted = branches if _may_branch(observations, settings) else []
        tensors = keras_lists.named(list(tensors.values()), family, settings, wanted)
    result, found = _sort_out(tensors)
    if branches and _is_branched(found):
        return result | _branched(found, branches)
    copies = _copies(found)
    prefixes = _SAC_NETWORKS if family is Family.SOFT_ACTOR else ("", "target.")
    if family is Family.SOFT_ACTOR and any(layer.name == "action_out" for layer in found):
        prefixes = ("", "target.")
    if len(copies) > len(prefixes):
        raise _unknown(tensors)
    for prefix, copy in zip(prefixes, copies, strict=False):
        result |= {prefix + name: tensor for name, tensor in _network(copy)}
    if "lstm.weight_ih_l0" in result and (convs := layers(result, "_convs")):
        order = channels_first(convs, settings.get("model.conv_filters"), observations.shape or ())
        result["lstm.weight_ih_l0"] = _reordered(result["lstm.weight_ih_l0"], order)
    return result


def _sort_out(tensors: Tensors) -> tuple[Tensors, list[_Layer]]:
    """The loose variables under their torch names, and the layers in their saved order."""
    loose: Tensors = {}
    found: dict[str, _Layer] = {}
    strange = []
    for name, tensor in tensors.items():
        scope, _, leaf = name.removesuffix(":0").rpartition("/")
        if leaf == "log_std":
            loose["_append_free_log_std.log_std"] = tensor
        elif leaf == "log_alpha":
            loose[leaf] = tensor.moved(lambda value: np.reshape(value, 1), "a scalar as a vector")
        elif leaf in _LSTM_LEAVES and (layer := found.get(scope) or _layer(scope)):
            found.setdefault(scope, layer).leaves[leaf] = tensor
        else:
            strange.append(name)
    if strange:
        raise _unknown(strange)
    return loose, list(found.values())


def _layer(scope: str) -> _Layer | None:
    name = re.sub(r"/lstm_cell(_\d+)?$", "", scope).rpartition("/")[2]
    if re.fullmatch(r"dense(_\d+)?", name):
        return _Layer(name, "dense")
    for pattern, home in _HOMES.items():
        if match := re.fullmatch(rf"({pattern})(_\d+)?", name):
            return _Layer(match[1], home)
    return None


def _unknown(names: Iterable[str]) -> RefusedError:
    return RefusedError(
        f"The TensorFlow variables {listing(names)} are not those of RLlib's dense, "
        "convolutional or LSTM networks, so no torch network is known to equal theirs."
    )


def _copies(found: list[_Layer]) -> list[list[_Layer]]:
    """Split the layers into networks. Each begins where a name comes round again."""
    copies: list[list[_Layer]] = [[]]
    for layer in found:
        if any(earlier.name == layer.name for earlier in copies[-1]):
            copies.append([])
        copies[-1].append(layer)
    return copies


def _network(found: list[_Layer]) -> Iterator[tuple[str, Tensor]]:
    homes = _homes(found)
    for position, (layer, home) in enumerate(zip(found, homes, strict=True)):
        if home == "lstm":
            yield from _lstm(layer)
            continue
        index = homes[:position].count(home)
        for leaf, tensor in layer.leaves.items():
            if leaf == "kernel":
                yield f"{home}.{index}.weight", tensor.moved(_torch_kernel, "TensorFlow's layout")
            else:
                yield f"{home}.{index}.{leaf}", tensor


def _homes(found: list[_Layer]) -> list[str]:
    """Settle the homes that depend on what else the network has."""
    given = [layer.home for layer in found]
    changes = {}
    if "lstm" in given:  # the wrapper's value head replaces that of the network inside it
        changes = {"_value_branch": "_value_branch_separate", "_lstm_value_branch": "_value_branch"}
    if "advantage_module" in given:  # DQN: the last layer is hidden like the rest
        conv = any(layer.name == "conv_out" for layer in found)
        changes = {"_logits": "_convs" if conv else "_hidden_layers"}
    homes = [changes.get(home, home) for home in given]
    # DQN's unnamed layers: the advantages' output, if that head has layers, then the value head.
    if "advantage_module" in given and "dense" in homes:
        homes[homes.index("dense")] = "advantage_module"
    return ["value_module" if home == "dense" else home for home in homes]


def _torch_kernel(kernel: np.ndarray) -> np.ndarray:
    return kernel.transpose(3, 2, 0, 1) if kernel.ndim == 4 else kernel.T


def _lstm(layer: _Layer) -> Iterator[tuple[str, Tensor]]:
    """Keras and torch order the four gates alike, but torch has a second bias."""
    for leaf, tensor in layer.leaves.items():
        if leaf != "bias":
            tensor = tensor.moved(np.transpose, "TensorFlow's layout")
        yield f"lstm.{_LSTM_LEAVES[leaf]}", tensor
    zeros = np.zeros_like(layer.leaves["bias"].value)
    yield "lstm.bias_hh_l0", derived(zeros, [], "Keras has one LSTM bias, so the second is zero")


def _reordered(weight: Tensor, order: np.ndarray) -> Tensor:
    """An LSTM's input weights. The previous action and reward follow the image's features."""
    columns = np.arange(weight.value.shape[1])
    if len(order) > len(columns):
        raise RefusedError(
            f"The convolutions give {len(order)} features, but the LSTM reads {len(columns)}. "
            "Give the run's own spaces and config with --spaces and --config."
        )
    if (order == columns[: len(order)]).all():
        return weight
    columns[: len(order)] = order
    return weight.moved(lambda value: value[:, columns], "torch flattens channels first")


def _branches(space: gym.Space[Any], bare_vectors: bool) -> list[str]:
    """The sub-networks of a `ComplexInputNetwork`, in the order in which they were saved."""
    kinds: dict[str, list[int]] = {"cnn": [], "one_hot": [], "flatten": []}
    for index, leaf in enumerate(leaves(space).values()):
        if len(leaf.shape or ()) == 3:
            kinds["cnn"].append(index)
        elif not bare_vectors:
            discrete = isinstance(leaf, gym.spaces.Discrete | gym.spaces.MultiDiscrete)
            kinds["one_hot" if discrete else "flatten"].append(index)
    return [f"{kind}_{index}" for kind, indexes in kinds.items() for index in indexes]


def _may_branch(space: gym.Space[Any], settings: Mapping[str, Any]) -> bool:
    if isinstance(space, gym.spaces.Box):
        return len(space.shape) not in (1, 3)
    grids = any(len(leaf.shape or ()) > 1 for leaf in leaves(space).values())
    return grids or bool(settings.get("_disable_preprocessor_api"))


def _is_branched(found: list[_Layer]) -> bool:
    names = [layer.name for layer in found]
    return "logits" in names and sum(name in _VALUE_OUTPUTS for name in names) > 1


def _branched(found: list[_Layer], branches: list[str]) -> Tensors:
    """A `ComplexInputNetwork`. Each sub-network ends with its own value output.

    TensorFlow could build an image's branch only if it ends in one pixel, so no order differs.
    """
    rest = list(found)
    result: Tensors = {}
    for branch in [*branches, "post_fc_stack"]:
        ends = [place for place, layer in enumerate(rest) if layer.name in _VALUE_OUTPUTS]
        if not ends:
            raise _unknown(layer.name for layer in found)
        result |= {f"{branch}.{name}": tensor for name, tensor in _network(rest[: ends[0] + 1])}
        del rest[: ends[0] + 1]
    names = [layer.name for layer in rest]
    if names == ["logits", "value_out"]:
        rest[0].home, rest[1].home = "logits_layer", "value_layer"
    elif names != ["lstm", "logits", "values"]:
        raise _unknown(layer.name for layer in found)
    return result | dict(_network(rest))
