"""`tune.run` with a dict, a stop condition and a relative folder."""

from ray import tune

STOP = {"timesteps_total": 800, "episode_reward_mean": 450}

analysis = tune.run(
    "PPO",
    stop=STOP,
    local_dir="./results",
    verbose=0,
    config={
        "env": "CartPole-v1",
        "framework": "torch",
        "num_workers": 0,
        "num_envs_per_worker": 2,
        "sample_async": False,  # one thread is enough
        "train_batch_size": 400,
        "num_sgd_iter": 3,
        "metrics_smoothing_episodes": 20,
    },
)
last = analysis.get_best_trial("episode_reward_mean", "max").last_result
print("return", last["episode_reward_mean"])
print("steps", last["timesteps_total"])
