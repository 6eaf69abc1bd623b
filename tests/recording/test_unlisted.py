"""From a checkpoint of a release that is not listed, to a verified migration."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from compat.fixtures import Fixture
from compat.fixtures.guests import work_folder
from compat.stacks import all_stacks, build, find_stack

RELEASES = ("1.4.0", "1.11.0", "2.3.0", "2.5.0", "2.36.0", "2.47.0")


def command(*arguments):
    words = [sys.executable, "-m", "compat", *map(str, arguments), "--json"]
    done = subprocess.run(words, capture_output=True, text=True, timeout=1800)
    assert done.returncode == 0, done.stderr + done.stdout[-3000:]
    return json.loads(done.stdout)


@pytest.mark.parametrize("ray", RELEASES)
def test_an_unlisted_release_is_recorded_and_its_migration_verified(ray, tmp_path):
    assert ray not in {stack.ray for stack in all_stacks()}
    venv = build(find_stack(ray))
    with work_folder() as work:
        script = [venv.python, Path(__file__).with_name("train.py"), tmp_path, "torch"]
        variables = {**venv.environment(work / "home"), "TMPDIR": str(work)}
        done = subprocess.run(script, env=variables, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr[-3000:]

    recorded = command("record", tmp_path / "run", "-o", tmp_path / "agent", "--trust")
    assert recorded["recorded"]["observations"] == {"default_policy": "env"}
    manifest = Fixture.open(tmp_path / "agent").manifest
    assert manifest["versions"]["ray"] == ray
    (cell,) = command("check", tmp_path / "agent")["cells"]
    assert cell["status"] == "passed", cell
