"""The sweep's judge can fail, and the agents that once showed a difference stay mended."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from compat.fixtures import Fixture
from compat.stacks import all_stacks
from rllib_compat_guest import probe
from tests.harness.making import edit_manifest
from tools.sweep.agents import draw
from tools.sweep.verdicts import Outcome, verdicts

FOLDER = Path(__file__).parent / "fixtures"
AGREES, REFUSED = Outcome.AGREES, Outcome.REFUSED
#: What `load_policy` and `migrate` make of each whole checkpoint.
KEPT = {
    "ray-1.2.0/ddpg-bounds-in-weights": (AGREES, REFUSED),
    "ray-1.2.0/image-unread-free-log-std": (AGREES, AGREES),
    "ray-1.8.0/sac-bare-critics": (AGREES, REFUSED),
    "ray-2.9.3/unsorted-dict-tf2": (AGREES, AGREES),
    "ray-1.8.0/ram-unwanted-preprocessor": (AGREES, AGREES),
    "ray-1.8.0/half-bounded-actions": (AGREES, REFUSED),
    "ray-1.8.0/matrix": (AGREES, REFUSED),
    "ray-2.40.0/sac-without-env": (AGREES, AGREES),
    "ray-2.40.0/sac-branched-critics": (AGREES, AGREES),
    "ray-2.9.3/sac-image-tf2": (AGREES, AGREES),
    "ray-1.6.0/multi-binary-unsquashed-integers": (AGREES, REFUSED),
    "ray-1.10.0/unsaved-branches": (Outcome.UNSAVED, Outcome.UNSAVED),
    "ray-1.13.0/discrete-sac-tf": (AGREES, AGREES),
    "ray-1.13.0/ddpg-tf2": (AGREES, REFUSED),
    "ray-2.0.1/a2c-policy-class": (AGREES, AGREES),
    "ray-2.0.1/filtered-long-vector": (AGREES, AGREES),
    "ray-2.1.0/copied-evaluation-config": (AGREES, AGREES),
    "ray-2.3.1/filtered-integer-leaf": (AGREES, REFUSED),
    "ray-2.3.1/past-comes-late": (AGREES, AGREES),
    "ray-2.34.0/cut-multi-discrete": (Outcome.NOT_IMITATED, Outcome.NOT_IMITATED),
    "ray-2.35.0/filtered-bytes": (AGREES, REFUSED),
    "ray-2.59.0/sac-wide-log-std": (AGREES, AGREES),
}


def of_the_whole(folder):
    found = verdicts(Fixture.open(folder))
    return {name.partition(",")[0]: it for name, it in (next(found) for _ in range(3))}


@pytest.mark.usefixtures("local_ray")
@pytest.mark.parametrize(("name", "expected"), KEPT.items())
def test_a_kept_agent_agrees_or_is_refused_with_its_cause(name, expected):
    found = of_the_whole(FOLDER / name)
    assert (found["load_policy"].outcome, found["migrate"].outcome) == expected, found
    assert found["export"].outcome == found["load_policy"].outcome
    assert "do not fit" not in found["migrate"].detail


@pytest.mark.usefixtures("local_ray")
def test_other_actions_are_a_silent_difference_whatever_was_assumed(tmp_path):
    folder = shutil.copytree(FOLDER / "ray-2.40.0" / "sac-branched-critics", tmp_path / "copy")
    ((name, recorded),) = probe.load(folder / "probe.npz").items()
    answers = replace(recorded.answers, actions=[it + 0.01 for it in recorded.answers.actions])
    probe.save(folder / "probe.npz", {name: replace(recorded, answers=answers)})
    assert {it.outcome for it in of_the_whole(folder).values()} == {Outcome.SILENT}


@pytest.mark.usefixtures("local_ray")
def test_to_call_unsaved_what_its_ray_restores_is_a_fault(tmp_path):
    folder = shutil.copytree(FOLDER / "ray-1.10.0" / "unsaved-branches", tmp_path / "copy")
    edit_manifest(folder, restores=True)
    assert of_the_whole(folder)["load_policy"].outcome is Outcome.MISJUDGED


@pytest.mark.usefixtures("local_ray")
def test_an_lstm_reaches_the_old_api_without_its_config():
    found = dict(verdicts(Fixture.open(FOLDER / "ray-1.9.2" / "lstm-previous-reward")))
    assert found["migrate, stripped"].outcome in (AGREES, Outcome.ASKED), found


def test_a_seed_settles_the_agents_and_the_releases_take_turns():
    stacks = all_stacks()
    first, again, other = ([draw(seed, n, stacks) for n in range(200)] for seed in (1, 1, 2))
    assert first == again
    assert [it.config for it in first] != [it.config for it in other]
    assert [it.stack for it in first[: len(stacks)]] == stacks
    assert {it.framework for it in first} == {"torch", "tf", "tf2"}
    assert {it.api for it in first} == {"old", "new"}


def test_a_sweep_goes_on_from_its_results_and_fails_on_a_fault(tmp_path):
    options = "--stack", "current", "--agents", "2", "-o", tmp_path
    command = [sys.executable, "-m", "tools.sweep", *options]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    file = next(it for it in tmp_path.glob("*/*.json") if "verdicts" in it.read_text())
    result = json.loads(file.read_text())
    result["verdicts"]["export, whole"]["outcome"] = Outcome.SILENT
    file.write_text(json.dumps(result))
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1 and "export, whole: differs silently" in done.stdout
