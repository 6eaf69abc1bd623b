"""Running the lines that `migrate` prints, in a stack that lacks this package."""

import json
import shutil
import subprocess
import textwrap
from pathlib import Path

import pytest

from compat.fixtures.guests import work_folder
from compat.stacks import build, find_stack

STEPS = "num_env_steps_sampled_lifetime"


def lines_in(output):
    return textwrap.dedent(output.partition("To train on under Tune:\n")[2])


def train_under_tune(program, ray, into):
    """The trial's results, and a copy of its last checkpoint with the trial's files beside it."""
    venv = build(find_stack(ray))
    with work_folder() as work:
        (work / "go_on.py").write_text(program)
        command = [venv.python, Path(__file__).with_name("under_tune.py"), "go_on.py", "out.json"]
        variables = {**venv.environment(work / "home"), "TMPDIR": str(work)}
        done = subprocess.run(
            command, cwd=work, env=variables, capture_output=True, text=True, timeout=600
        )
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        found = json.loads((work / "out.json").read_text())
        checkpoint = Path(found["checkpoint"])
        return found["results"], shutil.copytree(checkpoint.parent, into) / checkpoint.name


def require_going_on(results, counters, seconds):
    """`counters` is what the old release recorded of its live algorithm."""
    first = results[0]
    iterations = [row["training_iteration"] - counters["iteration"] for row in results]
    assert iterations == list(range(1, len(results) + 1))
    steps = [counters["env_steps"], *(row[STEPS] for row in results)]
    assert steps == sorted(set(steps))
    assert first["time_total_s"] - first["time_this_iter_s"] == pytest.approx(seconds, abs=1e-3)
