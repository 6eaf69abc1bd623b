"""What `record` puts in a probe, against what a real env of Ray 2.9 accepted and received."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import compat
from compat.fixtures.guests import work_folder
from compat.stacks import build, find_stack
from rllib_compat_guest import probe
from tests.recording.test_unlisted import command

HERE = Path(__file__).parent


def run_in_ray_2_9(name, folder):
    venv = build(find_stack("2.9.3"))
    with work_folder() as work:
        variables = {**venv.environment(work / "home"), "TMPDIR": str(work)}
        script = [venv.python, HERE / name, folder]
        done = subprocess.run(script, env=variables, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr[-3000:]
    return folder


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return run_in_ray_2_9("masked.py", tmp_path_factory.mktemp("project"))


@pytest.fixture(autouse=True)
def in_the_project(monkeypatch):
    monkeypatch.chdir(HERE)


def record(checkpoint, out, *flags):
    recorded = command("record", checkpoint, "-o", out, "--trust", "--import", "masked", *flags)
    return recorded["recorded"], probe.load(out / "probe.npz")["default_policy"]


def test_a_masked_env_is_played_with_the_agents_own_actions(project, tmp_path):
    notes, recorded = record(project / "doors", tmp_path / "agent")
    assert (notes["observations"], notes["caveats"]) == ({"default_policy": "env"}, [])
    for seen, action in zip(recorded.observations, recorded.answers.actions, strict=True):
        assert seen["action_mask"][action]
    assert command("migrate", tmp_path / "agent", "-o", tmp_path / "new", "--import=masked")[
        "verified"
    ]


def test_the_probe_has_the_actions_that_the_env_received(project, tmp_path):
    flags = ["--observations", project / "shown.npz"]
    notes, recorded = record(project / "throttle", tmp_path / "agent", *flags)
    assert notes["observations"] == {"default_policy": "file"}
    received = np.load(project / "received.npy")
    assert received.min() == 0 < received.max()
    np.testing.assert_allclose(recorded.answers.actions, received, atol=1e-7)

    assert command("migrate", tmp_path / "agent", "-o", tmp_path / "new", "--import=masked")[
        "verified"
    ]
    policy = compat.load_policy(project / "throttle")
    np.testing.assert_allclose(
        [policy.act(it) for it in recorded.observations], received, atol=1e-6
    )


def test_the_first_env_runner_never_unsquashed(tmp_path):
    steps = np.load(run_in_ray_2_9("first_runner.py", tmp_path) / "steps.npz")
    assert steps["received"].max() < 3
    actions = compat.load_policy(tmp_path / "lever").act_batch(list(steps["shown"]))
    np.testing.assert_allclose(actions, steps["received"], atol=1e-6)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: path.write_text("1,2,3"), "takes an .npz file"),
        (lambda path: np.savez(path, obs=np.zeros((4, 7))), "needs (N, 3)"),
    ],
)
def test_observations_that_do_not_fit_are_wrong_usage(project, tmp_path, write, message):
    write(tmp_path / "own.npz")
    words = ["record", project / "throttle", "-o", tmp_path / "agent", "--trust", "--import=masked"]
    words += ["--observations", tmp_path / "own.npz"]
    done = subprocess.run([sys.executable, "-m", "compat", *words], capture_output=True, text=True)
    assert (done.returncode, message in " ".join(done.stderr.split())) == (2, True), done.stderr
    assert not (tmp_path / "agent").exists()
