"""`migrate` on leagues of 5 to 100 policies: `python -m benchmarks.policies`.

Each source is a PPO of the installed Ray's old API, whose policies all train and each have a KL
coefficient of their own. That is the worst case for the new API. All times are this process's CPU
time, with Ray already running.
"""

from __future__ import annotations

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import compat
from rllib_compat_guest.runtime import private_ray, stop_algorithm

SIZES = (5, 10, 50, 100)
#: Ten times the policies may take this many times as long, and a restore this many times a native.
GROWTH, RESTORE = 12, 1.5
ENV = "rllib_compat_guest.two_agents:Auction"


def first_policy(agent_id: Any, *_: Any, **__: Any) -> str:
    return "policy_0"


def league(size: int, folder: Path, *, is_new: bool) -> None:
    from ray.rllib.algorithms.ppo import PPOConfig

    from rllib_compat_guest.two_agents import Auction

    names = [f"policy_{number}" for number in range(size)]
    config = (
        PPOConfig()
        .api_stack(enable_rl_module_and_learner=is_new, enable_env_runner_and_connector_v2=is_new)
        .environment(Auction)
        .env_runners(num_env_runners=0)
        .training(model={} if is_new else {"fcnet_hiddens": [16, 16]})
        .rl_module(model_config={"fcnet_hiddens": [16, 16]} if is_new else {})
    )
    env = Auction({})
    agent = env.possible_agents[0]
    spaces = env.get_observation_space(agent), env.get_action_space(agent)
    config.multi_agent(
        policies=dict.fromkeys(names, (None, *spaces, {})), policy_mapping_fn=first_policy
    )
    algorithm = config.build_algo()
    for number, name in enumerate([] if is_new else names):
        algorithm.get_policy(name).kl_coeff = 0.01 * (number + 1)
    algorithm.save(str(folder))
    stop_algorithm(algorithm)


def seconds(work: Callable[[], Any]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def restoring(folder: Path) -> float:
    from ray.rllib.algorithms.algorithm import Algorithm

    return min(
        seconds(lambda: stop_algorithm(Algorithm.from_checkpoint(str(folder)))) for _ in range(3)
    )


def measure(size: int, work: Path) -> tuple[float, float, float]:
    """The time to migrate, to restore the result, and to restore a native checkpoint like it."""
    league(size, work / "old", is_new=False)
    league(size, work / "native", is_new=True)
    code = {"replacements": {"env": ENV}, "policy_mapping_fn": first_policy, "api": "new"}
    migrating = seconds(lambda: compat.migrate(work / "old", work / "new", **code))
    return migrating, restoring(work / "new"), restoring(work / "native")


def main() -> int:
    with private_ray(), tempfile.TemporaryDirectory() as scratch:
        measure(2, Path(scratch, "warm-up"))
        rows = {size: measure(size, Path(scratch, str(size))) for size in SIZES}
    print("| policies | `migrate` | against a tenth | restore | native restore | ratio |")
    print("| --- | --- | --- | --- | --- | --- |")
    missed = False
    for size, (migrating, restored, native) in rows.items():
        growth = migrating / rows[size // 10][0] if size // 10 in rows else None
        missed |= (growth or 0) > GROWTH or restored / native > RESTORE
        print(
            f"| {size} | {migrating:.2f} s | {f'{growth:.1f}' if growth else ''} "
            f"| {restored:.2f} s | {native:.2f} s | {restored / native:.2f} |"
        )
    print(f"\nGoals: at most {GROWTH} against a tenth, and a ratio of at most {RESTORE}.")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
