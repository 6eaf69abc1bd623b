"""Names for the bare lists of arrays that eager TensorFlow (tf2) saved.

A list is in the order in which Keras lists a model's layers, so the config tells what it holds.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from compat.errors import RefusedError
from compat.model.tensors import Tensor, Tensors
from compat.releases.algorithms import Family

_CELL = ["lstm/kernel", "lstm/recurrent_kernel", "lstm/bias"]


def named(
    stack: list[Tensor], family: Family, settings: Mapping[str, Any], branches: list[str]
) -> Tensors:
    """Give a list the names that graph mode would have saved.

    `branches` are those that a `ComplexInputNetwork` has for these observations, if they need one.
    """
    namer = _Namer(settings, stack)
    names = namer.branched(branches) if branches else []
    if not _fits(names, stack):
        names = namer.variables(family)
    if not _fits(names, stack):
        raise RefusedError(
            f"TensorFlow saved {len(stack)} arrays without names, and they are not the "
            f"{len(names)} of the network that the config describes. Give the run's own config "
            "with --config. A custom TensorFlow model cannot be rebuilt."
        )
    return dict(zip(names, stack, strict=True))


def _fits(names: list[str], stack: list[Tensor]) -> bool:
    return [name.endswith("kernel") for name in names] == [it.value.ndim > 1 for it in stack]


@dataclass(frozen=True)
class _Namer:
    settings: Mapping[str, Any]
    stack: list[Tensor]

    def variables(self, family: Family) -> list[str]:
        if family is Family.SOFT_ACTOR:
            return self._sac()
        if family is Family.Q_LEARNING:
            return self._dqn()
        if self.settings.get("model.use_lstm"):
            return self._base("model", "none", reserved=7) + _CELL + _pairs(["logits", "values"])
        return self._base("model", "linear", reserved=0)

    def _depth(self, key: str) -> int:
        return len(self.settings.get(f"model.{key}") or ())

    def branched(self, branches: list[str]) -> list[str]:
        """Each branch has value layers of its own, and no output layer."""
        images = sum(name.startswith("cnn") for name in branches)
        convolutions = sum(it.value.ndim == 4 for it in self.stack) // max(2 * images, 1)
        names = []
        for branch in [*branches, "post_fc_stack"]:
            if branch.startswith("cnn"):
                layers = _keras_order(_towers(convolutions, conv=True), (True, True))
            else:
                key = "post_fcnet_hiddens" if branch == "post_fc_stack" else "fcnet_hiddens"
                layers = _keras_order(_towers(self._depth(key), conv=False), (False, False))
            names += _pairs([f"{branch}/{layer}" for layer in layers])
        if self.settings.get("model.use_lstm"):
            return names + _CELL + _pairs(["logits", "values"])
        return names + _pairs(["logits", "value_out"])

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
        policy, critic = _towers(depth, conv=conv)
        policy = policy[:-1] if ending == "hidden" else policy
        policy += ["conv_out" if conv else "fc_out"] * (ending != "none")
        if shared:
            return log_std + _pairs([*policy, "value_out"])
        # A layer without weights may follow either branch: a concatenation, a flatten, a squeeze.
        tails = (bool(log_std) or (conv and ending == "none"), conv)
        return log_std + _pairs(_keras_order((policy, critic), tails))


def _towers(depth: int, *, conv: bool) -> tuple[list[str], list[str]]:
    """A network's hidden layers, and the layers of its separate value branch."""
    hidden, value = ("conv{}", "conv_value_{}") if conv else ("fc_{}", "fc_value_{}")
    numbers = range(1, depth + 1)
    critic = [*map(value.format, numbers), "conv_value_out" if conv else "value_out"]
    return [*map(hidden.format, numbers)], critic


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
    head = 2 * (len(settings.get("model_config.head_fcnet_hiddens") or ()) + 1)
    shared = settings.get("model_config.vf_share_layers")
    encoders = (
        ["encoder.encoder"] if shared else ["encoder.actor_encoder", "encoder.critic_encoder"]
    )
    sizes = dict.fromkeys(encoders, (len(stack) - 2 * head) // len(encoders))
    sizes |= {"pi": head, "vf": head}
    if [tensor.value.ndim for tensor in stack] != [2, 1] * (sum(sizes.values()) // 2):
        raise RefusedError(
            "Of TensorFlow's RLModules, only the default dense one without free_log_std can be "
            "rebuilt. The saved arrays have no names, and these are not its arrays."
        )
    result = {}
    for prefix, size in sizes.items():
        for index in range(size // 2):
            kernel = stack.pop(0).moved(np.transpose, "TensorFlow's layout")
            result[f"{prefix}.net.{index}.weight"] = kernel
            result[f"{prefix}.net.{index}.bias"] = stack.pop(0)
    return result
