"""A pytest plugin that turns a folder of fixtures into tests.

Each case grades one checkpoint by one route in one Ray release. In a test file, write:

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
    """Return a parametrized test that grades checkpoints. Assign it to a name like `test_*`.

    Args:
        *paths: Fixtures, checkpoints, or folders of them, relative to the test's file.
        trust: Whether Ray may load the checkpoints, which runs any code that they name.
        expectations: A TOML file of known failures, relative to the test's file. A listed case
            must fail as listed, and any other must pass.
        targets: Ray releases to try the stock route in, in place of the installed one.
        routes: Grade only by these of "stock", "migrated" and "acts".
        **given: Keyword arguments for `compat.migrate`. Each must be a JSON value.

    Returns:
        A test function, which has one case for each checkpoint, route and target. Nothing is read
        until pytest collects it, so a wrong path or option is reported then.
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
