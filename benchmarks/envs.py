"""What the vector adapter costs at 4,096 envs, against the bare env in the same run.

The env is ElegantRL style. Its step runs a learned model of the dynamics (two hidden layers of 128)
and resets finished rows one by one. The bare env gets torch actions and returns torch tensors; the
adapter gets and returns NumPy arrays, and the step that a row spends on its reset is not counted.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import time
from collections.abc import Callable

import numpy as np
import torch

import compat
from compat.envs.examples.chasing import Chasing

GOAL = 0.8


class LearnedChasing(Chasing):
    def __init__(self, env_num: int) -> None:
        super().__init__(env_num, max_step=200)
        widths = ((7, 128), (128, 128), (128, 2))
        self.weights = [torch.randn(rows, columns) / rows**0.5 for rows, columns in widths]

    def reset(self) -> torch.Tensor:
        super().reset()
        self.ages = torch.randint(self.max_step, (self.env_num,)).float()  # so that ends spread out
        return self.get_state()

    def move(self, actions: torch.Tensor) -> None:
        hidden = torch.cat([self.get_state(), actions], dim=1)
        for weights in self.weights:
            hidden = torch.tanh(hidden @ weights)
        super().move(actions + 0.1 * hidden)


def rate(step: Callable[[], int], calls: int) -> float:
    """Env steps for each second of this process's CPU time."""
    started = time.process_time()
    return sum(step() for _ in range(calls)) / (time.process_time() - started)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--envs", type=int, default=4096)
    parser.add_argument("--rounds", type=int, default=15)
    arguments = parser.parse_args()
    count = arguments.envs
    torch.set_num_threads(1)
    torch.manual_seed(0)
    bare = LearnedChasing(count)
    adapted = compat.adapt(LearnedChasing(count))
    bare.reset()
    adapted.reset(seed=0)
    actions = np.random.default_rng(0).uniform(-0.05, 0.05, (count, 2)).astype(np.float32)
    tensor = torch.tensor(actions)

    def step_bare() -> int:
        bare.step(tensor)
        return count

    def step_adapted() -> int:
        _, _, terminated, truncated, _ = adapted.step(actions)
        return count - int(np.count_nonzero(terminated | truncated))

    rounds = [(rate(step_adapted, 40), rate(step_bare, 40)) for _ in range(arguments.rounds)]
    ours, baseline = (statistics.median(column) for column in zip(*rounds, strict=True))
    print("| figure | measured | baseline | ratio | goal |\n| --- | --- | --- | --- | --- |")
    print(
        f"| adapter at {count:,} envs | {ours:,.0f} steps/s | bare env: {baseline:,.0f} steps/s "
        f"| {ours / baseline:.2f} | at least {GOAL} |"
    )
    return int(ours / baseline < GOAL)


if __name__ == "__main__":
    sys.exit(main())
