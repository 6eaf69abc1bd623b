"""What `inspect` says can be done, and that `migrate` asks for all that it needs at once."""

import json
import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import compat
from compat.fixtures import Fixture
from compat.reading import Installed, Ref, find_blockers
from compat.reading.formats import progress
from compat.reading.inspection import networks
from tests.advice.following import FIXTURES, SAMPLES, follow, follow_fixture, printed_advice, run

ALL, ACTS, NOTHING = {"act", "export", "migrate"}, {"act", "export"}, set()


def possible(advice):
    return {verb for verb, command in advice.items() if command}


def unpacked(name, into="run"):
    return Fixture.open(FIXTURES[f"ray-{name}"]).unpack(Path.cwd() / into)


def edit_params(folder, **changes):
    (path,) = Path(folder).rglob("params.json")
    path.with_suffix(".pkl").unlink()
    config = json.loads(path.read_text())
    model = config["model"] | changes.pop("model", {})
    path.write_text(json.dumps(config | changes | {"model": model}))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("2.9.3/ppo-cartpole", ALL),
        ("0.8.7/ppo-dict", ALL),  # no spaces
        ("0.8.7/a3c-valves", ALL),  # no spaces, and a removed algorithm
        ("1.13.0/dqn-multiagent", ALL),  # a lambda
        ("0.8.7/td3-valves", ACTS),
        ("1.8.0/r2d2-cartpole", ACTS),
        ("0.8.7/ppo-custom-model", ALL),  # no spaces, and code
        ("2.61.0/ppo-custom-model", ALL),
        ("2.20.0/ppo-pendulum-filter-newapi", NOTHING),  # its filter was never saved
    ],
)
def test_the_advice_for_each_kind_of_fixture_holds(capsys, name, expected):
    assert possible(follow_fixture(capsys, f"ray-{name}")) == expected


@pytest.mark.parametrize(
    ("name", "expected"), list(zip(SAMPLES, (NOTHING, NOTHING, ALL, ALL, ALL), strict=True))
)
def test_the_advice_for_each_sample_holds(capsys, samples, name, expected):
    assert possible(follow(capsys, samples / "checkpoints" / name, {})) == expected


def test_migrate_lists_all_that_is_missing_in_its_first_message(capsys):
    path = unpacked("0.8.7/a3c-valves")
    edit_params("run", entropy_coef=0.1, callbacks="<class 'mine.Callbacks'>")
    status, _, errors = run(capsys, "migrate", path, "-o", "new")
    assert status == 2
    for option in ("--algorithm PPO", "--spaces FILE", "--drop entropy_coef", "--import mine"):
        assert option in errors
    assert printed_advice(capsys, path)[0]["act"].endswith("spaces='FILE')")


def test_nothing_is_asked_for_if_nothing_would_help(capsys):
    path = unpacked("0.8.7/ddpg-valves-tf")
    assert "--spaces" not in run(capsys, "migrate", path, "-o", "new")[2]
    path = unpacked("0.8.7/ppo-frozenlake-tf", "custom")
    edit_params("custom", env="mine", model={"custom_model": "my_model"})
    advice, text = printed_advice(capsys, path)
    assert possible(advice) == {"export"} and "--trust" in advice["export"]
    assert "--spaces" not in text
    assert "Migrate it" not in text and "It cannot be migrated" in text


def test_a_registered_model_is_asked_for(capsys):
    path = unpacked("0.8.7/ppo-custom-model")
    edit_params("run", model={"custom_model": "gated"})
    command = printed_advice(capsys, path)[0]["migrate"]
    assert "--set model.custom_model=MODULE:NAME" in command and "--spaces FILE" in command


def test_the_advice_goes_by_the_options_and_repeats_them(capsys):
    path = unpacked("0.8.7/a3c-valves")
    options = "--env", "rllib_compat_guest.environments:Valves", "--from-ray", "0.8.7"
    (entry,) = json.loads(run(capsys, "inspect", path, *options, "--json")[1])["checkpoints"]
    act, migrate = entry["advice"]["act"], entry["advice"]["migrate"]
    assert act["needs"] == [] and eval(act["command"]).action_space.shape == (2,)
    assert all(it in migrate["command"] for it in (*options, "--algorithm PPO"))


def test_the_commands_name_outputs_that_can_be_written(capsys, monkeypatch):
    path = unpacked("2.9.3/ppo-cartpole")
    Path("migrated").mkdir()
    Path("agent.onnx").touch()
    advice = printed_advice(capsys, path)[0]
    assert "-o migrated-2" in advice["migrate"] and "-o agent-2.onnx" in advice["export"]
    monkeypatch.chdir(path)
    assert possible(follow(capsys, ".", {})) == ALL


def test_a_diverged_checkpoint_does_not_inherit_its_trials_advice(capsys):
    first = unpacked("2.61.0/ppo-cartpole-oldapi", "trial/checkpoint_000001")
    for number in (2, 3):
        shutil.copytree(first, f"trial/checkpoint_00000{number}")
    file = Path("trial/checkpoint_000002/policies/default_policy/policy_state.pkl")
    weights = next(iter(pickle.loads(file.read_bytes())["weights"].values()))
    file.write_bytes(file.read_bytes().replace(weights.tobytes(), (weights * np.nan).tobytes()))
    entries = json.loads(run(capsys, "inspect", "trial", "--json")[1])["checkpoints"]
    assert [it["advice"]["act"]["possible"] for it in entries] == [True, False, True]
    assert "checkpoint_000003" in entries[2]["advice"]["migrate"]["command"]


def test_inspect_takes_an_exported_file(capsys):
    compat.export(FIXTURES["ray-2.9.3/ppo-lstm"], "agent.onnx")
    status, text, _ = run(capsys, "inspect", "agent.onnx")
    assert status == 0 and "next_state/h" in text and "compat.load_policy('agent.onnx')" in text
    Path("cut.onnx").write_bytes(Path("agent.onnx").read_bytes()[:200])
    assert run(capsys, "inspect", "cut.onnx")[0] == 2


def only_policy(name):
    (policy,) = compat.read(FIXTURES[f"ray-{name}"]).policies.values()
    return policy


def test_a_custom_models_first_saved_layer_is_not_taken_for_its_input():
    policy = only_policy("2.9.3/ppo-custom-model")
    policy = replace(policy, weights=dict(reversed(policy.weights.items())))
    assert networks.input_count(policy) == 2
    assert networks.input_count(only_policy("0.8.7/ppo-custom-model")) is None


def test_only_a_network_with_a_value_head_is_dueling():
    policy = only_policy("2.9.3/dqn-dueling")
    assert (
        networks.kinds(policy) == networks.kinds(only_policy("2.61.0/dqn-dueling")) == ["dueling"]
    )
    headless = {name: it for name, it in policy.weights.items() if "value_module.V" not in name}
    assert networks.kinds(replace(policy, weights=headless)) == []


def test_a_negative_count_is_not_a_count():
    saved = {"env_runners/num_env_steps_sampled_lifetime": -4000, "num_episodes_lifetime": -7}
    assert progress.counters(saved) == {}
    assert progress.counters(saved | {"num_env_steps_sampled_lifetime": 80}) == {"env_steps": 80}


def test_the_standard_library_is_not_your_code():
    snapshot = compat.read(FIXTURES["ray-2.61.0/ppo-cartpole"])
    needs = replace(snapshot.needs, references=(Ref("pathlib", "PosixPath"),))
    causes = [it.cause for it in find_blockers(replace(snapshot, needs=needs), Installed())]
    assert "standard library" in causes and "your code" not in causes


@pytest.mark.parametrize(
    "state",
    [
        {"scripted": [np.ones(2)], "learner": {"a.weight": np.ones((2, 2)), "a.bias": np.ones(2)}},
        {"learner": {"heads.arm/left.weight": np.ones((2, 2)), "out.weight": np.ones((2, 2))}},
    ],
)
def test_a_torch_run_hears_nothing_of_tensorflow(capsys, state):
    Path("checkpoint-1").write_bytes(pickle.dumps({"worker": pickle.dumps({"state": state})}))
    text = run(capsys, "inspect", "checkpoint-1")[1]
    assert "framework     torch" in text and "TensorFlow" not in text
