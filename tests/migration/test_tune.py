"""Training on under Tune. tests/targets does so in other releases, and with other limits."""

import json

import pytest

import compat
from compat.fixtures import Fixture
from tests.migration.printed import lines_in, require_going_on, train_under_tune

pytestmark = pytest.mark.usefixtures("local_ray")


def test_the_printed_lines_go_on_counting_and_stop(checkpoints, unpacked, tmp_path):
    name = "1.13.0/ppo-pendulum-filter"
    old, out = unpacked(name), tmp_path / "it's new"
    program = lines_in(str(compat.migrate(old, out)))
    results, last = train_under_tune(program, "current", tmp_path / "trial")
    counters = Fixture.open(checkpoints / f"ray-{name}").manifest["state"]["counters"]
    require_going_on(results, counters, compat.read(old).counters["seconds"])
    assert len(results) == 10

    again = compat.migrate(last, tmp_path / "again")  # Only the trial's log has the time now.
    assert again.counters == pytest.approx(
        {key: results[-1][key] for key in again.counters}, abs=1e-3
    )


def test_the_time_is_that_of_the_checkpoints_own_iteration(unpacked, tmp_path):
    old = unpacked("2.9.3/ppo-frozenlake", "trial/checkpoint_000000")
    now = compat.read(old).counters["iteration"]
    rows = [{"training_iteration": now + step, "time_total_s": 70.5 + step} for step in (-1, 0, 1)]
    (old.parent / "result.json").write_text("\n".join([*map(json.dumps, rows), '{"cut sh']))
    assert compat.migrate(old, tmp_path / "new").counters["time_total_s"] == 70.5
    assert compat.migrate(tmp_path / "new", tmp_path / "next").counters["time_total_s"] == 70.5
