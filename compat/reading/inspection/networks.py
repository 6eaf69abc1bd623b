"""What the names and shapes of a policy's weights show of its network, for people to read."""

from __future__ import annotations

import math
import re

from compat.reading.snapshot import SavedPolicy

#: For each kind of network, patterns that must all occur among the names of its weights.
_KINDS = {
    "LSTM": (r"lstm|weight_hh",),
    "attention": (r"gtrxl|attention|mha_",),
    "dueling": (r"^(advantage_module|af)\.", r"^(value_module\.(v\.|dueling_v\.)|vf\.)"),
}
#: The dense layer that takes the observation, in each of Ray's own networks.
_FIRST_LAYER = re.compile(
    r"((action|policy)_model\.)?_hidden_layers\.0\._model\.0\.weight|[^/]+/fc_?1/(kernel|weights)"
    r"|policy_model\.action_0\._model\.0\.weight"
    r"|(pi_)?encoder\.((actor_)?encoder\.)?(tokenizer\.)?net\.mlp\.0\.weight"
)
#: Parts of the names of the layers that come last, wherever they were saved.
_HEADS = ("logits", "fc_out", "action_out", "_value_branch.", "value_out", "advantage_module")
#: Parts of the names of tensors that no action depends on.
_CRITICS = ("value", "vf.", "critic", "q_net", "q_model", "qf", "target", "_old_", "/q_", "twin_q")


def has_convolutions(policy: SavedPolicy) -> bool:
    return any(array.ndim == 4 for array in policy.weights.values())


def kinds(policy: SavedPolicy) -> list[str]:
    """Return words that describe the network, such as "LSTM" and "dueling"."""
    names = "\n".join(policy.weights).lower()
    found = [
        kind
        for kind, patterns in _KINDS.items()
        if all(re.search(pattern, names, re.MULTILINE) for pattern in patterns)
    ]
    return [*found, "convolutional"] if has_convolutions(policy) else found


def layer_sizes(policy: SavedPolicy, *, with_critics: bool = True) -> list[tuple[int, int]]:
    """The inputs and outputs of each dense or convolutional layer, the heads last."""
    names = [it for it in policy.weights if with_critics or not any(s in it for s in _CRITICS)]
    names.sort(key=lambda name: any(part in name for part in _HEADS))
    return [_size(policy, name) for name in names if policy.weights[name].ndim in (2, 4)]


def _size(policy: SavedPolicy, name: str) -> tuple[int, int]:
    shape = policy.weights[name].shape
    return (shape[1], shape[0]) if policy.framework == "torch" else (shape[-2], shape[-1])


def input_count(policy: SavedPolicy) -> int | None:
    """How many numbers the network takes. None for an image, or where nothing shows it.

    A custom network may save its layers in any order, so only a name of Ray's own is believed.
    """
    if has_convolutions(policy):
        return None
    seen = policy.network_observation_space or policy.observation_space
    if seen and seen.kind == "Box" and seen.shape:
        return math.prod(seen.shape)
    if policy.model_config.get("custom_model"):
        return None
    matrices = [name for name, array in policy.weights.items() if array.ndim == 2]
    first = next(filter(_FIRST_LAYER.fullmatch, matrices), None)
    if first is None and policy.layout == "listed" and matrices:
        first = matrices[0]
    return None if first is None else _size(policy, first)[0]
