"""The pool of warm workers against a fresh process for each cell: `python -m benchmarks.pool`.

The cells are a seeded sample of the checkpoint cells that are expected to pass, so each reaches
`resave`. The pool runs them twice, in opposite orders, and must give the results of `--isolate`.
"""

from __future__ import annotations

import argparse
import random
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from compat.matrix.cells import Cell, CellKey
from compat.matrix.execution.pool import Pool, default_jobs
from compat.matrix.expectations import load_expectations
from compat.matrix.planner import CheckRequest, plan
from compat.matrix.results import PASSED, CellResult

ROOT = Path(__file__).resolve().parent.parent
GOAL = 10


@dataclass(frozen=True)
class Run:
    results: dict[CellKey, CellResult]
    seconds: float
    #: The part of `seconds` that starting workers took: their sum, over the number of jobs.
    start_up: float

    @property
    def outcomes(self) -> dict[CellKey, object]:
        return {key: (it.verdict, it.passed, it.caveats) for key, it in self.results.items()}


def sample(count: int, seed: int) -> list[Cell]:
    known = load_expectations(ROOT / "tests" / "matrix" / "expectations.toml")
    cells = plan(CheckRequest([str(ROOT / "checkpoints")], trust=True)).cells
    passing = [cell for cell in cells if known.of(cell.key) is None and cell.framework == "torch"]
    return random.Random(seed).sample(passing, count)


def measure(cells: Sequence[Cell], jobs: int, *, isolate: bool) -> Run:
    start = time.perf_counter()
    with Pool(jobs, isolate=isolate) as pool:
        results = {result.key: result for result in pool.run(cells)}
    return Run(results, time.perf_counter() - start, sum(pool.starts) / jobs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=default_jobs())
    options = parser.parse_args()
    cells = sample(options.cells, options.seed)
    orders = [measure(each, options.jobs, isolate=False) for each in (cells, cells[::-1])]
    fresh = measure(cells, options.jobs, isolate=True)

    whole = sum(run.seconds for run in orders) / len(orders)
    start_up = sum(run.start_up for run in orders) / len(orders)
    ratio = fresh.seconds / (whole - start_up)
    passed = sum(result.status == PASSED for result in fresh.results.values())
    equal = sum(run.outcomes == fresh.outcomes for run in orders)
    name, baseline = f"{len(cells)} cells on {options.jobs} workers", f"{fresh.seconds:.1f} s"
    print(
        "| measure | pool | a fresh process each | ratio | goal |\n| --- | --- | --- | --- | --- |"
    )
    print(
        f"| {name}, start-up apart | {whole - start_up:.1f} s | {baseline} | {ratio:.1f} | {GOAL} |"
    )
    print(f"| the pool's start-up | {start_up:.1f} s | | | |")
    print(f"| with start-up | {whole:.1f} s | {baseline} | {fresh.seconds / whole:.1f} | |")
    print(f"| orders with the same results as `--isolate` | {equal} | | | {len(orders)} |")
    print(f"| cells that pass `resave` | | {passed} | | {len(cells)} |")
    return int(ratio < GOAL or equal < len(orders) or passed < len(cells))


if __name__ == "__main__":
    sys.exit(main())
