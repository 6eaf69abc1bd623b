"""Blueprints for the new API: a policy model as a default RLModule, where that is exact."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from compat.migration.errors import NotExactError
from compat.migration.networks import dueling
from compat.migration.networks.activations import shared_activation
from compat.migration.networks.blueprint import NO_CLIP, Blueprint, Parts, idle_tensors
from compat.migration.networks.geometry import conv_filters
from compat.model import Resolved
from compat.model.decoding.modules import EPSILON
from compat.model.network import (
    Activation,
    Attention,
    BranchedEncoder,
    Dense,
    DirectHead,
    ImageEncoder,
    LayerNorm,
    Network,
    QHead,
    Stack,
    Trunk,
)
from compat.model.policy_model import Categorical, Gaussian, SquashedGaussian
from compat.model.run import Api
from compat.model.shapes import image_output, tensors_in
from compat.model.tensors import Tensor, is_constant, unused, widths
from compat.releases.quirks import Quirk
from compat.releases.targets import Trait, target_has
from compat.spaces import leaves

Config = dict[str, Any]

#: What a saved module was built with, and only training reads.
_FOR_TRAINING = ("max_seq_len", "fusionnet_hiddens", "fusionnet_activation", "fcnet_activation")


def module_blueprint(resolved: Resolved, network: Network, algorithm: str) -> Blueprint:
    """Return the blueprint of Ray's default module for `algorithm` that equals this network."""
    _require_known_distributions(resolved)
    _require_whole_choices(resolved)
    draw = {"DQN": _q_module, "SAC": _sac_module}.get(algorithm, _actor_critic_module)
    blueprint = draw(resolved, network)
    facts, others = resolved.facts, resolved.training_state.others
    saved = {key: facts.settings.get(f"model_config.{key}") for key in _FOR_TRAINING}
    kept = {key: it for key, it in saved.items() if it is not None and facts.api is not Api.OLD}
    constants = [it for name, it in others.items() if is_constant(name)]
    return replace(
        blueprint,
        config=kept | blueprint.config,
        parts=by_submodule(others) | blueprint.parts,
        dropped=blueprint.dropped | idle_tensors(facts) | unused(constants, "its head was merged"),
    )


def by_submodule(tensors: dict[str, Tensor]) -> Parts:
    """Group tensors by submodule, since the numbers of its layers differ between releases."""
    parts: Parts = {}
    for name, tensor in tensors.items():
        owner, stacked, _ = name.partition(".net.")
        parts.setdefault(f"{owner}.net" if stacked else name, []).append(tensor)
    return parts


def _require_known_distributions(resolved: Resolved) -> None:
    if resolved.actions is None:
        raise NotExactError("a custom action distribution runs only on the old API")
    for part in resolved.actions:
        distribution, is_box = part.distribution, isinstance(part.space, spaces.Box)
        if isinstance(distribution, SquashedGaussian) and distribution.squashes_mean:
            raise NotExactError(
                "the new API's SAC clips the greedy action where the old one applied tanh, "
                "and its critics are laid out differently"
            )
        is_vector = len(part.space.shape or ()) == 1
        is_normal = is_vector and isinstance(distribution, Gaussian | SquashedGaussian)
        if not (is_normal if is_box else isinstance(distribution, Categorical)):
            raise NotExactError(
                f"the new API has no such distribution for the actions {part.space}"
            )


def _require_whole_choices(resolved: Resolved) -> None:
    """Refuse a target that truncates greedy MultiDiscrete actions, unless the source did too."""
    facts, quirk = resolved.facts, Quirk.CUTS_MULTI_DISCRETE
    if not target_has(quirk) or (facts.api is Api.NEW and facts.has(quirk)):
        return
    for space in leaves(facts.action_space).values():
        if isinstance(space, spaces.MultiDiscrete) and space.nvec.size > 1:
            raise NotExactError(f"this Ray's new API cuts the greedy choices from {space} short")


def _listed(stack: Stack) -> list[Tensor]:
    return list(tensors_in(stack))


def _hidden(stack: Stack, key: str) -> Config:
    """Return the settings that build these hidden layers. Their names begin with `key`."""
    norms = [layer for layer in stack if isinstance(layer, LayerNorm)]
    if any(norm.epsilon != EPSILON for norm in norms):
        raise NotExactError("the new API has no layer normalisation like this one")
    config: Config = {f"{key}_hiddens": widths(_listed(stack))}
    if stack:
        config[f"{key}_activation"] = shared_activation(stack)
    return config | ({f"{key}_use_layernorm": True} if norms else {})


def _trunk(trunk: Trunk, home: str) -> tuple[Parts, Config]:
    encoder, memory = trunk.encoder, trunk.memory
    if isinstance(encoder, BranchedEncoder):
        raise NotExactError("the new API has no network with a branch for each observation part")
    if isinstance(memory, Attention):
        raise NotExactError("the new API has no attention network")
    if isinstance(encoder, ImageEncoder):
        if encoder.layers:
            raise NotExactError("dense layers after convolutions are arranged otherwise there")
        stack = encoder.convolutions
        config: dict[str, Any] = {
            "conv_filters": conv_filters(encoder),
            "conv_activation": shared_activation(stack),
        }
    elif stack := encoder.layers:
        config = _hidden(stack, "fcnet")
    else:
        raise NotExactError("the new API cannot build a network without hidden layers")
    if memory is None:
        return {home: _listed(stack)}, config | {"use_lstm": False}
    if memory.history.actions or memory.history.rewards:
        raise NotExactError("the new API's LSTM cannot take the previous action or reward")
    if memory.gate_activation is not Activation.SIGMOID:
        raise NotExactError("torch's LSTM has other gates")
    cell = [memory.input_weight, memory.hidden_weight, memory.input_bias, memory.hidden_bias]
    cell[0] = _after_pixels(trunk, cell[0])
    config |= {"use_lstm": True, "lstm_cell_size": memory.hidden_weight.value.shape[1]}
    return {f"{home}.tokenizer": _listed(stack), f"{home}.lstm": cell}, config


def _after_pixels(trunk: Trunk, weight: Tensor) -> Tensor:
    """Reorder the weight after an image encoder, since the new API flattens channels last."""
    encoder = trunk.encoder
    if not isinstance(encoder, ImageEncoder) or encoder.channels_last:
        return weight
    height, width, channels = image_output(encoder)
    if height * width == 1:
        return weight

    def channels_last(matrix: np.ndarray) -> np.ndarray:
        return matrix.reshape(len(matrix), channels, -1).swapaxes(1, 2).reshape(matrix.shape)

    return weight.moved(channels_last, "the new API flattens channels last")


def _direct_head(network: Network, resolved: Resolved) -> tuple[Parts, Config]:
    head = network.head
    last = head.layers[-1] if isinstance(head, DirectHead) and head.layers else None
    if not isinstance(head, DirectHead) or not last or last.activation is not Activation.LINEAR:
        raise NotExactError("the new API has no counterpart of no_final_linear")
    parts = {"pi.net": _listed(head.layers)}
    if head.log_std:
        if not isinstance(resolved.facts.action_space, spaces.Box):
            raise NotExactError("the new API has free_log_std only for a Box of actions")
        parts["pi.log_std"] = [head.log_std]
    config = _hidden(head.layers[:-1], "head_fcnet")
    limit = NO_CLIP if head.log_std_limit is None else head.log_std_limit
    return parts, config | {"free_log_std": bool(head.log_std), "log_std_clip_param": limit}


def _actor_critic_module(resolved: Resolved, network: Network) -> Blueprint:
    value, shared = network.value, network.value is not None and network.value.trunk is None
    if value is None:
        raise NotExactError("the checkpoint holds no value function, which the new API needs")
    head, config = _direct_head(network, resolved)
    home = "encoder.encoder" if shared else "encoder.actor_encoder"
    trunk, trunk_config = _trunk(network.trunk, home)
    parts = trunk | head | {"vf": _listed(value.layers)}
    if value.trunk:
        parts |= _trunk(value.trunk, "encoder.critic_encoder")[0]
    if target := resolved.training_state.target:  # APPO's
        parts |= _trunk(target.trunk, f"_old_{home}")[0]
        parts |= {f"_old_{name}": it for name, it in _direct_head(target, resolved)[0].items()}
        if target.value and target.value.trunk:
            parts |= _trunk(target.value.trunk, "_old_encoder.critic_encoder")[0]
    is_rectified = value.layers[-1].activation is Activation.RELU
    config |= trunk_config | {"vf_share_layers": shared}
    return Blueprint(
        config, parts, helper_catalog="RectifiedValueCatalog" if is_rectified else None
    )


def _q_module(resolved: Resolved, network: Network) -> Blueprint:
    if not isinstance(resolved.facts.action_space, spaces.Discrete):
        raise NotExactError(f"DQN needs Discrete actions, not {resolved.facts.action_space}")
    if network.trunk.memory and resolved.facts.api is Api.OLD:
        raise NotExactError("the new API's DQN has no LSTM like this one")
    if resolved.facts.settings.get("noisy") or resolved.facts.settings.get("model_config.noisy"):
        raise NotExactError("the new API has no noisy layers")
    parts, config = _q_parts(network, resolved.facts.action_count, "")
    if target := resolved.training_state.target:
        parts |= _q_parts(target, resolved.facts.action_count, "_target_")[0]
    return Blueprint(config | {"free_log_std": False, "log_std_clip_param": NO_CLIP}, parts)


def _q_parts(network: Network, actions: int, prefix: str) -> tuple[Parts, Config]:
    head = network.head if isinstance(network.head, QHead) else QHead(network.head.layers)
    parts, config = _trunk(network.trunk, f"{prefix}encoder")
    advantage, value = _listed(head.advantage), _listed(head.value or ())
    config |= _hidden(head.advantage[:-1], "head_fcnet")
    if head.centres_atoms and not target_has(Quirk.DUELING_CENTRES_ATOMS):
        raise NotExactError("this Ray's dueling centres the actions, and the saved one the atoms")
    # Today's module duels rightly only without atoms, and with one value for all actions.
    is_todays = head.centres_atoms or (not head.atoms and widths(value)[-1:] == [1])
    if value and not (is_todays and len(value) == len(advantage) and value[0] is not advantage[0]):
        if not all(isinstance(layer, Dense) for layer in head.advantage):
            raise NotExactError(
                "the new API cannot combine dueling heads that normalize like these"
            )
        advantage, value = dueling.merge_heads(advantage, value, actions), []
        config["head_fcnet_hiddens"] = widths(advantage)[:-1]
    parts[f"{prefix}af.net"] = advantage
    if value:
        parts[f"{prefix}vf.net"] = value
    config |= {"dueling": bool(value), "num_atoms": head.atoms.count if head.atoms else 1}
    if head.atoms:
        config |= {"v_min": head.atoms.lowest, "v_max": head.atoms.highest}
    return parts, config


def _sac_module(resolved: Resolved, network: Network) -> Blueprint:
    facts, state = resolved.facts, resolved.training_state
    if facts.api is Api.OLD and not isinstance(facts.action_space, spaces.Discrete):
        raise NotExactError("the new API's SAC has its critics laid out differently")
    if isinstance(facts.action_space, spaces.Discrete) and target_has(Trait.NO_DISCRETE_SAC):
        raise NotExactError("this Ray's new API has no SAC for Discrete actions")
    if any(name.startswith("target.") for name in facts.tensors):
        raise NotExactError("TensorFlow's SAC saved a target actor, which the new API's has not")
    parts, encoder = _trunk(network.trunk, "pi_encoder")
    head, config = _direct_head(network, resolved)
    parts, config = parts | head, config | encoder
    for name, critic in zip(("qf", "qf_twin"), state.critics, strict=False):
        trunk, own = _trunk(critic.trunk, f"{name}_encoder")
        if own != encoder:
            raise NotExactError("the new API's SAC gives its actor and critics the same layers")
        parts |= trunk | {name: _listed(critic.head.layers)}  # type: ignore[union-attr]
    others = by_submodule(state.others)
    config["twin_q"] = "qf_twin" in parts or "qf_twin.net" in others
    numbers = [facts.tensors[it] for it in ("log_alpha", "target_entropy") if it in facts.tensors]
    dropped = unused(numbers, "the new API keeps it in the config, where it was carried")
    plain = others.get("qf_encoder.net")
    if not target_has(Quirk.SAC_FUSES_ENCODERS):  # Its own critics are plain.
        if plain is None and any(name.startswith("qf_encoder.") for name in others):
            raise NotExactError("this Ray's SAC has no critics that fuse two encoders")
        return Blueprint(config, parts, dropped)
    if plain is None or plain[0].value.ndim != 2:  # the target's own layout, or images
        return Blueprint(config, parts, dropped)
    activation = facts.settings.get("model_config.critic_activation", config["fcnet_activation"])
    config |= {"critic_hiddens": widths(plain), "critic_activation": activation}
    return Blueprint(config, parts, dropped, helper_catalog="PlainCriticCatalog")
