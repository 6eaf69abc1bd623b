"""`migrate` on one checkpoint: run again, and after a kill."""

import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import compat
from compat.errors import InputError
from compat.outputs import new_folder

pytestmark = pytest.mark.usefixtures("local_ray")


@pytest.fixture
def old(unpacked, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return unpacked("2.9.3/ppo-frozenlake")


def written(folder):
    return {file: file.stat().st_mtime_ns for file in Path(folder).rglob("*")}


def test_a_finished_result_is_kept_however_its_source_is_spelled(old, unpacked):
    first, before = compat.migrate("old", "new"), written("new")
    Path("link").symlink_to("old")
    for spelling in (
        old,
        "./old/",
        "link",
        "new/../old",
        old / "algorithm_state.pkl",
        old.as_uri(),
    ):
        assert compat.migrate(spelling, "new") == first
        assert written("new") == before, spelling
    with pytest.raises(InputError, match="already exists, and was migrated from another path"):
        compat.migrate(unpacked("2.9.3/ppo-cartpole", "other"), "new")
    assert compat.migrate("link", "new", api="old").api == "old"


def test_what_a_killed_run_left_is_cleared_and_a_live_runs_is_not(old):
    shutil.copytree("old", "runs/trial/a")
    shutil.copytree("old", "runs/trial/b")
    shutil.copytree("old", "runs/other/a")
    script = (
        "import os, pathlib\nfrom compat.outputs import new_folder\n"
        "with new_folder(pathlib.Path('new/trial/a')) as it:\n"
        "    (it / 'half').touch(); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    (dead,) = Path("new/trial").iterdir()
    with pytest.raises(InputError, match="already exists"), new_folder(Path("new/trial/b")) as live:
        assert compat.migrate("runs", "new").exit_status == 0
        assert (dead.exists(), live.exists()) == (False, True)


def test_the_first_line_comes_before_ray_is_imported(old):
    command = [sys.executable, "-X", "importtime", "-m", "compat", "migrate", "old", "-o", "new"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        imported = []
        while (line := process.stderr.readline()).startswith("import time"):
            imported.append(line.rpartition("|")[2].strip())
        process.kill()
    assert line == "Reading old\n"
    assert "typer" in imported and not {"ray", "torch", "numpy"} & set(imported)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"target": "2.39"}, "2.40 or later"),
        ({"target": "soon"}, "Expected a Ray version"),
        ({"target": 2.5}, "as text"),
        ({"requirements": ["pygame"]}, "give --target"),
        ({"target": "2.49", "python": "3.10"}, "3.11 or a later"),
    ],
)
def test_a_target_that_cannot_be_is_refused_at_once(old, options, words):
    with pytest.raises(InputError, match=words):
        compat.migrate(old, "new", **options)
