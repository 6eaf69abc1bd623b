"""A policy's tensors under one set of names: those that torch's networks have today."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from compat.model.decoding import keras_lists, tensorflow
from compat.model.run import Api
from compat.model.tensors import Tensors, saved

if TYPE_CHECKING:
    from compat.model.facts import Facts

#: Submodules that a later release renamed, as a pattern and its replacement.
_RENAMED = {
    r"^(action_model|q_net|twin_q_net)\.\w+_out\.": r"\1._logits.",
    r"^(action_model|q_net|twin_q_net)\.[a-z_]+_(\d+)\._model": r"\1._hidden_layers.\2._model",
    r"^target_encoder\.": "_target_encoder.",
    r"^(af|vf)_target\.": r"_target_\1.",
    r"^qf_target(\w*)\.": r"target_qf\1.",
}


def named_tensors(facts: Facts) -> Tensors:
    found = saved(facts.policy.weights)
    if facts.settings.get("model.custom_model") and facts.api is Api.OLD:
        return found
    if facts.is_tensorflow and facts.api is Api.OLD:
        return tensorflow.to_torch(found, facts)
    if facts.is_tensorflow:
        return keras_lists.module_to_torch(found, facts.settings)
    return {_current_name(name): tensor for name, tensor in found.items()}


def _current_name(name: str) -> str:
    for pattern, replacement in _RENAMED.items():
        name = re.sub(pattern, replacement, name)
    return name
