"""The project's training script, as it was written for Ray 2.9."""

import os

import ray
from ray import air, tune
from ray.rllib.algorithms.ppo import PPO, PPOConfig
from ray.rllib.models import ModelCatalog

from examples.upgrade.ferries import Ferries
from examples.upgrade.old_model import MaskedModel

tune.register_env("ferries", Ferries)
ModelCatalog.register_custom_model("masked", MaskedModel)

config = (
    PPOConfig()
    .environment("ferries", env_config={"crossings": 10}, disable_env_checking=True)
    .rollouts(num_rollout_workers=0, num_envs_per_worker=8)
    .training(lr=0.01, gamma=0.5, train_batch_size=400, sgd_minibatch_size=100, num_sgd_iter=3)
    .training(model={"custom_model": "masked"})
    .debugging(seed=1)
)

if __name__ == "__main__":
    ray.init(num_cpus=1)
    run = air.RunConfig(
        name="ferries",
        storage_path=os.path.abspath("results"),
        stop={"timesteps_total": 1200},
        checkpoint_config=air.CheckpointConfig(checkpoint_frequency=1),
        verbose=0,
    )
    tune.Tuner(PPO, param_space=config.to_dict(), run_config=run).fit()
