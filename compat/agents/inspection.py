"""The entries that `inspect` shows: what the reader found, and what can be done with it."""

from __future__ import annotations

import hashlib
import os
import pickle
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from compat.errors import CompatError, InputError
from compat.policy import describe_file, is_exported
from compat.reading import Installed, Snapshot, inspect_all
from compat.reading.inspection.summary import Entry, unreadable

if TYPE_CHECKING:
    from compat.agents.advice import Advice

EXPORTED = "exported"
#: Keys of an entry in which checkpoints of one trial differ, and on which no advice depends.
_PROGRESS = ("path", "config_source", "progress", "timestep", "step", "count", "mean", "variance")


def entries(
    paths: Iterable[str],
    installed: Installed,
    given: Mapping[str, Any] | None,
    *,
    check_values: bool = False,
) -> Iterator[Entry]:
    """Yield an entry for each checkpoint and each exported file.

    `given` has the options of `migrate` that the advice is to go by. None leaves the advice out.
    """
    complete = _without_advice if given is None else _Adviser(given).complete
    for path in paths:
        if is_exported(path):
            yield _of_exported(path)
        else:
            yield from inspect_all([path], installed, complete, check_values=check_values)


def _of_exported(path: str) -> Entry:
    try:
        described = describe_file(path)
    except InputError as error:
        return unreadable(path, error)
    call = f"compat.load_policy({path!r})"
    act = {"possible": True, "command": call, "needs": [], "reason": None}
    unknown = dict.fromkeys(("error", "ray_version", "algorithm", "framework", "api"))
    empty = {"policies": {}, "code": [], "verdict": EXPORTED, "blockers": []}
    about = {"kind": EXPORTED, EXPORTED: described, "advice": {"act": act}}
    return {"path": path, **unknown, **empty, **about}


def _without_advice(entry: Entry, snapshot: Snapshot) -> Entry:
    return _with_remedies(entry, "Run `inspect` with advice, to see whether it can be migrated.")


class _Adviser:
    """Adds advice to entries.

    It reuses the last advice for the next checkpoint of the same trial.
    """

    def __init__(self, given: Mapping[str, Any]) -> None:
        from compat.model.hints import Hints

        self._hints = Hints.of(**given)
        self._hints.import_modules()
        self._last: tuple[bytes | None, Advice] | None = None

    def complete(self, entry: Entry, snapshot: Snapshot) -> Entry:
        from compat.agents.advice import advise
        from compat.fixtures.store import ARCHIVE
        from compat.model import sources
        from compat.releases.targets import installed_ray

        folder, archive, _ = snapshot.path.partition(ARCHIVE)
        job = sources.latest_job(folder or os.curdir)
        if archive and job.is_fixture:  # Its probe and its manifest count too.
            with sources.opened(job) as opened:
                advice = advise(opened, self._hints).as_json(job.path)
        else:
            configs = [snapshot.config, *(it.config for it in snapshot.policies.values())]
            configs += snapshot.other_configs.values()
            essence = _digest([os.path.dirname(snapshot.path), _without_progress(entry), configs])
            if not (self._last and essence and self._last[0] == essence):
                self._last = essence, advise(sources.Opened(snapshot), self._hints)
            advice = self._last[1].as_json(snapshot.path, snapshot.location.restore_path)
            self._last = self._last if _is_clean(advice, snapshot.path) else None
        if migrated_for := _migrated_for(snapshot):
            way_out = f"It was migrated already, for Ray {migrated_for}."
            if migrated_for != str(installed_ray()):
                way_out += " Restore it there, or move it on to this Ray with the command below."
        elif advice["migrate"]["possible"]:
            way_out = "Migrate it, with the command below."
        else:
            way_out = "It cannot be migrated: see below for why, and for what it can still do."
        return _with_remedies(entry, way_out) | {"advice": advice}


def _migrated_for(snapshot: Snapshot) -> str | None:
    """Return the release that `migrate` wrote this checkpoint for, or None if it did not."""
    from compat.migration.report import Report

    try:
        return Report.load(Path(snapshot.location.restore_path or snapshot.path)).ray
    except CompatError:
        return None


def _digest(value: Any) -> bytes | None:
    """Hash a value by its pickle, or return None if it cannot be pickled."""
    try:
        return hashlib.sha256(pickle.dumps(value)).digest()
    except TypeError:  # It holds a view of a file's bytes.
        return None


def _is_clean(advice: dict[str, Any], path: str) -> bool:
    """Whether the advice never names this checkpoint's path, and so can be reused."""
    return not any(path in (answer["reason"] or "") for answer in advice.values())


def _without_progress(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_progress(it) for key, it in value.items() if key not in _PROGRESS}
    return list(map(_without_progress, value)) if isinstance(value, list) else value


def _with_remedies(entry: Entry, way_out: str) -> Entry:
    """Append `way_out` to the remedy of each blocker that migration would get around."""
    blockers = []
    for blocker in entry["blockers"]:
        sentences = [blocker["remedy"], way_out if blocker["migration_helps"] else ""]
        blockers.append(blocker | {"remedy": " ".join(filter(None, sentences))})
    return entry | {"blockers": blockers}
