"""`inspect` against Ray's lightest loaders, and on large files: `python -m benchmarks.reading`.

The large checkpoints are real ones with random tensors, or replay samples, added.
"""

from __future__ import annotations

import argparse
import multiprocessing
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from compat.fixtures import Fixture
from compat.stacks import current_stack
from compat.stacks.cache import bytecode_variables
from rllib_compat_guest.runtime import private_environment

ROOT = Path(__file__).resolve().parent.parent
INSPECT = [sys.executable, "-m", "compat", "inspect"]
SPEED_GOAL, MEMORY_GOAL, GROWTH_GOAL = 15, 1.5, 1.5
#: The advice resolves the same facts as `load_policy`, so it has the goal of a first action.
ADVICE_GOAL = 7
MB = 10**6

#: Neither loader builds an Algorithm or starts a cluster.
LOADERS = {
    "ppo-cartpole": (
        "ray.rllib.core.rl_module.rl_module",
        "RLModule",
        "learner_group/learner/rl_module/default_policy",
    ),
    "ppo-cartpole-oldapi": ("ray.rllib.policy.policy", "Policy", "policies/default_policy"),
}
#: Start-up is left out, since it would flatter the larger file.
TIMED_READ = (
    "import sys, time; from compat import read; start = time.perf_counter(); read(sys.argv[1]); "
    "print(time.perf_counter() - start)"
)


class Row(NamedTuple):
    what: str
    figure: str
    baseline: str
    ratio: float
    goal: str
    met: bool


class Run(NamedTuple):
    seconds: float
    peak_bytes: int
    output: str


def run(command: list[str], scratch: Path) -> Run:
    """One whole process. Both sides may cache their bytecode, as an installed package has."""
    environment = {**os.environ, **bytecode_variables(), **private_environment(scratch / "home")}
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment, text=True) as child:
        assert child.stdout is not None
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, command)
    unit = 1 if sys.platform == "darwin" else 1024
    return Run(time.perf_counter() - start, usage.ru_maxrss * unit, output)


def unpack(scenario: str, into: Path) -> Path:
    return Fixture.open(ROOT / "checkpoints" / f"ray-{current_stack().ray}" / scenario).unpack(into)


def speed(scratch: Path, repeats: int) -> Iterator[Row]:
    for scenario, (module, loader, part) in LOADERS.items():
        checkpoint = unpack(scenario, scratch / scenario)
        load = f"import sys; from {module} import {loader}; {loader}.from_checkpoint(sys.argv[1])"
        commands = (
            [*INSPECT, str(checkpoint), "--no-advice"],
            [*INSPECT, str(checkpoint)],
            [sys.executable, "-c", load, str(checkpoint / part)],
        )
        rounds = [[run(it, scratch).seconds for it in commands] for _ in range(repeats + 1)]
        plain, advised, rays = map(statistics.median, zip(*rounds[1:], strict=True))
        baseline = f"{rays:.2f} s, `{loader}.from_checkpoint`"
        for what, ours, goal in (
            ("`inspect --no-advice`", plain, SPEED_GOAL),
            ("`inspect`", advised, ADVICE_GOAL),
        ):
            figure, ratio = f"{ours:.2f} s", rays / ours
            yield Row(
                f"{what}, {scenario}", figure, baseline, ratio, f"at least {goal}", ratio >= goal
            )


def tensors(size: int) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    return {f"layer{i}.weight": rng.random((1000, size // 80_000), np.float32) for i in range(20)}


def large_module(folder: Path, size: int) -> None:
    module = unpack("ppo-cartpole", folder) / LOADERS["ppo-cartpole"][2]
    with open(module / "module_state.pkl", "wb") as file:
        pickle.dump(tensors(size), file, 5)


def one_file(folder: Path, weights: dict[str, Any], **more: Any) -> None:
    folder.mkdir()
    worker = pickle.dumps({"filters": {}, "state": {"default_policy": weights}}, 4)
    with open(folder / "checkpoint-1", "wb") as file:
        pickle.dump({"worker": worker, **more}, file, 4)


def large_nested(folder: Path, size: int) -> None:
    one_file(folder, tensors(size))


def large_buffer(folder: Path, size: int) -> None:
    rng = np.random.default_rng(0)
    columns = {"obs": 256, "new_obs": 256, "actions": 1, "rewards": 1, "dones": 1}
    samples = [
        {name: rng.random((1, width), np.float32) for name, width in columns.items()}
        for _ in range(size // 2270)
    ]
    buffer = {"replay_buffers": {"default_policy": {"_storage": samples}}}
    one_file(folder, tensors(MB), local_replay_buffer=buffer)


LAYOUTS: dict[str, Callable[[Path, int], None]] = {
    "weights of an RLModule": large_module,
    "weights in a nested pickle": large_nested,
    "replay buffer": large_buffer,
}


def measure(write: Callable[[Path, int], None], size: int, scratch: Path) -> tuple[int, float, int]:
    """The bytes on disk, the seconds to read them, and the peak memory of `inspect`."""
    with tempfile.TemporaryDirectory(dir=scratch) as parent:
        folder = Path(parent, "large")
        # In another process, since a child's peak memory starts from its parent's.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.apply(write, (folder, size))
        on_disk = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
        peak = run([*INSPECT, str(folder)], scratch).peak_bytes
        reads = [run([sys.executable, "-c", TIMED_READ, str(folder)], scratch) for _ in range(3)]
        return on_disk, min(float(read.output) for read in reads), peak


def scale(scratch: Path, megabytes: int) -> Iterator[Row]:
    for name, write in LAYOUTS.items():
        small, small_seconds, _ = measure(write, megabytes * MB // 10, scratch)
        size, seconds, peak = measure(write, megabytes * MB, scratch)
        sizes = f"{peak / MB:,.0f} MB", f"{size / MB:,.0f} MB on disk"
        goal, ratio = f"under {MEMORY_GOAL}", peak / size
        yield Row(f"peak memory, {name}", *sizes, ratio, goal, ratio < MEMORY_GOAL)
        times = f"{seconds:.2f} s", f"{small_seconds:.2f} s for {small / MB:,.0f} MB"
        goal, ratio = f"under {GROWTH_GOAL}", (seconds / size) / (small_seconds / small)
        yield Row(f"time per byte, {name}", *times, ratio, goal, ratio < GROWTH_GOAL)


def report(rows: list[Row]) -> int:
    """Print the table, and return the exit status."""
    print("| measure | figure | baseline | ratio | goal |\n| --- | --- | --- | --- | --- |")
    for row in rows:
        goal = row.goal if row.met else f"{row.goal}: missed"
        print(f"| {row.what} | {row.figure} | {row.baseline} | {row.ratio:.2f} | {goal} |")
    return 0 if all(row.met for row in rows) else 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5, help="timed runs of each side; 0 skips")
    parser.add_argument("--megabytes", type=int, default=1000, help="the larger size; 0 skips")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        rows = list(speed(Path(scratch), options.repeats)) if options.repeats else []
        rows += scale(Path(scratch), options.megabytes) if options.megabytes else []
    return report(rows)


if __name__ == "__main__":
    sys.exit(main())
