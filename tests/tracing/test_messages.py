"""Errors point at the user's line, and Ray speaks only with --verbose."""

import subprocess
import sys

import pytest

import compat
from compat.configs.expressions import Named
from compat.configs.ray_examples import todays_example
from compat.configs.trust import load
from compat.errors import InputError
from compat.user_code import import_user_module


def run(*arguments, cwd):
    command = [sys.executable, "-m", "compat", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import os\nfrom ray.rllib.agents import ppo\n", "No module named 'ray.rllib.agents'"),
        ("import os\nprint 'two'\n", "SyntaxError"),
        ("import json\njson.loads('{')\n", "JSONDecodeError"),
    ],
)
def test_a_failed_import_names_the_line(tmp_path, monkeypatch, source, cause):
    (tmp_path / "my_models.py").write_text(source)
    (tmp_path / "my_project.py").write_text("import my_models\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match=f"my_models.py, line 2 .*{cause}") as error:
        import_user_module("my_project")
    assert "PYTHONPATH" not in str(error.value)


def test_only_an_absent_module_is_blamed_on_the_path():
    with pytest.raises(InputError, match="PYTHONPATH"):
        import_user_module("no_such_package.models")


def test_verbose_adds_the_traceback(tmp_path):
    plain, verbose = (run("inspect", "nowhere", *it, cwd=tmp_path) for it in ([], ["--verbose"]))
    assert (plain.returncode, verbose.returncode) == (2, 2)
    assert "Traceback" in verbose.stderr and "Traceback" not in plain.stderr


def test_no_line_of_rays_leaks_out(checkpoints, tmp_path):
    done = run("migrate", checkpoints / "ray-2.4.0/ppo-cartpole", "-o", "new", cwd=tmp_path)
    assert done.returncode == 0 and done.stdout.startswith("Migrated ")
    assert not any(it in done.stderr for it in (".cc:", ".py:", "Warning", "WARNING", "INFO"))


def test_an_example_class_is_found_where_it_lives_now():
    moved = Named("ray.rllib.examples.models.action_mask_model", "TorchActionMaskModel")
    assert load(todays_example(moved)).__name__ == "TorchActionMaskModel"
    assert todays_example(Named(moved.module, "NoSuchModel")) is None
    assert todays_example(Named("my_models", moved.name)) is None


def test_any_order_of_keys_can_be_stated(checkpoints):
    fixture, seen = (
        checkpoints / "ray-2.4.0/ppo-dict",
        {"goal": [1, 0], "lamp": 1, "position": [0, -1]},
    )
    swapped = {**seen, "goal": seen["position"], "position": seen["goal"]}
    usual = compat.load_policy(fixture).outputs(swapped).dist_inputs
    stated = compat.load_policy(fixture, dict_order="position, lamp, goal").outputs(seen)
    assert stated.dist_inputs.tolist() == usual.tolist()
    with pytest.raises(InputError, match="its keys are goal,lamp,position"):
        compat.load_policy(fixture, dict_order=["position", "goal"])
