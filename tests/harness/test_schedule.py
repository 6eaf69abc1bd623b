import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from compat import stacks
from compat.matrix.expectations import load_expectations
from compat.matrix.reporting.reports import write_reports
from compat.matrix.results import load_results
from tests.harness.making import result
from tools import schedule

ROOT = Path(__file__).parents[2]


@pytest.fixture
def step(tmp_path, monkeypatch):
    """Run a step in a checkout that has two fixtures a stack and expects every cell to pass."""
    for stack in stacks.all_stacks():
        for name in ("ppo-pendulum-filter", "sac-pendulum"):
            folder = Path("checkpoints", stack.name, name)
            shutil.copytree(ROOT / folder, tmp_path / folder)
    (tmp_path / schedule.EXPECTATIONS).parent.mkdir(parents=True)
    (tmp_path / schedule.EXPECTATIONS).write_text('format = 1\ntargets = ["2.55.1"]')
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GITHUB_OUTPUT", "outputs")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary")
    return lambda line: CliRunner().invoke(schedule.app, line, catch_exceptions=False).exit_code


@pytest.fixture
def shards(step):
    for shard in schedule.shards(load_expectations(schedule.EXPECTATIONS), schedule.CHECKPOINTS):
        target = "2.55.1" if shard.name.startswith("target") else "2.61.0"
        results = [result(scenario, stack, target) for stack, scenario in shard.fixtures]
        if shard.name.startswith("migrated"):
            results = [replace(it, route="migrated", target=shard.name[9:]) for it in results]
        if shard.kind == "env":
            results = [replace(result("gym-0.23", "any"), kind="env")]
        write_reports(Path("shards", shard.name), results)


def test_the_plan_lists_every_stack_and_target(step):
    assert step("plan") == 0
    outputs = dict(line.split("=") for line in Path("outputs").read_text().splitlines())
    assert json.loads(outputs["stacks"]) == [stack.ray for stack in stacks.all_stacks()]
    assert json.loads(outputs["targets"]) == ["2.55.1"]
    minors = [ray.split(".")[1] for ray in json.loads(outputs["migration_targets"])]
    assert minors == [str(minor) for minor in range(40, 61)]


def test_whole_shards_merge_into_one_matrix(step, shards):
    assert step("merge shards -o merged") == 0
    merged = load_results(Path("merged"))
    migrated = [it for it in merged if it.route == "migrated"]
    assert len(merged) - len(migrated) == 2 * 2 * len(stacks.all_stacks()) + 1
    assert {it.target for it in migrated} == set(schedule.migration_targets())
    assert "Writer by reader" in Path("summary").read_text()


@pytest.mark.parametrize(
    "name", ["stack-2.4.0", "target-2.55.1", "migrated-2.41.0", "latest", "real-envs"]
)
def test_a_missing_shard_fails_the_run(step, shards, name):
    shutil.rmtree(Path("shards", name))
    assert step("merge shards") == 1
    assert f"| {name} | missing" in Path("summary").read_text()


def test_a_shard_that_stopped_early_fails_the_run(step, shards):
    write_reports(Path("shards/stack-2.4.0"), [result("ppo-pendulum-filter")])
    assert step("merge shards") == 1
    assert "ray-2.4.0/sac-pendulum" in Path("summary").read_text()


def test_a_break_is_not_hidden_by_another_shard_and_shows_in_the_diff(step, shards):
    assert step("merge shards") == 0
    broken = result("ppo-pendulum-filter", at="load", cause="class moved")
    write_reports(Path("shards/stack-2.4.0"), [broken, result("sac-pendulum")])
    assert step("merge shards --previous reports/results.json") == 1
    assert broken in load_results(Path("reports"))
    assert "## 1 broke" in Path("summary").read_text()


@pytest.mark.parametrize("name", ["ci.yml", "matrix.yml"])
def test_workflows_may_only_read_and_call_sessions_that_exist(name):
    text = (ROOT / ".github" / "workflows" / name).read_text()
    workflow = yaml.safe_load(text)
    assert workflow["permissions"] == {"contents": "read"}
    assert not any("permissions" in job for job in workflow["jobs"].values())
    sessions = set(re.findall(r"^def (\w+)\(session", (ROOT / "noxfile.py").read_text(), re.M))
    assert set(re.findall(r"nox -s (\w+)", text)) <= sessions
