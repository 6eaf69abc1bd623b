"""`inspect` against Ray's lightest loaders, and on large files: `python -m benchmarks.reading`.

The large checkpoints are real ones with random tensors, or replay samples, added.
"""

from __future__ import annotations

import argparse
import json
import math
import multiprocessing
import os
import pickle
import shutil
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
SPEED_GOAL, GROWTH_GOAL = 15, 1.5
#: Peak memory over the size on disk: to show shapes, and to check every value too.
SKIM_GOAL, MEMORY_GOAL = 0.3, 1.5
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
#: In CPU time. Start-up is left out, since it would flatter the larger file.
TIMED_READ = (
    "import sys, time; from compat import read; start = time.process_time(); read(sys.argv[1]); "
    "print(time.process_time() - start)"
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
    cpu_seconds: float  #: with those of the processes that it waited for


def run(command: list[str], scratch: Path, status_wanted: int = 0) -> Run:
    """One whole process. Both sides may cache their bytecode, as an installed package has."""
    environment = {**os.environ, **bytecode_variables(), **private_environment(scratch / "home")}
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment, text=True) as child:
        assert child.stdout is not None
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode != status_wanted:
        raise subprocess.CalledProcessError(child.returncode, command)
    unit = 1 if sys.platform == "darwin" else 1024
    cpu_seconds = usage.ru_utime + usage.ru_stime
    return Run(time.perf_counter() - start, usage.ru_maxrss * unit, output, cpu_seconds)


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


def large_network(folder: Path, size: int) -> None:
    """One that can act and be migrated, so that the advice goes through all of its layers."""
    rng, width = np.random.default_rng(0), math.isqrt(size // 4)
    shapes = {"_hidden_layers.0": (width, 4), "_hidden_layers.1": (width, width)}
    shapes |= {"_logits": (2, width), "_value_branch": (1, width)}
    weights = {}
    for name, shape in shapes.items():
        weights[f"{name}._model.0.weight"] = rng.random(shape, np.float32)
        weights[f"{name}._model.0.bias"] = np.zeros(shape[0], np.float32)
    one_file(folder, weights)
    model = {"fcnet_hiddens": [width, width], "vf_share_layers": True}
    config = {"env": "CartPole-v1", "framework": "torch", "kl_target": 0.01, "model": model}
    (folder / "params.json").write_text(json.dumps(config))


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
    "a network that acts": large_network,
    "replay buffer": large_buffer,
}


class Large(NamedTuple):
    on_disk: int
    read_seconds: float
    peak_bytes: int  #: of `inspect`
    checking_peak_bytes: int  #: of `inspect --check-values`


def measure(write: Callable[[Path, int], None], size: int, scratch: Path) -> Large:
    with tempfile.TemporaryDirectory(dir=scratch) as parent:
        folder = Path(parent, "PPO_large")
        # In another process, since a child's peak memory starts from its parent's.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.apply(write, (folder, size))
        on_disk = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
        peak = run([*INSPECT, str(folder)], scratch).peak_bytes
        checking = run([*INSPECT, str(folder), "--check-values"], scratch).peak_bytes
        reads = [run([sys.executable, "-c", TIMED_READ, str(folder)], scratch) for _ in range(3)]
        return Large(on_disk, min(float(read.output) for read in reads), peak, checking)


def scale(scratch: Path, megabytes: int) -> Iterator[Row]:
    for name, write in LAYOUTS.items():
        small, small_seconds, _, _ = measure(write, megabytes * MB // 10, scratch)
        size, seconds, skimming, checking = measure(write, megabytes * MB, scratch)
        for flag, peak, most in (
            ("", skimming, SKIM_GOAL),
            (" --check-values", checking, MEMORY_GOAL),
        ):
            sizes, ratio = (f"{peak / MB:,.0f} MB", f"{size / MB:,.0f} MB on disk"), peak / size
            what = f"peak memory of `inspect{flag}`, {name}"
            yield Row(what, *sizes, ratio, f"under {most}", ratio < most)
        times = f"{seconds:.2f} s", f"{small_seconds:.2f} s for {small / MB:,.0f} MB"
        goal, ratio = f"under {GROWTH_GOAL}", (seconds / size) / (small_seconds / small)
        yield Row(f"time per byte, {name}", *times, ratio, goal, ratio < GROWTH_GOAL)


def tune_folder(scratch: Path, count: int) -> Iterator[Row]:
    """Trials of 20 checkpoints each, which are hard links to one fixture's files."""
    fixture = Fixture.open(ROOT / "checkpoints" / "ray-2.9.3" / "ppo-cartpole")
    source, runs = fixture.unpack(scratch / "one"), {}
    for size in (count // 10, count):
        for number in range(size):
            target = scratch / f"tune-{size}" / f"trial_{number // 20}" / f"checkpoint_{number:06}"
            shutil.copytree(source, target, copy_function=os.link)
        runs[size] = run([*INSPECT, str(scratch / f"tune-{size}")], scratch)
        assert runs[size].output.splitlines()[-1].startswith(f"{size} checkpoints")
    few, many = (it.cpu_seconds / size for size, it in runs.items())
    times = f"{many * 1000:.1f} ms of CPU each", f"{few * 1000:.1f} ms for {count // 10:,}"
    what = f"`inspect` on {count:,} checkpoints"
    yield Row(what, *times, many / few, f"under {GROWTH_GOAL}", many / few < GROWTH_GOAL)
    last = runs[count]
    times = f"{last.seconds:.1f} s", f"{last.cpu_seconds:.1f} s of CPU"
    yield Row("the same, cores kept busy", *times, last.cpu_seconds / last.seconds, "none", True)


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
    parser.add_argument("--checkpoints", type=int, default=2000, help="in a folder; 0 skips")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        rows = list(speed(Path(scratch), options.repeats)) if options.repeats else []
        rows += scale(Path(scratch), options.megabytes) if options.megabytes else []
        rows += tune_folder(Path(scratch), options.checkpoints) if options.checkpoints else []
    return report(rows)


if __name__ == "__main__":
    sys.exit(main())
