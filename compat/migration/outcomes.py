"""The outcome of migrating one checkpoint, and of migrating a folder of them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from compat.errors import CompatError, InputError, RefusedError
from compat.migration.report import Report
from compat.model.sources import Job


@dataclass(frozen=True)
class Outcome:
    """The result for one checkpoint: a report, or an error."""

    job: Job
    report: Report | None = None
    error: str | None = None
    exit_status: int = 0
    #: What became of an earlier run's result. One that is "stale" is still there.
    earlier: Literal["kept", "replaced", "stale"] | None = None
    why_again: str = ""  #: why that result was replaced
    cause: CompatError | None = field(default=None, compare=False)  #: the error as it was raised

    @classmethod
    def of_error(cls, job: Job, error: CompatError) -> Outcome:
        return cls(job, error=str(error), exit_status=error.exit_status, cause=error)

    def require_report(self) -> Report:
        """Return the report, or raise the error."""
        if self.report is not None:
            return self.report
        if self.cause is not None and str(self.cause) == self.error:
            raise self.cause
        raise (RefusedError if self.exit_status == 1 else InputError)(self.error) from self.cause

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
        """Return its entry in the output of `migrate --json`."""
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
        """The outcomes that have an error in place of a report."""
        return [outcome for outcome in self.outcomes if outcome.report is None]

    @property
    def exit_status(self) -> int:
        """1 if any failed, or 2 if none could even be read or planned."""
        statuses = {outcome.exit_status for outcome in self.outcomes}
        if statuses == {0}:
            return 0
        return 2 if statuses == {2} else 1

    def as_json(self) -> dict[str, Any]:
        """Return the output of `migrate --json`."""
        return {"checkpoints": [outcome.as_json() for outcome in self.outcomes]}

    def __str__(self) -> str:
        done = len(self.outcomes) - len(self.failures)
        summary = f"Migrated {done} of {len(self.outcomes)} checkpoints."
        if all(outcome.earlier == "kept" for outcome in self.outcomes):
            summary = f"Nothing to do: all {done} checkpoints are migrated, and unchanged since."
        where = " Each has its report in migration.json." if done else ""
        return "\n".join([*map(str, self.outcomes), summary + where])
