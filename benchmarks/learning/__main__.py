"""Stop half-way in an old release; continue there, continue after migration, or start afresh.

The old run also goes on without a break, which shows what any stop costs. The fresh run is its
untrained checkpoint, migrated, so it differs from the migrated one only in what training built up.
"""

from __future__ import annotations

import argparse
import itertools
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.learning import curves
from benchmarks.learning.tasks import OLD_RAY, SEEDS, TASKS
from compat.stacks import current_stack

ROOT = Path(__file__).resolve().parents[2]


def command(*arguments: str | Path) -> None:
    """Run `rllib-compat`, and show its output only if it fails."""
    line = [sys.executable, "-m", "compat", *map(str, arguments)]
    done = subprocess.run(line, cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)


def unfinished(folder: Path, *arms: str) -> list[str]:
    names = ("/".join(map(str, parts)) for parts in itertools.product(arms, TASKS, SEEDS))
    return [name for name in names if not (folder / "returns" / f"{name}.json").exists()]


def train(folder: Path, ray: str, runs: list[str]) -> None:
    if runs:
        print(f"Training {len(runs)} runs in Ray {ray}.", file=sys.stderr)
        trainer = ("python", "-m", "benchmarks.learning.trainer", folder, *runs)
        command("run", "--stack", ray, "--", *trainer)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", "-o", type=Path, default=ROOT / "reports" / "learning")
    parser.add_argument("--resume", action="store_true", help="Keep the runs that are finished.")
    options = parser.parse_args()
    folder = options.output.resolve()
    for name in () if options.resume else ("saved", "migrated", "returns"):
        shutil.rmtree(folder / name, ignore_errors=True)
    train(folder, OLD_RAY, unfinished(folder, "old", "restored"))
    if runs := unfinished(folder, "migrated", "afresh"):
        command("migrate", folder / "saved", "-o", folder / "migrated")
        train(folder, current_stack().ray, runs)
    episodes = curves.load(folder / "returns")
    curves.draw(episodes, folder / "learning.png", current_stack().ray)
    return int(not curves.report(episodes))


if __name__ == "__main__":
    sys.exit(main())
