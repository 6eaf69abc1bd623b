"""An old-API model in the installed Ray's old API, where mostly only the names have changed."""

from __future__ import annotations

import re
from typing import Any

import gymnasium as gym
from ray.rllib.utils.spaces.space_utils import flatten_space

from compat.errors import RefusedError
from compat.migration import action_scaling
from compat.migration.errors import UnsavedWeightsError
from compat.migration.networks.convolutions import conv_filters
from compat.migration.networks.source import Source
from compat.model.tensors import Network, Tensor, listing, unused, widths

_SAC_MODELS = {
    "action_model.": "policy_model_config",
    "q_net.": "q_model_config",
}
#: Submodules that are filled in order, since TensorFlow and early releases number them otherwise.
_STACK = re.compile(
    r"((action_model|q_net|twin_q_net|post_fc_stack|(cnns?|one_hot|flatten)[._]\d+)\.)?"
    r"(_hidden_layers|_convs|_logits|_logits_branch|_value_branch|_value_branch_separate"
    r"|logits_layer|value_layer)(?=\.)"
)
#: `ComplexInputNetwork` lists each branch twice. The second name is the one that all releases have.
_BRANCH = re.compile(r"(cnn|one_hot|flatten)_(\d+)\.")
_SPARE = r"(action_model|q_net|post_fc_stack|(one_hot|flatten)[._]\d+)\._value_branch"


def describe(source: Source) -> Network:
    """The same model in the installed Ray. Raises `RefusedError` if it would compute otherwise."""
    scaling = action_scaling.for_old_api(source)
    if source.settings.get("model.custom_model"):
        if source.is_tensorflow:
            raise RefusedError("A custom TensorFlow model cannot be turned into a torch one.")
        return Network(scaling, {name: [tensor] for name, tensor in source.tensors.items()})
    _require_same_meaning(source)
    config: dict[str, Any] = {}
    idle: list[Tensor] = []
    if source.algorithm == "SAC":
        config = {key: _model(source, key, prefix) for prefix, key in _SAC_MODELS.items()}
        config["twin_q"] = any(name.startswith("twin_q_net.") for name in source.tensors)
        idle = source.layers("_value_branch") + source.layers("_value_branch_separate")
    else:
        config["model"] = _model(source, "model", "") | _branches(source) | _activations(source)
        if source.layers("_logits_branch"):  # An LSTM or attention wrapper has its own value head.
            config["model"]["vf_share_layers"] = True
            idle = source.layers("_value_branch_separate")
    dropped = unused(idle, "a value branch that no output used")
    # Before Ray 1.0, SAC's alpha lay outside the network, and only its logged value was saved.
    parts = _parts(source, dropped)
    return Network(config | scaling, parts, dropped, _SPARE, from_config=("log_alpha",))


def _parts(source: Source, dropped: dict[str, str]) -> dict[str, list[Tensor]]:
    parts: dict[str, list[Tensor]] = {}
    for name, tensor in source.tensors.items():
        if not dropped.keys() & tensor.sources:
            stack = _STACK.match(name)
            parts.setdefault(stack[0] if stack else name, []).append(tensor)
    for name in [name for name in parts if _BRANCH.match(name)]:
        twin = _BRANCH.sub(r"\1.\2.", name, count=1).replace("cnn.", "cnns.")
        parts.setdefault(twin, parts[name])
    return parts


def _model(source: Source, key: str, prefix: str) -> dict[str, Any]:
    """What the weights settle of one model dict."""
    get = source.settings.get
    dense, convs = (source.layers(prefix + name) for name in ("_hidden_layers", "_convs"))
    if not (dense or convs or source.layers(f"{prefix}_logits")):
        return {}
    model: dict[str, Any] = {
        "vf_share_layers": not source.layers(f"{prefix}_value_branch_separate"),
        "free_log_std": f"{prefix}_append_free_log_std.log_std" in source.tensors,
    }
    if convs:
        shape = source.observation_space.shape or ()
        model["conv_filters"] = conv_filters(convs, get(f"{key}.conv_filters"), shape)
        model["conv_activation"] = source.activation(get(f"{key}.conv_activation", "relu"))
    elif get(f"{key}.fcnet_hiddens") != []:
        model["fcnet_activation"] = source.activation(get(f"{key}.fcnet_activation", "tanh"))
        if not get(f"{key}.no_final_linear"):
            model |= {"fcnet_hiddens": widths(dense), "post_fcnet_hiddens": []}
    return model


def _branches(source: Source) -> dict[str, Any]:
    """What a `ComplexInputNetwork` needs, whose vector branches were not always networks."""
    names = list(source.tensors)
    if not any("post_fc_stack." in name for name in names):
        return {}
    leaves = flatten_space(source.observation_space)
    vectors = [leaf for leaf in leaves if len(leaf.shape or ()) != 3]
    if not vectors or any(re.search(r"(one_hot|flatten)[._]\d", name) for name in names):
        return {}
    if source.has("bare vector branches") or not source.settings.get("model.fcnet_hiddens"):
        return {"fcnet_hiddens": []}
    raise UnsavedWeightsError(
        f"Ray {source.ray} never saved the sub-networks of its ComplexInputNetwork. The checkpoint "
        f"holds {listing(names)}, and nothing of the layers for {listing(map(str, vectors))}, so "
        "not even that release can restore this policy."
    )


def _activations(source: Source) -> dict[str, str]:
    """The activations in a TensorFlow `ComplexInputNetwork`, as torch spells them."""
    used = {
        "fcnet": r"(one_hot|flatten)_\d+\._hidden_layers",
        "conv": r"cnn_\d+\._convs",
        "post_fcnet": r"post_fc_stack\._hidden_layers",
    }
    kinds = [
        kind for kind, it in used.items() if any(re.match(it, name) for name in source.tensors)
    ]
    keys = [f"{kind}_activation" for kind in kinds if source.is_tensorflow]
    return {key: source.activation(source.settings[f"model.{key}"]) for key in keys}


def _require_same_meaning(source: Source) -> None:
    get = source.settings.get
    separate_image_value = source.layers("_convs") and source.layers("_value_branch_separate")
    if separate_image_value and source.has("rectified image value") and not source.is_tensorflow:
        raise RefusedError("That release put a ReLU on an image network's value. Today's does not.")
    discrete = isinstance(source.action_space, gym.spaces.Discrete | gym.spaces.MultiDiscrete)
    previous = get("model.lstm_use_prev_action") or get("model.lstm_use_prev_action_reward")
    if get("model.use_lstm") and previous and discrete and source.has("discrete values as numbers"):
        raise RefusedError(
            "That release gave its LSTM the previous action as a number. Today's Ray one-hot "
            "codes it, on both APIs."
        )
