"""A Trainer, and a copy of its default config."""

import ray
import ray.rllib.agents.ppo as ppo

ray.init(ignore_reinit_error=True)
config = ppo.DEFAULT_CONFIG.copy()
config["num_workers"] = 0
config["sample_batch_size"] = 100  # steps in one piece
config["train_batch_size"] = 400
config["sgd_minibatch_size"] = 50
config["num_sgd_iter"] = 3
trainer = ppo.PPOTrainer(config=config, env="CartPole-v1")

for _ in range(2):
    result = trainer.train()
    print("return", result["episode_reward_mean"])
print("steps", result["timesteps_total"])
print("epochs", config["num_sgd_iter"])
