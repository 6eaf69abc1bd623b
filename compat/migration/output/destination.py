"""The folder that results go to. Each is stamped, so that the next run can keep or replace it."""

from __future__ import annotations

import shutil
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from compat.errors import CompatError, InputError
from compat.fingerprints import Fingerprint, Fingerprinter
from compat.migration.outcomes import Outcome
from compat.migration.output import stamps
from compat.migration.output.stamps import Stamp
from compat.migration.report import Report
from compat.model.hints import Hints
from compat.model.sources import Job
from compat.outputs import clear_abandoned, new_folder
from compat.stacks import Stack

_SAME_PYTHON = (
    "It was written on Python {}. Ray saves some functions as bytecode, so restore it on that one, "
    "or migrate with --python."
)
#: The software that a process runs does not change, and is slow to digest.
_fingerprinter = cache(Fingerprinter)


def require_apart(source: str | None, out: Path) -> None:
    """Refuse an output inside its own source."""
    if source and out.resolve().is_relative_to(Path(source).resolve()):
        raise InputError(f"{out} is inside the checkpoint, which is never written to.")


def _options_for(stack: Stack | None) -> dict[str, Any]:
    """Return the options that name the target's stack, as a report lists them."""
    if stack is None:
        return {}
    python = None if stack.listed else stack.python
    return {"target": stack.ray, "python": python, "with": list(stack.additions)}


class Destination:
    """The folder for the results, which may hold those of an earlier run."""

    def __init__(self, out: Path, hints: Hints, stack: Stack | None) -> None:
        self._out, self._hints = out, hints
        self._target = {name: it for name, it in _options_for(stack).items() if it}
        self._notes = [_SAME_PYTHON.format(stack.python)] if stack else []
        self._before: dict[Job, Fingerprint] = {}
        self._stale: dict[Job, Stamp] = {}

    def _fingerprint(self, job: Job) -> Fingerprint:
        path = job.address or job.path
        return _fingerprinter().take(
            path, is_fixture=job.is_fixture, given=vars(self._hints), more=self._target or None
        )

    def settled(self, job: Job) -> Outcome | None:
        """Return the outcome if the job is up to date or its folder unusable. None: run it."""
        folder = self._out / job.name
        try:
            require_apart(job.path, folder)
            clear_abandoned(folder.resolve())
            stamp = Stamp.load(folder)
            now = self._before[job] = self._fingerprint(job)
            if stamp is None:
                return None
            if now.matches(stamp.inputs):
                stamp.require_intact(folder)
                report = replace(Report.load(folder), output=str(folder))
                return Outcome(job, report, earlier="kept")
            self._stale[job] = stamp
            stamp.require_replaceable(folder, job.path)
        except CompatError as error:
            return self._failed(Outcome.of_error(job, error))
        return None

    def publish(self, outcome: Outcome, made: Path) -> Outcome:
        """Move a new result from the folder `made` into place, with its stamp."""
        if outcome.report is None:
            return self._failed(outcome)
        job, folder = outcome.job, self._out / outcome.job.name
        before, stale = self._before[job], self._stale.get(job)
        report = replace(
            outcome.report,
            output=str(folder),
            given=outcome.report.given | self._target,
            notes=(*outcome.report.notes, *self._notes),
        )
        # Of an input that was edited meanwhile, nobody knows which version was read.
        inputs = before.digests if self._fingerprint(job).matches(before.digests) else None
        try:
            with new_folder(folder, replace=stale is not None) as unfinished:
                shutil.copytree(made, unfinished, dirs_exist_ok=True)
                report.save(unfinished)
                stamps.write(unfinished, job.path, inputs)
                if stale is not None and folder.exists():
                    stale.require_replaceable(folder, job.path)
        except CompatError as error:
            return self._failed(Outcome.of_error(job, error))
        except OSError as error:
            return self._failed(
                Outcome.of_error(job, InputError(f"Cannot write {folder}: {error}"))
            )
        finally:
            shutil.rmtree(made, ignore_errors=True)
        if stale is None:
            return Outcome(job, report)
        return Outcome(job, report, earlier="replaced", why_again=before.difference(stale.inputs))

    def _failed(self, outcome: Outcome) -> Outcome:
        """Add a warning to a failure if a stale result remains in its folder."""
        job = outcome.job
        if job not in self._stale:
            return outcome
        why = self._before[job].difference(self._stale[job].inputs)
        warning = f"The earlier result in {self._out / job.name} is stale, since {why}."
        return replace(outcome, error=f"{warning} {outcome.error}", earlier="stale")
