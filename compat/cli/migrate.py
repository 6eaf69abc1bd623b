"""`rllib-compat migrate`."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from compat.cli import options
from compat.cli.terminal import emit_json, guarded_stdout, plain, progress
from compat.errors import InputError, RefusedError
from compat.outputs import local_folder, require_vacant

if TYPE_CHECKING:
    from compat.migration import Batch, Report
    from compat.model.hints import Hints
    from compat.model.sources import Job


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
            help="A new or empty folder. For several checkpoints, also that of an earlier run.",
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
    from_ray: options.FromRay = None,
    local: options.Local = False,
    ray_address: options.RayAddress = None,
    as_json: options.Json = False,
) -> None:
    """Write a checkpoint that the installed Ray restores, and that acts as the old one did."""
    from compat.migration import Batch, batch
    from compat.model import sources
    from compat.model.hints import Hints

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
    )
    jobs, out = sources.find_jobs(path), local_folder(out)
    result: Report | Batch
    with guarded_stdout():
        if ray_address is not None:
            result = _on_cluster(ray_address, jobs, out, hints)
        elif len(jobs) == 1:
            result = batch.migrate_one(jobs[0], out, hints)
        else:
            with progress("Migrating", len(jobs)) as advance:
                result = batch.migrate_many(jobs, out, hints, advance)
    if as_json:
        emit_json(result.as_json())
    else:
        print(plain(result))
    if isinstance(result, Batch):
        raise Exit(result.exit_status)


def _on_cluster(address: str, jobs: list[Job], out: Path, hints: Hints) -> Report | Batch:
    from compat import cluster
    from compat.migration.batch import migrate_many

    if len(jobs) == 1:
        require_vacant(out)
    with cluster.connect(address) as joined, progress("Migrating", len(jobs)) as advance:
        if len(jobs) > 1:
            return migrate_many(jobs, out, hints, advance, partial(cluster.migrate_on, joined))
        (only,) = cluster.migrate_on(joined, [replace(jobs[0], name=".")], out, hints)
    if only.report is None:
        raise (RefusedError if only.exit_status == 1 else InputError)(only.error)
    return only.report
