"""From what the old run used to what the result sets.

Kept settings are handed on first. Each step then reads `draft.settings`, and puts or takes back
what it is responsible for.
"""

from __future__ import annotations

from compat.configs import default_configs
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
from compat.releases.targets import Trait, target_has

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


def _leave_out_later_settings(draft: Draft) -> None:
    """An earlier target lacks some settings. One that the user chose blocks."""
    for name in default_configs.added_later(draft.algorithm) & draft.out.keys():
        if name in draft.changed:
            draft.refuse(
                name, f"Ray {default_configs.installed()} has no such setting yet. Drop it."
            )
            continue
        for origin in {name} | (set(draft.origins[name]) - draft.out.keys()):
            draft.ignore(origin, f"Ray {default_configs.installed()} has no `{name}` yet.")
    for name in default_configs.automatic_later(draft.algorithm):
        if same(draft.out.get(name), "auto"):
            draft.ignore(name, f"Ray {default_configs.installed()} does not take 'auto' yet.")


def _spell_vectorize_mode(draft: Draft) -> None:
    name = "gym_env_vectorize_mode"
    if isinstance(draft.out.get(name), str) and target_has(Trait.VECTORIZE_MODE_IN_CAPITALS):
        draft.out[name] = draft.out[name].upper()


def translate(draft: Draft) -> None:
    """Fill in `draft.out` for `draft.api`."""
    _hand_on(draft)
    for step in _STEPS:
        step(draft)
    _spell_vectorize_mode(draft)
    _leave_out_later_settings(draft)
