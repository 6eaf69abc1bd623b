"""An interrupted `check` keeps a result only for the same inputs. tests/fingerprints has more."""

import json
import os
from dataclasses import replace
from pathlib import Path

import pytest

from compat.fixtures import Fixture
from compat.matrix.cells import Target
from compat.matrix.execution.journal import NAME, Journal
from compat.matrix.planner import CheckRequest, plan
from compat.matrix.results import result_of
from compat.matrix.runner import run_cells
from tests.harness.making import copy_fixture, edit_manifest

PASSED = {"status": "passed", "passed": ["load"]}


@pytest.fixture(autouse=True)
def project(current, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    copy_fixture(current / "ppo-lstm", tmp_path / "agent")
    Path("config.yaml").write_text("lr: 0.1")
    Path("journal_hooks.py").write_text("import journal_helper")
    Path("journal_helper.py").write_text("SIZE = 1")


def planned(path="agent", trust=False, route="migrated", **given):
    given = {"config": "config.yaml", "imports": ["journal_hooks"], **given}
    (cell,) = plan(CheckRequest([path], trust, routes=[route], given=given)).cells
    return cell


def is_recalled(cell, outcome=PASSED, meanwhile=lambda: None, **options):
    """Run a check that is interrupted after this cell, and say if it took the last run's result."""
    heard = []

    def runner(cells):
        meanwhile()
        yield from (result_of(each, outcome) for each in cells)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_cells([cell], runner, Path("out"), lambda _, old: heard.append(old), **options)
    return heard == [True]


def test_the_same_work_is_recalled_though_its_files_were_touched():
    assert not is_recalled(planned())
    with Path("out", NAME).open("a") as file:
        file.write('\n{"cut short by a kill": {"ki')
    for file in Path().rglob("*"):
        os.utime(file, (0, 0))
    assert is_recalled(replace(planned(), timeout=5))


@pytest.mark.parametrize(
    "change",
    [
        lambda: Path("config.yaml").write_text("lr: 0.2"),
        lambda: Path("journal_helper.py").write_text("SIZE = 2"),
        lambda: edit_manifest(Path("agent"), note="edited"),
    ],
)
def test_an_edited_input_is_graded_again(change):
    is_recalled(planned())
    change()
    assert [is_recalled(planned()), is_recalled(planned())] == [False, True]


def test_another_option_is_graded_again():
    for cell, isolate in [
        (planned(api="old"), False),
        (planned(trust=True), False),
        (planned(), True),
    ]:
        is_recalled(planned())
        assert not is_recalled(cell, isolate=isolate)


@pytest.mark.parametrize("afterwards", ["lr: 0.1", "lr: 0.2"])
def test_a_cell_whose_input_was_edited_as_it_ran_is_kept_for_neither_version(afterwards):
    is_recalled(planned(), meanwhile=lambda: Path("config.yaml").write_text("lr: 0.2"))
    Path("config.yaml").write_text(afterwards)
    assert not is_recalled(planned())


@pytest.mark.parametrize("by_text", [False, True])
def test_the_stock_route_depends_on_the_modules_that_the_checkpoint_names(checkpoints, by_text):
    Fixture.open(checkpoints / "ray-1.8.0" / "ppo-cartpole").unpack(Path("bare"))
    Path("journal_env.py").write_text("class Maze: ...")
    env = b"Vjournal_env.Maze\n" if by_text else b"cjournal_env\nMaze\n"
    next(Path("bare").rglob("params.pkl")).write_bytes(b"\x80\x02}Venv\n" + env + b"s.")
    cell = replace(planned("bare", True, "stock"), target=Target("2.4.0", "2.4.0"))
    assert [is_recalled(cell), is_recalled(cell)] == [False, True]
    Path("journal_env.py").write_text("class Maze: size = 2")
    assert not is_recalled(cell)


@pytest.mark.parametrize(
    "outcome",
    [
        {"status": "failed", "stage": "load", "cause": "crashed"},
        {"status": "not run", "reason": "The worker did not start."},
    ],
)
def test_what_the_interruption_may_have_caused_runs_again(outcome):
    is_recalled(planned(), outcome)
    assert not is_recalled(planned())


def test_a_line_of_format_1_opens_and_one_of_another_format_runs_again():
    cell, journal = planned(), Path("out", NAME)
    is_recalled(cell)
    written = json.loads(journal.read_text())
    sample = json.loads((Path(__file__).parent / "format-1" / "unfinished.jsonl").read_text())
    sample["inputs"] = {kind: written["inputs"][kind] for kind in sample["inputs"]}
    sample["result"] |= cell.key._asdict()
    for line, is_used in [
        (sample, True),
        ({**sample, "format": 2}, False),
        (["0" * 64, sample["result"]], False),
    ]:
        journal.write_text(json.dumps(line))
        assert (Journal(Path("out")).recall(cell) is not None) == is_used
