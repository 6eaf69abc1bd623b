"""Choosing `normalize_actions` and `clip_actions` so that actions scale as they did."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product

from compat.migration.errors import NotExactError
from compat.model import Resolved
from compat.model.acting_settings import SCALING
from compat.model.decoding.actions import as_sent, output_steps, scaling_steps
from compat.model.run import Api
from compat.releases.algorithms import Family
from compat.spaces import leaves


def scaling_flags(policies: Sequence[Resolved], api: Api) -> dict[str, bool]:
    """Return both flags for these policies: as saved, unless acting alike takes others."""
    facts = policies[0].facts
    if any(as_sent(facts, it.facts.action_space) != it.facts.action_space for it in policies):
        raise NotExactError("its Ray gave the env fractions for a Box of integers")
    saved = tuple(bool(facts.settings.get(key)) for key in SCALING)
    choices = [saved, *product((True, False), repeat=2)]
    if facts.family is Family.SOFT_ACTOR:  # Its distribution goes by the first as well.
        choices = [it for it in choices if it[0] == saved[0]]
    wanted = [
        (space, output_steps(it.facts, space))
        for it in policies
        for space in leaves(it.facts.action_space).values()
    ]
    for unsquash, clip in choices:
        clips = clip and (api is Api.OLD or not unsquash)  # The new API does one or the other.
        if all(scaling_steps(it, unsquash=unsquash, clip=clips) == steps for it, steps in wanted):
            return dict(zip(SCALING, (unsquash, clip), strict=True))
    raise NotExactError(f"no setting makes the {api} API unsquash and clip its actions as it did")
