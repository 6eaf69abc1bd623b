"""A chain of config calls, a callback, and a Tuner with AIR's config."""

from ray import air, tune
from ray.rllib.algorithms.callbacks import DefaultCallbacks
from ray.rllib.algorithms.ppo import PPOConfig


class Score(DefaultCallbacks):
    def on_episode_start(self, *, worker, base_env, policies, episode, env_index, **kwargs):
        self.started = True

    def on_train_result(self, *, algorithm, result, **kwargs):
        result["score"] = result["episode_reward_mean"] / 5


config = (
    PPOConfig()
    .environment("CartPole-v1")
    .framework("torch")
    .rollouts(
        num_rollout_workers=0,  # sample in this process
        recreate_failed_workers=True,
        enable_connectors=True,
    )
    .training(train_batch_size=400, sgd_minibatch_size=100, num_sgd_iter=3)
    .callbacks(Score)
)
tuner = tune.Tuner(
    "PPO",
    param_space=config.to_dict(),
    run_config=air.RunConfig(stop={"timesteps_total": 800}, local_dir="results", verbose=0),
)
best = tuner.fit().get_best_result(metric="episode_reward_mean", mode="max")
print("return", best.metrics["score"] * 5)
print("steps", best.metrics["timesteps_total"])
