"""Nothing in a file runs, and no file makes the reader fail in any way but a CompatError."""

import io
import pickle
import struct
import subprocess
import sys
import tarfile
import zipfile

import cloudpickle
import msgpack
import numpy as np
import pytest

import compat
from compat import CompatError
from compat.reading import Installed, find, inspect_all, limits, load_pickle, on_disk, safe_name
from tests.reading.building import WEIGHTS, loads, one_file, write


class Trap:
    """Creates a file when a real unpickler loads it."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def _torch_zip(data):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("archive/data.pkl", data)
    return stream.getvalue()


def _objects(trap):
    array = np.empty(1, object)
    array[0] = trap
    return array


def _storage(trap):
    inner = pickle.dumps(trap, 2)
    return (
        b"\x80\x03ctorch.storage\n_load_from_bytes\nB"
        + struct.pack("<I", len(inner))
        + inner
        + b"\x85R."
    )


HIDING_PLACES = {
    "top": lambda trap: pickle.dumps(trap),
    "protocol 0": lambda trap: pickle.dumps({"a": trap}, 0),
    "key": lambda trap: pickle.dumps({trap: 1}),
    "worker": lambda trap: pickle.dumps({"worker": pickle.dumps({"a": trap})}),
    "three deep": lambda trap: pickle.dumps([pickle.dumps([pickle.dumps(trap)])]),
    "object array": lambda trap: pickle.dumps(_objects(trap)),
    "closure": lambda trap: cloudpickle.dumps(lambda: trap),
    "class": lambda trap: cloudpickle.dumps(type("Local", (), {"trap": trap})),
    "torch file": lambda trap: _torch_zip(pickle.dumps(trap, 2)),
    "torch storage": _storage,
    "msgpack": lambda trap: msgpack.packb(
        {"a": {b"nd": True, b"kind": b"O", b"type": [], b"data": pickle.dumps(_objects(trap))}}
    ),
}


def test_the_trap_works(tmp_path):
    pickle.loads(pickle.dumps(Trap(tmp_path / "sprung"))).close()
    assert (tmp_path / "sprung").exists()


@pytest.mark.parametrize("place", HIDING_PLACES)
def test_a_hidden_call_is_named_and_not_made(place, tmp_path, unpacked):
    folder = unpacked("2.61.0/ppo-frozenlake")
    write(folder / "env_runner" / "extra.pkl", HIDING_PLACES[place](Trap(tmp_path / "sprung")))
    assert {"io.open", "_io.open"} & set(compat.read(folder).code)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    "name", ["0.8.7/ppo-cartpole", "2.6.3/ppo-cartpole", "2.61.0/ppo-cartpole"]
)
def test_no_file_of_a_checkpoint_is_run(name, tmp_path, unpacked):
    folder, trap = unpacked(name), pickle.dumps(Trap(tmp_path / "sprung"))
    write(folder / "params.pkl", {})
    installed = Installed()
    for file in [it for it in folder.rglob("*") if it.is_file() and it.suffix != ".json"]:
        before = file.read_bytes()
        file.write_bytes(trap)
        assert list(inspect_all([str(folder)], installed))
        file.write_bytes(before)
    assert not (tmp_path / "sprung").exists()


def test_inspect_imports_nothing_heavy_and_nothing_that_a_pickle_names(checkpoints, tmp_path):
    (tmp_path / "planted").mkdir()
    (tmp_path / "planted" / "__init__.py").write_text("open('sprung', 'w')")
    (tmp_path / "planted" / "inner.py").write_text("class Env: ...")
    write(
        tmp_path / "run" / "checkpoint-1",
        {"worker": b"(dVstate\n(dVp\n(dssVe\ncplanted.inner\nEnv\ns."},
    )
    script = (
        "import atexit, sys; from compat.cli.main import main\n"
        "atexit.register(lambda: print(*sys.modules, file=sys.stderr))\n"
        "main(sys.argv[1:])"
    )
    fixtures = [checkpoints / f"ray-{v}" / "ppo-cartpole" for v in ("0.8.7", "2.6.3", "2.61.0")]
    command = [sys.executable, "-c", script, "inspect", "run", *map(str, fixtures)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    packages = {name.partition(".")[0] for name in done.stderr.split()}
    assert "numpy" in packages and "planted.inner.Env" in done.stdout
    assert not packages & {"ray", "torch", "gym", "tensorflow", "onnxruntime", "planted"}
    assert not (tmp_path / "sprung").exists()


def _doubled(times):
    value = ()
    for _ in range(times):
        value = (value, value)
    return pickle.dumps(value)


def _nested(times):
    data = pickle.dumps("core")
    for _ in range(times):
        data = pickle.dumps({"worker": data})
    return data


def _deep_by_sharing():
    chain = [[]]
    for _ in range(200):
        chain.append([chain[-1]])
    return pickle.dumps(chain)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"\x80\x04)" + b"\x85" * 100_000 + b".", "nests deeper"),
        (b"\x80\x04})" + b"\x85" * 100_000 + b"Ns.", "nests deeper"),
        (b"\x80\x04" + b"(" * 100_000, "nests deeper"),
        (_deep_by_sharing(), "nests deeper"),
        (_doubled(60), "repeats its parts"),
        (b"\x80\x04}" + _doubled(60)[11:-1] + b"Ns.", "repeats its parts"),
        (b"".join(b"cm\nn%d\n" % number for number in range(20_000)), "classes and functions"),
        (_nested(20), "nests pickles"),
        (b"\x80\x04\x8e" + struct.pack("<Q", 2**62), "truncated"),
        (b"\x80\x04\x8b" + struct.pack("<I", 5000) + b"\1" * 5000 + b".", "integer"),
        (b"\x80\x06N.", "protocol 6"),
        (b"\x81\xa1a" + b"\x91" * 5000 + b"\x01", "nests deeper"),
        (b"\x81\xa1a\xdd\xff\xff\xff\xff", "truncated or damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_input_past_a_limit_is_refused(data, cause, tmp_path):
    with pytest.raises(CompatError, match=f"big.pkl: .*{cause}"):
        load_pickle(write(tmp_path / "big.pkl", data))


def test_a_huge_memo_index_allocates_nothing():
    assert loads(b"\x80\x04K\x07r\xff\xff\xff\xff.") == 7


def test_too_many_steps_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "PICKLE_STEPS", 1000)
    with pytest.raises(CompatError, match="1,000 pickle steps"):
        loads(pickle.dumps([pickle.dumps([None] * 600), pickle.dumps([True] * 600)]))


def test_an_oversized_file_is_refused_unread(tmp_path):
    with open(write(tmp_path / "checkpoint-1", b"\x80\x04"), "r+b") as file:
        file.truncate(limits.FILE_BYTES + 1)
    with pytest.raises(CompatError, match="over the limit"):
        compat.read(tmp_path)


@pytest.mark.parametrize("kind", ["zip", "tar.gz"])
def test_an_archive_that_expands_too_far_is_refused(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "ARCHIVE_ALLOWANCE", limits.MIB)
    zeros, path = write(tmp_path / "checkpoint-1", bytes(4 * limits.MIB)), tmp_path / f"bomb.{kind}"
    if kind == "zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.write(zeros, zeros.name)
    else:
        with tarfile.open(path, "w:gz") as archive:
            archive.add(zeros, zeros.name)
    with pytest.raises(CompatError, match=f"bomb.{kind}: it expands"):
        compat.read(path)


@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_members_never_lead_outside(kind, tmp_path, monkeypatch):
    (tmp_path / "a" / "scratch").mkdir(parents=True)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "a" / "scratch"))
    state = one_file(tmp_path / "source" / "checkpoint-1")
    names = ["checkpoint-1", "../../escaped", "..\\..\\escaped2", f"{tmp_path}/escaped3"]
    names[1:] = [f"{name}.is_checkpoint" for name in names[1:]]  # so that they are copied
    path = tmp_path / f"run.{kind}"
    if kind == "zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name in names:
                archive.writestr(name, state.read_bytes() if name == names[0] else b"x")
    else:
        with tarfile.open(path, "w") as archive:
            archive.add(state, names[0])
            link = tarfile.TarInfo("link")
            link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
            archive.addfile(link)
            for name in [*names[1:], "link/escaped4"]:
                archive.addfile(tarfile.TarInfo(name), io.BytesIO())
    (checkpoint,) = find(path)
    with on_disk(checkpoint) as copy:
        assert copy.read_bytes() == state.read_bytes()
        assert {file.parent for file in tmp_path.rglob("escaped*")} == {copy.parent}


def test_a_policy_id_is_never_used_as_a_path(tmp_path):
    write(tmp_path / "outside" / "policy_state.pkl", {"weights": WEIGHTS, "global_timestep": 0})
    state = {"config": {}, "worker": {"policy_ids": ["../../outside"]}}
    write(tmp_path / "run" / "algorithm_state.pkl", state)
    (tmp_path / "run" / "policies").mkdir()
    with pytest.raises(CompatError, match="incomplete"):
        compat.read(tmp_path / "run")


def test_safe_names_stay_in_their_folder_and_stay_distinct():
    texts = ["..", ".", "", "a/b", "a_b", "a\\b", "/etc", "C:x", "nul", "a\0", "a.", "é" * 999]
    names = [safe_name(text) for text in texts]
    assert len(set(names)) == len(texts) and safe_name("default_policy") == "default_policy"
    for name in names:
        assert name.strip(".") and not set(name) & set("/\\:\0") and len(name.encode()) < 255
