"""`--from-ray`, on a checkpoint whose files allow releases that acted differently."""

import json

import pytest

import compat
from compat.cli.main import main
from compat.errors import InputError
from compat.fixtures import Fixture
from compat.policy import describe_file
from compat.policy.replay import disagreements
from rllib_compat_guest import probe

ENV = "rllib_compat_guest.environments:Valves"


@pytest.fixture
def fixture(checkpoints):
    """Ray 0.8 clipped its actions, where 1.7 would have unsquashed them."""
    return checkpoints / "ray-0.8.7" / "pg-valves"


@pytest.fixture
def undated(fixture, tmp_path):
    checkpoint = Fixture.open(fixture).unpack(tmp_path / "run")
    (metadata,) = checkpoint.glob("*.tune_metadata")
    metadata.unlink()
    return checkpoint


def status_of(*arguments):
    with pytest.raises(SystemExit) as ending:
        main([str(each) for each in arguments])
    return ending.value.code


@pytest.mark.parametrize(("release", "is_right"), [("0.8.7", True), ("1.7", False)])
def test_it_decides_the_actions_of_a_policy_and_of_its_file(
    fixture, undated, tmp_path, release, is_right
):
    (recorded,), out = probe.load(fixture / "probe.npz").values(), tmp_path / "agent.onnx"
    assert status_of("export", undated, "-o", out, "--env", ENV, "--from-ray", release) == 0
    assert describe_file(out)["source"]["given"]["from-ray"] == release
    for policy in (compat.load_policy(undated, env=ENV, from_ray=release), compat.load_policy(out)):
        assert (disagreements(policy, recorded) == []) is is_right


def test_without_it_the_guess_is_told(undated):
    assert any("--from-ray" in line for line in compat.load_policy(undated, env=ENV).assumed)


def test_a_release_that_the_files_rule_out_is_refused(undated, capsys):
    with pytest.raises(InputError, match=r"--from-ray is 2\.4, but the files show"):
        compat.load_policy(undated, env=ENV, from_ray="2.4")
    options = "--route", "acts", "--env", ENV, "--from-ray", "2.4", "--json"
    assert status_of("check", undated, *options) == 1
    (cell,) = json.loads(capsys.readouterr().out)["cells"]
    assert "--from-ray is 2.4" in cell["error"] and "--from-ray 2.4" in cell["command"]


@pytest.mark.parametrize(
    "name", ["check", "convert-config", "export", "inspect", "migrate", "record"]
)
def test_each_command_takes_it(name, capsys):
    assert status_of(name, "--help") == 0
    assert "--from-ray" in capsys.readouterr().out
