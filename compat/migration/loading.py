"""`compat.load_policy`: an old checkpoint as something that acts."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from compat.errors import InputError
from compat.migration import sources
from compat.migration.errors import explained
from compat.migration.hints import Hints
from compat.reading import Snapshot

if TYPE_CHECKING:
    from compat.migration.acting import Policy


def load_policy(path: str | os.PathLike[str], policy_id: str | None = None, **given: Any) -> Policy:
    """One policy of a checkpoint, with `act(observation)` and `reset()`.

    It needs no env and starts no Ray. `path` is a checkpoint or a fixture, or a folder whose latest
    checkpoint is taken. `policy_id=None` means the only policy, else `default_policy`. The keyword
    arguments are those of `migrate`: `algorithm`, `env`, `spaces`, `config` and the rest.
    """
    hints, job = Hints.of(**given), sources.latest_job(path)
    with sources.opened(job) as source:
        sources.require_weights(source.snapshot)
        chosen = _choose(source.snapshot, policy_id)
        sources.require_supported_ray()
        from compat.migration import acting, plan, sandbox

        with explained(job.path), sandbox.quiet():
            return acting.build(plan.make_plan(source, hints, only=chosen))


def _choose(snapshot: Snapshot, policy_id: str | None) -> str:
    known = list(snapshot.policies)
    if policy_id is None and len(known) == 1:
        return known[0]
    if (policy_id or "default_policy") in known:
        return policy_id or "default_policy"
    problem = "has several policies" if policy_id is None else f"has no policy {policy_id!r}"
    raise InputError(f"{snapshot.path} {problem}. Pass policy_id, one of: {', '.join(known)}.")
