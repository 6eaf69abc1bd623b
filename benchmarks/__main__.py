"""`python -m benchmarks [NAME]...` runs each benchmark in a process of its own.

Each prints a Markdown table, and fails if it misses a goal. `making` and `learning` run only when
they are named, since one installs every stack afresh and the other trains for half an hour.
"""

import subprocess
import sys

USUAL = ("reading", "configs", "scripts", "acting", "envs", "migration", "policies", "pool")
ALL = (*USUAL, "making", "learning")


def main(names: list[str]) -> int:
    if unknown := set(names) - set(ALL):
        sys.exit(f"The benchmarks are {', '.join(ALL)}, but got {', '.join(sorted(unknown))}.")
    missed = []
    for name in names or USUAL:
        print(f"\n## {name}\n", flush=True)
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode:
            missed.append(name)
    print(f"\nMissed a goal: {', '.join(missed)}" if missed else "\nEvery goal is met.")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
