"""Which config settings affect a policy's actions, as opposed to only its training."""

from __future__ import annotations

import re

SCALING = ("normalize_actions", "clip_actions")
_MODEL = r"(model|policy_model_config|model_config)\."
#: These change the actions and leave every tensor's shape alone, so weights cannot show them.
_UNSEEN = re.compile(
    r"normalize_actions|clip_actions|observation_filter|v_min|v_max|preprocessor_pref"
    r"|add_default_connectors_to_(env_to_module|module_to_env)_pipeline"
    rf"|_disable_preprocessor_api|{_MODEL}(\w+_activation|conv_filters|v_min|v_max|framestack"
    r"|custom_model|custom_model_config|custom_action_dist"
    r"|attention_(num_heads|head_dim|memory_inference))"
)
#: These decide which tensors there are, and their shapes.
_SHAPING = re.compile(
    rf"({_MODEL})?(hiddens|\w+_hiddens|dueling|num_atoms|noisy|twin_q|free_log_std|use_lstm"
    r"|lstm_cell_size|lstm_use_prev_(action|reward)|use_attention|attention_dim"
    r"|attention_num_transformer_units|attention_use_n_prev_\w+|\w+_use_layernorm)"
)


def changes_actions(name: str) -> bool:
    """Whether the same weights can act differently under another value of this setting."""
    return bool(_UNSEEN.fullmatch(name))


def shapes_network(name: str) -> bool:
    """Whether this setting decides which tensors a network has, or their shapes."""
    return bool(_SHAPING.fullmatch(name))
