"""Decoding Ray's default RLModules from their tensors."""

from __future__ import annotations

import gymnasium as gym

from compat.configs import saved_helpers
from compat.configs.trust import is_rays
from compat.model.decoding.convolutions import conv_filters, convolutions
from compat.model.decoding.layers import activation, dense_stack, has_hidden_layers, pairs
from compat.model.decoding.memories import lstm_cell
from compat.model.decoding.models import decode_atoms
from compat.model.errors import NeedsCodeError
from compat.model.facts import Facts
from compat.model.network import (
    Activation,
    DirectHead,
    Encoder,
    History,
    ImageEncoder,
    Network,
    QHead,
    Stack,
    Trunk,
    ValueFunction,
    VectorEncoder,
)
from compat.model.tensors import is_constant, is_under, widths
from compat.model.training_state import TrainingState
from compat.reading import Code, SavedPolicy
from compat.releases.algorithms import Family
from compat.releases.quirks import Quirk

CLASSES = ("module_class", "catalog_class")
#: The module of the classes that a migration saves by value, and the one that changes an output.
_PORTABLE, _RECTIFIED = saved_helpers.MODULE, "RectifiedValueCatalog"
#: What these modules' layer normalization adds to the variance.
EPSILON = 1e-3
#: Where each algorithm keeps the encoder that the policy reads.
_ENCODERS = ("encoder.actor_encoder", "encoder.encoder", "pi_encoder", "encoder", "_encoder")
#: The submodules that `decode_module` and its target network account for.
_DECODED = (
    "encoder",
    "pi_encoder",
    "_encoder",
    "pi",
    "_pi_head",
    "af",
    "vf",
    "_target_encoder",
    "_target_af",
    "_target_vf",
)


def own_classes(policy: SavedPolicy) -> dict[str, object]:
    """Return the policy's `module_class` and `catalog_class`, where they are user code."""
    saved = {name: getattr(policy, name) for name in CLASSES}
    return {
        name: kind
        for name, kind in saved.items()
        if kind and not is_rays(kind) and not (isinstance(kind, Code) and kind.module == _PORTABLE)
    }


def decode_module(facts: Facts, shape: tuple[int, ...], prefix: str = "") -> Network:
    """Decode a default RLModule whose input has `shape`. `prefix` selects DQN's target network."""
    for name, kind in own_classes(facts.policy).items():
        raise NeedsCodeError(f"Its {name} is {kind}, which is its author's own.")
    home = next((it for it in _ENCODERS if facts.layers(prefix + it)), None)
    if home is None or not any(map(facts.layers, ("pi", "_pi_head", "af"))):
        raise NeedsCodeError("The saved module is not one of Ray's default ones.")
    trunk = _trunk(facts, prefix + home, shape)
    if facts.family is Family.Q_LEARNING:
        return Network(trunk, _q_head(facts, prefix))
    return Network(trunk, _direct_head(facts), _value_function(facts, shape))


def decode_training_state(facts: Facts, shape: tuple[int, ...]) -> TrainingState:
    others = {
        name: tensor
        for name, tensor in facts.tensors.items()
        if is_constant(name) or not any(is_under(name, it) for it in _DECODED)
    }
    target = decode_module(facts, shape, "_target_") if facts.layers("_target_af") else None
    return TrainingState(target, others=others)


def _trunk(facts: Facts, home: str, shape: tuple[int, ...]) -> Trunk:
    if f"{home}.lstm.weight_ih_l0" not in facts.tensors:
        return Trunk(_encoder(facts, home, shape))
    cell = lstm_cell(facts, f"{home}.lstm", History())
    return Trunk(_encoder(facts, f"{home}.tokenizer", shape), cell)


def _encoder(facts: Facts, home: str, shape: tuple[int, ...]) -> Encoder:
    tensors = facts.layers(home)
    if not tensors:
        return VectorEncoder(())
    if tensors[0].value.ndim != 4 or len(shape) != 3:
        after = activation(facts, "model_config.fcnet_activation", "tanh")
        last = None
        if any(is_under(name, home) and name.endswith("_sigma") for name in facts.tensors):
            last = activation(facts, "model_config.head_fcnet_activation", "relu")  # if noisy
        return VectorEncoder(dense_stack(tensors, after, last, norm_first=True, epsilon=EPSILON))
    if any(weight.value.ndim != 4 for weight, _ in pairs(tensors)):
        raise NeedsCodeError("Its image encoder has layers that Ray's default one does not.")
    filters = conv_filters(tensors, facts.settings.decide("model_config.conv_filters"), shape)
    after = activation(facts, "model_config.conv_activation", "relu")
    stack = convolutions(pairs(tensors), filters, shape, after, crops=True)
    return ImageEncoder((shape[0], shape[1], shape[2]), stack, channels_last=True)


def _head(facts: Facts, home: str, last: Activation = Activation.LINEAR) -> Stack:
    tensors, after = facts.layers(home), Activation.LINEAR
    if has_hidden_layers(tensors):
        after = activation(facts, "model_config.head_fcnet_activation", "relu")
    return dense_stack(tensors, after, last, norm_first=True, epsilon=EPSILON)


def _direct_head(facts: Facts) -> DirectHead:
    """Decode the policy head. Its log deviations are clipped only for a plain Gaussian."""
    home = "pi" if facts.layers("pi") else "_pi_head"
    limit = facts.tensors.get(f"{home}.log_std_clip_param_const")
    clips = limit is not None and isinstance(facts.action_space, gym.spaces.Box)
    clips &= facts.family is not Family.SOFT_ACTOR
    return DirectHead(
        _head(facts, home),
        facts.tensors.get(f"{home}.log_std"),
        limit.value.item() if limit and clips else None,
    )


def _value_function(facts: Facts, shape: tuple[int, ...]) -> ValueFunction | None:
    if not facts.layers("vf"):
        return None
    is_rectified = str(facts.policy.catalog_class).endswith(_RECTIFIED)
    layers = _head(facts, "vf", Activation.RELU if is_rectified else Activation.LINEAR)
    is_separate = bool(facts.layers("encoder.critic_encoder"))
    return ValueFunction(
        layers, _trunk(facts, "encoder.critic_encoder", shape) if is_separate else None
    )


def _q_head(facts: Facts, prefix: str) -> QHead:
    if any(name.endswith("weight_sigma") for name in facts.tensors):
        facts.doubts.append("Its noisy layers act by their means, as in Ray's own inference.")
    atoms = decode_atoms(facts, widths(facts.layers("af"))[-1], "model_config.")
    value = _head(facts, f"{prefix}vf") or None
    centres_atoms = bool(atoms and value) and facts.has(Quirk.DUELING_CENTRES_ATOMS)
    return QHead(_head(facts, f"{prefix}af"), value, atoms, centres_atoms)
