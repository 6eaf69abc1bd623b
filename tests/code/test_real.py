"""`check-code` against real releases. It takes minutes, so `nox -s scripts` runs it nightly."""

import json
import re
import runpy
import shutil
import subprocess
from pathlib import Path

import pytest
from packaging.version import Version

from compat.code import replacements
from compat.code.survey.__main__ import names_in
from compat.code.target import find_target
from compat.releases.names import names_of, surveyed
from compat.releases.results import flat_change, nested_since
from compat.stacks import build, current_stack, find_stack
from tests.code.helpers import command, write
from tests.code.stacks import ask

ERAS = sorted(Path(__file__).with_name("eras").glob("ray_*.py"))
each_era = pytest.mark.parametrize("script", ERAS, ids=lambda it: it.stem)
IN_PRIVATE_RAY = """
import os, runpy, sys
from rllib_compat_guest.runtime import private_ray
with private_ray():
    runpy.run_path(sys.argv[1], run_name="__main__")
os._exit(0)
"""


def assert_it_trained(output):
    assert float(re.search(r"^return (\S+)", output, re.M)[1]) > 8
    assert 400 <= float(re.search(r"^steps (\S+)", output, re.M)[1]) <= 2000


@each_era
def test_the_script_trains_in_its_own_release(script, tmp_path):
    ray = script.stem.removeprefix("ray_").replace("_", ".")
    venv = build(find_stack(ray), "tf" if ray == "0.8" else None)
    done = subprocess.run(
        [venv.python, "-c", IN_PRIVATE_RAY, script],
        env=venv.environment(tmp_path / "home"),
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    assert_it_trained(done.stdout)


@each_era
def test_the_fixed_script_trains_today(script, local_ray, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(script, "train.py")
    assert command(capsys, "train.py")[0] == 1
    status, output = command(capsys, "train.py", "--fix", "--json")
    assert status == 0, json.loads(output)["findings"]
    runpy.run_path("train.py", run_name="__main__")
    assert_it_trained(capsys.readouterr().out)


def test_a_scripts_config_is_converted_for_an_earlier_ray(tmp_path, capsys):
    """A later release's default "auto" would make that Ray refuse it."""
    code = "from ray.rllib.algorithms.ppo import PPOConfig\n"
    script = write(tmp_path, code + "PPOConfig().training(minibatch_size=int(f())).build_algo()")
    plain = write(tmp_path, code + "PPOConfig().environment('CartPole-v1').build_algo()", "a.py")
    for file in script, plain:
        status, output = command(capsys, file, "--target", "2.40", "--json", name="convert-config")
        (report,) = json.loads(output)["experiments"]
        assert (status, report["ray"], report["error"]) == (0, "2.40.0", None)
        assert all(it["line"] == 2 for it in report["keys"])


def before(release):
    return [it for it in surveyed() if Version(it).release[:2] < Version(release).release][-1]


@pytest.mark.parametrize(("change", "release"), replacements.table("since").items())
def test_a_change_came_with_the_release_that_is_named(change, release):
    assert not ask(before(release), change)
    assert ask(release, change)


@pytest.mark.parametrize("ray", [nested_since(), "current"])
def test_the_keys_that_results_lost_are_those_that_are_reported(ray):
    old = ask(before(nested_since()), "results")
    target, kept = find_target(ray), set(ask(ray, "results"))
    api = "new" if target.new_api_since("PPO") else "old"
    changes = {key: flat_change(api, key) for key in old if "/" not in key}
    always_empty = {"custom_metrics", "episode_media"}
    lost = set(changes) - (kept - always_empty)
    assert {key for key, change in changes.items() if change} == lost
    assert {it.new[0] for it in changes.values() if it and it.new} <= kept


def test_the_table_has_what_the_current_stack_has():
    index, found = surveyed().index(current_stack().ray), names_in(current_stack())
    for owner in ("ray.tune", "tune.run()", "rllib.Algorithm", "config.PPO.training()"):
        stored = {name: it[index] for name, it in names_of(owner).items() if it[index] != "-"}
        assert stored.items() <= found[owner].items()
        assert len(stored) > len(found[owner]) * 0.8
