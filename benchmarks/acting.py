"""`load_policy` against Ray and torch on the same weights: `python -m benchmarks.acting`.

Both sides get the same number of threads, and must give the same actions before they are timed.
"""

from __future__ import annotations

import argparse
import logging
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

import compat
from benchmarks.reading import MB, Row, report, run, unpack

COLD_GOAL, MEMORY_GOAL, PIPELINE_GOAL, MODULE_GOAL, BATCH_GOAL = 7, 120 * MB, 15, 2, 1
SCENARIO = "ppo-pendulum-filter"
MODULE = "learner_group/learner/rl_module/default_policy"

OUR_FIRST_ACTION = """
import logging, sys, compat
logging.disable()
compat.load_policy(sys.argv[1]).act([0.6, 0.8, 1.0])
"""
RAYS_FIRST_ACTION = """
import logging, sys, torch
logging.disable()
from ray.rllib.core.rl_module.rl_module import RLModule
RLModule.from_checkpoint(sys.argv[1]).forward_inference({"obs": torch.tensor([[0.6, 0.8, 1.0]])})
"""
#: The observation space, the model config, and the number of rows.
BATCHES = {
    "a 256x256 MLP": (spaces.Box(-1, 1, (64,)), {"fcnet_hiddens": [256, 256]}, 4096),
    "the default Atari network": (spaces.Box(-1, 1, (84, 84, 4)), {}, 64),
}


def faster(what: str, ours: float, theirs: float, baseline: str, goal: float) -> Row:
    ratio = theirs / ours
    figures = duration(ours), f"{duration(theirs)}, {baseline}"
    return Row(what, *figures, ratio, f"at least {goal}", ratio >= goal)


def duration(seconds: float) -> str:
    if seconds < 0.002:
        return f"{seconds * 1e6:,.0f} µs"
    return f"{seconds * 1e3:.1f} ms" if seconds < 0.2 else f"{seconds:.2f} s"


def medians(sides: list[Callable[[], object]], calls: int, rounds: int = 15) -> list[float]:
    """Each side's seconds a call. They take turns, so that a change of load hits all alike.

    On one thread that is CPU time, which leaves out the waits on a busy machine.
    """
    clock = time.process_time if os.environ["OMP_NUM_THREADS"] == "1" else time.perf_counter
    times: list[list[float]] = [[] for _ in sides]
    for _ in range(rounds + 1):
        for side, own in zip(sides, times, strict=True):
            start = clock()
            for _ in range(calls):
                side()
            own.append((clock() - start) / calls)
    return [statistics.median(own[1:]) for own in times]


def cold_start(checkpoint: Path, scratch: Path, repeats: int) -> Iterator[Row]:
    """It comes before this process imports torch, whose memory would count as its children's."""
    commands = (
        [sys.executable, "-c", OUR_FIRST_ACTION, str(checkpoint)],
        [sys.executable, "-c", RAYS_FIRST_ACTION, str(checkpoint / MODULE)],
    )
    rounds = [[run(it, scratch) for it in commands] for _ in range(repeats + 1)]
    sides = list(zip(*rounds[1:], strict=True))
    ours, rays = (statistics.median(it.seconds for it in side) for side in sides)
    baseline = "`RLModule.from_checkpoint` and one pass"
    yield faster("a cold process to its first action", ours, rays, baseline, COLD_GOAL)
    ours, rays = (max(it.peak_bytes for it in side) for side in sides)
    sizes, goal = (f"{ours / MB:.0f} MB", f"{rays / MB:.0f} MB"), f"under {MEMORY_GOAL // MB} MB"
    yield Row("its peak memory", *sizes, rays / ours, goal, ours < MEMORY_GOAL)


def one_action(checkpoint: Path) -> Iterator[Row]:
    import torch
    from ray.rllib.algorithms.ppo import PPOConfig
    from ray.rllib.connectors.env_to_module import MeanStdFilter
    from ray.rllib.core.rl_module.rl_module import RLModule, RLModuleSpec
    from ray.rllib.env import INPUT_ENV_SINGLE_SPACES
    from ray.rllib.env.single_agent_episode import SingleAgentEpisode

    policy, saved = compat.load_policy(checkpoint), RLModule.from_checkpoint(checkpoint / MODULE)
    # Ray at its fastest: a learner's module would also run its critic, and switch modes each call.
    spec = RLModuleSpec.from_module(saved)
    spec.inference_only = True
    module = spec.build().eval()
    module.set_state(saved.get_state(inference_only=True))
    both = {INPUT_ENV_SINGLE_SPACES: (policy.observation_space, policy.action_space)}
    frozen = MeanStdFilter(update_stats=False)
    config = PPOConfig().env_runners(env_to_module_connector=lambda env, spaces, device: frozen)
    before = config.build_env_to_module_connector(spaces=both)
    after = config.build_module_to_env_connector(spaces=both)
    frozen.restore_from_path(checkpoint / "env_runner/env_to_module_connector/MeanStdFilter")
    observation = np.array([0.6, 0.8, 1.0], np.float32)

    def through_connectors() -> Any:
        episode = SingleAgentEpisode(observations=[observation], len_lookback_buffer=0)
        context = {"rl_module": module, "episodes": [episode], "explore": False, "shared_data": {}}
        batch = module.forward_inference(before(batch={}, **context))
        return after(batch=batch, **context)["actions_for_env"][0]

    def bare_module() -> Any:
        outputs = module.forward_inference({"obs": torch.from_numpy(observation[None])})
        return outputs["action_dist_inputs"].numpy()

    with torch.no_grad():
        np.testing.assert_allclose(policy.act(observation), through_connectors(), atol=1e-5)
        sides = [lambda: policy.act(observation), through_connectors, bare_module]
        ours, pipeline, bare = medians(sides, calls=300)
    what = "one action, a small MLP with a filter"
    yield faster(what, ours, pipeline, "Ray's connectors and module", PIPELINE_GOAL)
    yield faster("the same", ours, bare, "the bare module", MODULE_GOAL)


def batch(name: str, folder: Path) -> Row:
    import torch
    from ray.rllib.algorithms.ppo.ppo_catalog import PPOCatalog
    from ray.rllib.algorithms.ppo.torch.default_ppo_torch_rl_module import DefaultPPOTorchRLModule

    space, model_config, rows = BATCHES[name]
    torch.manual_seed(0)
    module = DefaultPPOTorchRLModule(
        observation_space=space,
        action_space=spaces.Discrete(6),
        model_config=model_config,
        catalog_class=PPOCatalog,
        inference_only=True,
    ).eval()
    module.save_to_path(folder)
    policy = compat.load_policy(folder)
    observations = np.random.default_rng(0).uniform(-1, 1, (rows, *space.shape)).astype(np.float32)

    def with_torch() -> Any:
        outputs = module.forward_inference({"obs": torch.from_numpy(observations)})
        return outputs["action_dist_inputs"].argmax(1).numpy()

    with torch.no_grad():
        np.testing.assert_array_equal(policy.act_batch(observations), with_torch())
        ours, torchs = medians([lambda: policy.act_batch(observations), with_torch], calls=3)
    return faster(f"{rows:,} observations through {name}", ours, torchs, "torch", BATCH_GOAL)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5, help="cold starts of each side; 0 skips")
    parser.add_argument("--threads", type=int, default=1, help="for onnxruntime and torch alike")
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = str(options.threads)
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        checkpoint = unpack(SCENARIO, scratch / SCENARIO)
        rows = list(cold_start(checkpoint, scratch, options.repeats)) if options.repeats else []
        rows += one_action(checkpoint)
        rows += [batch(name, scratch / f"module-{index}") for index, name in enumerate(BATCHES)]
    return report(rows)


if __name__ == "__main__":
    sys.exit(main())
