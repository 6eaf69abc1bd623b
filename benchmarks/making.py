"""`rllib-compat make` with no stack built, and then again: `python -m benchmarks.making`.

The second run starts with no stack again, so any install or training would show.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any


def command(cache: Path, *arguments: str) -> tuple[float, Any]:
    start = time.perf_counter()
    run = subprocess.run(
        [sys.executable, "-m", "compat", *arguments, "--json"],
        env={**os.environ, "RLLIB_COMPAT_CACHE": str(cache)},
        stdout=subprocess.PIPE,
        check=True,
    )
    return time.perf_counter() - start, json.loads(run.stdout)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stack", action="append", default=[], metavar="V")
    parser.add_argument("-o", "--output", type=Path, help="keep the fixtures in this new folder")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="rc") as scratch:
        cache, out = Path(scratch, "cache"), options.output or Path(scratch, "fixtures")
        make = ["make", f"--output={out}", *(f"--stack={it}" for it in options.stack)]
        cold, first = command(cache, *make)
        disk = sum(command(cache, "clean")[1]["bytes"].values())
        warm, second = command(cache, *make)
        built = len(list(cache.glob("stacks/[!.]*")))
    made, kept = (Counter(it["status"] for it in run["fixtures"]) for run in (first, second))
    print("| measure | figure | baseline | ratio |\n| --- | --- | --- | --- |")
    print(f"| first run: {made['made']} fixtures made | {cold / 60:.1f} min | | |")
    print(f"| its stacks on disk | {disk / 1e9:.1f} GB | | |")
    second_run = f"second run: {kept['made']} made, {built} stacks built"
    print(f"| {second_run} | {warm:.1f} s | the first run | {warm / cold:.4f} |")
    return int(bool(built) or kept != {"up to date": made["made"]})


if __name__ == "__main__":
    sys.exit(main())
