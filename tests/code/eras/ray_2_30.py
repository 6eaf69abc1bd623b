"""The early new API, two agents, and Ray Train's configs given to Tune."""

import os

from ray import train, tune
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.marl_module import MultiAgentRLModuleSpec
from ray.rllib.core.rl_module.rl_module import SingleAgentRLModuleSpec
from ray.rllib.env.multi_agent_env import make_multi_agent

AGENTS = ["left", "right"]
tune.register_env("poles", lambda _: make_multi_agent("CartPole-v1")({"num_agents": 2}))

config = PPOConfig().environment("poles")
config.api_stack(enable_rl_module_and_learner=True, enable_env_runner_and_connector_v2=True)
config.env_runners(num_env_runners=0)
config.training(train_batch_size=400, mini_batch_size_per_learner=100, num_sgd_iter=3)
config.multi_agent(
    policies=set(AGENTS),
    policy_mapping_fn=lambda agent_id, episode, **kwargs: AGENTS[agent_id],
)
config.rl_module(
    model_config_dict={"fcnet_hiddens": [32]},
    rl_module_spec=MultiAgentRLModuleSpec(
        module_specs={name: SingleAgentRLModuleSpec() for name in AGENTS}
    ),
)
results = tune.Tuner(
    "PPO",
    param_space=config,
    run_config=train.RunConfig(
        stop={"training_iteration": 2},
        storage_path=os.path.abspath("results"),
        checkpoint_config=train.CheckpointConfig(checkpoint_at_end=True),
        verbose=0,
    ),
).fit()
print("return", results[0].metrics["env_runners"]["episode_return_mean"])
print("steps", results[0].metrics["num_env_steps_sampled_lifetime"])
