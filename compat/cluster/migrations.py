"""Migrating on a cluster. Each result comes back to the driver, which writes it."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from compat.cluster import parcels
from compat.cluster.dispatch import Cluster, Work, node_pool
from compat.cluster.parcels import Parcel
from compat.errors import CompatError
from compat.matrix.cells import Cell
from compat.matrix.execution.interpreters import installed_target
from compat.matrix.planner import modules_named
from compat.migration.batch import attempt
from compat.migration.outcomes import Outcome
from compat.model.hints import Hints
from compat.model.sources import Job
from compat.outputs import new_folder
from compat.scratch import scratch_folder

Payload = tuple[Job, Parcel, Mapping[str, Any]]
Reply = tuple[Outcome, Parcel | None]

_OUTCOME, _RESULT = "outcome.pkl", "result"
_TIMEOUT = 3600.0


def _pack(given: Mapping[str, Any], job: Job) -> tuple[Payload, int]:
    parcel = parcels.of_source(job.address or job.path, is_fixture=job.is_fixture)
    return (job, parcel, given), len(parcel.data)


def handler(
    job: dict[str, Any],
    given: dict[str, Any],
    out: str,
    scratch: Path,
    enter: Callable[[str], None],
) -> None:
    """Migrate one checkpoint in the node's warm worker, so that a crash does not end the task."""
    enter("migrate")
    outcome = attempt(Job(**job), Path(out), Hints.of(**given))
    Path(out, _OUTCOME).write_bytes(pickle.dumps(outcome))


def _migrate(job: Job, parcel: Parcel, given: Mapping[str, Any]) -> Reply:
    with scratch_folder() as scratch:
        try:
            here = Job(parcel.fetch(scratch / "source"), _RESULT, job.is_fixture)
        except CompatError as error:
            return Outcome(job, error=str(error), exit_status=error.exit_status), None
        options = parcels.unpack_options(given, scratch)
        cell = Cell(
            "checkpoint",
            "migrated",
            "unknown",
            job.name,
            installed_target(),
            f"{__name__}:handler",
            {"job": asdict(here), "given": options, "out": str(scratch)},
            imports=modules_named(options),
            timeout=_TIMEOUT,
        )
        (result,) = node_pool().run([cell])
        if not (scratch / _OUTCOME).exists():
            return _give_up(job, str(result.error or result.reason)), None
        outcome: Outcome = pickle.loads((scratch / _OUTCOME).read_bytes())
        words = outcome.error and outcome.error.replace(here.path, job.path)
        written = Parcel.of_folder(scratch / _RESULT) if outcome.report else None
        return replace(outcome, job=job, error=words), written


def _run(payloads: list[Payload]) -> list[Reply]:
    return [_migrate(*payload) for payload in payloads]


def _give_up(job: Job, why: str) -> Outcome:
    return Outcome(job, error=why, exit_status=1)


def _finish(out: Path, hints: Hints, job: Job, reply: Reply) -> Outcome:
    outcome, written = reply
    if outcome.report is None or written is None:
        return outcome
    folder = out / job.name
    report = replace(outcome.report, source=job.path, output=str(folder), given=hints.as_json())
    try:
        with new_folder(folder) as unfinished:
            written.fetch(unfinished)
            report.save(unfinished)
    except CompatError as error:
        return _give_up(job, str(error))
    return replace(outcome, report=report)


def migrate_on(cluster: Cluster, jobs: Sequence[Job], out: Path, hints: Hints) -> Iterator[Outcome]:
    """Migrate each into its own folder below `out`. `hints` must come from a command line."""
    given = parcels.pack_options({name: it for name, it in vars(hints).items() if it})
    work = Work(partial(_pack, given), _run, partial(_finish, out, hints), _give_up)
    return cluster.map(work, jobs)
