"""Decoding the input and output steps around a traced custom network."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from compat.model import connectors
from compat.model.decoding import actions, inputs
from compat.model.facts import Facts
from compat.model.policy_model import ActionPart, Coding, Leaf, Traced
from compat.model.trace import Trace
from compat.reading.connectors import FLATTEN
from compat.spaces import leaves


def is_replaced(facts: Facts) -> bool:
    """Whether the user's options ask for another network than the one that was traced."""
    sections = ("model", "policy_model_config", "module_class", "catalog_class", "rl_module_spec")
    changed = [fact.name for fact in facts.settings.changed_by_user()]
    changed += facts.run.hints.replacements
    return any(name.startswith((*sections, "custom_")) or "connector" in name for name in changed)


def decode_leaves(facts: Facts, trace: Trace, example: Any) -> tuple[Leaf, ...]:
    """Return the leaves that the filter, and then the traced network, receive."""
    if trace.preprocessing:
        parts = trace.preprocessing.parts.items()
        return tuple(Leaf(at, Box(-np.inf, np.inf, (size,)), Coding.NUMBERS) for at, size in parts)
    if inputs.preprocesses(facts) or FLATTEN in connectors.observation_steps(facts):
        return inputs.decode_leaves(facts, example)
    raw = leaves(facts.observation_space, sort=True).items()
    return tuple(Leaf(place, space, Coding.NUMBERS) for place, space in raw)


def decode_actions(facts: Facts, trace: Trace) -> tuple[ActionPart, ...]:
    if not trace.numbered("choice"):
        return actions.decode_actions(facts)
    sent = leaves(actions.as_sent(facts, facts.action_space), sort=True).items()
    return tuple(
        ActionPart(at, it, Traced(math.prod(it.shape or ())), actions.output_steps(facts, it))
        for at, it in sent
    )
