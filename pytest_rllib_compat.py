"""The hooks of rllib-compat's pytest plugin. Tests are made with `compat.pytest_plugin`.

pytest loads this module in every project where the package is installed. So it lies outside
`compat`, whose import adds a folder to `sys.path`, and imports that only for a test of its own.
"""

from __future__ import annotations

import pytest

MARKER = "rllib_compat"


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
