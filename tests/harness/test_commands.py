"""`rllib-compat check` and the pytest plugin, run as a user runs them."""

import json
import os
import shutil
import signal
import subprocess
import sys
import uuid
import xml.etree.ElementTree as xml
from pathlib import Path

import psutil
import pytest

from compat.fixtures import Fixture
from compat.matrix.results import load_results
from tests.harness.making import copy_fixture

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "guard-upgrade"


def run_pytest(folder, *arguments):
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=900)


def test_an_interrupted_check_leaves_no_process_and_goes_on_where_it_was(current, tmp_path):
    for name in ("a", "b", "c"):
        copy_fixture(current / "ppo-frozenlake", tmp_path / "agents" / name)
    Fixture.open(current / "ppo-frozenlake").unpack(tmp_path / "agents" / "no-probe")
    command = [sys.executable, "-m", "compat", "check", "agents", "--trust", "--route", "stock"]
    command += ["--jobs", "1", "-o", "out", "--json"]
    badge = uuid.uuid4().hex
    options = {"cwd": tmp_path, "text": True, "env": {**os.environ, "BADGE": badge}}

    def processes():
        found = psutil.process_iter(["environ"])
        return [each for each in found if (each.info["environ"] or {}).get("BADGE") == badge]

    with subprocess.Popen(command, stderr=subprocess.PIPE, **options) as first:
        next(line for line in first.stderr if line.startswith("[1/4]"))
        assert len(processes()) > 2
        first.send_signal(signal.SIGTERM)
        assert "Traceback" not in first.stderr.read()
    assert (first.returncode, processes()) == (130, [])
    assert not (tmp_path / "out" / "results.json").exists()

    second = subprocess.run(command, capture_output=True, timeout=900, **options)
    assert ": passed (from the last run)" in second.stderr
    assert "rllib-compat record" in second.stderr
    cells = {each["scenario"]: each for each in json.loads(second.stdout)["cells"]}
    assert [cells[name]["status"] for name in ("a", "b", "c")] == ["passed"] * 3
    loose = cells["agents/no-probe"]
    assert (loose["status"], loose["cause"]) == ("not run", "no probe")
    assert loose["passed"] == ["load", "weights", "resume", "resave"]
    assert (second.returncode, processes()) == (0, [])
    assert sorted(os.listdir(tmp_path / "out")) == ["matrix.html", "matrix.md", "results.json"]


@pytest.fixture
def project(tmp_path):
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__*"))
    (tmp_path / "agents").mkdir()
    return tmp_path


def test_the_example_grades_both_routes(project, checkpoints, current):
    shutil.copytree(current / "ppo-frozenlake", project / "agents" / "new")
    shutil.copytree(checkpoints / "ray-2.4.0" / "ppo-frozenlake", project / "agents" / "old")
    done = run_pytest(project, "-ra", "--rllib-output=reports", "--junitxml=junit.xml")
    assert done.returncode == 1, done.stdout
    assert "1 failed, 3 passed" in done.stdout
    assert "new failure: failed at load: class moved" in done.stdout
    cases = xml.parse(project / "junit.xml").iter("testcase")
    (failed,) = [case.get("name") for case in cases if case.find("failure") is not None]
    assert failed.startswith("test_agents[checkpoint-stock-ray-2.4.0-ppo-frozenlake-in-")
    assert len(load_results(project / "reports")) == 4
    ending = done.stdout.partition("\nTotals\n")[2].splitlines()
    assert "3 of 4 cells as expected" in ending and max(map(len, ending)) <= 100
    assert any(line.startswith("  checkpoint-stock-ray-2.4.0-ppo-frozenlake") for line in ending)
    assert ending[-2] == "The page is reports/matrix.html"


def test_a_run_that_stops_early_says_how_many_cells_it_left(project, current):
    for name in ("a", "b", "c"):
        copy_fixture(current / "ppo-frozenlake", project / "agents" / name)
    (project / "agents" / "a" / "probe.npz").write_bytes(b"")
    done = run_pytest(project, "-x", "-k", "stock", "--rllib-jobs=1")
    assert "0 of 1 cells as expected" in done.stdout
    assert "2 more did not finish" in done.stdout


def test_an_accepted_failure_is_expected_until_it_changes(project, current):
    def cut(folder):
        (folder / "checkpoint.zip").write_bytes(b"PK")

    agent = copy_fixture(current / "ppo-frozenlake", project / "agents" / "cut", cut)
    assert "1 xfailed" in run_pytest(project, "-k", "stock", "--rllib-update").stdout
    (agent / "probe.npz").write_bytes(b"")
    done = run_pytest(project, "-k", "stock")
    assert done.returncode == 1
    assert "checksum mismatch; expected failed at load: damaged file" in done.stdout


def test_a_folder_with_no_fixture_is_an_error(project):
    done = run_pytest(project)
    assert (done.returncode, "1 error" in done.stdout) == (2, True), done.stdout


def test_an_empty_selection_of_the_matrix_is_an_error(tmp_path):
    done = run_pytest(ROOT, "tests/matrix", "-k", "no-such-cell", f"--rllib-output={tmp_path}")
    assert done.returncode == pytest.ExitCode.NO_TESTS_COLLECTED, done.stdout
    assert not any(tmp_path.iterdir())


def test_the_plugin_leaves_a_project_that_does_not_use_it_alone(tmp_path):
    (tmp_path / "compat.py").write_text("OWNER = 'the project'\n")
    (tmp_path / "test_other.py").write_text(
        "import sys\n"
        "def test_modules(pytestconfig):\n"
        "    assert pytestconfig.pluginmanager.has_plugin('compat.pytest_plugin')\n"
        "    assert not {'compat', 'ray', 'torch', 'numpy'} & set(sys.modules)\n"
        "    assert not [folder for folder in sys.path if folder.endswith('guest')]\n"
        "    assert __import__('compat').OWNER == 'the project'\n"
    )
    done = run_pytest(tmp_path)
    assert done.returncode == 0, done.stdout
