"""`convert-config` at the usual size and at ten times it: `python -m benchmarks.configs`."""

from __future__ import annotations

import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import compat
from benchmarks.reading import GROWTH_GOAL, Row, report, run

USUAL = 40
REFUSAL_SECONDS = 2


def searches_in_env_config(count: int) -> dict[str, Any]:
    return {"env_config": {f"key{n}": {"grid_search": [n, n + 1]} for n in range(count)}}


def a_search_for_each_policy(count: int) -> dict[str, Any]:
    own = {"lr": {"grid_search": [0.1, 0.2]}}
    return {"multiagent": {"policies": {f"p{n}": (None, None, None, own) for n in range(count)}}}


def values_in_one_search(count: int) -> dict[str, Any]:
    return {"seed": {"grid_search": list(range(count))}}


SHAPES: dict[str, Callable[[int], dict[str, Any]]] = {
    "searches in `env_config`": searches_in_env_config,
    "policies with a search each": a_search_for_each_policy,
    "values in one search": values_in_one_search,
}


def cpu_seconds(config: dict[str, Any]) -> float:
    start = time.process_time()
    compat.convert_config({"env": "CartPole-v1", **config}, algorithm="PPO", from_ray="1.13")
    return time.process_time() - start


def growth() -> Iterator[Row]:
    for name, shape in SHAPES.items():
        few = min(cpu_seconds(shape(USUAL)) for _ in range(3))  # The first also fills the caches.
        many = cpu_seconds(shape(10 * USUAL))
        times, ratio = (f"{many:.2f} s", f"{few:.2f} s for {USUAL}"), many / few / 10
        what = f"time for each of {10 * USUAL} {name}"
        yield Row(what, *times, ratio, f"under {GROWTH_GOAL}", ratio < GROWTH_GOAL)


def refusal(scratch: Path) -> Iterator[Row]:
    """Whole processes, on a file of 4 MB. The baseline is a small file that is refused too."""
    command = [sys.executable, "-m", "compat", "convert-config"]
    for suffix in ("yaml", "json"):
        large, small = scratch / f"large.{suffix}", scratch / f"small.{suffix}"
        large.write_text('{"env_config": {"a": [' + "0," * 2_000_000 + "0]}}")
        small.write_text("[]")
        base, seconds = (run([*command, str(it)], scratch, 2).cpu_seconds for it in (small, large))
        what, goal = f"refusing two million values, {suffix}", f"under {REFUSAL_SECONDS} s"
        times = f"{seconds:.2f} s", f"{base:.2f} s for an empty list"
        yield Row(what, *times, seconds / base, goal, seconds < REFUSAL_SECONDS)


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        return report([*growth(), *refusal(Path(scratch))])


if __name__ == "__main__":
    sys.exit(main())
