"""`--from-ray`, on a checkpoint whose files allow releases that acted differently."""

import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import compat
from compat.cli.main import main
from compat.errors import InputError
from compat.fixtures import Fixture
from compat.policy import describe_file
from compat.policy.replay import disagreements
from rllib_compat_guest import probe

ENV = f"{__name__}:Console"


class Console(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 255, (128,), np.uint8)
    action_space = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, False, False, {}


@pytest.fixture
def fixture():
    """Ray 1.2 wrapped its rescaled Atari RAM around. Ray 1.3 saved alike, and did not."""
    return Path(__file__).parents[1] / "model" / "fixtures" / "ray-1.2.0" / "ram-old-torch"


@pytest.fixture
def undated(fixture, tmp_path):
    checkpoint = Fixture.open(fixture).unpack(tmp_path / "run")
    for file in [*tmp_path.rglob("*.tune_metadata"), *tmp_path.rglob("params.*")]:
        file.unlink()
    return checkpoint


def status_of(*arguments):
    with pytest.raises(SystemExit) as ending:
        main([str(each) for each in arguments])
    return ending.value.code


@pytest.mark.parametrize(("release", "is_right"), [("1.2", True), ("1.3", False)])
def test_it_decides_the_actions_of_a_policy_and_of_its_file(
    fixture, undated, tmp_path, release, is_right
):
    (recorded,), out = probe.load(fixture / "probe.npz").values(), tmp_path / "agent.onnx"
    assert status_of("export", undated, "-o", out, "--env", ENV, "--from-ray", release) == 0
    assert describe_file(out)["source"]["given"]["from-ray"] == release
    for policy in (compat.load_policy(undated, env=ENV, from_ray=release), compat.load_policy(out)):
        assert (disagreements(policy, recorded) == []) is is_right


def test_without_it_no_release_is_picked(undated):
    with pytest.raises(InputError, match=r"(?s)--from-ray VERSION.*to 1\.2\.0.*1\.3\.0 to 1\.4\.1"):
        compat.load_policy(undated, env=ENV)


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
