"""`migrate` on one checkpoint: run again, after a kill, and on volumes of its own."""

import json
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import compat
from compat.errors import InputError
from compat.migration import Report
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


ON_VOLUMES = """
import json, os, pathlib, subprocess, tempfile
import compat

def attempt(out, **options):
    try:
        return compat.migrate("old", out, **options).api
    except compat.CompatError as error:
        return str(error)

def mount(options, *place):
    subprocess.run(["mount", *options.split(), *place], check=True)

from compat.migration.targets.sandbox import session
with session():
    for name in ("volume", "bound", "small"):
        os.mkdir(name)
    mount("-t tmpfs -o size=16k tmpfs volume")
    os.mkdir("volume/lost+found")
    seen = {"full": attempt("volume"), "left": os.listdir("volume")}
    mount("-o remount,size=20m volume")
    seen["room"] = attempt("volume")
    seen["replaced"] = attempt("volume", api="old")
    seen["holds"] = compat.read("volume").api
    seen["entries"] = os.listdir("volume")
    mount("--bind bound bound")
    seen["bound"] = attempt("bound")
    mount("-t tmpfs -o size=16k tmpfs small")
    tempfile.tempdir = os.path.abspath("small")
    seen["temporary"] = attempt("elsewhere")
pathlib.Path("seen.json").write_text(json.dumps(seen))
"""


def test_a_mount_point_takes_the_result_and_a_full_disk_is_named(old):
    private_mounts = shlex.split("unshare --map-root-user --mount")
    if not shutil.which("unshare") or subprocess.run([*private_mounts, "true"]).returncode:
        pytest.skip("this user may not make a mount namespace")
    Path("volumes.py").write_text(ON_VOLUMES)
    subprocess.run([*private_mounts, sys.executable, "volumes.py"], check=True)
    seen = json.loads(Path("seen.json").read_text())
    assert "volume is full" in seen["full"] and seen["left"] == ["lost+found"]
    assert (seen["room"], seen["replaced"], seen["holds"]) == ("new", "old", "old")
    assert not [it for it in seen["entries"] if "partial" in it or it == "learner_group"]
    assert seen["bound"] == Report.load(Path("bound")).api == "new"
    assert re.search("small.* is full", seen["temporary"]) and "rebuilt" not in seen["temporary"]


def test_the_first_line_comes_before_ray_is_imported(old):
    command = [sys.executable, "-X", "importtime", "-m", "compat", "migrate", "old", "-o", "new"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        imported = []
        while (line := process.stderr.readline()).startswith("import time"):
            imported.append(line.rpartition("|")[2].strip())
        process.kill()
    assert line == "Reading old\n"
    assert "typer" in imported and not {"ray", "torch", "numpy"} & set(imported)
