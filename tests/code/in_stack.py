"""Run in a stack: print what its Ray does about each change that `replacements.toml` dates."""

import inspect
import json
import os
import sys
import tempfile

from rllib_compat_guest.runtime import private_ray


def flat_keys(result, prefix=""):
    for key, value in result.items():
        yield prefix + str(key)
        if isinstance(value, dict) and key != "config":
            yield from flat_keys(value, f"{prefix}{key}/")


def raises(action):
    try:
        action()
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return False


def small(config):
    sampling = getattr(config, "env_runners", None) or config.rollouts
    sampling(**{"num_env_runners" if hasattr(config, "env_runners") else "num_rollout_workers": 0})
    return config.framework("torch").training(train_batch_size=256, num_sgd_iter=1)


def ask(question):
    from ray import air, tune
    from ray.rllib.algorithms.ppo import PPO, PPOConfig

    config = small(PPOConfig()).environment("CartPole-v1")
    if question == "results":
        return sorted(flat_keys(config.build().train()))
    if question == "save_returns_result":
        return not isinstance(config.build().save(tempfile.mkdtemp()), str)
    if question == "algorithm_needs_config":
        return raises(lambda: PPO(env="CartPole-v1").stop())
    if question == "is_multi_agent_property":
        return raises(lambda: config.is_multi_agent())
    if question == "restore_needs_trainable":
        return raises(lambda: inspect.signature(tune.Tuner.restore).bind("folder"))
    if question == "gymnasium":
        return sys.modules["ray.rllib.env.base_env"].gym.__name__ == "gymnasium"
    if question == "mapping_gets_episode":
        config.multi_agent(policy_mapping_fn=lambda agent_id: "default_policy")
        return raises(lambda: config.build().train())
    assert question == "absolute_storage_path"
    settings = air.RunConfig(storage_path="./results", verbose=0)
    return raises(lambda: tune.Tuner(lambda _: {"a": 1}, run_config=settings).fit())


if __name__ == "__main__":
    with private_ray():
        answer = ask(sys.argv[1])
    with open(sys.argv[2], "w") as file:
        json.dump(answer, file)
    sys.stdout.flush()
    os._exit(0)
