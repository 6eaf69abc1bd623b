"""Runs inside a stack, as `python -m benchmarks.learning.trainer FOLDER RUN...`, on plain Ray.

A run is named ARM/TASK/SEED. Its result is the return of each training episode, which the env
notes itself, so that no release's way of averaging comes into it.
"""

from __future__ import annotations

import json
import random
import shutil
import sys
import time
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from ray.rllib.algorithms.algorithm import Algorithm
from ray.tune.registry import get_trainable_cls, register_env

from benchmarks.learning import docking  # noqa: F401  It registers its env.
from benchmarks.learning.logged_env import Logged
from benchmarks.learning.tasks import TASKS, Task
from rllib_compat_guest.runtime import private_ray

_WARM_UP = "num_steps_sampled_before_learning_starts"


def train(algorithm: Any, until: int) -> None:
    while Logged.steps < until:
        algorithm.train()


def stop(algorithm: Any) -> None:
    algorithm.stop()
    shutil.rmtree(algorithm.logdir, ignore_errors=True)


def from_the_start(task: Task, saved: Path) -> None:
    """Train for both halves without a break, and save at the start and half-way."""
    config = {"env": "logged", "framework": "torch", "num_workers": 0, **task.config}
    algorithm = get_trainable_cls(task.algorithm)(config={**config, "disable_env_checking": True})
    Logged.count_from(0)
    algorithm.save(str(saved / "afresh"))
    train(algorithm, task.steps)
    algorithm.save(str(saved / "migrated"))
    train(algorithm, 2 * task.steps)
    stop(algorithm)


def from_checkpoint(task: Task, checkpoint: Path, *, warms_up: bool = False) -> None:
    """With `warms_up`, an empty replay buffer is filled before any update, as after migration."""
    algorithm = Algorithm.from_checkpoint(str(checkpoint))
    if warms_up and _WARM_UP in task.config:
        vars(algorithm.config)[_WARM_UP] += task.steps
    Logged.count_from(task.steps)
    train(algorithm, 2 * task.steps)
    stop(algorithm)


def run(folder: Path, name: str) -> None:
    arm, title, seed = name.split("/")
    task, start = TASKS[title], time.process_time()
    register_env("logged", lambda _: Logged(gymnasium.make(task.env)))
    for seeder in (random.seed, np.random.seed, torch.manual_seed):
        seeder(int(seed))
    if arm == "old":
        from_the_start(task, folder / "saved" / title / seed)
    elif arm == "restored":
        from_checkpoint(task, folder / "saved" / title / seed / "migrated", warms_up=True)
    else:
        from_checkpoint(task, folder / "migrated" / title / seed / arm)
    result = folder / "returns" / f"{name}.json"
    result.parent.mkdir(parents=True, exist_ok=True)
    result.with_suffix(".partial").write_text(json.dumps(Logged.episodes))
    result.with_suffix(".partial").rename(result)
    print(f"{name}: {time.process_time() - start:.0f} s of CPU time", file=sys.stderr, flush=True)


if __name__ == "__main__":
    with private_ray():
        for each in sys.argv[2:]:
            run(Path(sys.argv[1]), each)
