"""Migrating onto real mount points, and onto real disks that are full."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from compat.fixtures import Fixture
from compat.migration import Report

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


def test_a_mount_point_takes_the_result_and_a_full_disk_is_named(
    checkpoints, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    Fixture.open(checkpoints / "ray-2.9.3" / "ppo-frozenlake").unpack(tmp_path / "old")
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
