"""`nox -s advice`: follow the advice for every fixture. `test_advice.py` takes one of each kind."""

import pytest

from tests.advice.following import FIXTURES, follow_fixture


@pytest.mark.parametrize("name", FIXTURES)
def test_the_advice_is_no_dead_end(capsys, name):
    follow_fixture(capsys, name)
