"""The old API's built-in models as the new API's default modules, where the two are equal."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
from ray.rllib.utils.spaces.space_utils import flatten_space

from compat.configs.building import evaluate
from compat.configs.expressions import Helper
from compat.migration.errors import NotExactError
from compat.migration.networks.convolutions import conv_filters
from compat.migration.networks.dueling import chain, merge_heads
from compat.migration.networks.source import Source
from compat.model.tensors import NO_CLIP, Network, Tensor, layers, unused, widths

#: Settings that put a network beyond the new API's default modules.
_OLD_ONLY = {
    "model.custom_model": "a custom ModelV2 runs only on the old API",
    "model.custom_action_dist": "a custom action distribution runs only on the old API",
    "model.use_attention": "the new API has no attention network",
    "noisy": "the new API has no noisy layers",
    "_use_beta_distribution": "the new API has no Beta distribution",
}
#: What the old API never did, and the new one does unless it is told not to.
_NEUTRAL = {"log_std_clip_param": NO_CLIP, "head_fcnet_hiddens": [], "free_log_std": False}
_NO_OUTPUT = "a value branch that no output used"


def describe(source: Source) -> Network:
    """The module that computes what the saved model did. Raises `NotExactError` if none does."""
    for key, why in _OLD_ONLY.items():
        if source.settings.get(key):
            raise NotExactError(why)
    if any("post_fc_stack" in name or "logits_layer" in name for name in source.tensors):
        raise NotExactError("the new API has no network with a branch for each observation part")
    _require_plain_actions(source.action_space)
    network = {"DQN": _q_network, "SAC": _discrete_sac}.get(source.algorithm, _actor_critic)(source)
    return replace(network, config=_NEUTRAL | network.config)


def _require_plain_actions(space: gym.Space[Any]) -> None:
    for leaf in flatten_space(space):
        vector = isinstance(leaf, gym.spaces.Box) and len(leaf.shape) == 1
        if not (
            (vector and np.issubdtype(leaf.dtype, np.floating))
            or isinstance(leaf, gym.spaces.Discrete | gym.spaces.MultiDiscrete)
        ):
            raise NotExactError(f"the new API has no distribution for the actions {leaf}")


def _encoder(
    source: Source, model: str = "model", prefix: str = ""
) -> tuple[list[Tensor], dict[str, Any]]:
    """A model's hidden layers, and the model config that builds them."""
    get = source.settings.get
    if convs := source.layers(f"{prefix}_convs"):
        if any(tensor.value.ndim == 2 for tensor in convs):
            raise NotExactError("dense layers after convolutions are arranged otherwise there")
        shape = source.observation_space.shape or ()
        filters = conv_filters(convs, get(f"{model}.conv_filters"), shape)
        filters[-1] = [*filters[-1][:3], "valid"]
        activation = source.activation(get(f"{model}.conv_activation", "relu"))
        return convs, {"conv_filters": filters, "conv_activation": activation}
    dense = source.layers(f"{prefix}_hidden_layers")
    if not dense:
        raise NotExactError("the new API cannot build a network without hidden layers")
    key = "post_fcnet_activation" if get(f"{model}.fcnet_hiddens") == [] else "fcnet_activation"
    activation = source.activation(get(f"{model}.{key}", "tanh"))
    return dense, {"fcnet_hiddens": widths(dense), "fcnet_activation": activation}


def _as_dense(layer: list[Tensor]) -> list[Tensor]:
    """A 1x1 convolution of a single pixel is a dense layer."""
    why = "a 1x1 convolution as a dense layer"
    return [t.moved(lambda w: w[:, :, 0, 0], why) if t.value.ndim == 4 else t for t in layer]


def _actor_critic(source: Source) -> Network:
    trunk, config = _encoder(source)
    if "lstm.weight_ih_l0" in source.tensors:
        return _recurrent(source, trunk, config)
    if not source.layers("_logits"):
        raise NotExactError("the new API has no counterpart of no_final_linear")
    critic = source.layers("_value_branch_separate") + source.layers("_value_branch")
    shared = len(critic) == 2
    parts = {"pi.net": _as_dense(source.layers("_logits")), "vf": _as_dense(critic[-2:])}
    if shared:
        parts["encoder.encoder"] = trunk
    else:
        parts |= {"encoder.actor_encoder": trunk, "encoder.critic_encoder": critic[:-2]}
    if log_std := source.tensors.get("_append_free_log_std.log_std"):
        if not isinstance(source.action_space, gym.spaces.Box):
            raise NotExactError("the new API has free_log_std only for a Box of actions")
        parts["pi.log_std"] = [log_std]
    config |= {"vf_share_layers": shared, "free_log_std": bool(log_std), "use_lstm": False}
    rectified = "conv_filters" in config and not shared and not source.is_tensorflow
    if rectified and source.has("rectified image value"):
        return Network(config, parts, catalog_class=evaluate(Helper("RectifiedValueCatalog")))
    return Network(config, parts)


def _recurrent(source: Source, trunk: list[Tensor], config: dict[str, Any]) -> Network:
    for key in ("action", "reward", "action_reward"):
        if source.settings.get(f"model.lstm_use_prev_{key}"):
            raise NotExactError("the new API's LSTM cannot take the previous action or reward")
    names = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    cell = [source.tensors[f"lstm.{name}_l0"] for name in names]
    channels = widths(trunk)[-1]
    if cell[0].value.shape[1] > channels:

        def channels_last(weight: np.ndarray) -> np.ndarray:
            return weight.reshape(len(weight), channels, -1).swapaxes(1, 2).reshape(weight.shape)

        cell[0] = cell[0].moved(channels_last, "the new API flattens channels last")
    parts = {
        "encoder.encoder.tokenizer": trunk,
        "encoder.encoder.lstm": cell,
        "pi.net": source.layers("_logits_branch"),
        "vf": source.layers("_value_branch"),
    }
    config |= {"use_lstm": True, "lstm_cell_size": cell[1].value.shape[1], "vf_share_layers": True}
    return Network(config, parts, unused(source.layers("_value_branch_separate"), _NO_OUTPUT))


def _q_network(source: Source) -> Network:
    if any("LayerNorm" in name or name.startswith("lstm.") for name in source.tensors):
        raise NotExactError("the new API's DQN has no layer normalisation or LSTM like this one")
    if not isinstance(source.action_space, gym.spaces.Discrete):
        raise NotExactError(f"DQN needs Discrete actions, not {source.action_space}")
    trunk, config = _encoder(source)
    heads = _q_heads(source, "")
    parts = {"encoder": trunk, **heads}
    if any(name.startswith("target.") for name in source.tensors):
        target = {"encoder": _encoder(source, prefix="target.")[0], **_q_heads(source, "target.")}
        parts |= {f"_target_{name}": stack for name, stack in target.items()}
    config |= {
        "head_fcnet_hiddens": widths(heads["af"])[:-1],
        "head_fcnet_activation": "relu",
        "dueling": "vf" in heads,
        "num_atoms": widths(heads["af"])[-1] // source.action_count,
        **{key: source.settings[key] for key in ("v_min", "v_max")},
    }
    idle = [tensor for name, tensor in source.tensors.items() if "_value_branch" in name]
    return Network(config, parts, unused(idle, _NO_OUTPUT))


def _q_heads(source: Source, prefix: str) -> dict[str, list[Tensor]]:
    advantage = source.layers(f"{prefix}advantage_module")
    value = source.layers(f"{prefix}value_module")
    if not advantage:  # With `hiddens: []`, both heads start from the model's own output.
        advantage = _as_dense(source.layers(f"{prefix}_logits"))
        if source.settings.get("dueling"):
            value = chain(advantage, value) if value else advantage
    elif value and widths(advantage)[-1] == source.action_count:  # no atoms
        return {"af": advantage, "vf": value}
    if not value:
        return {"af": advantage}
    return {"af": merge_heads(advantage, value, source.action_count)}


def _discrete_sac(source: Source) -> Network:
    if not isinstance(source.action_space, gym.spaces.Discrete):
        raise NotExactError(
            "the new API's SAC clips the greedy action where the old one applied tanh, "
            "and its critics are laid out differently"
        )
    homes = {"action_model": "pi", "q_net": "qf", "twin_q_net": "qf_twin"}
    parts: dict[str, list[Tensor]] = {}
    configs = []
    for old, new in homes.items():
        if head := layers(source.tensors, f"{old}._logits"):
            model = "policy_model_config" if new == "pi" else "q_model_config"
            trunk, config = _encoder(source, model, f"{old}.")
            parts |= {f"{new}_encoder": trunk, new: _as_dense(head)}
            configs.append(config)
    if not configs or any(config != configs[0] for config in configs):
        raise NotExactError("the new API's SAC gives its actor and critics the same layers")
    dropped = unused((t for n, t in source.tensors.items() if "_value_branch" in n), _NO_OUTPUT)
    scalars = [source.tensors[n] for n in ("log_alpha", "target_entropy") if n in source.tensors]
    dropped |= unused(scalars, "the new API keeps it in the config, where it was carried")
    return Network(configs[0] | {"twin_q": "qf_twin" in parts}, parts, dropped)
