"""`check-code` as users run it."""

import json
import subprocess
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.code.helpers import command, write

OLD = "from ray.rllib.algorithms.ppo import PPOConfig\nconfig = PPOConfig().rollouts()\n"
#: Every error in the examples of Ray 2.61. Each was read, and is a fault of the example's.
FAULTS_OF_RAYS_EXAMPLES = {
    "replay_buffer_api.py": "type prioritized_replay_alpha model use_lstm lstm_cell_size",
    "frame_stacking.py": "clip_rewards",
    "look_and_push.py": "step",
    "recommender_system_envs_with_recsim.py": "ray.rllib.env.wrappers.recsim make_recsim_env",
    "ppo_with_torch_lr_schedulers.py": "exploration",
    "multi_agent_pendulum.py": "model fcnet_activation",
    "self_play_footsies.py": "ray.rllib.examples.algorithms.ppo.multi_agent_footsies_ppo",
}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_folder(tmp_path, capsys):
    write(tmp_path, OLD + "open('ran', 'w')")
    write(tmp_path, "import ray\nprint 'old'", "two.py")
    write(tmp_path, "array = 1", "other.py")
    (tmp_path / "env").mkdir()
    write(tmp_path, "", "env/pyvenv.cfg")
    write(tmp_path, OLD, "env/theirs.py")
    status, output = command(capsys, ".", "train.py")
    assert status == 1 and not Path("ran").exists()
    first, second, summary = output.splitlines()
    assert first == (
        "train.py:2:22: error: `rollouts` raises since Ray 2.41. Write `env_runners`. [fixable]"
    )
    assert second.startswith("two.py:2:1: error: This cannot be read as Python")
    assert summary.startswith("2 errors and 0 notes in 3 files")


def test_files_that_name_neither_ray_nor_gym(tmp_path, capsys):
    padding = "pass\n" * 2000
    write(tmp_path, OLD.replace("rollouts", "build_algo") + "import needed", "made.py")
    write(tmp_path, "from made import config as algo\n" + padding, "between.py")
    write(tmp_path, "from between import (\n algo)\nalgo.get_policy()\n" + padding, "user.py")
    write(tmp_path, "def (:\n" + padding, "needed.py")
    write(tmp_path, "def (:\n", "short.py")
    write(tmp_path, "def (:  # rllib-compat: ignore\n", "silenced.py")
    write(tmp_path, "def (:\n" + padding, "long.py")
    found = json.loads(command(capsys, ".", "--json")[1])["findings"]
    assert [(it["file"], it["line"], it["kind"]) for it in found] == [
        ("needed.py", 1, "syntax"),
        ("short.py", 1, "syntax"),
        ("user.py", 3, "member"),
    ]


def test_json_and_a_target_that_only_warns(tmp_path, capsys):
    status, output = command(capsys, write(tmp_path, OLD), "--json", "--target", "2.30")
    (finding,) = json.loads(output)["findings"]
    assert (status, finding["line"], finding["name"], finding["breaks"]) == (
        0,
        2,
        "rollouts",
        False,
    )


def test_the_diff_is_what_fix_does(tmp_path, capsys):
    file = write(tmp_path, OLD.rstrip())
    status, patch = command(capsys, "train.py", "--diff")
    assert (status, file.read_text()) == (1, OLD.rstrip())
    subprocess.run(["git", "apply", "-p0"], input=patch, text=True, check=True)
    patched = file.read_text()
    assert command(capsys, write(tmp_path, OLD.rstrip()), "--fix")[0] == 0
    assert file.read_text() == patched != OLD.rstrip()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nowhere.py"], "there is none"),
        (["train.py", "--diff", "--fix"], "not both"),
        (["train.py", "--target", "2.15"], "--target 2.12"),
        (["train.py", "--target", "soon"], "Ray version"),
        (["empty"], "found none"),
    ],
)
def test_bad_input(arguments, cause, tmp_path, capsys):
    write(tmp_path, OLD)
    (tmp_path / "empty").mkdir()
    status, output = command(capsys, *arguments, "--json")
    assert status == 2 and cause in json.loads(output)["error"]


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.py", OLD.encode("utf-16")), ("a.py", b"import ray\0"), ("a.ipynb", b'{"cells": 1')],
)
def test_a_file_that_cannot_be_read_is_one_finding(name, content, tmp_path, capsys):
    (tmp_path / name).write_bytes(content)
    status, output = command(capsys, name, "--json")
    assert status == 1 and [it["kind"] for it in json.loads(output)["findings"]] == ["syntax"]


def test_rays_own_examples_raise_no_false_alarm(capsys):
    examples = Path(find_spec("ray").origin).parent / "rllib" / "examples"
    report, errors = json.loads(command(capsys, examples, "--json")[1]), {}
    for it in (it for it in report["findings"] if it["breaks"]):
        errors.setdefault(Path(it["file"]).name, []).append(it["name"])
    assert report["files"] > 150
    assert {file: " ".join(names) for file, names in errors.items()} == FAULTS_OF_RAYS_EXAMPLES
