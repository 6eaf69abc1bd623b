"""Restore and train a checkpoint with Ray alone, and print what each holder of its state has."""

import importlib.util
import json
import sys

from rllib_compat_guest.runtime import private_ray


def held(runner):
    weights = runner.module.state_dict()["pi.net.mlp.0.weight"]
    (connector,) = [it for it in runner._env_to_module.connectors if hasattr(it, "_filters")]
    count = connector._filters[None].running_stats.n if connector._filters else 0
    return {"weights": float(weights.abs().sum()), "filter": int(count)}


assert importlib.util.find_spec("compat") is None
with private_ray():
    from ray.rllib.algorithms.algorithm import Algorithm

    algorithm = Algorithm.from_checkpoint(sys.argv[1])
    runners = algorithm.env_runner_group.foreach_env_runner(held)
    iteration = algorithm.train()["training_iteration"]
    print(json.dumps({"runners": runners, "iteration": iteration}))
