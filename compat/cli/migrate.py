"""`rllib-compat migrate`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from compat.cli import options
from compat.cli.terminal import emit_json, guarded_stdout, plain, progress
from compat.errors import InputError
from compat.outputs import local_folder

if TYPE_CHECKING:
    from compat.migration import Batch
    from compat.migration.batch import Runner
    from compat.migration.outcomes import Outcome
    from compat.model.hints import Hints
    from compat.model.sources import Job
    from compat.stacks import Stack


def run(
    path: Annotated[
        str, Argument(metavar="PATH", help="A checkpoint, a fixture, or a folder of them.")
    ],
    out: Annotated[
        Path,
        Option(
            "--output",
            "-o",
            metavar="DIR",
            help="A new or empty folder, or that of an earlier run.",
        ),
    ],
    api: options.Api = None,
    algorithm: options.Algorithm = None,
    env: options.Env = None,
    spaces: options.Spaces = None,
    config: options.Config = None,
    imports: options.Imports = None,
    replacements: options.Replacements = None,
    drop: options.Drops = None,
    dict_order: options.DictOrder = None,
    weight_map: options.WeightMap = None,
    from_ray: options.FromRay = None,
    local: options.Local = False,
    ray_address: options.RayAddress = None,
    as_json: options.Json = False,
    target: options.TargetRay = None,
    requirements: options.TargetRequirements = None,
    python: Annotated[
        str | None,
        Option("--python", metavar="3.X", help="The Python that will restore it, with --target."),
    ] = None,
) -> None:
    """Write a checkpoint that a recent Ray restores, and that acts as the old one did."""
    if target is not None and ray_address is not None:
        raise InputError("A cluster migrates for its own Ray, so --ray-address takes no --target.")
    _tell(f"Reading {path.partition('?')[0]}")
    from compat.migration import Batch
    from compat.model import sources
    from compat.model.hints import Hints
    from compat.releases.targets import target_stack

    hints = Hints.of(
        algorithm=algorithm,
        api=api,
        env=env,
        spaces=spaces,
        config=config,
        imports=imports,
        replacements=options.parse_replacements(replacements),
        drop=drop,
        dict_order=dict_order,
        from_ray=from_ray,
        local=local,
        weight_map=weight_map,
    )
    stack = target_stack(target, requirements, python)
    jobs, out = sources.find_jobs(path), local_folder(out)
    with guarded_stdout(), _cluster(ray_address) as runner:
        result = _migrate(jobs, out, hints, runner, stack)
    shown = result if isinstance(result, Batch) else result.require_report()
    if not isinstance(result, Batch) and result.earlier:
        _tell(f"{out}: {result.verdict}")
    if as_json:
        emit_json(shown.as_json())
    else:
        print(plain(shown))
    raise Exit(result.exit_status)


def _tell(line: str) -> None:
    print(plain(line), file=sys.stderr, flush=True)


@contextmanager
def _cluster(address: str | None) -> Iterator[Runner | None]:
    if address is None:
        yield None
        return
    from compat import cluster

    with cluster.connect(address) as joined:
        yield partial(cluster.migrate_on, joined)


def _migrate(
    jobs: list[Job], out: Path, hints: Hints, runner: Runner | None, stack: Stack | None
) -> Outcome | Batch:
    from compat.migration import batch

    if len(jobs) == 1:
        runner = runner or batch.runner_in(stack, _tell)
        return batch.migrate_alone(jobs[0], out, hints, runner, stack)
    with progress("Migrating", len(jobs)) as advance:
        return batch.migrate_many(jobs, out, hints, advance, runner, stack)
