"""What is trained, in the spelling of the old release."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

OLD_RAY = "2.9.3"
SEEDS = (1, 2, 3, 4, 5, 6)


@dataclass(frozen=True)
class Task:
    algorithm: str
    env: str
    #: The env steps before the stop, and after it.
    steps: int
    config: dict[str, Any]


_NETWORK = {"fcnet_hiddens": [64, 64], "fcnet_activation": "relu"}
_OFF_POLICY = {
    "min_sample_timesteps_per_iteration": 400,
    "min_time_s_per_iteration": 0,
}
TASKS = {
    "PPO": Task(
        "PPO",
        "CartPole-v0",
        5000,
        {
            "model": {"fcnet_hiddens": [32, 32]},
            "num_envs_per_worker": 4,
            "train_batch_size": 1000,
            "sgd_minibatch_size": 125,
            "num_sgd_iter": 5,
            "lr": 0.001,
        },
    ),
    "DQN": Task(
        "DQN",
        "CartPole-v0",
        4800,
        {
            **_OFF_POLICY,
            "model": _NETWORK,
            "hiddens": [32],
            "n_step": 3,
            "lr": 0.001,
            "train_batch_size": 32,
            "rollout_fragment_length": 8,
            "target_network_update_freq": 200,
            "num_steps_sampled_before_learning_starts": 400,
            "exploration_config": {"epsilon_timesteps": 4000, "final_epsilon": 0.02},
        },
    ),
    "SAC": Task(
        "SAC",
        "Docking-v0",
        2000,
        {
            **_OFF_POLICY,
            "policy_model_config": _NETWORK,
            "q_model_config": _NETWORK,
            "optimization": {
                f"{part}_learning_rate": 0.003 for part in ("actor", "critic", "entropy")
            },
            "gamma": 0.9,
            "initial_alpha": 0.2,
            "tau": 0.01,
            "train_batch_size": 64,
            "rollout_fragment_length": 4,
            "num_steps_sampled_before_learning_starts": 100,
        },
    ),
}
