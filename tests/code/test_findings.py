"""Each script marks the lines that break with `#!` and the names. Nothing else may be an error."""

import re

import pytest

from compat.code.target import find_target
from compat.releases.measured import listed
from compat.releases.names import surveyed
from tests.code.helpers import findings, write

PPO = "from ray.rllib.algorithms.ppo import PPO, PPOConfig\n"
SCRIPTS = {
    "imports": """
import ray.rllib.agents.dqn as dqn  #! ray.rllib.agents.dqn
from ray.rllib.agents.ppo import (  #! ray.rllib.agents.ppo
    PPOTrainer as Trainer,  #! PPOTrainer
    PPOTorchPolicy,
)
from ray.rllib.algorithms import a2c, ppo  #! a2c
from ray.tune.suggest.hyperopt import HyperOptSearch  #! ray.tune.suggest.hyperopt
from ray.rllib.evaluation import RolloutWorker, Episode  #! Episode
from ray.rllib.evaluation.worker_set import WorkerSet  #! WorkerSet
from ray import tune as t
import ray, ray.data, ray.util.queue
dqn.DQNTrainer  #! DQNTrainer
t.function(len)  #! function
ray.rllib.agents.sac.SACTrainer  #! agents SACTrainer
""",
    "guards": """
import ray
from typing import TYPE_CHECKING
from packaging import version
try:
    from ray.rllib.agents.ppo import PPOTrainer as PPO
except ImportError:
    from ray.rllib.algorithms.ppo import PPO
try:
    from ray.rllib.algorithms.ppo import PPOConfig
except ImportError:
    from ray.rllib.agents.ppo import PPOConfig
try:
    import gymnasium as gym
except ModuleNotFoundError:
    import gym
try:
    from ray.rllib.agents.trainer import Trainer  #! ray.rllib.agents.trainer Trainer
except ImportError:
    raise SystemExit("install Ray")
if TYPE_CHECKING:
    from ray.rllib.evaluation import Episode
config = PPOConfig()
if version.parse(ray.__version__) < version.parse("2.20"):
    config.rollouts(num_rollout_workers=1)
else:
    config.training(sgd_minibatch_size=1)  #! sgd_minibatch_size
major, minor = map(int, ray.__version__.split(".")[:2])
if (major, minor) < (2, 10) or ray.__version__.startswith("1."):
    config.rollouts()
if hasattr(config, "env_runners"):
    config.env_runners(num_env_runners=1)
else:
    config.rollouts(num_rollout_workers=1)
try:
    config.training(sgd_minibatch_size=1)
except TypeError:
    config.training(minibatch_size=1)
try:
    config.rollouts()  #! rollouts
except Exception as error:
    print(error)
""",
    "configs across statements and functions": PPO
    + """
SAMPLING = dict(num_envs_per_worker=4)  #! num_envs_per_worker
def base():
    return PPOConfig().environment("CartPole-v1")
def tuned(config, **training):
    return config.training(**training)
class Runner:
    def __init__(self):
        self.config = tuned(base(), lr=1e-3, sgd_minibatch_size=8)  #! sgd_minibatch_size
    def go(self):
        (self.config
            .env_runners(**SAMPLING)
            .exploration(explore=False))  #! exploration
        self.config.num_rollout_workers = 2  #! num_rollout_workers
        self.config["horizon"] = 5  #! horizon
        self.config.my_own = 1
        self.algo = self.config.build()
    def act(self, obs):
        return self.algo.compute_single_action(obs)  #! compute_single_action
def never_called(cfg):
    return cfg.rollouts(num_rollout_workers=1)  #! rollouts num_rollout_workers
""",
    "dicts": """
from ray import tune
base = {"env": "Pendulum-v0", "num_workers": 2, "lambda": 0.9, "num_gpus": 0}  #! Pendulum-v0
extra = {"num_sgd_iter": 3, "horizon": None}  #! num_sgd_iter
config = {**base, "model": {"use_attention": True}}  #! model use_attention
config.update(extra, observation_filter="MeanStdFilter")  #! observation_filter
for key, value in {"sample_batch_size": 5}.items():  #! sample_batch_size
    config[key] = value
config["multiagent"] = {"policies": {"a"}, "policy_mapping_fn": lambda i: "a"}  #! policy_mapping_fn
config["evaluation_config"] = {"num_envs_per_worker": 1}  #! num_envs_per_worker
config["env_config"] = {"horizon": 5, "num_sgd_iter": 1}
config |= {"framework": "tf", "gamme": 0.9}  #! framework gamme
tune.run("PPO", config=config, loggers=[])  #! loggers
tune.run_experiments({"a": {"run": "A3C", "upload_dir": "a"}})  #! A3C upload_dir
""",
    "results": PPO
    + """
from ray import tune
from ray.tune.schedulers import PopulationBasedTraining
def show(outcome):
    print(f"{outcome['episode_len_mean']:.1f}", outcome["training_iteration"])  #! episode_len_mean
algo = PPO(config={})
history = [algo.train() for _ in range(3)]
show(history[-1])
r = algo.train()
r["sampler_results"]["episode_reward_max"]  #! sampler_results episode_reward_max
r["env_runners"]["episode_return_mean"], r["config"]["info"]
r["info"]["learner"]  #! info
algo.evaluate().get("episode_reward_mean")  #! episode_reward_mean
r.get("episode_reward_mean", r.get("env_runners", {}).get("episode_return_mean"))
r["episode_len_mean"] if "episode_len_mean" in r else r["env_runners"]["episode_len_mean"]
PopulationBasedTraining(
    time_attr="timesteps_total",  #! timesteps_total
    hyperparam_mutations={"num_sgd_iter": [1, 2], "lr": [1, 2]},  #! num_sgd_iter
)
tune.run(PPO, stop=lambda _, result: result["episodes_total"] > 3)  #! episodes_total
""",
    "objects that come from out of sight": """
from ray.rllib.algorithms import ppo
from ray import tune
from elsewhere import load
class Player:
    def act(self, obs):
        self.trainer = self.make()
        result = self.trainer.step_once()
        result["episode_reward_mean"], result["info"]  #! episode_reward_mean
        return self.trainer.compute_single_action(obs)  #! compute_single_action
algo = load()
algo.compute_single_action(0)  #! compute_single_action
frame = tune.run("PPO").dataframe()
frame.episode_len_mean, frame.sort_values("episodes_total")  #! episode_len_mean episodes_total
ppo.PPOConfig()["num_workers"], ppo.PPOConfig().to_dict()["num_workers"]  #! num_workers
""",
    "the old API, asked for": PPO
    + """
config = PPOConfig().training(model={"custom_model": "mine"}).resources(num_gpus=1)
config.api_stack(enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False)
config.multi_agent(policy_mapping_fn=lambda agent, episode: 0)  #! policy_mapping_fn
algo = config.build()
algo.compute_single_action(0), algo.get_policy(), algo.save("relative")
result = algo.train()
result["timesteps_total"], result["env_runners"]["episode_reward_mean"]
result["episode_reward_mean"]  #! episode_reward_mean
algo.workers.foreach_worker(len)  #! workers foreach_worker
""",
    "things that only look alike": PPO
    + """
import json, stable_baselines3
from ray import tune
class Planner:
    def rollouts(self, num_rollout_workers): ...
    def compute_single_action(self, obs): ...
    def train(self):
        return {"episode_reward_mean": 1}
agent = Planner()
agent.rollouts(num_rollout_workers=2), agent.compute_single_action(0)
agent.train()["episode_reward_mean"]
def play(agent):
    agent.compute_single_action(0)
other = stable_baselines3.PPO("MlpPolicy", "x")
other.get_policy(), json.loads("{}")["timesteps_total"]
mine = {"num_sgd_iter": 3, "sgd_minibatch_size": 4, "horizon": 9}
PPOConfig().training(num_epochs=mine["num_sgd_iter"])
def objective(config):
    tune.report({"episode_reward_mean": config["num_sgd_iter"]})
tune.run(objective, config=mine, stop={"episode_reward_mean": 1})
text = "ray.rllib.agents rollouts"  # .rollouts(num_rollout_workers=1)
PPOConfig().rollouts()  # rllib-compat: ignore
PPOConfig().rollouts(explore="# rllib-compat: ignore")  #! rollouts
""",
    "callbacks": """
from ray.rllib.algorithms.callbacks import DefaultCallbacks as Base
class Mine(Base):
    def on_episode_step(self, *, episode, base_env=None, **kwargs):  #! base_env
        self.note(episode), base_env.get_sub_environments()
    def note(self, ep):
        ep.user_data["a"] = ep.last_observation_for()  #! user_data last_observation_for
    def on_episode_end(self, *, episode, env_runner, worker=None, **kwargs):
        episode.get_return(), episode.custom_data
    def on_train_result(self, *, trainer, result, **kwargs): ...  #! trainer
    def on_postprocess_trajectory(self, **kwargs): ...  #! on_postprocess_trajectory
    def on_sample_end(self, *, samples): ...  #! on_sample_end
class Other:
    def on_episode_end(self, worker, episode):
        episode.user_data
""",
    "envs": """
import gym  #! gym
class Old(gym.Env):
    def reset(self):  #! reset
        return 0
    def step(self, action):  #! step
        return 0, 0, False, {}
class NoEnv:
    def step(self):
        return 1, 2, 3, 4
env = gym.make("CartPole-v1")
env.seed(0)  #! seed
obs, reward, done, info = env.step(0)  #! step
a, b, c, d = NoEnv().step()
""",
    "Tune and AIR": PPO
    + """
import os, ray
from ray import air, train, tune
ray.init(local_mode=False, webui_host="x")  #! webui_host
def trainable(config):
    algo = PPO(config=config)
    train.report(algo.train())  #! report
    tune.report(score=1)  #! report
    os.path.dirname(algo.save())  #! save
settings = train.RunConfig(stop={"training_iteration": 1})  #! RunConfig
tune.Tuner(trainable, param_space={"num_sgd_iter": 1}, run_config=settings)  #! num_sgd_iter
air.RunConfig(local_dir="/a"), tune.SyncConfig(upload_dir="s3://a")  #! local_dir upload_dir
tune.RunConfig(storage_path="./results")  #! storage_path
train.RunConfig(name="for Ray Train itself")
PPO(env="CartPole-v1")  #! PPO
""",
    "names from a star import": """
from ray.rllib.agents.ppo import *  #! ray.rllib.agents.ppo
from ray.tune import *
PPOTrainer(DEFAULT_CONFIG.copy())  #! PPOTrainer DEFAULT_CONFIG
run("PPO", config={"lr": grid_search([1])}), function(len)  #! function
""",
    "what only looks like a guard": PPO
    + """
import contextlib, sys
result = PPO(config={}).train()
try:
    score = result["episode_reward_mean"]  #! episode_reward_mean
except KeyError:
    score = float("nan")
try:
    score = result["episode_reward_mean"]
except KeyError:
    score = result["env_runners"]["episode_return_mean"]
try:
    config = PPOConfig().rollouts()  #! rollouts
except Exception:
    config = None
with contextlib.suppress(KeyboardInterrupt):
    PPOConfig().rollouts()  #! rollouts
if hasattr(sys, "ps1") or array1:
    PPOConfig().rollouts()  #! rollouts
if hasattr(unknown, "workers"):
    PPO(config={}).workers
""",
    "results by other ways": PPO
    + """
from ray import tune
def iterations(algo):
    yield algo.train()
for out in iterations(PPO(config={})):
    "%(episode_len_mean)s" % out  #! episode_len_mean
    "{0[episodes_total]}".format(out)  #! episodes_total
    del out["hist_stats"]  #! hist_stats
    out.get("episode_reward_max"), out["env_runners"]["num_episodes"]  #! episode_reward_max
def objective(config):
    out = PPO(config={}).train()
    tune.report({"episode_reward_mean": out["episode_reward_mean"]})  #! episode_reward_mean
class Own(tune.Trainable):
    def step(self):
        return {"episode_reward_min": 1}
tune.run(objective, metric="episode_reward_mean"), tune.run(Own, stop={"episode_reward_min": 1})
""",
    "config classes and dataclasses": PPO
    + """
from dataclasses import asdict, dataclass
from ray.rllib.algorithms.algorithm import Algorithm, AlgorithmConfig
class Mine(PPOConfig):
    def __init__(self):
        super().__init__()
        self.num_rollout_workers, self.mine = 1, 2  #! num_rollout_workers
class OwnConfig(AlgorithmConfig):
    def __init__(self):
        self.num_sgd_iter = 3
class Own(Algorithm):
    def training_step(self):
        return self.config["num_sgd_iter"], self.config.num_sgd_iter
@dataclass
class Options:
    sgd_minibatch_size: int = 3  #! sgd_minibatch_size
PPOConfig().training(**asdict(Options()))
PPO(Mine()).get_config().num_envs_per_worker  #! num_envs_per_worker
""",
    "folders": PPO
    + """
import os
from ray import tune
tune.RunConfig(storage_path="~/results"), tune.RunConfig(storage_path=f"{home}/results")
tune.RunConfig(storage_path=f"s3://{bucket}")
tune.RunConfig(storage_path=os.path.join("results", name))  #! storage_path
algo = PPO.from_checkpoint("results/a")  #! from_checkpoint
algo.restore(f"results/{name}"), algo.save_to_path("/results")  #! restore
saved = algo.save()
print("Saved in " + saved)  #! saved
tune.Tuner.restore("/results")  #! restore
tune.Tuner.restore("/results", "PPO")
""",
    "envs whose convention shows only in their values": """
import compat, gymnasium, numpy as np
from ray import rllib
class Half(gymnasium.Env):
    def observe(self):
        return np.zeros(2)
    def reset(self, *, seed=None, options=None):  #! reset
        return self.observe()
    def step(self, action):  #! step
        outcome = self.observe(), 0, False, {}
        return outcome
class Whole(Half):
    def reset(self, **kwargs):
        pair = self.observe(), {}
        return pair
class Many(rllib.MultiAgentEnv):
    def reset(self, *, seed=None, options=None):  #! reset
        return {"a": 0, "b": 0}
compat.load_policy("agent")
""",
    "newer syntax": PPO
    + """
type Results = list[dict]
def first[T](items: list[T]) -> T: ...
result = PPO(config={}).train()
print(f"é {result["episode_reward_mean"]}")  #! episode_reward_mean
""",
}


def marked(code):
    lines = enumerate(code.splitlines(), start=1)
    return {(at, name) for at, line in lines for name in line.partition("#!")[2].split()}


@pytest.mark.parametrize("title", SCRIPTS)
def test_the_errors_are_those_that_are_marked(title, tmp_path):
    file = write(tmp_path, SCRIPTS[title])
    code, found = file.read_text(), [it for it in findings(file) if it.breaks]
    assert {(it.line, it.name) for it in found} == marked(code)
    for it in found:
        there = code.splitlines()[it.line - 1][it.column - 1 :]
        assert re.match(rf"""(['"]([%({{0[]*)|\w+\.)?{re.escape(it.name)}""", there), it


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("1.13", {("ray.rllib.algorithms.ppo", None)}),
        ("2.9", {("env_runners", None)}),
        ("2.38", {("sgd_minibatch_size", "2.38"), ("episode_reward_mean", "2.23")}),
    ],
)
def test_each_target_has_its_own_findings(target, expected, tmp_path):
    code = PPO + (
        "config = PPOConfig().rollouts(num_rollout_workers=0).training(sgd_minibatch_size=1)\n"
        "config.build().train()['episode_reward_mean']\n"
        + "config.env_runners()\n"
        * (target != "1.13")
    )
    found = findings(write(tmp_path, code), target=target)
    assert {(it.name, it.since) for it in found if it.breaks and it.name[0] != "P"} == expected


@pytest.mark.parametrize(
    ("more", "errors"), [("", 1), (".env_runners(env_to_module_connector=make)", 0)]
)
def test_a_config_with_new_connectors_is_not_held_to_the_old_api(more, errors, tmp_path):
    code = f"{PPO}PPOConfig(){more}.multi_agent(policy_mapping_fn=lambda agent, episode: 'a')"
    assert sum(it.breaks for it in findings(write(tmp_path, code), target="2.34")) == errors


def test_a_config_is_followed_into_another_file(tmp_path):
    settings = write(tmp_path, 'CONFIG = {"gamma": 0.9,\n "num_sgd_iter": 2}', "settings.py")
    script = write(tmp_path, PPO + "from settings import CONFIG\nPPO(config=CONFIG)")
    assert [it.place for it in findings(settings, script)] == [(settings, 2, 2, "num_sgd_iter")]


@pytest.mark.parametrize(("new_api", "errors"), [(True, 2), (False, 0)])
def test_callbacks_are_for_the_api_of_the_script_that_imports_them(new_api, errors, tmp_path):
    hooks = """
        from ray.rllib.algorithms.callbacks import DefaultCallbacks
        class Hooks(DefaultCallbacks):
            def on_episode_end(self, *, worker, episode, **kwargs):
                episode.custom_metrics["a"] = 1
    """
    script = f"import hooks\nPPOConfig().api_stack({new_api}, {new_api}).callbacks(hooks.Hooks)"
    assert (
        len(findings(write(tmp_path, hooks, "hooks.py"), write(tmp_path, PPO + script))) == errors
    )


def test_the_table_covers_every_listed_release():
    assert surveyed() == listed()
    assert find_target("2.9.0").ray == "2.9.3"
