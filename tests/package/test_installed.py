"""The package as users get it: from a wheel or a git URL, run far from the checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from compat.stacks import current_stack
from compat.stacks.installer import source_flags, uv
from compat.stacks.lock_files import lock_file
from compat.stacks.venvs import Venv

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="module", params=["wheel", "git"])
def installed(request, tmp_path_factory):
    """A new environment with the package and what it declares, at the current stack's versions."""
    folder, sources = tmp_path_factory.mktemp(request.param), source_flags(extra_indexes=True)
    requirement = f"rllib-compat @ git+{ROOT.as_uri()}"
    if request.param == "wheel":
        uv(["build", ROOT, f"--out-dir={folder}", *sources], "build the wheel")
        (requirement,) = folder.glob("*.whl")
    venv = Venv(folder / "venv")
    uv(["venv", "--no-project", f"--python={sys.executable}", venv.folder], "make a venv")
    options = [f"--python={venv.python}", f"--constraint={lock_file(current_stack())}", *sources]
    uv(["pip", "install", *options, requirement], "install the package")
    return venv


def run(venv, folder, *arguments):
    variables = {name: it for name, it in os.environ.items() if name != "PYTHONPATH"}
    command = [venv.python.with_name("rllib-compat"), *arguments]
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout) if "--json" in arguments else done.stdout


def test_it_ships_its_version_its_licence_and_its_types(installed, tmp_path):
    assert run(installed, tmp_path, "--version").startswith("rllib-compat 0.")
    (packages,) = installed.folder.glob("lib/*/site-packages")
    assert (packages / "compat" / "py.typed").exists()
    assert list(packages.glob("rllib_compat-*.dist-info/licenses/LICENSE"))
    assert (packages / "pytest_rllib_compat.py").exists()
    assert not (packages / "tests").exists() and not (packages / "tools").exists()


def test_the_commands_work(installed, tmp_path):
    def command(*arguments):
        return run(installed, tmp_path, *arguments, "--json")

    ray = current_stack().ray
    made = command("make", "--stack", ray, "--scenario", "ppo-pendulum-filter")
    assert [it["status"] for it in made["fixtures"]] == ["made"]
    cells = command("check", "checkpoints", "--trust", "-o", "reports")["cells"]
    assert [it["status"] for it in cells] == ["passed", "passed"]
    assert "ppo-pendulum-filter" in (tmp_path / "reports" / "matrix.html").read_text()

    old = ROOT / "checkpoints" / "ray-1.13.0" / "ppo-lstm"
    (found,) = command("inspect", old)["checkpoints"]
    assert (found["ray_version"], found["verdict"]) == ("1.13.0", "blocked")
    assert command("migrate", old, "-o", "migrated")["verified"]

    (tmp_path / "old.yaml").write_text("run: PPO\nenv: CartPole-v1\nconfig: {num_sgd_iter: 3}\n")
    (converted,) = command("convert-config", "old.yaml", "--from-ray", "1.13")["experiments"]
    assert {it["key"]: it["fate"] for it in converted["keys"]}["num_sgd_iter"] == "renamed"
