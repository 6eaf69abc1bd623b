"""A verified result is a fixture. tests/targets takes one from an earlier target to this Ray."""

import shutil

import pytest

import compat
from compat.errors import InputError
from compat.fixtures import Fixture
from compat.matrix.planner import CheckRequest, plan
from rllib_compat_guest import grader

pytestmark = pytest.mark.usefixtures("local_ray")


@pytest.mark.parametrize(
    "name",
    ["1.13.0/ppo-image", "2.2.0/dqn-dueling"],
)
def test_a_result_passes_the_stock_route_and_is_verified_again(checkpoints, tmp_path, name):
    old = Fixture.open(checkpoints / f"ray-{name}")
    first, second, flags = tmp_path / "first", tmp_path / "second", old.manifest["migrate"]
    code = {"imports": flags["import"], "replacements": flags["set"]}
    compat.migrate(old.folder, first, **code)
    assert compat.migrate(first, second, **code).verified
    assert (second / "probe.npz").read_bytes() == (old.folder / "probe.npz").read_bytes()
    restored = Fixture.open(second).unpack(tmp_path / "copy")
    outcome = grader.grade(restored, second, scratch=tmp_path, enter=lambda stage: None)
    assert (outcome.status, outcome.error) == ("passed", None)


def test_a_kept_probe_still_catches_another_agent(checkpoints, unpacked, tmp_path):
    results = tmp_path / "results"
    compat.migrate(checkpoints / "ray-2.9.3/ppo-frozenlake", results / "kept")
    compat.migrate(unpacked("2.4.0/ppo-frozenlake"), results / "bare")
    cells = plan(CheckRequest([str(results)])).cells
    assert sorted(cell.source.is_fixture for cell in cells) == [False, True]
    again = compat.migrate(results, tmp_path / "again").outcomes
    assert [(it.job.name, it.report.verified) for it in again] == [("kept", True), ("bare", False)]

    shutil.copytree(
        results / "bare/learner_group", results / "kept/learner_group", dirs_exist_ok=True
    )
    with pytest.raises(InputError, match="If you saved over it"):
        compat.migrate(results / "kept", tmp_path / "mixed")
