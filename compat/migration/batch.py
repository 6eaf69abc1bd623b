"""`compat.migrate`: one checkpoint, or each of a folder's, carrying on past failures.

`migrate_one` and `attempt` are plain functions of picklable values, so they can run anywhere: here,
in the stack of another Ray, or on a cluster. `destination` then puts each result in its place.
"""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from compat.errors import CompatError, show_if_verbose
from compat.migration import supported_ray
from compat.migration.errors import explained
from compat.migration.outcomes import Batch, Outcome
from compat.migration.output import stamps
from compat.migration.output.destination import Destination, require_apart
from compat.migration.report import FILE_NAME, Report
from compat.model import sources
from compat.model.hints import Hints
from compat.model.sources import Job
from compat.outputs import local_folder, naming_full_disk, require_vacant
from compat.releases.targets import installed_ray, target_stack
from compat.scratch import scratch_folder
from compat.stacks import Stack
from compat.stacks.calls import Tell, call_in

#: Migrates each job into its own folder below the given one, and yields how that ended.
Runner = Callable[[Sequence[Job], Path, Hints], Iterable[Outcome]]


def _silent(line: str) -> None:
    """For a caller who does not follow the progress."""


def _temporary_files() -> str:
    return f"the temporary folder {tempfile.gettempdir()}"


def migrate_one(job: Job, out: Path, hints: Hints, tell: Tell = _silent) -> Report:
    """Migrate one checkpoint in this process into `out`, which appears whole or not at all."""
    require_vacant(out)
    with naming_full_disk(_temporary_files()), sources.opened(job) as source:
        require_apart(source.snapshot.location.restore_path, out)
        supported_ray.require_supported_ray()
        with explained(job.path):
            tell(f"Loading Ray {installed_ray()}")
            from compat.migration.writer import write

            return write(source, out, hints, tell)


def attempt(job: Job, out: Path, hints: Hints, tell: Tell = _silent) -> Outcome:
    """Migrate one checkpoint into its own folder below `out`. An error becomes its outcome."""
    try:
        return Outcome(job, migrate_one(job, out / job.name, hints, tell))
    except CompatError as error:
        show_if_verbose(error)
        return Outcome.of_error(job, error)


def attempt_each(
    jobs: Sequence[Job], out: Path, hints: Hints, tell: Tell = _silent
) -> Iterator[Outcome]:
    """Migrate checkpoints one after another in this process, with one Ray for them all."""
    with _shared_ray(hints) if len(jobs) > 1 else nullcontext():
        for job in jobs:
            yield attempt(job, out, hints, tell)


def _shared_ray(hints: Hints) -> AbstractContextManager[None]:
    supported_ray.require_supported_ray()
    from compat.migration.targets.sandbox import session

    hints.import_modules()
    return session()


def runner_in(stack: Stack | None, tell: Tell = _silent) -> Runner:
    """Return a runner that migrates in a target's stack, or in this process if that is None."""

    def run(jobs: Sequence[Job], out: Path, hints: Hints) -> Iterable[Outcome]:
        if stack is None:
            return attempt_each(jobs, out, hints, tell)
        tell(f"Opening the stack of Ray {stack.ray}, which is installed on first use")
        return call_in(stack, attempt_each, jobs, out, hints, tell=tell)

    return run


def _without_results(jobs: Sequence[Job], out: Path) -> list[Job]:
    """Leave out the jobs that are earlier results, found because `out` is inside the source."""
    results = set()
    for job in jobs:
        folder = (out / job.name).resolve()
        if stamps.is_in(folder) and folder != Path(job.path).resolve():
            results.add(folder)
    return [job for job in jobs if Path(job.path).resolve() not in results]


def _outcomes(
    jobs: Sequence[Job], destination: Destination, hints: Hints, runner: Runner
) -> Iterator[Outcome]:
    """Yield the outcomes that an earlier run settled, and then the rest as they finish."""
    pending = []
    for job in jobs:
        if outcome := destination.settled(job):
            yield outcome
        else:
            pending.append(job)
    if not pending:
        return
    with (
        naming_full_disk(_temporary_files()),
        scratch_folder() as scratch,
    ):
        made = scratch / "results"
        for outcome in runner(pending, made, hints):
            yield destination.publish(outcome, made / outcome.job.name)


def migrate_alone(
    job: Job, out: Path, hints: Hints, runner: Runner | None = None, stack: Stack | None = None
) -> Outcome:
    """Migrate one checkpoint into `out` itself, unless that is up to date.

    `stack` is the target's.
    """
    destination = Destination(out, hints, stack)
    (outcome,) = _outcomes([replace(job, name=".")], destination, hints, runner or runner_in(stack))
    return outcome


def migrate_many(
    jobs: Sequence[Job],
    out: Path,
    hints: Hints,
    tell: Tell = _silent,
    runner: Runner | None = None,
    stack: Stack | None = None,
) -> Batch:
    """Migrate each into its own folder below `out`, and `tell` a line as each ends.

    An earlier run's result is kept if all its inputs are unchanged, and else replaced.
    """
    if not any(os.path.isfile(out / job.name / FILE_NAME) for job in jobs):
        require_vacant(out)
    jobs = _without_results(jobs, out)
    outcomes: dict[Job, Outcome] = {}
    destination = Destination(out, hints, stack)
    for outcome in _outcomes(jobs, destination, hints, runner or runner_in(stack)):
        outcomes[outcome.job] = outcome
        tell(f"{outcome.job.name}: {outcome.verdict}")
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
    target: str | None = None,
    requirements: Iterable[str] = (),
    python: str | None = None,
    **code: Any,
) -> Report | Batch:
    """Write a checkpoint that the installed Ray restores, running nothing from the old one.

    Called again with the same `out`, it keeps the results whose inputs are unchanged, and replaces
    the rest.

    Args:
        path: A checkpoint, a fixture, or a folder of them. A fixture's result must match its probe.
        out: A new or empty folder, or that of an earlier call. It becomes the new checkpoint. With
            several checkpoints, it gets a folder for each.
        algorithm: The algorithm, if the files do not tell, or the successor of a removed one.
        from_ray: The Ray release that wrote it, if the files do not tell.
        api: "new" or "old" insists on that API. By default it is the new one, if that is exact.
        env: A Gymnasium id, "MODULE:FACTORY", or the factory itself.
        spaces: The observation and action spaces, if the checkpoint holds none: a JSON or YAML
            file, a dict like its content, or a pair of Gymnasium spaces.
        config: The run's config, as a file or a dict. It is laid over the saved one.
        imports: Modules of yours that may be imported.
        replacements: By config key, your function or class, or its "MODULE:NAME".
        drop: Config keys to leave out.
        dict_order: How the old Ray flattened a Dict observation: "space", "sorted", or its keys
            in order, as in "b,a".
        local: Whether the result asks for no remote runners and no GPU.
        target: The Ray to write for, such as "2.49". The result is then built in its stack.
        requirements: Packages to add to the target's stack.
        python: The Python of the target's stack, such as "3.11".
        **code: More replacements, as in `policy_mapping_fn=my_function`. `weight_map` is a file or
            a dict that says which saved layer fills which layer of a rewritten network.

    Returns:
        For one checkpoint, its `Report`. For several, a `Batch`, which lists the failures and does
        not raise them.

    Raises:
        InputError: A path or an option is wrong, a fact is missing, or `out` holds something else.
        RefusedError: The agent cannot be carried over exactly, or not without further options.
        StackError: The target's stack could not be built, or Ray did not start.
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
    stack = target_stack(target, requirements, python)
    jobs, folder = sources.find_jobs(path), local_folder(out)
    if len(jobs) == 1:
        return migrate_alone(jobs[0], folder, hints, stack=stack).require_report()
    return migrate_many(jobs, folder, hints, stack=stack)
