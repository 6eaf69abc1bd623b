"""Each kind of input changes its digest when its content changes, and only then."""

import importlib
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from compat.fingerprints import Fingerprinter, software
from compat.fixtures import Fixture


@pytest.fixture(scope="module")
def fingerprinter():
    return Fingerprinter()


@pytest.fixture
def take(fingerprinter, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def digests(path=None, **given):
        return fingerprinter.take(path and str(path), is_fixture=False, given=given).digests

    return digests


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def flip_a_bit(file):
    """Change the last byte, and keep the size and the time."""
    status, data = file.stat(), file.read_bytes()
    file.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize(
    ("release", "part", "edited"),
    [
        ("1.8.0", ".", "checkpoint-*[0-9]"),
        ("1.8.0", ".", "*.tune_metadata"),
        ("1.8.0", ".", "params.json"),
        ("2.9.3", ".", "policy_state.pkl"),
        ("2.9.3", "policies/default_policy", "algorithm_state.pkl"),
        ("2.9.3", "policies/default_policy", "params.json"),
    ],
)
def test_a_checkpoint_goes_by_the_bytes_in_and_around_it(take, checkpoints, release, part, edited):
    fixture = Fixture.open(checkpoints / f"ray-{release}" / "ppo-cartpole")
    unpacked = fixture.unpack(Path("unpacked"))
    write({"trial/params.json": "{} "})
    folder = unpacked if unpacked.is_dir() else unpacked.parent
    path = Path(shutil.move(folder, "trial/checkpoint_1"), part)
    before = take(path)
    write({"trial/result.json": "{}", "trial/checkpoint_2/checkpoint-2": ""})
    for file in Path("trial").rglob("*"):
        os.utime(file, (0, 0))
    assert take(path.absolute()) == before is not None
    flip_a_bit(min(Path("trial").rglob(edited)))
    assert take(path)["source"] != before["source"]


def test_an_archive_goes_by_its_members(take, checkpoints):
    folder = Fixture.open(checkpoints / "ray-2.9.3" / "ppo-cartpole").unpack(Path("run"))
    before = take(shutil.make_archive("packed", "gztar", "run"))
    os.utime(folder / "algorithm_state.pkl", (0, 0))
    assert take(shutil.make_archive("packed", "gztar", "run")) == before is not None
    flip_a_bit(folder / "algorithm_state.pkl")
    assert take(shutil.make_archive("packed", "gztar", "run"))["source"] != before["source"]


@pytest.mark.parametrize("option", ["config", "spaces"])
def test_a_file_option_goes_by_its_content(take, option):
    write({"one.yaml": "lr: 2", "two.yaml": "lr: 2"})
    before = take(**{option: "one.yaml"})
    assert take(**{option: Path("two.yaml")}) == before
    flip_a_bit(Path("one.yaml"))
    assert take(**{option: "one.yaml"})["options"] != before["options"]


@pytest.mark.parametrize(
    "line",
    [
        "import maze.parts.walls",
        "from .parts import walls",
        "from maze.parts import *",
        "def later():\n    from maze.parts.walls import SIZE",
        "importlib.import_module('maze.parts.walls')",
        "register('Maze-v0', entry_point='maze.parts.walls:Walls')",
    ],
)
@pytest.mark.parametrize(
    "given",
    [{"imports": ["maze.env"]}, {"env": "maze.env:E"}, {"replacements": {"k": "maze.env:f"}}],
)
def test_a_module_goes_by_all_that_it_imports_and_is_not_run(take, line, given):
    write({"maze/__init__.py": "1/0 #", "maze/env.py": line, "maze/parts/walls.py": "SIZE = 2"})
    seen = [take(**given)["modules"]]
    write({"maze/unused.py": ""})
    assert take(**given)["modules"] == seen[0]
    for name in ("maze/parts/walls.py", "maze/__init__.py"):
        Path(name).write_text("SIZE = 3")
        seen.append(take(**given)["modules"])
    assert len(set(seen)) == 3


@pytest.mark.parametrize(
    "line", ["import_module(name)", "sys.path.insert(0, 'lib')", "exec(text)", "def broken("]
)
def test_a_module_whose_imports_cannot_be_told_has_no_fingerprint(take, line):
    write({"murky.py": line})
    assert take(imports=["murky"]) is None


def test_nor_has_a_missing_module_a_pipe_or_a_lock(take):
    os.mkfifo("pipe")
    for given in ({"imports": ["absent"]}, {"config": "pipe"}, {"config": {"k": threading.Lock()}}):
        assert take(**given) is None


@pytest.mark.parametrize("looked_before", [False, True])
def test_a_module_that_was_edited_after_its_import_has_none_until_reloaded(
    take, monkeypatch, tmp_path, looked_before
):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", looked_before)
    monkeypatch.setattr(sys, "pycache_prefix", None)
    write({"notebook_env.py": "SIZE = 1"})
    module = importlib.import_module("notebook_env")
    try:
        assert not looked_before or take(imports=["notebook_env"])
        write({"notebook_env.py": "SIZE = 22"})
        assert take(imports=["notebook_env"]) is None
        importlib.reload(module)
        assert take(imports=["notebook_env"])
    finally:
        del sys.modules["notebook_env"]


VALUES = [
    "value = {'model': {'fcnet_hiddens': [N]}, 'policies': {'a', 'b', 'c'}}",
    "value = spaces.Dict(a=spaces.Box(0, np.r_[np.ones(2000), N, np.ones(2000)], dtype=float))",
    "value = lambda agent: N",
    "def helper(): return N\nvalue = lambda agent: helper()",
    "value = (lambda n: lambda agent: n)(N)",
    "def value(agent, n=N): return value(n)",
    "value = functools.partial(max, N)",
    "value = functools.cache(lambda: N)",
    "class value(spaces.Space):\n  @property\n  def size(self): return super().size + N",
    "@dataclasses.dataclass\nclass Maze:\n  n: int = 0\n  def go(self): ...\nvalue = Maze(N).go",
]
SETUP = "import dataclasses, functools, numpy as np\nfrom gymnasium import spaces\n"


def value_of(source, number):
    names = {"__name__": "__main__", "N": number}
    exec(SETUP + source, names)
    return names["value"]


@pytest.mark.parametrize("source", VALUES)
def test_a_python_value_goes_by_what_it_is(take, source):
    one, same, other = (take(env=value_of(source, number)) for number in (1, 1, 2))
    assert one == same
    assert one["options"] != other["options"]


def test_sampling_a_space_does_not_change_it(take):
    space = value_of(VALUES[1], 1)
    before = take(spaces=space)
    space.sample()
    assert take(spaces=space) == before is not None


def test_another_process_takes_the_same_fingerprint(take):
    script = (
        f"import sys; sys.path += {sys.path}; from {__name__} import *\n"
        "given = {'config': {'all': [value_of(source, 1) for source in VALUES]}}\n"
        "print(Fingerprinter().take(None, is_fixture=False, given=given).digests['options'])"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    here = take(config={"all": [value_of(source, 1) for source in VALUES]})
    assert done.stdout.strip() == here["options"], done.stderr


def test_the_software_goes_by_packages_and_by_our_own_code(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(software, "_OWN_FOLDER", tmp_path / "compat")
    seen = set()
    for files in (
        {"maze-1.dist-info/METADATA": "Name: maze\nVersion: 1"},
        {"maze-1.dist-info/METADATA": "Name: maze\nVersion: 2"},
        {"maze-1.dist-info/RECORD": "maze.py,sha256=other,1"},
        {"compat/rules.toml": "edited"},
    ):
        write(files)
        seen.add(software.software_digest())
    assert len(seen) == 4
