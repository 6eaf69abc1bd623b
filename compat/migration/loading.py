"""`compat.load_policy`: an old checkpoint as something that acts."""

from __future__ import annotations

import os
import warnings
from typing import TYPE_CHECKING, Any

from compat.errors import InputError, RefusedError
from compat.migration import sources
from compat.migration.errors import explained
from compat.model.hints import Hints
from compat.reading import Snapshot

if TYPE_CHECKING:
    from compat.migration.acting import Policy


def load_policy(path: str | os.PathLike[str], policy_id: str | None = None, **given: Any) -> Policy:
    """One policy of a checkpoint, with `act(observation)` and `reset()`.

    It needs no env and starts no Ray. `path` is a checkpoint or a fixture, or a folder whose latest
    checkpoint is taken. `policy_id=None` means the only policy, else `default_policy`. The keyword
    arguments are those of `migrate`: `algorithm`, `env`, `spaces`, `config` and the rest. If they
    override a saved value so that the policy acts differently, it warns, and `assumed` says so.
    """
    hints, job = Hints.of(**given), sources.latest_job(path)
    with sources.opened(job) as source:
        sources.require_weights(source.snapshot)
        chosen = _choose(source.snapshot, policy_id)
        sources.require_supported_ray()
        from compat.migration import acting, plan, sandbox

        with explained(job.path), sandbox.quiet():
            planned = plan.make_plan(source, hints, only=chosen)
            policy = acting.build(planned)
    for override in planned.overrides:
        warnings.warn(str(override), stacklevel=2)
    return policy


def _choose(snapshot: Snapshot, policy_id: str | None) -> str:
    known, missing = list(snapshot.policies), snapshot.missing_policies
    if policy_id is None and len(known) == 1 and not missing:
        return known[0]
    wanted = "default_policy" if policy_id is None else policy_id
    if wanted in known:
        return wanted
    if wanted in missing or (policy_id is None and missing):
        raise RefusedError(
            f"{snapshot.path} lists policies whose weights are missing: {', '.join(missing)}. "
            f"Fetch the whole checkpoint, or pass policy_id, one of: {', '.join(known)}."
        )
    problem = "has several policies" if policy_id is None else f"has no policy {policy_id!r}"
    raise InputError(f"{snapshot.path} {problem}. Pass policy_id, one of: {', '.join(known)}.")
