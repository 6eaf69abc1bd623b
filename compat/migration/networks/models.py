"""Blueprints for the old API: a policy model as one of the installed Ray's ModelV2s."""

from __future__ import annotations

import re
from typing import Any

from gymnasium import spaces

from compat.errors import RefusedError
from compat.migration.errors import NotExactError
from compat.migration.networks.activations import shared_activation
from compat.migration.networks.blueprint import Blueprint, Parts
from compat.migration.networks.geometry import conv_filters
from compat.model import Resolved
from compat.model.decoding.inputs import preprocesses
from compat.model.facts import Facts
from compat.model.network import (
    Activation,
    Attention,
    BranchedEncoder,
    Encoder,
    ImageEncoder,
    Lstm,
    Network,
    VectorEncoder,
)
from compat.model.shapes import tensors_in
from compat.model.tensors import unused, widths
from compat.releases.algorithms import Family

Config = dict[str, Any]

CUSTOM_TENSORFLOW = (
    "Its network is TensorFlow code of its author's own, and a migration goes to torch. To train "
    "on, write it again as a TorchRLModule or a TorchModelV2, and name that twin with --set "
    "module_class=MODULE:NAME or --set custom_model=MODULE:NAME. To make it act as it is, use "
    "`rllib-compat export --trust`."
)

#: SAC has a model for its actor and for each critic.
_OWNER = r"((?:action_model|q_net|twin_q_net)\.|)"
#: Submodules that are filled in order, since TensorFlow and early releases number them otherwise.
_STACK = re.compile(
    rf"{_OWNER}((post_fc_stack|(cnns?|one_hot|flatten)[._]\d+)\.)?"
    r"(_hidden_layers|_convs|_logits|_logits_branch|_value_branch|_value_branch_separate"
    r"|logits_layer|value_layer)(?=\.)"
)
#: `ComplexInputNetwork` lists each branch twice. The second name is the one that all releases have.
_BRANCH = re.compile(rf"{_OWNER}(cnn|one_hot|flatten)_(\d+)\.")
_SPARE = r"(action_model|q_net|post_fc_stack|(one_hot|flatten)[._]\d+)\._value_branch"


def model_blueprint(resolved: Resolved) -> Blueprint:
    """Return the blueprint of the same ModelV2. A custom one is built from its config alone."""
    facts, network = resolved.facts, resolved.network
    if network is None and facts.is_tensorflow:
        raise RefusedError(CUSTOM_TENSORFLOW)
    if facts.settings.get("model.custom_model"):
        return Blueprint({}, {name: [tensor] for name, tensor in facts.tensors.items()})
    config: Config = {}
    idle = facts.layers("_value_branch_separate") if facts.layers("_logits_branch") else []
    if facts.family is Family.SOFT_ACTOR:
        idle = facts.layers("_value_branch") + facts.layers("_value_branch_separate")
    if network and facts.family is Family.SOFT_ACTOR:
        _require_same_critics(facts)
        critics = resolved.training_state.critics
        config["policy_model_config"] = _model(facts, network, "action_model.")
        config["q_model_config"] = _model(facts, critics[0], "q_net.") if critics else {}
        config["twin_q"] = bool(facts.layers("twin_q_net"))
    elif network:
        config["model"] = _model(facts, network, "") | _memory(facts, network)
    if facts.settings.get("preprocessor_pref", "deepmind") is None and not preprocesses(facts):
        config["preprocessor_pref"] = None
    dropped = unused(idle, "a value branch that no output used")
    targets = [tensor for name, tensor in facts.tensors.items() if name.startswith("target.")]
    dropped |= unused(targets, "the old API does not save a target network")
    # Before Ray 1.0, SAC's alpha lay outside the network, and only its logged value was saved.
    return Blueprint(config, _parts(facts, dropped), dropped, _SPARE, from_config=("log_alpha",))


def _require_same_critics(facts: Facts) -> None:
    """Refuse SAC critics in an early layout. Today's have a branch for each part of their input."""
    space, names = facts.observation_space, [it for it in facts.tensors if it.startswith("q_net.")]
    is_vector = isinstance(space, spaces.Box) and len(space.shape) == 1
    has_parts = isinstance(facts.action_space, spaces.Box) and not is_vector
    has_parts |= any(".logits_layer." in name for name in names)
    if has_parts and not any(re.search(r"\.(flatten|one_hot)[._]\d", name) for name in names):
        raise NotExactError("that release laid out SAC's critics for such observations otherwise")


def _parts(facts: Facts, dropped: dict[str, str]) -> Parts:
    parts: Parts = {}
    for name, tensor in facts.tensors.items():
        if not dropped.keys() & tensor.sources:
            stack = _STACK.match(name)
            parts.setdefault(stack[0] if stack else name, []).append(tensor)
    for name in [name for name in parts if _BRANCH.match(name)]:
        twin = _BRANCH.sub(r"\1\2.\3.", name, count=1).replace("cnn.", "cnns.")
        parts.setdefault(twin, parts[name])
    return parts


def _model(facts: Facts, network: Network, prefix: str) -> Config:
    """Return the model settings that the weights determine, to lay over the converted config."""
    _require_same_memory(facts, network)
    if network.value and network.value.layers[-1].activation is not Activation.LINEAR:
        raise NotExactError("that release put a ReLU on an image network's value")
    encoder = network.trunk.encoder
    if isinstance(encoder, BranchedEncoder):
        wrapped = {"vf_share_layers": True} if network.trunk.memory else {}
        return _branches(encoder) | wrapped
    space = facts.observation_space
    gets_branches = isinstance(space, spaces.MultiBinary) or len(space.shape or ()) > 1
    if isinstance(encoder, VectorEncoder) and gets_branches:
        raise NotExactError("the old API now gives such observations a network of another layout")
    is_separate = facts.layers(f"{prefix}_value_branch_separate") and not network.trunk.memory
    model = {
        "vf_share_layers": not is_separate,
        "free_log_std": f"{prefix}_append_free_log_std.log_std" in facts.tensors,
    }
    if isinstance(encoder, ImageEncoder):
        ends_hidden = not facts.layers(f"{prefix}_logits")
        ends_activated = encoder.layers and encoder.layers[-1].activation is not Activation.LINEAR
        if ends_activated and not ends_hidden:
            raise NotExactError(
                "TensorFlow's image network activates the last of its post_fcnet_hiddens and "
                "torch's does not"
            )
        return model | _image(encoder)
    config = model | _vector(encoder, "fcnet")
    if encoder.layers and not facts.settings.get("model.no_final_linear"):
        config |= {"fcnet_hiddens": _widths(encoder), "post_fcnet_hiddens": []}
    return config


def _memory(facts: Facts, network: Network) -> Config:
    """Return the LSTM settings that the weights determine, since the config may lack them."""
    memory = network.trunk.memory
    if memory is None or facts.settings.get("model.use_attention"):
        return {}
    if not isinstance(memory, Lstm):
        raise NotExactError("an attention network is built from its config, so give --config")
    return {
        "use_lstm": True,
        "lstm_cell_size": memory.hidden_weight.value.shape[1],
        "lstm_use_prev_action": bool(memory.history.actions),
        "lstm_use_prev_reward": bool(memory.history.rewards),
    }


def _widths(encoder: Encoder) -> list[int]:
    return widths(list(tensors_in(encoder.layers)))


def _vector(encoder: Encoder, key: str) -> Config:
    return {f"{key}_activation": shared_activation(encoder.layers)} if encoder.layers else {}


def _image(encoder: ImageEncoder) -> Config:
    """Return the settings of a VisionNetwork, which pads every convolution but its last."""
    *padded, last = conv_filters(encoder)
    if any(layer[3:] for layer in padded):
        raise NotExactError("torch crops an image where a kernel is smaller than its stride")
    activation = shared_activation(encoder.convolutions)
    return {"conv_filters": [*padded, last[:3]], "conv_activation": activation}


def _branches(encoder: BranchedEncoder) -> Config:
    """Return the settings of a ComplexInputNetwork.

    In some releases a vector branch has no layers.
    """
    config = _vector(encoder, "post_fcnet")
    for branch in encoder.branches:
        if isinstance(branch.encoder, VectorEncoder):
            config |= _vector(branch.encoder, "fcnet") | {"fcnet_hiddens": _widths(branch.encoder)}
        else:
            config["conv_activation"] = _image(branch.encoder)["conv_activation"]
    return config


def _require_same_memory(facts: Facts, network: Network) -> None:
    memory = network.trunk.memory
    if isinstance(memory, Attention) and facts.is_tensorflow:
        raise NotExactError(
            "TensorFlow's attention network has biases and a normalisation constant that torch's "
            "does not have"
        )
    if isinstance(memory, Attention) and not memory.history.ring:
        steps = len(memory.positions) - 1, memory.history.actions, memory.history.rewards
        if any(steps[1:]) and max(steps) > 1:
            raise NotExactError(
                "today's Ray shows an attention network its past actions and rewards one step late"
            )
    if isinstance(memory, Lstm) and memory.gate_activation is not Activation.SIGMOID:
        raise NotExactError("torch's LSTM has other gates")
    is_discrete = isinstance(facts.action_space, spaces.Discrete | spaces.MultiDiscrete)
    if memory and memory.history.actions and is_discrete and not memory.history.one_hot:
        raise NotExactError(
            "that release gave its LSTM the previous action as a number, and today's Ray one-hot "
            "codes it"
        )
