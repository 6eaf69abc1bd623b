"""Reaching into the stacks, for the tests that `nox -s scripts` runs."""

import json
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from compat.stacks import build, find_stack


@cache
def ask(ray, question):
    """What `in_stack.py` answers in that release."""
    venv = build(find_stack(ray))
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder, "answer.json")
        done = subprocess.run(
            [venv.python, Path(__file__).with_name("in_stack.py"), question, answer],
            env=venv.environment(Path(folder, "home")),
            cwd=folder,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert answer.exists(), done.stderr[-3000:]
        return json.loads(answer.read_text())


def examples_in(stack):
    """The scripts that come with a release, in place."""
    rllib = next(build(stack).folder.glob("lib/*/site-packages/ray/rllib"))
    return sorted(
        it for name in ("examples", "tuned_examples") for it in (rllib / name).rglob("*.py")
    )
