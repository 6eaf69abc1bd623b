"""The command, and the blockers that it predicts."""

import json
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest

import compat
from compat.reading import Installed, Ref, find_blockers, inspect_all, limits, parallel, verdict
from compat.reading.formats import assembly
from tests.reading.building import edit, one_file, trial, write

INSTALLED = Installed()
CURRENT = "2.61.0"

needs_current = pytest.mark.skipif(
    INSTALLED.ray != CURRENT, reason=f"these blockers are those of Ray {CURRENT}"
)


def causes(snapshot, installed=INSTALLED, *, certain=True):
    return {b.cause: b.detail for b in find_blockers(snapshot, installed) if b.certain == certain}


@pytest.fixture(scope="module")
def control(checkpoints):
    return compat.read(checkpoints / f"ray-{CURRENT}" / "ppo-cartpole")


def test_json_has_the_documented_keys(inspect, checkpoints):
    status, document, _ = inspect(checkpoints / "ray-2.4.0" / "ppo-pendulum-filter", "--json")
    (entry,) = document["checkpoints"]
    described = [entry[key] for key in ("ray_version", "algorithm", "framework", "api", "env")]
    assert (status, described) == (0, ["2.4.0", "PPO", "torch", "old", "Pendulum-v1"])
    policy = entry["policies"]["default_policy"]
    assert policy["action_space"] == "Box(-2, 2, (1,), float32)"
    assert (policy["network"]["inputs"], policy["filter"]["kind"]) == (3, "MeanStdFilter")
    assert "ray.rllib.algorithms.ppo.ppo.PPO" in entry["code"]
    assert entry["blockers"] and all(blocker["remedy"] for blocker in entry["blockers"])


def test_what_is_unknown_is_null_and_a_range_is_marked(inspect, tmp_path):
    one_file(tmp_path / "checkpoint-1")
    (entry,) = inspect(tmp_path, "--json")[1]["checkpoints"]
    assert (entry["ray_version"], entry["algorithm"], entry["env"]) == (None, None, None)
    assert "Ray 0.7 to 1.4 (inferred)" in inspect(tmp_path)[1]


def test_a_bad_checkpoint_hides_no_other(inspect, tmp_path):
    trial(tmp_path, 1, 2, 4)
    write(tmp_path / "checkpoint_2" / "checkpoint-2", b"")
    (tmp_path / "checkpoint_3").mkdir()
    status, document, errors = inspect(tmp_path, tmp_path / "absent", "--json")
    failed = [bool(entry["error"]) for entry in document["checkpoints"]]
    assert (status, failed) == (2, [False, True, True, False, True])
    assert "checkpoint-2: it is empty" in errors
    status, text, _ = inspect(tmp_path)
    assert (
        status == 2 and "iteration 4" in text and "4 checkpoints: 2 blocked, 2 unreadable" in text
    )


def test_a_checkpoints_text_is_never_markup(inspect, tmp_path):
    nasty = "[bold]x[/bold]\x1b[2J\x9b\r\nstock restore\u202e\ud800"
    one_file(tmp_path / "a\x1b[31m" / "checkpoint-1", policy=nasty, policy_config={"env": nasty})
    write(tmp_path / "b\x1b[31m" / "checkpoint-1", b"")
    _, text, errors = inspect(tmp_path)
    assert "[bold]x[/bold]\\x1b[2J\\x9b\\r\\nstock" in text
    assert (text + errors).replace("\n", "").isprintable()


def test_the_samples(inspect, samples):
    status, document, _ = inspect(samples / "checkpoints", "--json")
    entries = {entry["path"].split("checkpoints/")[1]: entry for entry in document["checkpoints"]}
    assert (status, len(entries)) == (0, 7)
    assert (
        entries["tf-0.8-trial/checkpoint_1"]["policies"]["default_policy"]["network"]["inputs"]
        == 28
    )
    assert "TradingEnvironment" in json.dumps(entries["new-api-missing-env"]["blockers"])


@needs_current
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("1.13.0/ppo-cartpole", {"format dropped": "one-file", "old gym": "gym.spaces"}),
        (
            "2.4.0/ppo-cartpole",
            {
                "other Python": "3.9",
                "class moved": "ppo_learner_config",
                "config key refused": "num_envs_per_worker",
            },
        ),
        ("2.6.3/ppo-cartpole", {"class moved": "TorchCompileWhatToCompile"}),
        ("2.40.0/ppo-cartpole", {"format dropped": "module_state.pt"}),
        ("2.40.0/ppo-pendulum-filter-oldapi", {"state changed": "num_pushes_delta"}),
        ("2.49.2/ppo-cartpole", {"config key refused": "gym_env_vectorize_mode"}),
    ],
)
def test_all_blockers_show_at_once(checkpoints, name, expected):
    blockers = find_blockers(compat.read(checkpoints / f"ray-{name}"), INSTALLED)
    for cause, words in expected.items():
        assert any(b.certain and b.cause == cause and words in b.detail for b in blockers), cause


@needs_current
def test_the_installed_releases_own_checkpoint_is_clear(control):
    assert find_blockers(control, INSTALLED) == [] and verdict([]) == "clear"


@needs_current
@pytest.mark.parametrize(
    ("change", "cause", "certain"),
    [
        ({"stated_ray": "2.60.0"}, "other release", False),
        ({"env": "Pendulum-v0"}, "env retired", True),
        ({"env": "Hopper-v3"}, "env retired", True),
        ({"env": "my_env"}, "your code", False),
        ({"env": "no_such_package.Env"}, "code missing", True),
        ({"env": None}, "env unknown", False),
        ({"algorithm": "TD3"}, "class moved", True),
        ({"framework": "tf2"}, "framework dropped", True),
        ({"config": {"num_gpus_per_learner": 1}}, "resources", False),
        ({"config": {"num_env_runners": 9999}}, "resources", False),
        ({"config": {"model": {"custom_model": "mine"}}}, "your code", False),
        ({"config": {"enable_async_evaluation": True}}, "config key refused", True),
    ],
)
def test_one_change_ends_the_all_clear(control, change, cause, certain):
    assert cause in causes(replace(control, **change), certain=certain)


@needs_current
def test_a_class_that_ray_lacks_is_found_in_any_file(unpacked):
    folder = unpacked(f"{CURRENT}/ppo-cartpole")
    file = folder / "learner_group/learner/rl_module/default_policy/class_and_ctor_args.pkl"
    edit(file, b"PPOCatalog", b"PPOCatalox")
    assert "PPOCatalox" in causes(compat.read(folder))["class moved"]


@needs_current
def test_a_checkpoint_that_lacks_any_state_or_argument_file_is_not_clear(unpacked):
    folder = unpacked(f"{CURRENT}/ppo-cartpole")
    for file in [*folder.rglob("*.pkl"), folder / "rllib_checkpoint.json"]:
        data = file.read_bytes()
        file.unlink()
        entries = list(inspect_all([str(folder)], INSTALLED))
        assert "clear" not in [entry["verdict"] for entry in entries], file
        file.write_bytes(data)


@needs_current
def test_a_call_into_the_standard_library_is_not_clear(control):
    needs = replace(control.needs, references=(Ref("builtins", "eval"),))
    doubts = causes(replace(control, needs=needs), certain=False)
    assert "builtins.eval" in doubts["standard library"]


def test_the_prediction_follows_the_installed_sources(control, tmp_path):
    write(tmp_path / "ray" / "__init__.py", b"")
    write(tmp_path / "ray" / "_version.py", b'version = "9.0.0"\n')
    found = causes(control, Installed([str(tmp_path)]))
    assert "Ray 9.0.0 does not have" in found["class moved"]
    assert verdict(find_blockers(control, Installed([]))) == "unknown"


@pytest.mark.parametrize(
    ("source", "name", "defined"),
    [
        ("class Env:\n    pass\n", "Env", True),
        ("class Env:\n    def make(self): ...\n", "Env.make", True),
        ("from other import (\n    A,\n    Env,\n)\n", "Env", True),
        ("Env = 1\n", "Env", True),
        ("class Environment: ...\n# Env is gone\n", "Env", False),
        ("from other import *\n", "Env", None),
        ("class Env: ...\nraise ImportError\n", "Env", False),
        ("class Env: ...\ndeprecation_warning(\n    old='x',\n    error=True,\n)\n", "Env", False),
    ],
)
def test_names_are_looked_up_in_source_text(source, name, defined, tmp_path):
    write(tmp_path / "mine.py", source.encode())
    assert Installed([str(tmp_path)]).defines(Ref("mine", name)) is defined


@needs_current
def test_a_value_that_ray_refuses_only_beside_another_is_no_blocker(checkpoints):
    snapshot = compat.read(checkpoints / f"ray-{CURRENT}" / "cql-valves")
    assert snapshot.config["simple_optimizer"] is True and causes(snapshot) == {}


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"num_rollout_workers": 999, "num_workers": 999}, "999 workers"),
        ({"num_workers": 999, "evaluation_num_workers": 1, "num_learners": -1}, "1000 workers"),
        ({"num_rollout_workers": 2, "num_cpus_per_worker": 500}, "2 workers on 1000 CPUs"),
        ({"num_learners": 1, "num_aggregator_actors_per_learner": 999}, "1000 workers"),
    ],
)
def test_workers_that_this_machine_lacks_are_named_in_any_spelling(control, settings, words):
    blockers = find_blockers(replace(control, config=control.config | settings))
    (found,) = (blocker for blocker in blockers if blocker.cause == "resources")
    assert f": {words}." in found.detail and "--local" in found.remedy


@pytest.mark.parametrize("packed", [False, True])
def test_large_weights_are_checked_only_on_request(packed, inspect, tmp_path, monkeypatch):
    for module in (limits, assembly):
        monkeypatch.setattr(module, "SKIM_BYTES", 100)
    path = one_file(tmp_path / "run" / "checkpoint-1", state={"p": {"w": np.full((9, 9), np.nan)}})
    if packed:
        path = shutil.make_archive(tmp_path / "run", "zip", path.parent)
    (skimmed,) = inspect(path, "--json")[1]["checkpoints"]
    (checked,) = inspect(path, "--json", "--check-values")[1]["checkpoints"]
    assert skimmed["policies"] == checked["policies"]
    assert (skimmed["values_checked"], checked["values_checked"]) == (False, True)
    assert "--check-values" in skimmed["notes"][0]
    assert checked["blockers"][0]["cause"] == "not finite"


def test_many_checkpoints_come_in_order_from_several_processes(tmp_path, monkeypatch):
    monkeypatch.setattr(parallel, "usable_cores", lambda: 2)
    trial(tmp_path, *range(1, 41))
    write(tmp_path / "checkpoint_20" / "checkpoint-20", b"")
    entries = list(
        inspect_all([str(tmp_path)], Installed(), lambda it, _: it | {"by": os.getpid()})
    )
    assert "it is empty" in entries.pop(19)["error"]
    assert [it["progress"]["iteration"] for it in entries] == [*range(1, 20), *range(21, 41)]
    assert {it["by"] for it in entries} - {os.getpid()}


def test_advice_is_shared_only_between_checkpoints_that_are_alike(unpacked, inspect, tmp_path):
    for number in (1, 2, 3):
        unpacked("2.9.3/ppo-cartpole", f"checkpoint_{number}")
    for file in (tmp_path / "checkpoint_3").rglob("*.pkl"):
        edit(file, b"tanh", b"none")
    entries = inspect(tmp_path, "--json")[1]["checkpoints"]
    assert [it["advice"]["act"]["possible"] for it in entries] == [True, True, False]
    assert "checkpoint_2" in entries[1]["advice"]["act"]["command"]
