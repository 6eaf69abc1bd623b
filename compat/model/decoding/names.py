"""Renaming a policy's tensors to the names that today's torch networks use."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import numpy as np

from compat.model.decoding import flat_vectors, keras_lists, tensorflow
from compat.model.run import Api
from compat.model.tensors import Tensor, Tensors, saved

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
    """Return the policy's tensors in torch's layout and under today's names."""
    found = saved(facts.policy.weights)
    if facts.settings.get("model.custom_model") and facts.api is Api.OLD:
        return found
    if facts.policy.layout == "flat":
        found = flat_vectors.split(found["flat"], facts)
    if facts.is_tensorflow and facts.api is Api.OLD:
        return tensorflow.to_torch(found, facts)
    if facts.is_tensorflow:
        return keras_lists.module_to_torch(found, facts.settings)
    return dict(_as_plain_layer(_current_name(name), tensor) for name, tensor in found.items())


def _as_plain_layer(name: str, tensor: Tensor) -> tuple[str, Tensor]:
    """Rename the means of a noisy layer to a dense layer's weight and bias."""
    home, _, leaf = name.rpartition(".")
    if leaf in ("weight_mu", "bias_mu"):
        return name.removesuffix("_mu"), tensor
    if not home.startswith(("advantage_module.", "value_module.")) or leaf not in ("w", "b"):
        return name, tensor
    if leaf == "b":
        return f"{home}.bias", tensor
    return f"{home}.weight", tensor.moved(np.transpose, "a noisy layer's layout")


def _current_name(name: str) -> str:
    for pattern, replacement in _RENAMED.items():
        name = re.sub(pattern, replacement, name)
    return name
