from pathlib import Path

import pytest

from compat.matrix.suite import Suite

ROOT = Path(__file__).resolve().parents[2]


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    config.option.rllib_output = config.option.rllib_output or str(ROOT / "reports")


@pytest.fixture(scope="session")
def stock_results(pytestconfig):
    """(fixture folder, result) for each stock checkpoint cell that this run selected."""
    return [
        (Path(case.cell.source.path), case.result())
        for case in Suite.of(pytestconfig).selected
        if (case.cell.kind, case.cell.route) == ("checkpoint", "stock")
    ]
