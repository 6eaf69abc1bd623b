"""From what the old run used to what the result sets.

Kept settings are handed on first. Each step then reads `draft.settings`, and puts or takes back
what it is responsible for.
"""

from __future__ import annotations

from compat.configs.draft import Draft, Verdict
from compat.configs.expressions import same
from compat.configs.rules import Fate, find_rule
from compat.configs.translate import (
    agents,
    connectors,
    environment,
    exploration,
    network,
    replay,
    training,
)

_STEPS = (
    training.successor,
    training.schedules,
    training.value_clipping,
    training.batches,
    training.asynchronous,
    training.optimizers,
    training.hardware,
    training.framework,
    network.translate,
    exploration.translate,
    replay.translate,
    environment.translate,
    connectors.translate,
    agents.translate_mapping,
)


def _hand_on(draft: Draft) -> None:
    for name, value in draft.settings.items():
        rule = find_rule(name)
        if rule is None or rule.call is None:
            continue
        usual = same(value, draft.today.get(name))
        if rule.api in (None, draft.api):
            known = name in draft.today or not name.startswith("model.")
            if known and (value is not None or "none" in rule.kinds or usual):
                draft.put(name, value, name)
            draft.verdicts[name] = Verdict(Fate.KEPT)
        elif rule.fate is not Fate.TRANSLATED and not usual:
            draft.ignore(name, f"Only the {rule.api} API reads it, and it does not alter learning.")


def translate(draft: Draft) -> None:
    """Fill in `draft.out` for `draft.api`."""
    _hand_on(draft)
    for step in _STEPS:
        step(draft)
