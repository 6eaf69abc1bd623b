"""What `check-code` takes for 1,000 files, against parsing the same files with LibCST.

One folder is like a large project: files of the standard library, and every tenth one of Ray's
examples. In the other, every file is one of those examples. Times are CPU times of whole processes.
"""

from __future__ import annotations

import resource
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from importlib.util import find_spec
from itertools import cycle
from pathlib import Path

FILES, GOAL = 1000, {"a tenth": 15.0, "all": 0.5}
#: The baseline parses a tenth of the files, and its time counts tenfold.
PARSE = """
import libcst, pathlib, sys, time
files = sorted(pathlib.Path(sys.argv[1]).glob("*0?.py"))
started = time.process_time()
for file in files:
    libcst.parse_module(file.read_bytes())
print((time.process_time() - started) * 10)
"""


def fill(folder: Path, every: int) -> None:
    spec = find_spec("ray")
    assert spec and spec.origin
    examples = cycle(sorted(Path(spec.origin).with_name("rllib").glob("examples/**/[!_]*.py")))
    others = cycle(sorted(Path(sysconfig.get_path("stdlib")).glob("[a-z]*.py")))
    for number in range(FILES):
        shutil.copy(next(others if number % every else examples), folder / f"m{number:03}.py")


def check_seconds(folder: Path) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(
        [sys.executable, "-m", "compat", "check-code", folder], capture_output=True
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert f"in {FILES} files".encode() in done.stdout, done.stderr
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> int:
    print("| figure | measured | baseline | ratio | goal |\n| --- | --- | --- | --- | --- |")
    missed = False
    for share, every in (("a tenth", 10), ("all", 1)):
        with tempfile.TemporaryDirectory() as folder:
            fill(Path(folder), every)
            ours = check_seconds(Path(folder))
            baseline = float(subprocess.check_output([sys.executable, "-c", PARSE, folder]))
        print(
            f"| {FILES:,} files, of which {share} use RLlib | {ours:.1f} s | LibCST's parser: "
            f"{baseline:.1f} s | {baseline / ours:.1f} times as fast | {GOAL[share]:g} or more |"
        )
        missed |= baseline / ours < GOAL[share]
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
