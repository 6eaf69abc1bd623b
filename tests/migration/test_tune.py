"""Training on under Tune. tests/targets does so in other releases, and with other limits."""

import json
import shutil

import pytest
from pyarrow import fs

import compat
from compat import reading
from compat.fixtures import Fixture
from compat.reading import discovery, trial_log
from compat.reading.storage import paths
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


@pytest.fixture
def logged(unpacked):
    """A checkpoint whose trial's log says that it had trained for 70.5 s."""
    old = unpacked("2.9.3/ppo-frozenlake", "trial/checkpoint_000000")
    now = compat.read(old).counters["iteration"]
    rows = [
        {"training_iteration": now + step, "time_total_s": 70.5 + step, "hostname": "secret"}
        for step in (-1, 0, 1)
    ]
    (old.parent / "result.json").write_text("\n".join([*map(json.dumps, rows), '{"cut sh']))
    return old


def test_the_time_is_that_of_the_checkpoints_own_iteration(logged, tmp_path):
    assert compat.migrate(logged, tmp_path / "new").counters["time_total_s"] == 70.5
    assert compat.migrate(tmp_path / "new", tmp_path / "next").counters["time_total_s"] == 70.5


def test_a_packed_copy_as_record_makes_keeps_the_times_and_no_more(logged, tmp_path):
    (copy := tmp_path / "copy").mkdir()
    log = reading.copy_into(reading.latest(logged), copy).with_name("result.json")
    assert "secret" not in log.read_text()
    packed = shutil.make_archive(tmp_path / "packed", "zip", copy)
    assert compat.migrate(packed, tmp_path / "new").counters["time_total_s"] == 70.5


def test_the_log_is_read_from_a_remote_file_system(logged):
    folder = paths.remote(fs.LocalFileSystem(), str(logged), "s3://runs/checkpoint_000000")
    times = trial_log.seconds_by_iteration(discovery.Found("algorithm", folder))
    assert list(times.values()) == [69.5, 70.5, 71.5]
