"""`rllib-compat migrate` on a folder of checkpoints against one: `python -m benchmarks.migration`.

Each is a whole process, from start to exit. The folder holds the fixtures' own checkpoints, taken
in turn from those that need no flags, so it mixes releases, algorithms and both APIs.
"""

from __future__ import annotations

import argparse
import itertools
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from compat.fixtures import Fixture, find_fixtures
from compat.matrix.cells import MIGRATING
from compat.matrix.expectations import load_expectations

ROOT = Path(__file__).resolve().parent.parent
#: The folder may cost this many times one checkpoint, plus this many seconds for each.
TIMES, SECONDS_EACH = 3, 1.0


def self_contained() -> list[Fixture]:
    """Fixtures that migrate with no option: they hold their config and spaces, and name no code."""
    known = load_expectations(ROOT / "tests" / "matrix" / "expectations.toml").known
    refused = {(key.stack, key.scenario) for key in known if key.route == "migrated"}
    fixtures = [
        fixture
        for fixture in find_fixtures([ROOT / "checkpoints"])
        if fixture.manifest["algorithm"] in MIGRATING
        and (fixture.stack, fixture.scenario) not in refused
    ]
    return [
        fixture
        for fixture in sorted(fixtures, key=lambda it: it.manifest["sha256"]["probe.npz"])
        if not any(fixture.manifest["migrate"].values()) and fixture.stack.startswith("2.")
    ]


def seconds(path: Path, out: Path, count: int) -> float:
    command = [sys.executable, "-m", "compat", "migrate", str(path), "-o", str(out), "--json"]
    start = time.perf_counter()
    run = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    elapsed = time.perf_counter() - start
    if run.returncode or len(json.loads(run.stdout).get("checkpoints", [None])) != count:
        raise SystemExit(f"Not all {count} checkpoints were migrated:\n{run.stderr[-3000:]}")
    return elapsed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoints", type=int, default=50)
    count = parser.parse_args().checkpoints
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        for number, fixture in zip(range(count), itertools.cycle(self_contained())):
            fixture.unpack(work / "old" / f"run-{number}")
        # Cold caches would slow the baseline alone, and so loosen the goal.
        seconds(work / "old" / "run-0", work / "warm-up", 1)
        one = seconds(work / "old" / "run-0", work / "one", 1)
        many = seconds(work / "old", work / "many", count)
    allowed = TIMES * one + SECONDS_EACH * count
    print("| figure | measured | baseline | ratio | goal |")
    print("| --- | --- | --- | --- | --- |")
    print(
        f"| `migrate` on {count} checkpoints | {many:.1f} s | {one:.1f} s for one "
        f"| {many / one:.1f} | at most {allowed / one:.1f} "
        f"({TIMES} times one, plus {SECONDS_EACH:g} s each) |"
    )
    return int(many > allowed)


if __name__ == "__main__":
    sys.exit(main())
