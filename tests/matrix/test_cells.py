"""The matrix: one test for each cell, held to expectations.toml."""

from collections import defaultdict
from pathlib import Path

import pytest

from compat.matrix.cells import release_order
from compat.matrix.suite import Suite
from tools.suite_cells import other_cells


def sample_of(cells):
    """The cells of each row's first and last release, and of one scenario of every release.

    The scenarios take turns. Acting is quick to grade, so all of that is in it.
    """
    rows, columns = defaultdict(list), defaultdict(list)
    for cell in sorted(cells, key=lambda it: (release_order(it.stack), it.scenario)):
        table = cell.kind, cell.route
        rows[table, cell.scenario.removesuffix(f"-{cell.api}api"), cell.api].append(cell.key)
        columns[table, cell.stack].append(cell.key)
    keys = {key for row in rows.values() for key in (row[0], row[-1])}
    keys |= {column[turn % len(column)] for turn, column in enumerate(columns.values())}
    return keys | {cell.key for cell in cells if cell.route == "acts"}


def pytest_generate_tests(metafunc):
    is_whole = not metafunc.config.option.rllib_fixtures
    cases = Suite.of(metafunc.config).collect(
        Path(__file__).parent,
        paths=["../../checkpoints"],
        trust=True,
        expectations="expectations.toml",
        always_acts=True,
        more=lambda request: other_cells(request, with_unattached=is_whole),
    )
    sample = sample_of([case.cell for case in cases])
    marked = [
        pytest.param(it, marks=[pytest.mark.sample] * (it.cell.key in sample)) for it in cases
    ]
    metafunc.parametrize("rllib_cell", marked, ids=str)


def test_cell(rllib_cell):
    rllib_cell.verify()
