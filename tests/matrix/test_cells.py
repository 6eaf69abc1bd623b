"""The matrix: one test for each cell, held to expectations.toml."""

from pathlib import Path

from compat.matrix.catalog import other_cells
from compat.matrix.suite import Suite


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
    metafunc.parametrize("rllib_cell", cases, ids=str)


def test_cell(rllib_cell):
    rllib_cell.verify()
