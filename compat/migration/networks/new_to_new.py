"""An earlier release's RLModule as today's, whose names and defaults have moved."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from compat.configs.building import evaluate
from compat.configs.expressions import Helper
from compat.errors import RefusedError
from compat.migration.networks.convolutions import conv_filters
from compat.migration.networks.dueling import merge_heads
from compat.migration.networks.source import Source
from compat.model.tensors import NO_CLIP, Network, Tensor, is_constant, widths

#: Where each algorithm keeps the encoder and the head that choose the action.
_ENCODERS = ("encoder.actor_encoder", "encoder.encoder", "pi_encoder", "encoder")
_HEADS = ("pi", "af")
#: Keys that shapes cannot show: the earlier name, and the default, which has not changed.
_CARRIED = {
    "fcnet_activation": ("fcnet_activation", "tanh"),
    "conv_activation": ("conv_activation", "relu"),
    "head_fcnet_activation": ("post_fcnet_activation", "relu"),
    "fusionnet_activation": ("fusionnet_activation", "tanh"),
}
DEFAULT_ACTIVATIONS = {key: default for key, (_, default) in _CARRIED.items()}
_COPIED = ("fcnet_use_layernorm", "head_fcnet_use_layernorm", "fusionnet_hiddens", "max_seq_len")
_DQN_KEYS = ("num_atoms", "v_min", "v_max")


def describe(source: Source) -> Network:
    """Ray's default module for the algorithm, set up to compute what the saved one did."""
    if _setting(source, "noisy"):
        raise RefusedError("Today's Ray has no noisy layers on the new API.")
    parts = _parts(source)
    config = _sizes(source) | {
        key: source.activation(_setting(source, key, old, default=default))
        for key, (old, default) in _CARRIED.items()
    }
    config |= {key: value for key in _COPIED if (value := _setting(source, key)) is not None}
    clip = source.tensors.get("pi.log_std_clip_param_const")  # no buffer, no clipping
    config["log_std_clip_param"] = clip.value.item() if clip else NO_CLIP
    network = Network(config, parts)
    finish = {"DQN": _q_network, "SAC": _sac}.get(source.algorithm)
    return finish(source, network) if finish else network


def describe_custom(source: Source, classes: dict[str, Any], config: dict[str, Any]) -> Network:
    """The user's own `module_class` or `catalog_class`, whose tensors keep their names."""
    parts = {tensor.sources[0]: [tensor] for tensor in source.tensors.values()}
    return Network(config, parts, **classes)


def _setting(source: Source, *keys: str, default: Any = None) -> Any:
    """What the module was built with, else what the config says."""
    places: list[tuple[Any, str]] = [(source.policy.model_config, "")]
    places += [(source.settings, prefix) for prefix in ("model_config.", "model.", "")]
    found = (
        place[prefix + key] for place, prefix in places for key in keys if prefix + key in place
    )
    return next(found, default)


def _parts(source: Source) -> dict[str, list[Tensor]]:
    """Layers by submodule. How they are numbered inside it differs from release to release."""
    parts: dict[str, list[Tensor]] = {}
    for name, tensor in source.tensors.items():
        owner, stacked, _ = name.partition(".net.")
        parts.setdefault(f"{owner}.net" if stacked else name, []).append(tensor)
    return parts


def _sizes(source: Source) -> dict[str, Any]:
    prefix = next((prefix for prefix in _ENCODERS if source.layers(prefix)), "encoder")
    trunk = source.layers(f"{prefix}.tokenizer") or source.layers(prefix)
    head = next((stack for name in _HEADS if (stack := source.layers(name))), [])
    if not trunk or not head:
        raise RefusedError(
            "The saved module is not one of Ray's default ones. Name its class with "
            "--set module_class=MODULE:NAME."
        )
    cell = source.tensors.get(f"{prefix}.lstm.weight_hh_l0")
    config: dict[str, Any] = {
        "head_fcnet_hiddens": widths(head)[:-1],
        "vf_share_layers": prefix != "encoder.actor_encoder",
        "free_log_std": "pi.log_std" in source.tensors,
        "use_lstm": cell is not None,
    }
    if cell is not None:
        config["lstm_cell_size"] = cell.value.shape[1]
    if trunk[0].value.ndim != 4:
        return config | {"fcnet_hiddens": widths(trunk)}
    seen = source.policy.network_observation_space or source.observation_space
    filters = conv_filters(trunk, _setting(source, "conv_filters"), seen.shape or ())
    return config | {"conv_filters": filters}


def _q_network(source: Source, network: Network) -> Network:
    parts = dict(network.parts)
    config = network.config | {key: _setting(source, key) for key in _DQN_KEYS}
    if "vf.net" in parts and config["num_atoms"] > 1 and source.has("atoms centred over actions"):
        for prefix in ("", "_target_"):
            if value := parts.pop(f"{prefix}vf.net", None):
                advantage = f"{prefix}af.net"
                parts[advantage] = merge_heads(parts[advantage], value, source.action_count)
    config |= {"dueling": "vf.net" in parts, "head_fcnet_hiddens": widths(parts["af.net"])[:-1]}
    idle = [name for name in source.tensors if is_constant(name) and "vf." in name]
    dropped = dict.fromkeys(idle, "a constant of a head that was merged")
    return replace(network, config=config, parts=parts, dropped=dropped)


def _sac(source: Source, network: Network) -> Network:
    config = network.config | {"twin_q": "qf_twin.net" in network.parts}
    critic = network.parts.get("qf_encoder.net")
    if critic is None or critic[0].value.ndim != 2:  # today's own layout, or images
        return replace(network, config=config)
    activation = _setting(source, "critic_activation", default=config["fcnet_activation"])
    config |= {"critic_hiddens": widths(critic), "critic_activation": activation}
    return replace(network, config=config, catalog_class=evaluate(Helper("PlainCriticCatalog")))
