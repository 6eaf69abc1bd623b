"""Results to test reports with, and copies of fixtures to damage."""

import json
import pickle
import shutil
import zipfile
from dataclasses import replace

from compat.fixtures.store import sha256
from compat.matrix.cells import STAGES
from compat.matrix.results import CellResult

HOSTILE = "</script><img src=x onerror=\"document.title='ran'\"> | `a` *b* [c](d) \x1b[31m"


def result(scenario="ppo-cartpole", stack="2.4.0", target="2.61.0", at=None, cause=None, **more):
    """A checkpoint cell that failed `at` a stage, or was not run for a cause, or else passed."""
    status = "failed" if at else "not run" if cause else "passed"
    passed = STAGES[: STAGES.index(at)] if at else () if cause else STAGES
    made = CellResult(
        "checkpoint", stack, scenario, target, "stock", status, at, cause, passed=passed
    )
    return replace(made, **more)


def edit_manifest(folder, **fields):
    path = folder / "manifest.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), **fields}))


def copy_fixture(source, folder, change=None):
    """A copy under the folder's name, changed, and with its checksums refreshed."""
    shutil.copytree(source, folder)
    if change:
        change(folder)
    digests = {name: sha256(folder / name) for name in ("checkpoint.zip", "probe.npz")}
    edit_manifest(folder, scenario=folder.name, sha256=digests)
    return folder


def edit_members(folder, suffix, change):
    """Pass the bytes of each file of the checkpoint with this suffix through `change`."""
    with zipfile.ZipFile(folder / "checkpoint.zip") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert any(name.endswith(suffix) for name in members), list(members)
    with zipfile.ZipFile(folder / "checkpoint.zip", "w") as archive:
        for name, data in members.items():
            archive.writestr(name, change(data) if name.endswith(suffix) else data)


def edit_pickles(folder, suffix, change):
    def repickle(data):
        state = pickle.loads(data)
        change(state)
        return pickle.dumps(state)

    edit_members(folder, suffix, repickle)
