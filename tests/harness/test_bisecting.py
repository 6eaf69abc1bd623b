"""The search for the newest Ray that restores a checkpoint. `nox -s recording` runs a real one."""

import pytest

from compat.errors import InputError
from compat.fixtures import Fixture
from compat.matrix.bisection import Bisection
from compat.matrix.cells import release_order
from compat.matrix.planner import CheckRequest
from compat.stacks import all_stacks, current_stack
from tests.harness.making import result
from tests.model.test_telling_the_release import stripped

RELEASES = [stack.ray for stack in all_stacks()]


def search(path, outcome):
    """The finding and the releases tried, where `outcome` gives a release's result as keywords."""
    bisection, results = Bisection(CheckRequest([str(path)], True, ["bisect"])), []
    while cells := bisection.next_cells(results):
        results += [
            result(cell.scenario, cell.stack, cell.target.ray, **outcome(cell.target.ray))
            for cell in cells
        ]
    (finding,) = bisection.findings(results)
    return finding, [it.target for it in results]


def broken_from(edge, stage="load"):
    failure = {"at": stage, "cause": "class moved"}
    return lambda ray: failure if release_order(ray) >= release_order(edge) else {}


@pytest.fixture(scope="module")
def path(checkpoints):
    return checkpoints / "ray-2.4.0" / "ppo-cartpole"


@pytest.mark.parametrize("edge", ["2.5.1", "2.20.0", "2.43.0", RELEASES[-1]])
def test_it_ends_on_both_sides_of_a_break_after_a_few_tries(path, edge):
    finding, tried = search(path, broken_from(edge))
    before = RELEASES[RELEASES.index(edge) - 1]
    assert finding.to_json().items() >= {
        ("newest", before),
        ("breaks_in", edge),
        ("restores", True),
    }
    assert {before, edge} <= set(tried) and len(tried) <= 8
    assert min(tried, key=release_order) == "2.4.0"


def test_a_checkpoint_that_states_no_release_is_tried_in_those_that_fit(checkpoints, tmp_path):
    path = stripped(Fixture.open(checkpoints / "ray-2.49.2" / "ppo-frozenlake"), tmp_path)
    failure = {"at": "load", "cause": "class moved"}
    finding, _ = search(path, lambda ray: {} if ray in ("2.49.2", "2.50.1") else failure)
    assert finding.to_json()["newest"] == "2.50.1"


def test_what_the_newest_ray_restores_takes_one_try(path):
    finding, tried = search(path, lambda ray: {})
    assert tried == [current_stack().ray] == [finding.to_json()["newest"]]


def test_what_its_own_release_cannot_load_has_no_newest(path):
    finding, _ = search(path, broken_from("0.8.7"))
    assert finding.to_json()["newest"] is None and "not even its own" in str(finding)


def test_what_its_own_release_restores_in_part_is_not_said_to_be_restored(path):
    late, always = broken_from("2.9.3"), broken_from("0.8.7", "resume")
    finding, _ = search(path, lambda ray: late(ray) or always(ray))
    assert finding.to_json().items() >= {("newest", "2.8.1"), ("restores", False)}


def test_a_release_that_could_not_be_tried_settles_nothing(path):
    ends = {"2.4.0": {}, RELEASES[-1]: {"at": "load", "cause": "class moved"}}
    finding, _ = search(path, lambda ray: ends.get(ray, {"cause": "could not try"}))
    assert finding.to_json()["newest"] is None and "could not go on" in str(finding)


@pytest.mark.parametrize(
    ("trust", "targets", "message"),
    [(False, ["bisect"], "--trust"), (True, ["bisect", "2.9"], "no other target")],
)
def test_it_needs_trust_and_goes_alone(path, trust, targets, message):
    with pytest.raises(InputError, match=message):
        Bisection(CheckRequest([path], trust, targets))
