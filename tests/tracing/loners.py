"""Users' scripts that each need an algorithm of their own: `python loners.py KIND FOLDER`."""

import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn

from rllib_compat_guest import save_restore
from rllib_compat_guest.custom import GatedModel
from rllib_compat_guest.custom_torch import masked_model
from rllib_compat_guest.environments import Shelves, Thermostat, Valves
from rllib_compat_guest.releases import algorithm_class, since
from rllib_compat_guest.runtime import private_ray

#: Each kind, and the release that it is tried in.
KINDS = {
    "masked_dqn": "1.13",
    "central_critic": "2.4",
    "hybrid_module": "2.7",
    "filtered_sac": "2.9",
    "own_connector": "2.61",
}


def masked_dqn():
    from ray.rllib.agents.dqn.dqn_torch_model import DQNTorchModel

    class Masked(DQNTorchModel):
        def __init__(self, *arguments, **keywords):
            DQNTorchModel.__init__(self, *arguments, **keywords)
            self.layer = nn.Linear(4, 4)

        forward = masked_model().forward

        def actor(self, prices):
            return self.layer(prices)

    config = {"env": Shelves, "hiddens": [], "dueling": False, "model": {"custom_model": Masked}}
    return algorithm_class("DQN"), config


def central_critic():
    """A policy class and an algorithm class of the user's own, as in Ray's example."""
    from ray.rllib.algorithms.ppo import PPO, PPOTorchPolicy

    class Central(GatedModel):
        def __init__(self, *arguments):
            GatedModel.__init__(self, *arguments)
            self.central = nn.Linear(4, 1)

    class CentralPolicy(PPOTorchPolicy):
        def postprocess_trajectory(self, batch, others=None, episode=None):
            both = torch.as_tensor(np.tile(batch["obs"], 2))
            batch["vf_preds"] = self.model.central(both).detach().numpy().ravel()
            return super().postprocess_trajectory(batch, others, episode)

    class CentralisedCritic(PPO):
        @classmethod
        def get_default_policy_class(cls, config):
            return CentralPolicy

    return CentralisedCritic, {"env": Thermostat, "model": {"custom_model": Central}}


def hybrid_module():
    from ray.rllib.algorithms.ppo.torch.ppo_torch_rl_module import PPOTorchRLModule
    from ray.rllib.core.rl_module.rl_module import SingleAgentRLModuleSpec

    class Sharpened(PPOTorchRLModule):
        def _forward_inference(self, batch):
            outputs = super()._forward_inference(batch)
            outputs["action_dist_inputs"] = 50 * outputs["action_dist_inputs"].sin()
            return outputs

    Sharpened.__qualname__ = "Sharpened"  # as at the top of a script
    return algorithm_class("PPO"), {
        "env": Thermostat,
        "rl_module_spec": SingleAgentRLModuleSpec(module_class=Sharpened),
    }


def filtered_sac():
    actor = {"custom_model": GatedModel}
    config = {"env": Valves, "policy_model_config": actor, "observation_filter": "MeanStdFilter"}
    return algorithm_class("SAC"), {**config, "min_time_s_per_iteration": 0}


def own_connector():
    import gymnasium
    from ray.rllib.connectors.env_to_module import MeanStdFilter
    from ray.rllib.connectors.env_to_module.observation_preprocessor import (
        SingleAgentObservationPreprocessor,
    )

    class Gap(SingleAgentObservationPreprocessor):
        def recompute_output_observation_space(self, observations, actions):
            return gymnasium.spaces.Box(-9, 9, (3,), np.float32)

        def preprocess(self, observation, episode):
            return np.append(observation, observation[1] - observation[0])

    return algorithm_class("PPO"), {
        "env": Thermostat,
        "_env_to_module_connector": lambda *arguments, **keywords: [Gap(), MeanStdFilter()],
        "train_batch_size": 128,
        "num_epochs": 1,
    }


def main(kind, folder):
    cls, config = globals()[kind]()
    config.update({"num_env_runners" if since("2.21") else "num_workers": 0, "framework": "torch"})
    with private_ray():
        algorithm = cls(config=config)
        if kind in ("filtered_sac", "own_connector"):  # for the filter's statistics
            algorithm.train()
        (folder / "saved").mkdir(parents=True)
        result = algorithm.save(str(folder / "saved"))
        saved = Path(result) if isinstance(result, str) else folder / "saved"
        save_restore.as_people_keep_it(algorithm, saved, folder / "checkpoint")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
