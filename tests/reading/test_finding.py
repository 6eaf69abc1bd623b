"""Checkpoints are found in what people have, and bad input is named with its cause."""

import json
import os
import pickle
import re
import shutil
import tarfile
import zipfile

import pytest

import compat
from compat import CompatError
from compat.reading import discovery, find, latest, on_disk
from compat.reading.formats.assembly import snapshot_of
from compat.reading.storage.paths import remote
from tests.reading.building import WEIGHTS, one_file, trial, write

LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1234\n"


def iterations(path):
    return [checkpoint.read().counters["iteration"] for checkpoint in find(path)]


@pytest.mark.parametrize("stack", ["0.8.7", "2.0.0", "2.4.0", "2.6.3", "2.61.0"])
def test_any_file_leads_to_its_checkpoint(stack, unpacked):
    folder = unpacked(f"{stack}/ppo-cartpole")
    expected = latest(folder).location
    for file in [it for it in folder.rglob("*") if it.is_file()]:
        assert [it.location.restore_path for it in find(file)] == [expected.restore_path], file


def test_a_trial_is_in_numeric_order_and_the_highest_is_read(tmp_path):
    trial(tmp_path, 100, 9, 20)
    write(tmp_path / "params.json", b'{"env": "CartPole-v0"}')
    assert iterations(tmp_path) == iterations(tmp_path / "params.json") == [9, 20, 100]
    snapshot = compat.read(tmp_path)
    assert (snapshot.counters["iteration"], snapshot.env) == (100, "CartPole-v0")


def test_an_experiment_gives_each_trials_checkpoints_under_names_of_their_own(tmp_path):
    trial(tmp_path / "PPO_10", 1)
    trial(tmp_path / "PPO_2", 3, 2)
    names = [checkpoint.location.name for checkpoint in find(tmp_path)]
    assert names == ["PPO_2/checkpoint_2", "PPO_2/checkpoint_3", "PPO_10/checkpoint_1"]
    assert compat.read(tmp_path).counters["iteration"] == 3


def test_a_checkpoint_that_holds_an_experiment_is_itself_the_one_read(unpacked):
    folder = unpacked("2.4.0/ppo-frozenlake")
    trial(folder / "experiment" / "trial", 999)
    assert len(find(folder)) == 2 and compat.read(folder).format == "1.1"


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_archives_are_known_by_their_content(kind, tmp_path):
    trial(tmp_path / "source" / "trial", 1, 2)
    os.rename(shutil.make_archive(tmp_path / "run", kind, tmp_path / "source"), tmp_path / "run")
    assert iterations(tmp_path / "run") == [1, 2]
    assert iterations(find(tmp_path / "run")[0].location.path) == [1]
    with on_disk(latest(tmp_path / "run")) as path:
        assert path.name == "checkpoint-2" and iterations(path) == [2]
    assert not path.exists()


def test_relative_paths_home_and_file_uris(tmp_path, monkeypatch):
    trial(tmp_path / "my run", 4)
    write(tmp_path / "my run" / "params.json", b'{"env": "E"}')
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path / "my run" / "checkpoint_4")
    for path in (".", "..", "checkpoint-4", "~/my run", "..\\checkpoint_4", tmp_path.as_uri()):
        assert compat.read(path).env == "E", path


def test_a_file_system_that_is_not_the_local_one(unpacked, tmp_path, monkeypatch):
    from pyarrow import fs

    expected = compat.read(unpacked("2.4.0/ppo-frozenlake", "bucket/run"))
    system = fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem())
    for path in ("bucket", "bucket/run/policies/default_policy/policy_state.pkl"):
        node = remote(system, path, f"store://{path}")
        monkeypatch.setattr(discovery, "open_path", lambda path, node=node: node)
        (found,) = discovery.find_all(node.label)
        snapshot = snapshot_of(found)
        assert (snapshot.path, snapshot.location.restore_path) == ("store://bucket/run", None)
        assert snapshot.counters == expected.counters


def test_renamed_one_file_checkpoints(tmp_path):
    one_file(tmp_path / "paired" / "checkpoint-best", iteration=7)
    one_file(tmp_path / "lone" / "agent.bin")
    assert iterations(tmp_path / "paired") == [7]
    assert compat.read(tmp_path / "lone").path.endswith("agent.bin")


@pytest.mark.parametrize("state_file", ["C:\\runs\\x\\algorithm_state.pkl", "/gone/x", "", None, 7])
def test_the_jsons_state_file_is_not_relied_on(state_file, unpacked):
    folder = unpacked("2.4.0/ppo-frozenlake")
    info = next(folder.rglob("algorithm_state.pkl")).with_name("rllib_checkpoint.json")
    changed = {**json.loads(info.read_text()), "state_file": state_file, "policy_ids": ["ghost"]}
    info.write_text(json.dumps(changed), encoding="utf-16")
    info.with_name("algorithm_state.pkl").rename(info.with_name("best"))
    snapshot = compat.read(folder)
    assert (list(snapshot.policies), snapshot.ray.exact) == (["default_policy"], "2.4.0")
    assert any("ghost" in note for note in snapshot.notes)


def test_windows_separators_in_a_zip_and_in_what_unzip_makes_of_it(unpacked, tmp_path):
    folder = unpacked("2.61.0/ppo-frozenlake")
    with zipfile.ZipFile(tmp_path / "run.zip", "w") as archive:
        for file in filter(os.path.isfile, folder.rglob("*")):
            name = "\\".join(file.relative_to(tmp_path).parts)
            archive.write(file, name)
            write(tmp_path / "flat" / name, file.read_bytes())
    for path in (tmp_path / "run.zip", tmp_path / "flat"):
        assert len(compat.read(path).policies["default_policy"].weights) == 14
        with on_disk(latest(path)) as copy:
            assert (copy / "learner_group" / "learner" / "state.pkl").is_file()


def test_a_modules_folder_inside_an_algorithm_keeps_its_filter(unpacked):
    folder = unpacked("2.61.0/ppo-pendulum-filter") / "learner_group/learner/rl_module"
    snapshot = compat.read(folder / "default_policy")
    assert snapshot.kind == "module" and snapshot.policies["default_policy"].filter


@pytest.mark.parametrize("stack", ["2.6.3", "2.34.0", "2.61.0"])
def test_a_modules_folder_on_its_own(stack, unpacked, tmp_path):
    name = "ppo-cartpole-newapi" if stack == "2.34.0" else "ppo-cartpole"
    folder = unpacked(f"{stack}/{name}")
    module = next(it for it in folder.rglob("default_policy") if it.parent.name != "policies")
    snapshot = compat.read(shutil.copytree(module, tmp_path / "alone"))
    weights = compat.read(folder).policies["default_policy"].weights
    assert (snapshot.kind, snapshot.api, snapshot.algorithm) == ("module", "new", "PPO")
    assert snapshot.policies["default_policy"].weights.keys() == weights.keys()


def test_a_link_back_up_is_followed_once(tmp_path):
    trial(tmp_path, 1)
    (tmp_path / "again").symlink_to(tmp_path)
    (tmp_path / "best").symlink_to(tmp_path / "checkpoint_1")
    os.mkfifo(tmp_path / "pipe")
    assert [checkpoint.location.name for checkpoint in find(tmp_path)] == ["checkpoint_1"]


def test_a_nightly_build_is_a_range(unpacked):
    folder = unpacked("2.61.0/ppo-frozenlake")
    write(
        folder / "rllib_checkpoint.json",
        b'{"ray_version": "3.0.0.dev0", "checkpoint_version": "2.1"}',
    )
    snapshot = compat.read(folder)
    assert (snapshot.stated_ray, str(snapshot.ray)) == ("3.0.0.dev0", "2.41 or later (inferred)")


def test_a_newer_format_is_refused(unpacked):
    folder = unpacked("2.61.0/ppo-frozenlake")
    write(folder / "rllib_checkpoint.json", b'{"checkpoint_version": "3.0"}')
    with pytest.raises(CompatError, match=r"format is 3\.0, newer"):
        compat.read(folder)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"", "empty"),
        (lambda data: data[: len(data) // 2], "truncated"),
        (lambda data: data[:-1], "truncated"),
        (lambda data: LFS, "Git LFS pointer"),
        (lambda data: b"<!DOCTYPE html><html>", "web page"),
        (lambda data: bytes(len(data)), "never fully written"),
        (lambda data: pickle.dumps([1]), "foreign|where numbers|no weights"),
    ],
)
@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("0.8.7/ppo-cartpole", "checkpoint-*[0-9]"),
        ("2.4.0/ppo-cartpole", "policy_state.pkl"),
        ("2.61.0/ppo-cartpole", "algorithm_state.pkl"),
        ("2.61.0/ppo-cartpole", "default_policy/module_state.pkl"),
    ],
)
def test_a_damaged_file_is_named_with_the_cause(name, pattern, damage, cause, unpacked):
    folder = unpacked(name)
    file = next(folder.rglob(pattern))
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(CompatError, match=f"{file.name}: .*({cause})"):
        compat.read(folder)


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("0.8.7/ppo-cartpole", "checkpoint-*[0-9]"),
        ("2.4.0/ppo-cartpole", "algorithm_state.pkl"),
        ("2.4.0/ppo-cartpole", "policy_state.pkl"),
        ("2.61.0/ppo-cartpole", "algorithm_state.pkl"),
        ("2.61.0/ppo-cartpole", "default_policy/module_state.pkl"),
    ],
)
def test_a_missing_file_makes_it_incomplete(name, pattern, unpacked):
    folder = unpacked(name)
    next(folder.rglob(pattern)).unlink()
    with pytest.raises(CompatError, match="incomplete"):
        compat.read(folder)


def test_foreign_input_is_named(tmp_path):
    import torch

    torch.save({"weight": torch.ones(2)}, tmp_path / "model.pt")
    torch.save({}, tmp_path / "old.pt", _use_new_zipfile_serialization=False)
    with zipfile.ZipFile(tmp_path / "ppo.zip", "w") as archive:
        for name in ("data", "policy.pth", "_stable_baselines3_version"):
            archive.writestr(name, "x")
    write(tmp_path / "cut.zip", (tmp_path / "ppo.zip").read_bytes()[:60])
    write(tmp_path / "pointer.zip", LFS)
    write(tmp_path / "other.pkl", {"weights": WEIGHTS})
    write(tmp_path / "notes.txt", b"hello")
    (tmp_path / "nothing").mkdir()
    causes = {
        "model.pt": "bare torch file",
        "old.pt": "bare torch file",
        "ppo.zip": "Stable-Baselines3",
        "cut.zip": "truncated",
        "pointer.zip": "Git LFS pointer",
        "other.pkl": "foreign",
        "notes.txt": "neither a pickle nor msgpack",
        "nothing": "it is empty",
        "absent": "no such file",
    }
    for name, cause in causes.items():
        with pytest.raises(CompatError, match=f"{name}: .*{cause}"):
            compat.read(tmp_path / name)


def test_an_unknown_uri_scheme_is_a_clear_error():
    with pytest.raises(CompatError, match=r"nosuch://x: pyarrow\.fs cannot open"):
        compat.read("nosuch://x")


def test_a_damaged_params_pickle_is_noted_and_the_json_used(tmp_path):
    trial(tmp_path, 1)
    write(tmp_path / "params.pkl", LFS)
    write(tmp_path / "params.json", b'\xef\xbb\xbf{"env": "E"}')
    snapshot = compat.read(tmp_path)
    assert snapshot.env == "E" and "params.pkl: it is a Git LFS pointer" in snapshot.notes[0]


@pytest.mark.parametrize("part", ["env_runner", "env_runner/env_to_module_connector/MeanStdFilter"])
def test_a_lost_filter_is_noted(unpacked, part):
    folder = unpacked("2.61.0/ppo-pendulum-filter")
    shutil.rmtree(folder / part)
    assert "env_to_module_connector" in " ".join(compat.read(folder).needs.missing)


def test_a_tar_that_is_cut_between_members_is_truncated(tmp_path):
    trial(tmp_path / "run", 1, 2)
    whole = shutil.make_archive(tmp_path / "run", "tar", tmp_path / "run")
    with tarfile.open(whole) as archive:
        last = archive.getmembers()[-1].offset
    os.truncate(whole, last + 100)
    with pytest.raises(CompatError, match="truncated"):
        find(whole)


def test_a_dangling_link_is_not_passed_over_for_an_earlier_checkpoint(tmp_path):
    trial(tmp_path, 9)
    (tmp_path / "checkpoint_000010").symlink_to(tmp_path / "gone")
    with pytest.raises(CompatError, match="checkpoint_000010"):
        compat.read(tmp_path)


def test_the_last_result_gives_the_config_where_no_params_file_does(unpacked):
    folder = unpacked("1.13.0/ppo-lstm")
    for file in list(folder.rglob("params.*")):
        file.unlink()
    assert compat.read(folder).config["model"]["use_lstm"]


APPLE_DOUBLE = b"\0\5\x16\7\0\2\0\0Mac OS X        " + bytes(100)


@pytest.mark.parametrize(
    "name", ["0.8.7/ppo-cartpole", "2.20.0/ppo-cartpole-newapi", "2.61.0/ppo-pendulum-filter"]
)
def test_what_macos_leaves_beside_each_file_changes_nothing(name, unpacked, inspect, tmp_path):
    folder = unpacked(name)
    clean = inspect(folder, "--json", "--no-advice")
    for path in list(folder.rglob("*")):
        write(path.with_name(f"._{path.name}"), APPLE_DOUBLE)
        write(path.with_name(".DS_Store"), bytes(100))
    assert clean[0] == 0 and inspect(folder, "--json", "--no-advice") == clean
    archive = shutil.make_archive(tmp_path / "packed", "tar", folder)
    assert compat.read(archive).needs.files == compat.read(folder).needs.files


@pytest.mark.parametrize("stack", ["1.13.0", "2.9.3", "2.61.0"])
def test_files_that_are_links_into_a_cache_or_shortcuts_to_those(stack, unpacked, tmp_path):
    folder = unpacked(f"{stack}/ppo-pendulum-filter")
    whole = compat.read(folder)
    (tmp_path / "blobs").mkdir()
    files = [file for file in folder.rglob("*") if file.is_file()]
    for number, file in enumerate(files):
        blob = file.rename(tmp_path / "blobs" / str(number))
        file.symlink_to(os.path.relpath(blob, file.parent))
    (state,) = (it for it in files if re.fullmatch(r"algorithm_state.pkl|checkpoint-\d+", it.name))
    (tmp_path / "best").symlink_to(state)
    for path in (state, tmp_path / "best"):
        snapshot = compat.read(path)
        assert snapshot.location.restore_path == whole.location.restore_path
        assert snapshot.env == "Pendulum-v1" and snapshot.policies["default_policy"].filter
