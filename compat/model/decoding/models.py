"""Decoding the old API's built-in networks, with one function for each family of algorithms."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from gymnasium import spaces

from compat.configs.trust import name_of
from compat.errors import RefusedError
from compat.model.decoding import encoders
from compat.model.decoding.encoders import Model
from compat.model.decoding.layers import (
    activation,
    dense_stack,
    has_hidden_layers,
    norm_epsilon,
    note_noisy_layers,
)
from compat.model.decoding.memories import decode_memory
from compat.model.decoding.swish import with_learned_swish
from compat.model.errors import MisfitError, NeedsCodeError, UnsavedWeightsError
from compat.model.facts import Facts
from compat.model.network import (
    Activation,
    Atoms,
    BoundedHead,
    DirectHead,
    Network,
    QHead,
    Stack,
    Trunk,
    ValueFunction,
)
from compat.model.policy_model import Leaf
from compat.model.tensors import widths
from compat.model.training_state import TrainingState
from compat.releases.algorithms import Family
from compat.releases.quirks import Quirk

_CUSTOM = ("model", "policy_model_config")


def decode_model(facts: Facts, leaves: tuple[Leaf, ...]) -> Network:
    for section in _CUSTOM:
        if custom := facts.settings.get(f"{section}.custom_model"):
            raise NeedsCodeError(f"Its network is {name_of(custom)}, a model of its author's own.")
    return with_learned_swish(_DECODERS[facts.family](Model(facts, leaves)), facts.tensors)


def decode_training_state(facts: Facts, leaves: tuple[Leaf, ...]) -> TrainingState:
    target = Model(facts, leaves, "target.")
    if facts.family is not Family.SOFT_ACTOR:
        return TrainingState(_DECODERS[facts.family](target) if target.has("") else None)
    critics = (Model(facts, leaves, it, "q_model_config") for it in ("q_net.", "twin_q_net."))
    return TrainingState(critics=tuple(_plain(it) for it in critics if it.layers("_logits")))


def _trunk(model: Model) -> Trunk:
    encoder = encoders.decode_encoder(model)
    return Trunk(encoder, decode_memory(model, encoder))


def _output(model: Model) -> Stack:
    """Decode a model's output layer.

    With `no_final_linear` it has the hidden layers' activation.
    """
    if wrapping := model.layers("_logits_branch") or model.layers("logits_layer"):
        return dense_stack(wrapping)
    tensors = model.layers("_logits")
    if tensors and model.facts.is_tensorflow and model.setting("no_final_linear"):
        if model.layers("_convs"):
            kind = "conv" if tensors[0].value.ndim == 4 else "post_fcnet"
        else:
            kind = "post_fcnet" if model.setting("fcnet_hiddens") in ([], ()) else "fcnet"
        return dense_stack(tensors, model.activation(kind))
    return dense_stack(tensors)


def _plain(model: Model) -> Network:
    """Decode a model whose outputs are directly the distribution's inputs."""
    log_std = model.facts.tensors.get(f"{model.prefix}_append_free_log_std.log_std")
    return Network(_trunk(model), DirectHead(_output(model), log_std))


def _actor_critic(model: Model) -> Network:
    return replace(_plain(model), value=_value_function(model))


def _value_function(model: Model) -> ValueFunction | None:
    facts = model.facts
    last = model.layers("value_layer") or model.layers("_value_branch")
    separate = model.layers("_value_branch_separate")
    if model.layers("_logits_branch") or not separate:  # A wrapper has a value head of its own.
        return ValueFunction(dense_stack(last)) if last else None
    if not model.layers("_convs"):
        return ValueFunction(dense_stack(last), Trunk(encoders.vector(model, separate)))
    tensors = [*separate, *last]
    is_rectified = facts.has(Quirk.RECTIFIED_IMAGE_VALUE) and not facts.is_tensorflow
    output = dense_stack(tensors[-2:], Activation.RELU if is_rectified else Activation.LINEAR)
    return ValueFunction(output, Trunk(encoders.image(model, tensors[:-2], model.image_shape)))


def _q_network(model: Model) -> Network:
    """Decode DQN's network. With `hiddens: []` both streams are the model's own output."""
    facts, own = model.facts, _output(model)
    advantage, value = (
        dense_stack(tensors, Activation.RELU, Activation.LINEAR, epsilon=norm_epsilon(facts))
        for tensors in map(model.layers, ("advantage_module", "value_module"))
    )
    if facts.settings.get("noisy") and not advantage:
        raise UnsavedWeightsError(
            f"Ray {facts.run.ray} left torch's noisy layers out of its checkpoints, so not even "
            "that release can restore this policy."
        )
    note_noisy_layers(facts)
    is_dueling = bool(value) if advantage else facts.settings.decide("dueling", True)
    outputs = (widths(model.layers("advantage_module")) or [facts.action_count])[-1]
    atoms = decode_atoms(facts, outputs, "")
    over_batch = Quirk.SOFTMAX_OVER_BATCH if is_dueling else Quirk.PLAIN_SOFTMAX_OVER_BATCH
    if atoms and not facts.is_tensorflow and facts.has(over_batch):
        facts.doubts.append(
            "The softmax is over the atoms, as was meant. That release took it over the batch, so "
            "with one env it always chose the first action."
        )
    head = QHead((*own, *advantage), (*own, *value) if is_dueling else None, atoms)
    return Network(_trunk(model), head)


def decode_atoms(facts: Facts, outputs: int, section: str) -> Atoms | None:
    """Return the support of a distributional Q-network with so many outputs, or None."""
    count, rest = divmod(outputs, facts.action_count)
    if count < 2 or rest:
        return None
    lowest = facts.settings.decide(f"{section}v_min", -10.0)
    return Atoms(count, float(lowest), float(facts.settings.decide(f"{section}v_max", 10.0)))


def _soft_actor(model: Model) -> Network:
    """Decode SAC's actor. In early releases it followed an optional state preprocessor."""
    actor = replace(model, prefix=f"{model.prefix}action_model.", section="policy_model_config")
    if not any(map(model.layers, ("_hidden_layers", "_convs", "_logits"))):
        return _plain(actor)
    hidden = encoders.vector(actor, actor.layers("_hidden_layers")).layers
    return Network(_trunk(model), DirectHead((*_output(model), *hidden, *_output(actor))))


def _deterministic_actor(model: Model) -> Network:
    """Decode the actor of DDPG or TD3. Without a state preprocessor, its trunk has no layers."""
    facts, tensors = model.facts, model.layers("policy_model")
    after = Activation.LINEAR
    if has_hidden_layers(tensors):
        after = activation(facts, "actor_hidden_activation", "relu")
    if facts.is_tensorflow and after in (Activation.LINEAR, Activation.MISH):
        after = Activation.RELU  # It took this for any name that `tf.nn` lacks.
    actor = dense_stack(tensors, after, Activation.LINEAR, epsilon=norm_epsilon(facts))
    layers, space = (*_output(model), *actor), facts.action_space
    if not isinstance(space, spaces.Box):
        raise MisfitError(f"{facts.run.algorithm} acts only in a Box, but the actions are {space}.")
    is_bounded = space.bounded_below & space.bounded_above
    if not is_bounded.any():
        return Network(_trunk(model), DirectHead(layers))
    if not is_bounded.all():
        raise RefusedError(
            f"Only some of the actions {space} have bounds. Ray scaled them all to their bounds, "
            "so the others were never finite."
        )
    return Network(_trunk(model), BoundedHead(layers, *_bounds(model, space)))


def _bounds(model: Model, space: spaces.Box) -> tuple[np.ndarray, np.ndarray]:
    """Return the lowest action and the range. Later releases save both among torch's weights."""
    facts = model.facts
    for home in (f"{model.prefix}policy_model.action_out_squashed.", model.prefix):
        if f"{home}low_action" in facts.tensors:
            low, span = (facts.tensors[home + it] for it in ("low_action", "action_range"))
            return low.value, span.value
    return space.low, space.high - space.low


_DECODERS: dict[Family, Callable[[Model], Network]] = {
    Family.ACTOR_CRITIC: _actor_critic,
    Family.Q_LEARNING: _q_network,
    Family.PLAIN_Q: _plain,
    Family.SOFT_ACTOR: _soft_actor,
    Family.DETERMINISTIC_ACTOR: _deterministic_actor,
    Family.EVOLUTION: _plain,
}
