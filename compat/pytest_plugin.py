"""A pytest plugin that turns a folder of fixtures into tests, one for each cell.

from compat.pytest_plugin import checkpoint_tests

test_agents = checkpoint_tests("agents", trust=True, expectations="known-failures.toml")
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import pytest

from pytest_rllib_compat import pytest_addoption, pytest_configure, pytest_generate_tests

if TYPE_CHECKING:
    from compat.matrix.suite import Case

#: With the hooks here too, `pytest_plugins` can name this module where nothing is autoloaded.
__all__ = ["checkpoint_tests", "pytest_addoption", "pytest_configure", "pytest_generate_tests"]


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
