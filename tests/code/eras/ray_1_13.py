"""Imported names, a config that a function builds, and argparse."""

import argparse
import copy

from ray.rllib.agents.dqn import DEFAULT_CONFIG, DQNTrainer
from ray.tune.logger import pretty_print

parser = argparse.ArgumentParser()
parser.add_argument("--warm-up", type=int, default=200)
args = parser.parse_args([])


def make_config(**overrides):
    config = copy.deepcopy(DEFAULT_CONFIG)
    config.update({"env": "CartPole-v1", "framework": "torch", "min_iter_time_s": 0})
    config.update(overrides)
    return config


agent = DQNTrainer(make_config(learning_starts=args.warm_up, timesteps_per_iteration=200))
for _ in range(2):
    result = agent.train()
pretty_print(result)
print(f"return {result['episode_reward_mean']:.1f}")
print("steps", result.get("timesteps_total"))
agent.save("checkpoints")
