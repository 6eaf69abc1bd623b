"""The command that the page gives for a cell grades that cell again, and spares the report."""

import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from compat.matrix.planner import CheckRequest, plan
from compat.matrix.results import load_results
from compat.stacks import current_stack
from tools.suite_cells import RERUN_FOLDER, other_cells

ROOT = Path(__file__).resolve().parents[2]


def reports():
    return {it.name: it.read_bytes() for it in (ROOT / "reports").glob("*") if it.is_file()}


@pytest.mark.parametrize(
    ("kind", "route", "scenario"),
    [
        ("checkpoint", "acts", "ppo-frozenlake"),
        ("config", "stock", "ppo-frozenlake"),
        ("env", "stock", "old-gym"),
    ],
)
def test_a_command_of_each_kind(kind, route, scenario):
    folder = ROOT / "checkpoints" / current_stack().name / "ppo-frozenlake"
    request = CheckRequest([str(folder)], trust=True, always_acts=True)
    cells = [*plan(request).cells, *other_cells(request, with_unattached=True)]
    (cell,) = [it for it in cells if (it.kind, it.route, it.scenario) == (kind, route, scenario)]
    before = reports()

    program, *arguments = shlex.split(cell.command)
    command = [Path(sys.executable).with_name(program), *arguments]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=900)

    assert done.returncode == 0, done.stdout + done.stderr
    assert reports() == before
    if kind == "checkpoint":
        assert f"[1/1] {cell.key}: passed" in done.stderr
        return
    assert [it.key for it in load_results(ROOT / RERUN_FOLDER)] == [cell.key]
    assert "XFAIL" not in done.stdout
    assert [line for line in done.stdout.splitlines() if line][-3:-1] == [
        "1 of 1 cells as expected",
        f"The page is {RERUN_FOLDER}/matrix.html",
    ]
