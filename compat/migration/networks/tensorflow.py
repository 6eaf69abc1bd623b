"""TensorFlow's weights, under the names and in the layout that torch gave the same network.

Every later step then sees only torch. Graph mode saved names. Eager mode (tf2) saved a bare list,
in the order in which Keras lists a model's layers; `_Namer` works out those names again.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from compat.errors import RefusedError
from compat.migration.networks.tensors import Tensor, Tensors, derived, listing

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
_LSTM_LEAVES = {"kernel": "weight_ih_l0", "recurrent_kernel": "weight_hh_l0", "bias": "bias_ih_l0"}


@dataclass
class _Layer:
    name: str
    home: str
    leaves: Tensors = field(default_factory=dict)


def to_torch(
    tensors: Tensors, algorithm: str, settings: Mapping[str, Any], listed: bool
) -> Tensors:
    """Rename and transpose. A target network, where one was saved, goes under `target.`."""
    if settings.get("model.use_attention"):
        raise RefusedError(
            "TensorFlow's attention network has biases and a normalisation constant that torch's "
            "does not have, so neither API can hold it exactly."
        )
    if listed:
        tensors = _named(list(tensors.values()), algorithm, settings)
    result, found = _sort_out(tensors)
    copies = _copies(found)
    prefixes = _SAC_NETWORKS if algorithm == "SAC" else ("", "target.")
    if algorithm == "SAC" and any(layer.name == "action_out" for layer in found):
        prefixes = ("", "target.")
    if len(copies) > len(prefixes):
        raise _unknown(tensors)
    for prefix, copy in zip(prefixes, copies, strict=False):
        result |= {prefix + name: tensor for name, tensor in _network(copy)}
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
            yield from _lstm(layer, found)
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


def _lstm(layer: _Layer, found: list[_Layer]) -> Iterator[tuple[str, Tensor]]:
    """Keras and torch order the four gates alike, but torch has a second bias."""
    channels = [other.leaves["bias"].value.size for other in found if other.home == "_convs"]
    for leaf, tensor in layer.leaves.items():
        if leaf != "bias":
            tensor = tensor.moved(np.transpose, "TensorFlow's layout")
        if leaf == "kernel" and channels and tensor.value.shape[1] >= 2 * channels[-1]:
            raise RefusedError(
                "The convolutions before this TensorFlow LSTM do not end in one pixel, and torch "
                "would flatten their output in another order."
            )
        yield f"lstm.{_LSTM_LEAVES[leaf]}", tensor
    zeros = np.zeros_like(layer.leaves["bias"].value)
    yield "lstm.bias_hh_l0", derived(zeros, [], "Keras has one LSTM bias, so the second is zero")


def _named(stack: list[Tensor], algorithm: str, settings: Mapping[str, Any]) -> Tensors:
    """Give a bare list the names that graph mode would have saved."""
    names = _Namer(settings, stack).variables(algorithm)
    ranks_fit = all(
        (tensor.value.ndim > 1) == name.endswith("kernel")
        for name, tensor in zip(names, stack, strict=False)
    )
    if len(names) != len(stack) or not ranks_fit:
        raise RefusedError(
            f"TensorFlow saved {len(stack)} arrays without names, and they are not the "
            f"{len(names)} of the network that the config describes. Give the run's own config "
            "with --config. A custom TensorFlow model cannot be migrated."
        )
    return dict(zip(names, stack, strict=True))


@dataclass(frozen=True)
class _Namer:
    settings: Mapping[str, Any]
    stack: list[Tensor]

    def variables(self, algorithm: str) -> list[str]:
        if algorithm == "SAC":
            return self._sac()
        if algorithm == "DQN":
            return self._dqn()
        if self.settings.get("model.use_lstm"):
            cell = [f"lstm/{leaf}" for leaf in _LSTM_LEAVES]
            return self._base("model", "none", reserved=7) + cell + _pairs(["logits", "values"])
        return self._base("model", "linear", reserved=0)

    def _dqn(self) -> list[str]:
        depth = len(self.settings.get("hiddens") or ())
        heads = [f"hidden_{i}" for i in range(depth)] + ["dense"] * bool(depth)
        if self.settings.get("dueling"):
            heads += [f"dense_{i + 1}" for i in range(depth + 1)]
        ending = "hidden" if depth else "linear"
        return self._base("model", ending, reserved=2 * len(heads)) + _pairs(heads)

    def _sac(self) -> list[str]:
        models = ["policy_model_config"] + ["q_model_config"] * (1 + self.settings["twin_q"])
        names = [
            f"{number}/{name}"
            for number, model in enumerate(models)
            for name in self._base(model, "linear", reserved=None)
        ]
        return [*names, "log_alpha"]

    def _base(self, model: str, ending: str, reserved: int | None) -> list[str]:
        """One dense or convolutional network, whose `ending` is its last layer's kind.

        Its depth is what the list leaves after `reserved` arrays, or else the config's.
        """
        key = f"{model}.vf_share_layers"
        shared = self.settings.get(key, self.settings.get("model.vf_share_layers"))
        log_std = ["log_std"] * (self.stack[0].value.ndim == 1)
        conv = any(tensor.value.ndim == 4 for tensor in self.stack)
        if reserved is None:
            keys = ("fcnet_hiddens", "post_fcnet_hiddens")
            depth = sum(len(self.settings.get(f"{model}.{key}") or ()) for key in keys)
        else:
            count = (len(self.stack) - reserved - len(log_std)) // 2 - 1 - (ending == "linear")
            depth = count if shared else count // 2
        hidden, value = ("conv{}", "conv_value_{}") if conv else ("fc_{}", "fc_value_{}")
        policy = [hidden.format(i + 1) for i in range(depth - (ending == "hidden"))]
        policy += ["conv_out" if conv else "fc_out"] * (ending != "none")
        if shared:
            return log_std + _pairs([*policy, "value_out"])
        critic = [value.format(i + 1) for i in range(depth)]
        critic.append("conv_value_out" if conv else "value_out")
        # A layer without weights may follow either branch: a concatenation, a flatten, a squeeze.
        tails = (bool(log_std) or (conv and ending == "none"), conv)
        return log_std + _pairs(_keras_order((policy, critic), tails))


def _keras_order(branches: tuple[list[str], ...], tails: tuple[bool, ...]) -> list[str]:
    """Keras lists first the layers furthest from an output, and breaks ties by output."""
    ranked = [
        (position - len(branch) - tail, number, name)
        for number, (branch, tail) in enumerate(zip(branches, tails, strict=True))
        for position, name in enumerate(branch)
    ]
    return [name for *_, name in sorted(ranked)]


def _pairs(names: list[str]) -> list[str]:
    return [f"{name}/{leaf}" for name in names for leaf in ("kernel", "bias")]


def module_to_torch(tensors: Tensors, settings: Mapping[str, Any]) -> Tensors:
    """The list that a dense actor-critic RLModule saved: encoders first, then the two heads."""
    stack = list(tensors.values())
    head = 2 * (len(settings.get("model.post_fcnet_hiddens") or ()) + 1)
    shared = settings.get("model.vf_share_layers")
    encoders = (
        ["encoder.encoder"] if shared else ["encoder.actor_encoder", "encoder.critic_encoder"]
    )
    sizes = dict.fromkeys(encoders, (len(stack) - 2 * head) // len(encoders))
    sizes |= {"pi": head, "vf": head}
    if [tensor.value.ndim for tensor in stack] != [2, 1] * (sum(sizes.values()) // 2):
        raise RefusedError(
            "Of TensorFlow's RLModules, only the default dense one without free_log_std can be "
            "migrated. The saved arrays have no names, and these are not its arrays."
        )
    result = {}
    for prefix, size in sizes.items():
        for index in range(size // 2):
            kernel = stack.pop(0).moved(np.transpose, "TensorFlow's layout")
            result[f"{prefix}.net.{index}.weight"] = kernel
            result[f"{prefix}.net.{index}.bias"] = stack.pop(0)
    return result
