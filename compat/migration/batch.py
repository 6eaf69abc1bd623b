"""`compat.migrate`: one checkpoint, or each of a folder's, carrying on past failures.

`migrate_one` and `attempt` are plain functions of picklable values, so they can run anywhere.
A folder's results are stamped, so that the next run keeps those whose inputs are unchanged.
"""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from compat.errors import CompatError, InputError
from compat.fingerprints import Fingerprint, Fingerprinter
from compat.migration import installed, stamps
from compat.migration.errors import explained
from compat.migration.report import FILE_NAME, Report
from compat.migration.stamps import Stamp
from compat.model import sources
from compat.model.hints import Hints
from compat.model.sources import Job
from compat.outputs import local_folder, new_folder, require_vacant


@dataclass(frozen=True)
class Outcome:
    """How one checkpoint of several ended."""

    job: Job
    report: Report | None = None
    error: str | None = None
    exit_status: int = 0
    #: What became of an earlier run's result. One that is "stale" is still there.
    earlier: Literal["kept", "replaced", "stale"] | None = None
    why_again: str = ""  #: why that result was replaced

    @property
    def verdict(self) -> str:
        """What happened, in a few words."""
        if self.report is None:
            return "not migrated"
        if self.earlier == "kept":
            return "migrated in the last run, and unchanged"
        if self.earlier == "replaced":
            return f"migrated again, replacing the earlier result, since {self.why_again}"
        return "migrated"

    def as_json(self) -> dict[str, Any]:
        """Its entry in the output of `migrate --json`."""
        report = self.report and self.report.as_json()
        return {
            "path": self.job.path,
            "name": self.job.name,
            "report": report,
            "error": self.error,
            "earlier": self.earlier,
        }

    def __str__(self) -> str:
        if self.report is None:
            return f"{self.job.name}: {self.verdict}: {self.error}"
        facts = [f"{self.report.api} API", "verified" if self.report.verified else "not verified"]
        if self.report.overridden:
            facts.append(f"acts differently, by {', '.join(self.report.overridden)}")
        if lost := dict.fromkeys(loss.what for loss in self.report.lost):
            facts.append(f"lost: {', '.join(lost)}")
        return f"{self.job.name}: {self.verdict} ({'; '.join(facts)})"


@dataclass(frozen=True)
class Batch:
    """The outcomes for a folder of checkpoints, in their order."""

    outcomes: tuple[Outcome, ...]

    @property
    def failures(self) -> list[Outcome]:
        """Those that have an error in place of a report."""
        return [outcome for outcome in self.outcomes if outcome.report is None]

    @property
    def exit_status(self) -> int:
        """1 if any failed, or 2 if none could even be read or planned."""
        statuses = {outcome.exit_status for outcome in self.outcomes}
        return 2 if statuses == {2} else int(statuses != {0})

    def as_json(self) -> dict[str, Any]:
        """The output of `migrate --json`."""
        return {"checkpoints": [outcome.as_json() for outcome in self.outcomes]}

    def __str__(self) -> str:
        done = len(self.outcomes) - len(self.failures)
        summary = f"Migrated {done} of {len(self.outcomes)} checkpoints."
        if all(outcome.earlier == "kept" for outcome in self.outcomes):
            summary = f"Nothing to do: all {done} checkpoints are migrated, and unchanged since."
        where = " Each has its report in migration.json." if done else ""
        return "\n".join([*map(str, self.outcomes), summary + where])


def migrate_one(job: Job, out: Path, hints: Hints) -> Report:
    """Migrate one checkpoint into the folder `out`, which appears whole or not at all."""
    require_vacant(out)
    with sources.opened(job) as source:
        _require_apart(source.snapshot.location.restore_path, out)
        installed.require_supported_ray()
        with explained(job.path):
            from compat.migration.writer import write

            return write(source, out, hints)


def attempt(job: Job, out: Path, hints: Hints) -> Outcome:
    """Migrate one of several checkpoints into its own folder below `out`."""
    try:
        return Outcome(job, migrate_one(job, out / job.name, hints))
    except CompatError as error:
        return _failure(job, error)


def attempt_each(jobs: Iterable[Job], out: Path, hints: Hints) -> Iterator[Outcome]:
    """One after another in this process, with one Ray for them all."""
    installed.require_supported_ray()
    from compat.migration.targets.sandbox import session

    hints.import_modules()
    with session():
        for job in jobs:
            yield attempt(job, out, hints)


def _failure(job: Job, error: CompatError) -> Outcome:
    return Outcome(job, error=str(error), exit_status=error.exit_status)


class _Destination:
    """The folder for a batch's results, which may hold those of an earlier run."""

    def __init__(self, out: Path, hints: Hints) -> None:
        self._out, self._hints = out, hints
        self._fingerprinter = Fingerprinter()
        self._before: dict[Job, Fingerprint] = {}
        self._stale: dict[Job, Stamp] = {}

    def _fingerprint(self, job: Job) -> Fingerprint:
        path = job.address or job.path
        return self._fingerprinter.take(path, is_fixture=job.is_fixture, given=vars(self._hints))

    def settled(self, job: Job) -> Outcome | None:
        """The outcome, if the job is done already or its folder cannot be used. None: run it."""
        folder = self._out / job.name
        try:
            _require_apart(job.path, folder)
            stamp = Stamp.load(folder)
            now = self._before[job] = self._fingerprint(job)
            if stamp is None:
                return None
            if now.matches(stamp.inputs):
                stamp.require_intact(folder)
                return Outcome(job, Report.load(folder), earlier="kept")
            self._stale[job] = stamp
            stamp.require_replaceable(folder, job.path)
        except CompatError as error:
            return self._failed(_failure(job, error))
        return None

    def publish(self, outcome: Outcome, made: Path) -> Outcome:
        """Move a new result from the folder `made` into place, with its stamp."""
        if outcome.report is None:
            return self._failed(outcome)
        job, folder = outcome.job, self._out / outcome.job.name
        before, stale = self._before[job], self._stale.get(job)
        report = replace(outcome.report, output=str(folder))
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
            return self._failed(_failure(job, error))
        except OSError as error:
            return self._failed(_failure(job, InputError(f"Cannot write {folder}: {error}")))
        finally:
            shutil.rmtree(made, ignore_errors=True)
        if stale is None:
            return Outcome(job, report)
        return Outcome(job, report, earlier="replaced", why_again=before.difference(stale.inputs))

    def _failed(self, outcome: Outcome) -> Outcome:
        """Say so, if an earlier result is left that could be taken for this run's."""
        job = outcome.job
        if job not in self._stale:
            return outcome
        why = self._before[job].difference(self._stale[job].inputs)
        warning = f"The earlier result in {self._out / job.name} is stale, since {why}."
        return replace(outcome, error=f"{warning} {outcome.error}", earlier="stale")


def _without_results(jobs: Sequence[Job], out: Path) -> list[Job]:
    """Where `out` lies in the folder that was searched, earlier results were found as well."""
    results = set()
    for job in jobs:
        folder = (out / job.name).resolve()
        if stamps.is_in(folder) and folder != Path(job.path).resolve():
            results.add(folder)
    return [job for job in jobs if Path(job.path).resolve() not in results]


def migrate_many(
    jobs: Sequence[Job],
    out: Path,
    hints: Hints,
    tell: Callable[[str], None] = lambda line: None,
    runner: Callable[[Sequence[Job], Path, Hints], Iterable[Outcome]] = attempt_each,
) -> Batch:
    """Migrate each into its own folder below `out`, and `tell` a line as each ends.

    An earlier run's result is kept if all its inputs are unchanged, and else replaced.
    """
    if not any(os.path.isfile(out / job.name / FILE_NAME) for job in jobs):
        require_vacant(out)
    jobs = _without_results(jobs, out)
    destination = _Destination(out, hints)
    outcomes: dict[Job, Outcome] = {}

    def finish(outcome: Outcome) -> None:
        outcomes[outcome.job] = outcome
        tell(f"{outcome.job.name}: {outcome.verdict}")

    for job in jobs:
        if outcome := destination.settled(job):
            finish(outcome)
    if pending := [job for job in jobs if job not in outcomes]:
        with tempfile.TemporaryDirectory(prefix="rllib-compat-") as scratch:
            for outcome in runner(pending, Path(scratch), hints):
                finish(destination.publish(outcome, Path(scratch, outcome.job.name)))
    return Batch(tuple(outcomes[job] for job in jobs))


def migrate(
    path: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    algorithm: str | None = None,
    from_ray: str | None = None,
    api: str | None = None,
    env: Any = None,
    spaces: Any = None,
    config: Any = None,
    imports: Iterable[str] = (),
    replacements: Mapping[str, Any] | None = None,
    drop: Iterable[str] = (),
    dict_order: str | None = None,
    local: bool = False,
    **code: Any,
) -> Any:
    """Write a checkpoint that the installed Ray restores, running nothing from the old one.

    If `path` holds one checkpoint, `out` becomes the new one, and the result is its `Report`. If it
    holds several, `out` gets a folder for each, and the result is a `Batch`, which lists failures
    and does not raise them. Called again with the same `out`, it keeps the results whose inputs
    are unchanged and replaces the rest. `path` may be a fixture, whose probe the result must then
    match.

    The keyword arguments are the command's options. Any other one replaces that config key's
    function or class, as in `policy_mapping_fn=my_function`.
    """
    hints = Hints.of(
        algorithm=algorithm,
        from_ray=from_ray,
        api=api,
        env=env,
        spaces=spaces,
        config=config,
        imports=imports,
        replacements=replacements,
        drop=drop,
        dict_order=dict_order,
        local=local,
        **code,
    )
    jobs, folder = sources.find_jobs(path), local_folder(out)
    if len(jobs) == 1:
        return migrate_one(jobs[0], folder, hints)
    return migrate_many(jobs, folder, hints)


def _require_apart(source: str | None, out: Path) -> None:
    if source and out.resolve().is_relative_to(Path(source).resolve()):
        raise InputError(f"{out} is inside the checkpoint, which is never written to.")
