import os
from dataclasses import replace

import pytest

from compat.matrix.journal import NAME, Journal
from compat.matrix.planning import Request, plan
from compat.matrix.results import result_of
from tests.harness.making import copy_fixture


@pytest.fixture
def cell(current, tmp_path):
    (made,) = plan(Request([str(copy_fixture(current / "ppo-lstm", tmp_path / "agent"))])).cells
    return made


def test_a_result_is_recalled_only_for_the_same_work_on_the_same_files(cell, tmp_path):
    result = result_of(cell, {"status": "passed", "passed": ["load"]})
    Journal(tmp_path).record(cell, result)
    with (tmp_path / NAME).open("a") as file:
        file.write('\n["cut short by a kill", {"ki')
    journal = Journal(tmp_path)
    assert journal.recall(replace(cell, timeout=5)) == result
    assert journal.recall(replace(cell, arguments={"given": {"drop": ["lr"]}})) is None
    os.utime(tmp_path / "agent" / "checkpoint.zip", (0, 0))
    assert journal.recall(cell) is None


@pytest.mark.parametrize(
    "outcome",
    [
        {"status": "failed", "stage": "load", "cause": "crashed"},
        {"status": "not run", "reason": "The worker did not start."},
    ],
)
def test_what_the_interruption_may_have_caused_runs_again(cell, tmp_path, outcome):
    Journal(tmp_path).record(cell, result_of(cell, outcome))
    assert Journal(tmp_path).recall(cell) is None
