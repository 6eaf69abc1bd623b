"""The scheduled matrix's own steps: `python -m tools.schedule plan|migrate|merge|propose`.

A shard is the results of one job, in a folder named `stack-V`, `target-V`, `migrated-V`, `latest`
or `real-envs`. On GitHub the steps also write the job's outputs and its summary.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from compat import stacks
from compat.errors import CompatError, InputError
from compat.fixtures import Fixture, find_fixtures
from compat.matrix.cells import MIGRATING, CellKey, release_order
from compat.matrix.expectations import Expectations, load_expectations
from compat.matrix.reporting import changes, reports, text
from compat.matrix.reporting.tables import Table, make_rows
from compat.matrix.results import CellResult, load_results
from compat.outputs import write_text
from compat.releases.targets import OLDEST_TARGET

CHECKPOINTS = Path("checkpoints")
EXPECTATIONS = Path("tests/matrix/expectations.toml")
#: GitHub drops a job summary of over 1 MiB.
_ROWS_SHOWN = 200
#: In these targets every earlier fixture is migrated. The others get `_FEW`.
_WHOLLY_GRADED = ("2.44.1", "2.49.2", "2.55.1")
#: Between them: both APIs, a filter, a frozen policy, target networks and a learner thread.
_FEW = (
    ("1.8.0", "appo-cartpole"),
    ("1.13.0", "ppo-pendulum-filter"),
    ("2.9.3", "dqn-multiagent"),
    ("2.9.3", "sac-pendulum"),
)

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
Output = Annotated[Path, typer.Option("-o", "--output", metavar="DIR")]


@dataclass(frozen=True)
class Shard:
    name: str
    #: The (stack, scenario) pairs that it must have graded.
    fixtures: frozenset[tuple[str, str]]
    kind: str = "checkpoint"


def migration_targets() -> list[str]:
    """The listed releases that migration writes for, but for the current one."""
    earlier = [stack.ray for stack in stacks.all_stacks()[:-1]]
    return [ray for ray in earlier if release_order(ray) >= release_order(OLDEST_TARGET)]


def fixtures_to_migrate(target: str, fixtures: Sequence[Fixture]) -> list[Fixture]:
    """Those that a target's job migrates."""
    if target not in _WHOLLY_GRADED:
        return [each for each in fixtures if (each.stack, each.scenario) in _FEW]
    earlier = [each for each in fixtures if release_order(each.stack) < release_order(target)]
    return [each for each in earlier if each.manifest["algorithm"] in MIGRATING]


def _pairs(fixtures: Sequence[Fixture]) -> frozenset[tuple[str, str]]:
    return frozenset((each.stack, each.scenario) for each in fixtures)


def shards(expectations: Expectations, checkpoints: Path) -> list[Shard]:
    fixtures = find_fixtures([checkpoints])
    every = _pairs(fixtures)
    return [
        *(
            Shard(f"stack-{stack.ray}", frozenset(pair for pair in every if pair[0] == stack.ray))
            for stack in stacks.all_stacks()
        ),
        *(Shard(f"target-{ray}", every) for ray in sorted(expectations.targets, key=release_order)),
        *(
            Shard(f"migrated-{ray}", _pairs(fixtures_to_migrate(ray, fixtures)))
            for ray in migration_targets()
        ),
        Shard("latest", every),
        Shard("real-envs", frozenset(), "env"),
    ]


def _gap(shard: Shard, results: Sequence[CellResult]) -> str | None:
    graded = {(each.stack, each.scenario) for each in results if each.kind == shard.kind}
    if lacking := sorted(shard.fixtures - graded):
        return f"{len(lacking)} fixtures have no result, such as ray-{'/'.join(lacking[0])}"
    return None if graded else f"it graded no {shard.kind}"


def merge_shards(
    folder: Path, wanted: Sequence[Shard], expectations: Expectations
) -> tuple[list[CellResult], list[tuple[str, str]]]:
    """Every cell once, and what is wrong. Of two results for one cell, a surprising one is kept."""
    merged: dict[CellKey, CellResult] = {}
    problems = []
    for shard in wanted:
        try:
            results = load_results(folder / shard.name / "results.json")
        except InputError as error:
            problems.append((shard.name, f"missing: {error}"))
            continue
        if gap := _gap(shard, results):
            problems.append((shard.name, f"incomplete: {gap}"))
        for result in results:
            if surprise := expectations.surprise(result):
                problems.append((shard.name, f"{result.key}: {surprise}"))
            if surprise or result.key not in merged:
                merged[result.key] = result
    return list(merged.values()), problems


def _publish(variable: str, content: str) -> None:
    """Print, and append to the file that GitHub names in this variable."""
    print(content)
    if os.environ.get(variable):
        with open(os.environ[variable], "a", encoding="utf-8") as file:
            file.write(f"{content}\n")


def _cut(table: Table) -> Table:
    hidden = len(table.rows) - _ROWS_SHOWN
    note = f"{hidden} more rows are left out." if hidden > 0 else table.note
    return Table(table.title, table.header, table.rows[:_ROWS_SHOWN], note)


def _summary(
    results: Sequence[CellResult], problems: Sequence[tuple[str, str]], previous: Path | None
) -> Iterator[str]:
    title = f"{len(problems)} problems" if problems else "Every shard is there, and as expected"
    table = Table(title, ("shard", "problem"), make_rows(problems))
    yield text.to_markdown("Scheduled run", [_cut(table)])
    if previous is not None and previous.exists():
        found = changes.changes(load_results(previous), results)
        yield text.to_markdown(changes.TITLE, [_cut(changes.changes_table(found))])
    else:
        yield "There is no earlier run to compare with.\n"
    yield reports.matrix_markdown(results)


@app.command()
def plan() -> None:
    """List the stacks and the targets that get a job each."""
    targets = sorted(load_expectations(EXPECTATIONS).targets, key=release_order)
    _publish("GITHUB_OUTPUT", f"stacks={json.dumps([stack.ray for stack in stacks.all_stacks()])}")
    _publish("GITHUB_OUTPUT", f"targets={json.dumps(targets)}")
    _publish("GITHUB_OUTPUT", f"migration_targets={json.dumps(migration_targets())}")


@app.command()
def migrate(target: str, output: Output = Path("reports/shard")) -> None:
    """Grade the migrated route in one target, on the fixtures that the schedule gives it."""
    ray = stacks.find_stack(target).ray
    folders = [each.folder for each in fixtures_to_migrate(ray, find_fixtures([CHECKPOINTS]))]
    options = ["--trust", "--route", "migrated", "--target", ray, "--expect", str(EXPECTATIONS)]
    command = [sys.executable, "-m", "compat", "check", *map(str, folders), *options]
    raise typer.Exit(subprocess.run([*command, "-o", str(output)]).returncode)


@app.command()
def merge(folder: Path, output: Output = Path("reports"), previous: Path | None = None) -> None:
    """Join the shards in FOLDER. Exit 1 if one is missing or incomplete, or holds a surprise."""
    expectations = load_expectations(EXPECTATIONS)
    results, problems = merge_shards(folder, shards(expectations, CHECKPOINTS), expectations)
    summary = "\n".join(_summary(results, problems, previous))
    reports.write_reports(output, results)
    _publish("GITHUB_STEP_SUMMARY", summary)
    raise typer.Exit(int(bool(problems)))


def _make_and_check(version: str, output: Path) -> bool:
    """Write the release's fixtures into the checkout, and grade them in that release."""
    command = [sys.executable, "-m", "compat"]
    made = subprocess.run([*command, "make", "--stack", version, "-o", CHECKPOINTS])
    if (folder := CHECKPOINTS / f"ray-{version}").is_dir():
        subprocess.run([*command, "check", folder, "--trust", "--target", version, "-o", output])
    return made.returncode == 0


def _patch(output: Path) -> None:
    """The checkout's changes as a patch, by way of an index of our own."""
    folders = [os.path.relpath(Path(stacks.__file__).parent), str(CHECKPOINTS)]
    index = (output / ".index").absolute()
    variables = {**os.environ, "GIT_INDEX_FILE": str(index)}
    patch = f"--output={output / 'proposal.patch'}"
    for step in (["read-tree", "HEAD"], ["add", *folders], ["diff", "--cached", "--binary", patch]):
        subprocess.run(["git", *step], env=variables, check=True)
    index.unlink()


@app.command()
def propose(output: Output = Path("reports/proposal")) -> None:
    """If the package index has a newer Ray than the current stack, add its stack and fixtures."""
    newest, current = stacks.newest_release(), stacks.current_stack().ray
    if release_order(newest) <= release_order(current):
        _publish("GITHUB_STEP_SUMMARY", f"No Ray is newer than the current stack, {current}.")
        return
    stacks.propose(newest)
    is_complete = _make_and_check(newest, output)
    summary = (
        f"# Ray {newest} is out\n\nTo add its stack and fixtures, run `git apply proposal.patch`, "
        "then `nox -s compat_tests -- --rllib-update`, and review the expectations.\n"
    )
    summary += "" if is_complete else "\nSome of its fixtures could not be made. See the log.\n"
    write_text(output / "proposal.md", summary)
    _patch(output)
    matrix = output / "matrix.md"
    _publish(
        "GITHUB_STEP_SUMMARY", f"{summary}\n{matrix.read_text('utf-8') if matrix.exists() else ''}"
    )
    print(f"::notice::Ray {newest} is out. The proposal artifact adds its stack and fixtures.")
    raise typer.Exit(int(not is_complete))


if __name__ == "__main__":
    try:
        app()
    except CompatError as failure:
        print(f"error: {failure}", file=sys.stderr)
        sys.exit(failure.exit_status)
