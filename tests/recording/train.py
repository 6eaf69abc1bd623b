"""What a user might have run, in any release: `python train.py FOLDER FRAMEWORK`.

It saves a PPO agent whose network and env are in none of the scenarios.
"""

import os
import sys
from pathlib import Path

from rllib_compat_guest.runtime import private_ray


def train(folder, framework):
    import ray
    from packaging.version import Version

    version = Version(ray.__version__)
    if version >= Version("2.0"):
        from ray.rllib.algorithms.ppo import PPO
    else:
        from ray.rllib.agents.ppo import PPOTrainer as PPO
    network = {"fcnet_hiddens": [9, 7, 5], "fcnet_activation": "relu"}
    config = {"env": "Acrobot-v1", "framework": framework, "train_batch_size": 200, "lr": 0.01}
    config["num_env_runners" if version >= Version("2.21") else "num_workers"] = 0
    if version >= Version("2.40"):
        config.update(_model_config=network)
    else:
        config.update(model=network, observation_filter="MeanStdFilter")
    algorithm = PPO(config=config)
    algorithm.train()
    saved = folder / "run" / Path(algorithm.logdir).name / "saved"
    saved.mkdir(parents=True)
    algorithm.save(str(saved if version >= Version("2.0") else saved.parent))
    if version < Version("2.0"):
        for name in ("params.json", "params.pkl"):
            (saved.parent / name).write_bytes(Path(algorithm.logdir, name).read_bytes())


if __name__ == "__main__":
    with private_ray():
        train(Path(sys.argv[1]), sys.argv[2])
    os._exit(0)
