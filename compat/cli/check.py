"""`rllib-compat check`."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from compat.cli import options
from compat.cli.terminal import emit_json, guarded_stdout, plain, progress
from compat.errors import InputError
from compat.outputs import local_folder
from rllib_compat_guest.verbosity import is_verbose

if TYPE_CHECKING:
    from compat.matrix.bisection import Bisection, BisectionResult
    from compat.matrix.cells import Cell
    from compat.matrix.expectations import Expectations
    from compat.matrix.results import CellResult
    from compat.matrix.runner import Runner

Paths = Annotated[
    list[str], Argument(metavar="PATH...", help="Fixtures, checkpoints, or folders of them.")
]
Targets = Annotated[
    list[str] | None,
    Option(
        "--target",
        metavar="V",
        help="Grade in this Ray or `latest`: the stock route, unless --route says `migrated`. "
        "`bisect` finds the last that works.",
    ),
]
Routes = Annotated[
    list[str] | None,
    Option("--route", metavar="ROUTE", help="Only this route: `stock`, `migrated` or `acts`."),
]
Output = Annotated[
    Path | None,
    Option("-o", "--output", metavar="DIR", help="Write the reports here, and resume from here."),
]
Expect = Annotated[
    Path | None,
    Option("--expect", metavar="FILE", help="Known failures. Exit 1 on any other result."),
]
Update = Annotated[bool, Option("--update", help="Write the results into the --expect file.")]
Jobs = Annotated[
    int | None, Option("-j", "--jobs", min=1, metavar="N", help="Workers. Default: one a core.")
]
Isolate = Annotated[bool, Option("--isolate", help="Give each cell a fresh process. Slow.")]
Timeout = Annotated[
    float, Option("--timeout", min=1, metavar="SECONDS", help="The most that a stage may take.")
]
NoTensorflow = Annotated[
    bool, Option("--no-tensorflow", help="Install no TensorFlow. Cells that need it are not run.")
]


def run(
    paths: Paths,
    trust: options.Trust = False,
    targets: Targets = None,
    routes: Routes = None,
    output: Output = None,
    expect: Expect = None,
    update: Update = False,
    algorithm: options.Algorithm = None,
    env: options.Env = None,
    spaces: options.Spaces = None,
    config: options.Config = None,
    imports: options.Imports = None,
    replacements: options.Replacements = None,
    drop: options.Drops = None,
    api: options.Api = None,
    dict_order: options.DictOrder = None,
    from_ray: options.FromRay = None,
    local: options.Local = False,
    jobs: Jobs = None,
    isolate: Isolate = False,
    timeout: Timeout = 300,
    no_tensorflow: NoTensorflow = False,
    ray_address: options.RayAddress = None,
    as_json: options.Json = False,
    requirements: options.TargetRequirements = None,
) -> None:
    """Grade checkpoints: do they act the same, and do they load, train on and save again?"""
    from compat.matrix.bisection import BISECT, Bisection
    from compat.matrix.expectations import load_expectations, update_file
    from compat.matrix.planner import CheckRequest, plan

    output = output and local_folder(output)
    if isolate and ray_address is not None:
        raise InputError("--isolate applies to this machine, so it cannot go with --ray-address.")
    if update and expect is None:
        raise InputError("--update needs --expect FILE, the file to write.")
    expectations = load_expectations(expect, missing_ok=update) if expect else None
    keywords = {
        "algorithm": algorithm,
        "env": env,
        "spaces": _existing(spaces),
        "config": _existing(config),
        "imports": imports,
        "replacements": options.parse_replacements(replacements),
        "drop": drop,
        "api": api,
        "dict_order": dict_order,
        "from_ray": from_ray,
        "local": local,
    }
    given = {name: value for name, value in keywords.items() if value}
    request = CheckRequest(
        paths, trust, targets or (), routes or (), given, timeout, not no_tensorflow
    )
    request = replace(request, requirements=requirements or ())
    bisection = Bisection(request) if BISECT in request.targets else None
    planned = bisection.plan if bisection else plan(request)
    for note in planned.notes:
        print(f"note: {plain(note)}", file=sys.stderr)
    with guarded_stdout(), _runner(ray_address, jobs, isolate) as runner:
        results = _grade(planned.cells, bisection, runner, output, isolate)
    if expect and update:
        expectations = update_file(expect, results)
    _show(results, bisection.findings(results) if bisection else (), as_json)
    status = _judge(results, expectations)
    if not as_json:
        _point_to_reports(output)
    raise Exit(status)


def _existing(path: Path | None) -> str | None:
    if path is not None and not path.is_file():
        raise InputError(f"Expected a file at {path}, but found none.")
    return None if path is None else str(path)


@contextmanager
def _runner(address: str | None, jobs: int | None, isolate: bool) -> Iterator[Runner]:
    if address is None:
        from compat.matrix.execution.pool import Pool

        with Pool(jobs, isolate=isolate) as pool:
            yield pool.run
    else:
        from compat import cluster

        with cluster.connect(address, jobs) as joined:
            yield partial(cluster.grade_on, joined)


def _grade(
    cells: Sequence[Cell],
    bisection: Bisection | None,
    runner: Runner,
    output: Path | None,
    isolate: bool,
) -> list[CellResult]:
    from compat.matrix.runner import run_cells

    with progress("Grading", None if bisection else len(cells)) as advance:

        def listener(result: CellResult, is_recalled: bool) -> None:
            advance(f"{result.key}: {result.summary}{' (from the last run)' * is_recalled}")
            if result.log and is_verbose():
                print(plain(result.log), file=sys.stderr)

        try:
            if bisection is None:
                return run_cells(cells, runner, output, listener, isolate=isolate)
            then = bisection.next_cells
            return run_cells(then([]), runner, output, listener, isolate=isolate, then=then)
        except KeyboardInterrupt:
            if output is not None:
                print("Interrupted. Run the same command again to go on.", file=sys.stderr)
            raise


def _show(
    results: Sequence[CellResult], findings: Sequence[BisectionResult], as_json: bool
) -> None:
    from compat.matrix.reporting.reports import matrix_text
    from compat.matrix.reporting.text import wrapped
    from compat.matrix.results import to_document

    if as_json:
        searches = {"bisect": [it.to_json() for it in findings]} if findings else {}
        emit_json(to_document(results) | searches)
        return
    answers = [line for finding in findings for line in wrapped(str(finding))]
    print(matrix_text(results), *answers, sep="\n", flush=True)


def _judge(results: Sequence[CellResult], expectations: Expectations | None) -> int:
    """Return the exit status. With expectations, also print the unexpected results."""
    from compat.matrix.reporting.reports import surprises_text

    if expectations is None:
        return int(any(result.is_no for result in results))
    surprises = {each.key: text for each in results if (text := expectations.surprise(each))}
    print(surprises_text(surprises, len(results)), file=sys.stderr)
    return int(bool(surprises))


def _point_to_reports(output: Path | None) -> None:
    from compat.matrix.reporting.reports import PAGE

    if output is None:
        print("Add -o DIR to keep the logs, and the matrix as a page.")
    else:
        print(f"Wrote results.json, matrix.md and the page {plain(output / PAGE)}")
