"""A training script for Ray 1.13."""

import argparse
import time

from ray.rllib.agents.ppo import DEFAULT_CONFIG, PPOTrainer

parser = argparse.ArgumentParser()
parser.add_argument("--batch", type=int, default=2000)
args = parser.parse_args()

config = DEFAULT_CONFIG.copy()
config["env"] = "CartPole-v1"
config["framework"] = "torch"
config["seed"] = int(time.time())
config["train_batch_size"] = args.batch
config["sgd_minibatch_size"] = args.batch // 10
config["model"] = {"fcnet_hiddens": [64, 64]}

trainer = PPOTrainer(config=config)
while trainer.train()["episode_reward_mean"] < 150:
    pass
