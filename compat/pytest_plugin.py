"""A pytest plugin that turns a folder of fixtures into tests, one for each cell.

    from compat.pytest_plugin import checkpoint_tests

    test_agents = checkpoint_tests("agents", trust=True, expectations="known-failures.toml")

pytest loads this module in every run, so it imports nothing else until such a test is collected.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from compat.matrix.suite import Case

MARKER = "rllib_compat"


def checkpoint_tests(
    *paths: str | os.PathLike[str],
    trust: bool = False,
    expectations: str | os.PathLike[str] | None = None,
    targets: Sequence[str] = (),
    routes: Sequence[str] = (),
    **given: Any,
) -> Callable[..., None]:
    """A test for the checkpoints and fixtures under `paths`. Assign it to a name like `test_*`.

    Paths are relative to the test's file. `trust`, `targets` and `routes` are the options of
    `rllib-compat check`. Any other keyword goes to `compat.migrate`, and must be a JSON value.
    """

    @pytest.mark.rllib_compat(
        paths=paths,
        trust=trust,
        expectations=expectations,
        targets=targets,
        routes=routes,
        given=given,
    )
    def test(rllib_cell: Case) -> None:
        rllib_cell.verify()

    return test


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("rllib-compat").addoption
    add(
        "--rllib-fixtures", action="append", metavar="DIR", help="grade these in place of the usual"
    )
    add("--rllib-target", action="append", metavar="V", help="grade the stock route in this Ray")
    add("--rllib-output", metavar="DIR", help="write results.json, matrix.md and matrix.html here")
    add("--rllib-update", action="store_true", help="write the results into the expectations")
    add("--rllib-jobs", type=int, metavar="N", help="workers (default: one a core)")
    add("--rllib-isolate", action="store_true", help="give each cell a fresh process")
    add("--rllib-timeout", type=float, metavar="SECONDS", help="the most that a stage may take")
    add("--rllib-no-tensorflow", action="store_true", help="install no TensorFlow variant")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{MARKER}: a test with one case for each matrix cell")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    marker = metafunc.definition.get_closest_marker(MARKER)
    if marker is not None:
        from compat.matrix.suite import Suite

        cases = Suite.of(metafunc.config).collect(metafunc.definition.path.parent, **marker.kwargs)
        metafunc.parametrize("rllib_cell", cases, ids=str)
