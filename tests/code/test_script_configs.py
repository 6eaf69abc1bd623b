"""`convert-config` on scripts."""

import json
import runpy
from pathlib import Path

import pytest

import compat
from compat.code.script_configs import read_script
from tests.code.helpers import command, write

PPO = "from ray.rllib.algorithms.ppo import PPO, PPOConfig\n"
OWN = """
import argparse, os, shutil
import gymnasium as gym
from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig
from pole import WIDTH

open("ran", "w")
parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default="200")
parser.add_argument("--agents", default=2)
args = parser.parse_args()
CORES = os.sep.count("/")

def make(settings):
    return gym.make("CartPole-v1", max_episode_steps=args.steps)

def main():
    tune.register_env("pole", make)
    rate = float(os.sep.count("/")) / 100
    config = (
        PPOConfig()
        .environment("pole", env_config={"home": os.path.join("a", "b"), "n": args.agents})
        .rollouts(num_rollout_workers=CORES - 1, rollout_fragment_length=tune.choice([50, 100]))
        .training(lr=rate, gamma=tune.uniform(0.9, 0.99), train_batch_size=2 * args.steps)
        .training(model={"fcnet_hiddens": [WIDTH * CORES] * 2})
        .training(num_sgd_iter=tune.grid_search([1, 2]))
        .multi_agent(policies={"p"}, policy_mapping_fn=lambda agent: "p")
    )
    tune.run("PPO", config=config.to_dict(), stop={"timesteps_total": 400 * CORES})

if __name__ == "__main__":
    main()
"""


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def convert(capsys, *arguments):
    status, output = command(capsys, *arguments, "--json", name="convert-config")
    return status, json.loads(output)


@pytest.mark.parametrize(
    ("era", "algorithm", "fits", "settings"),
    [
        ("0_8", "PPO", "0.8", {"env": "CartPole-v1", "sample_batch_size": 100}),
        ("1_4", "PPO", "1.4", {"num_envs_per_worker": 2}),
        ("1_13", "DQN", "1.10", {"learning_starts": 200, "min_iter_time_s": 0}),
        ("2_4", "PPO", "2.4", {"num_rollout_workers": 0, "sgd_minibatch_size": 100}),
        ("2_30", "PPO", "2.30", {"model_config_dict": {"fcnet_hiddens": [32]}}),
    ],
)
def test_a_script_of_each_era(era, algorithm, fits, settings, capsys):
    script = Path(__file__).with_name("eras") / f"ray_{era}.py"
    (experiment,) = read_script(script)
    assert experiment.algorithm == algorithm and settings.items() <= experiment.config.items()
    span = experiment.assumed[0].partition("fit Ray ")[2].partition(". ")[0].split(" to ")
    first, own, last = (tuple(map(int, it.split("."))) for it in (span[0], fits, span[-1]))
    assert first <= own <= last < (2, 42)
    status, report = convert(capsys, script)
    assert status == 0, report
    lines = script.read_text().splitlines()
    for key in (it for it in report["experiments"][0]["keys"] if it["key"] in settings):
        assert key["key"] in lines[key["line"] - 1] or key["key"] == "env"


def test_what_cannot_be_known_passes_through_and_works(tmp_path, capsys, monkeypatch):
    write(tmp_path, "WIDTH = 2 ** 4", "pole.py")
    status, report = convert(capsys, write(tmp_path, OWN), "-o", "new.py")
    assert status == 0 and not Path("ran").exists(), report
    assert set(report["experiments"][0]["expressions"]) == {
        *("env", "env_config.home", "rollout_fragment_length", "lr", "gamma"),
        *("policy_mapping_fn", "num_rollout_workers", "model.fcnet_hiddens"),
        "stop.timesteps_total",
    }
    registered = {}
    monkeypatch.setattr("ray.tune.register_env", registered.__setitem__)
    written = runpy.run_path("new.py")
    config = written["config"]
    assert (config.lr, config.train_batch_size, config.num_env_runners) == (0.01, 400, 0)
    assert (config.gamma.lower, config.rollout_fragment_length.categories) == (0.9, [50, 100])
    assert config.num_epochs == {"grid_search": [1, 2]}
    assert config.model_config["fcnet_hiddens"] == [16, 16]
    assert config.env_config == {"home": "a/b", "n": 2}
    assert config.policy_mapping_fn(0, None) == "p"
    assert registered[config.env]({}).spec.max_episode_steps == 200
    assert written["stop"] == {"num_env_steps_sampled_lifetime": 400}


def test_the_function_takes_a_script_too(tmp_path):
    code = """
        from ray import tune
        for name, rate in [("slow", 0.1), ("fast", 0.2)]:
            tune.run("PPO", name=name, config={"env": "CartPole-v1", "lr": rate})
    """
    script = write(tmp_path, code)
    assert compat.convert_config(script, experiment="fast").config.lr == 0.2
    with pytest.raises(compat.CompatError, match="'slow', 'fast'"):
        compat.convert_config(str(script))


def test_a_value_that_changed_in_place_is_not_quoted_as_it_began(tmp_path):
    code = """
        sizes, layers, options, epochs = [1, 2], [], {"a": 1}, 1
        sizes[0] = 16
        options.update(load())
        while more():
            layers.append(64)
            epochs *= 2
        model = {"fcnet_hiddens": sizes, "post_fcnet_hiddens": layers}
        tune.run("PPO", config={"model": model, "env_config": options, "num_sgd_iter": epochs})
    """
    (experiment,) = read_script(write(tmp_path, "        from ray import tune" + code))
    config, assumed = experiment.config, " ".join(experiment.assumed)
    assert config["model"]["fcnet_hiddens"] == [16, 2]
    for it in config["model"]["post_fcnet_hiddens"], config["env_config"], config["num_sgd_iter"]:
        assert it.text.isidentifier() and f"You define `{it.text}`" in assumed


@pytest.mark.parametrize(
    ("api", "metric", "today"),
    [
        ("new", "timesteps_total", "num_env_steps_sampled_lifetime"),
        ("old", "timesteps_total", "timesteps_total"),
        ("old", "custom_metrics/a_mean", "env_runners/custom_metrics/a_mean"),
        ("old", "policy_reward_mean/a", "env_runners/policy_reward_mean/a"),
        ("new", "policy_reward_mean/a", "env_runners/module_episode_returns_mean/a"),
        ("new", "evaluation/episode_reward_max", "evaluation/env_runners/episode_return_max"),
        ("new", "sampler_results/episode_len_mean", "env_runners/episode_len_mean"),
        ("new", "agent_timesteps_total", None),
    ],
)
def test_a_stop_key_gets_the_name_that_results_have_on_its_api(api, metric, today):
    old = {"run": "PPO", "config": {}, "stop": {metric: 1}}
    conversion = compat.convert_config(old, api=api, strict=False)
    assert conversion.stop == ({today: 1} if today else {})
    assert bool(conversion.blockers) == (today is None)


def test_a_value_that_the_conversion_needs_blocks(tmp_path, capsys):
    script = write(tmp_path, PPO + "PPO({'lr': 0.1,\n'observation_filter': choose()})")
    status, report = convert(capsys, script, "--from-ray", "2.2")
    blocking = [(it["key"], it["line"]) for it in report["experiments"][0]["keys"] if it["blocks"]]
    assert (status, blocking) == (1, [("observation_filter", 3)])


def test_callbacks_for_the_old_api_keep_it(tmp_path, capsys):
    code = """
from ray.rllib.algorithms.callbacks import DefaultCallbacks
class Hooks(DefaultCallbacks):
    def on_episode_end(self, *, episode, **kwargs):
        episode.custom_metrics["a"] = 1
PPOConfig().callbacks(Hooks).build()
"""
    status, report = convert(capsys, write(tmp_path, PPO + code), "-o", "new.py")
    assert (status, report["experiments"][0]["api"]) == (0, "old")
    assert runpy.run_path("new.py")["config"].callbacks_class.__name__ == "Hooks"


def test_each_experiment_is_converted_and_what_is_unread_is_said(tmp_path):
    code = """
        from ray import tune
        common = {"env": "CartPole-v1", **load()}
        tune.run_experiments({
            "a": {"run": "PPO", "config": dict(common, lr=0.1)},
            "b": {"run": "DQN", "env": "Acrobot-v1", "config": common},
        })
    """
    a, b = read_script(write(tmp_path, code))
    assert (a.name, a.algorithm, a.config) == ("a", "PPO", {"env": "CartPole-v1", "lr": 0.1})
    assert (b.name, b.algorithm, b.config) == ("b", "DQN", {"env": "Acrobot-v1"})
    assert any("`load()` (line 2)" in line for line in a.assumed)


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("print(1)", "to show an RLlib config"),
        ("\ndef (", "line 1"),
        (PPO + "PPO(load())", "line 2"),
    ],
)
def test_a_script_with_no_config_to_read(code, cause, tmp_path, capsys):
    status, report = convert(capsys, write(tmp_path, code))
    assert status == 2 and cause in report["error"]
