"""`rllib-compat convert-config`, and the Python file that it writes."""

import ast
import json
import runpy

import pytest
import yaml
from ray.tune.search.variant_generator import generate_variants

from compat.cli.main import main


@pytest.fixture
def run(capsys):
    def command(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main(["convert-config", *map(str, arguments)])
        return stopped.value.code, capsys.readouterr().out

    return command


@pytest.fixture
def out(tmp_path):
    return tmp_path / "converted.py"


def write(folder, **experiments):
    file = folder / "old.yaml"
    file.write_text(yaml.safe_dump(experiments))
    return file


def imported(file):
    nodes = ast.walk(ast.parse(file.read_text()))
    return {
        (getattr(node, "module", None) or node.names[0].name).partition(".")[0]
        for node in nodes
        if isinstance(node, ast.Import | ast.ImportFrom)
    }


def test_the_file_trains_with_plain_ray(run, tmp_path, out, local_ray):
    config = {
        "num_workers": 0,
        "train_batch_size": 32,
        "sgd_minibatch_size": 32,
        "num_sgd_iter": 1,
        "horizon": 1,
        "clip_rewards": True,
        "model": {"fcnet_hiddens": [7]},
    }
    file = write(tmp_path, one={"run": "PPO", "env": "FrozenLake-v0", "config": config})
    assert run(file, "-o", out)[0] == 0
    assert imported(out) <= {"ray", "gymnasium", "numpy", "functools", "typing"}
    trainer = runpy.run_path(str(out))["config"].build_algo()
    try:
        assert trainer.train()["env_runners"]["episode_len_mean"] == 1
        assert trainer.get_module().pi.net.mlp[0].in_features == 7
    finally:
        trainer.stop()


def test_text_from_the_input_stays_text(run, tmp_path, out):
    text = '\'"""\n\r\x0c\x1b[2J\\N{x} + 1/0 #\nraise SystemError\u2028'
    spec = {"run": "PPO", "env": "a\nraise SystemError", "config": {"env_config": {text: text}}}
    status, printed = run(write(tmp_path, **{text: spec, "two": spec}), "-o", out)
    assert status == 0
    assert "\x1b" not in printed
    config = runpy.run_path(str(out))["experiments"][text]["config"]
    assert (config.env, config.env_config) == (spec["env"], {text: text})


def test_tune_expands_the_search(run, tmp_path, out):
    config = {
        "num_envs_per_worker": {"grid_search": [1, 2]},
        "model": {"fcnet_hiddens": {"grid_search": [[4], [8]]}},
    }
    run(write(tmp_path, one={"run": "PPO", "config": config}), "-o", out)
    space = runpy.run_path(str(out))["config"].to_dict()
    trials = {
        (it["num_envs_per_env_runner"], *it["_model_config"]["fcnet_hiddens"])
        for _, it in generate_variants(space)
    }
    assert trials == {(1, 4), (1, 8), (2, 4), (2, 8)}


def test_a_blocker_exits_1_and_writes_nothing_until_dropped(run, tmp_path, out):
    file = write(tmp_path, a={"run": "A2C"}, b={"run": "DQN", "config": {"gama": 1, "noisy": True}})
    status, printed = run(file, "-o", out, "--json")
    first, second = json.loads(printed)["experiments"]
    assert (status, out.exists()) == (1, False)
    assert "successor is PPO" in first["error"]
    assert [(it["key"], it["fate"]) for it in second["keys"]] == [
        ("gama", "unknown"),
        ("noisy", "unsupported"),
    ]
    assert run(file, "-o", out, "--algorithm", "PPO", "--drop", "gama", "--drop", "noisy")[0] == 0
    assert list(runpy.run_path(str(out))["experiments"]) == ["a", "b"]


def test_what_ray_itself_refuses_exits_1(run, tmp_path):
    config = {"train_batch_size": 10, "sgd_minibatch_size": 20}
    status, printed = run(write(tmp_path, a={"run": "PPO", "config": config}))
    assert status == 1
    assert "Ray refuses" in printed


def test_no_file_is_replaced_unasked(run, tmp_path, out):
    file = write(tmp_path, a={"run": "PPO"})
    out.write_text("mine")
    assert (run(file, "-o", out)[0], out.read_text()) == (2, "mine")
    assert run(file, "-o", file, "--force")[0] == 2
    assert run(file, "-o", out, "--force")[0] == 0
    assert run(tmp_path / "absent.yaml")[0] == 2


def test_set_is_written_as_an_import(run, tmp_path, out):
    agents = {"policies": ["policy_a"], "policy_mapping_fn": "<function f at 0x7f00>"}
    file = write(tmp_path, a={"run": "PPO", "config": {"multiagent": agents}})
    assert run(file)[0] == 1
    assert run(file, "-o", out, "--set", "policy_mapping_fn=tests.configs.envs:by_agent")[0] == 0
    assert runpy.run_path(str(out))["config"].policy_mapping_fn("a", None) == "policy_a"


#: What each sample needs before it converts.
NEEDS = {
    "atari-a2c.yaml": ["--algorithm", "PPO"],
    "pendulum-cql.yaml": ["--drop", "input", "--drop", "soft_horizon"],
    "pendulum-td3.yaml": ["--algorithm", "SAC", "--drop", "exploration_config.random_timesteps"],
}


def test_the_public_samples(run, samples, out):
    files = sorted((samples / "configs").iterdir())
    assert len(files) == 15
    for file in files:
        if file.name in NEEDS:
            assert run(file)[0] == 1, file
        status, printed = run(file, "--json", "--force", "-o", out, *NEEDS.get(file.name, []))
        (report,) = json.loads(printed)["experiments"]
        assert status == 0, file
        assert "unknown" not in {key["fate"] for key in report["keys"]}, file
        config = runpy.run_path(str(out))["config"]
        assert type(config).__name__ == f"{report['algorithm']}Config"
        assert "compat" not in imported(out)
