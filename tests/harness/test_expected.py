"""What the grader lets a migration change in a filter."""

import pytest

from rllib_compat_guest.expected import Expected
from rllib_compat_guest.live.base import Statistics

SAVED = {"count": 9, "mean": [0.0, 0.0], "variance": [0.03**2, 1.0]}
STATE = {"policies": {"p": {"filter": {"0": SAVED}}}, "unsaved": []}
REPORT = {"lost": []}


def check(less, migration, ray):
    found = Statistics(9, [0.0, 0.0], [(0.03 - less) ** 2, 1.0])
    Expected(STATE, migration, ray).check_filter("p", [found])


@pytest.mark.parametrize("less", [0, 0.99e-6])
def test_an_early_deviation_may_make_up_for_todays_epsilon(less):
    check(less, REPORT, "1.9.2")


@pytest.mark.parametrize(
    ("less", "migration", "ray"),
    [(2e-6, REPORT, "1.9.2"), (0.99e-6, REPORT, "1.10.0"), (0.99e-6, None, "1.9.2")],
)
def test_no_other_may_move(less, migration, ray):
    with pytest.raises(AssertionError, match="not the saved ones"):
        check(less, migration, ray)
