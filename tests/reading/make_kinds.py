"""Writes `kinds/ray-X.Y.Z.zip`: the kinds of checkpoint that no scenario leaves.

A lambda names its file, so copy this one to a temporary folder. Run it there with a stack's Python,
with the guest and msgpack-numpy on its path:

    python make_kinds.py OUTPUT_FOLDER

Beside the checkpoints goes `live.json`, with what the live algorithms held.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from rllib_compat_guest.digests import digest
from rllib_compat_guest.runtime import private_ray

SMALL = {"fcnet_hiddens": [4]}


def digests(weights):
    return {name: digest(array) for name, array in weights.items()}


def with_policies(root):
    from ray.rllib.algorithms.dqn import DQNConfig
    from ray.rllib.algorithms.ppo import PPOConfig
    from ray.rllib.utils import checkpoints

    def trained(observation_filter):
        config = PPOConfig().environment("CartPole-v1").framework("torch")
        config.rollouts(num_rollout_workers=0, observation_filter=observation_filter)
        config.training(model=SMALL, train_batch_size=32, sgd_minibatch_size=32, num_sgd_iter=1)
        algorithm = config.build()
        algorithm.train()
        return algorithm, {"default_policy": digests(algorithm.get_policy().get_weights())}

    ppo, held = trained("MeanStdFilter")
    ppo.get_policy().export_checkpoint(str(root / "policy"))
    live = {"policy": held}

    ppo, held = trained("NoFilter")  # Ray cannot write a filter as msgpack
    ppo.save(str(root / "source"))
    (root / "algorithm-msgpack").mkdir()
    checkpoints.convert_to_msgpack_checkpoint(str(root / "source"), str(root / "algorithm-msgpack"))
    ppo.get_policy().export_checkpoint(str(root / "policy-msgpack"), checkpoint_format="msgpack")
    shutil.rmtree(root / "source")
    live.update(dict.fromkeys(("policy-msgpack", "algorithm-msgpack"), held))

    config = DQNConfig().environment("CartPole-v1").framework("torch")
    config.training(model=SMALL, hiddens=[4], store_buffer_in_checkpoints=True)
    config.training(num_steps_sampled_before_learning_starts=1090)
    dqn = config.reporting(min_sample_timesteps_per_iteration=1100).build()
    dqn.train()
    dqn.save(str(root / "replay-buffer"))
    return {**live, "replay-buffer": {"default_policy": digests(dqn.get_policy().get_weights())}}


def with_modules(root):
    from ray.rllib.algorithms.ppo import PPOConfig
    from ray.rllib.connectors.env_to_module import MeanStdFilter
    from ray.rllib.examples.envs.classes.multi_agent import MultiAgentCartPole

    def built(config):
        config.env_runners(num_env_runners=0).rl_module(model_config=SMALL)
        config.training(train_batch_size_per_learner=32, minibatch_size=32, num_epochs=1)
        algorithm = config.build_algo()
        algorithm.train()
        modules = algorithm.learner_group._learner.module
        return algorithm, modules, {name: digests(it.get_state()) for name, it in modules.items()}

    ppo, modules, one = built(PPOConfig().environment("CartPole-v1"))
    ppo.save_to_path(root / "algorithm-msgpack", use_msgpack=True)
    modules["default_policy"].save_to_path(root / "module")
    modules["default_policy"].save_to_path(root / "module-msgpack", use_msgpack=True)

    config = PPOConfig().environment(MultiAgentCartPole, env_config={"num_agents": 2})
    config.multi_agent(policies={"p0", "p1"}, policy_mapping_fn=lambda agent, *_, **__: f"p{agent}")
    config.env_runners(env_to_module_connector=lambda *_: MeanStdFilter(multi_agent=True))
    ppo, modules, two = built(config)
    ppo.save_to_path(root / "agent-filters")
    modules.save_to_path(root / "modules")
    live = dict.fromkeys(("algorithm-msgpack", "module", "module-msgpack"), one)
    return {**live, "agent-filters": two, "modules": two}


def main(output):
    with private_ray(), tempfile.TemporaryDirectory() as folder:
        import ray

        root = Path(folder)
        write = with_modules if int(ray.__version__.split(".")[1]) >= 40 else with_policies
        (root / "live.json").write_text(json.dumps(write(root)))
        shutil.make_archive(str(Path(output, f"ray-{ray.__version__}")), "zip", root)


if __name__ == "__main__":
    main(sys.argv[1])
