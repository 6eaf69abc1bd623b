from pathlib import Path

import pytest

from compat.matrix.suite import Suite

ROOT = Path(__file__).resolve().parents[2]


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    config.option.rllib_output = config.option.rllib_output or str(ROOT / "reports")
    if config.option.reportchars == "a":  # The matrix shows the known failures, by the hundred.
        config.option.reportchars = "fEs"


@pytest.fixture(scope="session")
def checkpoint_results(pytestconfig):
    """The result of each checkpoint cell that this run selected."""
    cases = Suite.of(pytestconfig).selected
    return [case.result() for case in cases if case.cell.kind == "checkpoint"]
