"""What a migration may leave behind. The grader decides that, from what the writing stack recorded.

Nothing here asks the migration. Its report must own up to a loss, and that alone excuses none.
"""

from __future__ import annotations

import re
from typing import Any, Mapping

import numpy as np

#: The value heads of RLlib's old networks, in torch and in TensorFlow. Eager mode has no names.
_VALUE_HEAD = re.compile(r"_value_branch|value_out|(fc|conv)_value_\d|^\d+$")
#: Of those, the ones that an LSTM or attention wrapper, which has its own, leaves unused.
_WRAPPED_VALUE_HEAD = re.compile(r"_value_branch_separate|value_out|(fc|conv)_value_\d|^\d+$")
_WRAPPER = re.compile(r"_logits_branch|/lstm|^\d+$")
#: The layers after DQN's encoder, as saved and as restored.
_Q_HEAD = re.compile(
    r"advantage_module|value_module|^_logits|(^|_)[av]f[._]|dense|hidden_\d|fc_out|^\d+$"
)
_MERGED_HEAD = re.compile(r"^(_target_)?af\.")
#: SAC's two numbers, which one API keeps in the network and the other in its config.
_NUMBER = re.compile(r"(log_alpha|target_entropy)$")
_ADAM = {"exp_avg", "exp_avg_sq"}


class Losses:
    """The rules for one policy, given its entry in the manifest and the tensors that came back."""

    def __init__(self, recorded: Mapping[str, Any], restored: Mapping[str, np.ndarray]) -> None:
        self._recorded, self._restored = recorded, restored
        self._is_wrapped = any(map(_WRAPPER.search, recorded["tensors"]))
        is_dqn = any(map(_MERGED_HEAD.search, restored))
        self._has_no_values = is_dqn or any(re.match(r"q_net|qf", name) for name in restored)
        #: Today's DQN cannot combine every pair of dueling heads as the old one did. One head
        #: that does the work of both is exact, and the probe's Q-values hold it to that.
        self._heads_merged = is_dqn and not any(name.startswith("vf.") for name in restored)
        self._heads_merged &= not _had_one_head(recorded["tensors"])

    def may_be_absent(self, name: str) -> bool:
        """Whether a saved tensor, with its moments, need not come back value for value.

        Each of these is either read by no output, or by one that the probe compares.
        """
        return bool(
            (_NUMBER.search(name) and not any(map(_NUMBER.search, self._restored)))
            or (self._has_no_values and _VALUE_HEAD.search(name))
            or (self._is_wrapped and _WRAPPED_VALUE_HEAD.search(name))
            or (self._heads_merged and _Q_HEAD.search(name))
        )

    def may_be_new(self, name: str, values: np.ndarray) -> bool:
        """Whether a restored tensor need not be a saved one. Zeros fill places that had none."""
        is_merged = self._heads_merged and _MERGED_HEAD.search(name)
        is_number = _NUMBER.search(name) and name not in self._recorded["tensors"]
        return bool(is_merged or is_number or not values.any())

    def may_lose_optimizer(self, restored_kind: str) -> bool:
        """Whether the moments may be lost, because another kind of optimizer trains it now."""
        kinds = {name.rpartition(":")[2] for name in self._recorded["optimizer"]["moments"]}
        return (restored_kind == "Adam") != (kinds >= _ADAM)


def _had_one_head(tensors: Mapping[str, Any]) -> bool:
    """Whether the names show a DQN that was not dueling. TensorFlow's do not tell."""
    roots = {name.partition(".")[0] for name in tensors}
    return bool(roots & {"advantage_module", "af"}) and not roots & {"value_module", "vf"}
