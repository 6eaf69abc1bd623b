"""Checkpoints as users have them: with their own code, without their env, or without a config."""

import json
import shutil

import pytest

from compat.fixtures import Fixture
from tests.recording.test_unlisted import command

CARTPOLE = {
    "observation_space": {"type": "Box", "shape": [4], "low": -2, "high": 2},
    "action_space": {"type": "Discrete", "n": 2},
}


def unpack(checkpoints, name, folder):
    return Fixture.open(checkpoints / f"ray-{name}").unpack(folder)


def verdicts(*arguments):
    return [(it["status"], it["error"]) for it in command("check", *arguments)["cells"]]


def test_own_code_is_kept_in_the_manifest(checkpoints, tmp_path):
    old, guest = unpack(checkpoints, "2.4.0/dqn-multiagent", tmp_path / "old"), "rllib_compat_guest"
    flags = ["--import", f"{guest}.two_agents", "--with", "six"]
    flags += ["--set", f"policy_mapping_fn={guest}.two_agents:policy_for"]
    recorded = command("record", old, "-o", tmp_path / "agent", "--trust", *flags)
    assert recorded["recorded"]["observations"] == {"learner": "env", "rival": "env"}
    assert verdicts(tmp_path / "agent", "--trust", "--route", "migrated") == [("passed", None)]


@pytest.mark.parametrize("name", ["2.0.0/sac-pendulum", "2.20.0/ppo-dict-newapi"])
def test_a_release_that_stumbles_on_its_own_checkpoints_is_recorded(checkpoints, tmp_path, name):
    old, guest = unpack(checkpoints, name, tmp_path / "old"), "rllib_compat_guest.environments"
    command("record", old, "-o", tmp_path / "agent", "--trust", "--import", guest)
    assert verdicts(tmp_path / "agent", "--trust", "--route", "migrated") == [("passed", None)]


def test_a_lone_file_is_recorded_with_a_config_and_spaces(checkpoints, tmp_path):
    old = unpack(checkpoints, "0.8.7/ppo-lstm", tmp_path / "old")
    lone = shutil.copytree(old, tmp_path / "a" / "b" / "c")
    config = Fixture.open(checkpoints / "ray-0.8.7" / "ppo-lstm").manifest["config"]
    (tmp_path / "config.json").write_text(json.dumps({**config, "env": "Private-v0"}))
    (tmp_path / "spaces.json").write_text(json.dumps(CARTPOLE))
    flags = ["--config", tmp_path / "config.json", "--spaces", tmp_path / "spaces.json"]
    recorded = command(
        "record", lone, "-o", tmp_path / "agent", "--trust", "--algorithm=PPO", *flags
    )
    assert recorded["recorded"]["observations"] == {"default_policy": "space"}
    assert command("migrate", tmp_path / "agent", "-o", tmp_path / "new")["verified"]
