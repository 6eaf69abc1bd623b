"""`compat.migrate`: one checkpoint, or each of a folder's, carrying on past failures.

`migrate_one` and `attempt` are plain functions of picklable values, so they can run anywhere.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from compat.errors import CompatError, InputError
from compat.migration import sources
from compat.migration.errors import explained
from compat.migration.hints import Hints
from compat.migration.report import Report
from compat.migration.sources import Job
from compat.outputs import local_folder, require_vacant


@dataclass(frozen=True)
class Outcome:
    """How one checkpoint of several ended."""

    job: Job
    report: Report | None = None
    error: str | None = None
    exit_status: int = 0

    def as_json(self) -> dict[str, Any]:
        """Its entry in the output of `migrate --json`."""
        report = self.report and self.report.as_json()
        return {"path": self.job.path, "name": self.job.name, "report": report, "error": self.error}

    def __str__(self) -> str:
        if self.report is None:
            return f"{self.job.name}: not migrated: {self.error}"
        facts = [f"{self.report.api} API", "verified" if self.report.verified else "not verified"]
        if lost := dict.fromkeys(loss.what for loss in self.report.lost):
            facts.append(f"lost: {', '.join(lost)}")
        return f"{self.job.name}: migrated ({'; '.join(facts)})"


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
        where = " Each has its report in migration.json." if done else ""
        return "\n".join([*map(str, self.outcomes), summary + where])


def migrate_one(job: Job, out: Path, hints: Hints) -> Report:
    """Migrate one checkpoint into the folder `out`, which appears whole or not at all."""
    require_vacant(out)
    with sources.opened(job) as source:
        _require_apart(source.snapshot.location.restore_path, out)
        sources.require_weights(source.snapshot)
        sources.require_supported_ray()
        with explained(job.path):
            from compat.migration.writing import write

            return write(source, out, hints)


def attempt(job: Job, out: Path, hints: Hints) -> Outcome:
    """Migrate one of several checkpoints into its own folder below `out`."""
    try:
        return Outcome(job, migrate_one(job, out / job.name, hints))
    except CompatError as error:
        return Outcome(job, error=str(error), exit_status=error.exit_status)


def attempt_each(jobs: Iterable[Job], out: Path, hints: Hints) -> Iterator[Outcome]:
    """One after another in this process, with one Ray for them all."""
    sources.require_supported_ray()
    from compat.migration.sandbox import session

    hints.import_modules()
    with session():
        for job in jobs:
            yield attempt(job, out, hints)


def _finished(jobs: Sequence[Job], out: Path) -> dict[Job, Outcome]:
    """What an unfinished run of the same jobs left in `out`, which must otherwise be vacant."""
    found = {}
    for job in jobs:
        with suppress(InputError):
            if (report := Report.load(out / job.name)).source == job.path:
                found[job] = Outcome(job, report)
    if not 0 < len(found) < len(jobs):
        require_vacant(out)
        return {}
    return found


def migrate_many(
    jobs: Sequence[Job],
    out: Path,
    hints: Hints,
    tell: Callable[[str], None] = lambda line: None,
    runner: Callable[[Sequence[Job], Path, Hints], Iterable[Outcome]] = attempt_each,
) -> Batch:
    """Migrate each into its own folder below `out`, and `tell` a line as each ends."""
    outcomes = _finished(jobs, out)
    for job in outcomes:
        tell(f"{job.name}: migrated in the last run")
    for outcome in runner([job for job in jobs if job not in outcomes], out, hints):
        outcomes[outcome.job] = outcome
        tell(f"{outcome.job.name}: {'migrated' if outcome.report else 'not migrated'}")
    return Batch(tuple(outcomes[job] for job in jobs))


def migrate(
    path: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    algorithm: str | None = None,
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
    and does not raise them. `path` may be a fixture, whose probe the result must then match.

    The keyword arguments are the command's options. Any other one replaces that config key's
    function or class, as in `policy_mapping_fn=my_function`.
    """
    hints = Hints.of(
        algorithm=algorithm,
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
