"""The acts route: which fixtures get its cell, and that a planted fault fails it."""

import json
from dataclasses import replace

import numpy as np
import pytest

from compat.errors import InputError
from compat.fixtures import Fixture
from compat.matrix.execution.pool import Pool
from compat.matrix.expectations import Expectations, load_expectations
from compat.matrix.planner import CheckRequest, plan
from compat.matrix.reporting.reports import matrix_markdown, matrix_page, matrix_text
from rllib_compat_guest import probe
from tests.harness.making import copy_fixture, edit_pickles, result

POLICY = "default_policy"
WRONG = ("failed", "behaviour", "acts differently")


@pytest.mark.parametrize(
    ("name", "options", "routes"),
    [
        ("ppo-lstm", {}, ["migrated"]),
        ("ppo-lstm", {"trust": True}, ["stock", "migrated"]),
        ("ppo-lstm", {"routes": ["acts"]}, ["acts"]),
        ("ppo-lstm", {"trust": True, "always_acts": True}, ["stock", "migrated", "acts"]),
        ("a2c-cartpole", {}, ["acts"]),
        ("a2c-cartpole", {"trust": True}, ["stock", "acts"]),
        ("a2c-cartpole", {"trust": True, "always_acts": True}, ["stock", "acts"]),
        ("a2c-cartpole", {"trust": True, "always_acts": True, "targets": ["2.55"]}, ["stock"]),
        ("a2c-cartpole", {"given": {"algorithm": "PPO"}}, ["migrated"]),
        ("a2c-cartpole", {"routes": ["migrated"]}, ["migrated"]),
    ],
)
def test_a_fixture_gets_the_routes_of_its_algorithm(checkpoints, name, options, routes):
    cells = plan(CheckRequest([str(checkpoints / "ray-2.7.2" / name)], **options)).cells
    assert sorted(cell.route for cell in cells) == sorted(routes)


@pytest.fixture(scope="module")
def grade():
    with Pool(1) as pool:

        def run(path, **options):
            (found,) = pool.run(plan(CheckRequest([str(path)], routes=["acts"], **options)).cells)
            return found

        yield run


def in_probe(change):
    def edit(folder):
        recorded = probe.load(folder / "probe.npz")[POLICY]
        probe.save(folder / "probe.npz", {POLICY: change(recorded)})

    return edit


def in_answers(name):
    """Move the last row alone, so that a cell which stops early would pass."""

    def change(recorded):
        rows = np.array(getattr(recorded.answers, name))
        rows[-1] += 0.01
        return replace(recorded, answers=replace(recorded.answers, **{name: rows}))

    return in_probe(change)


def other_weights(folder):
    def change(state):
        name = next(name for name in state if name.startswith("pi.") and name.endswith("bias"))
        state[name] = state[name] + np.float32(0.01)

    edit_pickles(folder, f"{POLICY}/module_state.pkl", change)


def one_long_episode(recorded):
    return replace(recorded, starts=np.arange(len(recorded.starts)) == 0)


@pytest.mark.parametrize(
    ("name", "fault", "words"),
    [
        ("ppo-pendulum-filter", in_answers("dist_inputs"), "distribution inputs differ on 1 of"),
        ("ppo-pendulum-filter", in_answers("values"), "values differ on 1 of"),
        ("ppo-pendulum-filter", in_answers("actions"), "greedy actions differ on 1 of"),
        ("ppo-pendulum-filter", other_weights, "distribution inputs differ on 32 of"),
        ("ppo-lstm", in_probe(one_long_episode), "distribution inputs differ"),
    ],
)
def test_a_planted_fault_fails_a_cell_that_passed(current, tmp_path, grade, name, fault, words):
    assert grade(current / name).passed == ("load", "behaviour")
    found = grade(copy_fixture(current / name, tmp_path / "faulty", fault))
    assert (found.verdict, found.passed) == (WRONG, ("load",))
    assert words in found.error


def test_a_value_that_the_policy_lacks_fails(current, tmp_path, grade):
    def with_values(recorded):
        values = np.zeros(len(recorded.observations))
        return replace(recorded, answers=replace(recorded.answers, values=values))

    assert grade(current / "sac-pendulum").status == "passed"
    found = grade(copy_fixture(current / "sac-pendulum", tmp_path / "sac", in_probe(with_values)))
    assert (found.verdict, "gives none" in found.error) == (WRONG, True)


def test_a_custom_network_acts_only_with_trust(current, grade):
    assert grade(current / "ppo-custom-model").verdict == ("failed", "load", "refused")
    assert grade(current / "ppo-custom-model", trust=True).status == "passed"


def test_without_a_probe_it_loads_and_is_not_run(current, tmp_path, grade):
    found = grade(Fixture.open(current / "ppo-lstm").unpack(tmp_path))
    assert (found.verdict, found.passed) == (("not run", None, "no probe"), ("load",))


def test_the_command_grades_a_removed_algorithm_with_no_ray(checkpoints, command):
    status, output, _ = command("check", checkpoints / "ray-2.7.2" / "ddpg-valves", "--json")
    (cell,) = json.loads(output)["cells"]
    assert (status, cell["route"], cell["status"]) == (0, "acts", "passed")
    assert not {"ray", "torch"} & cell["versions"].keys()


def test_a_failure_needs_evidence(tmp_path):
    failure = result(at="behaviour", cause="acts differently", route="acts")
    assert Expectations().updated([failure]).surprise(failure)
    entry = (
        'format = 1\ntargets = ["2.61.0"]\n[[known]]\ntarget = "2.61.0"\nroute = "acts"\n'
        'stage = "behaviour"\ncause = "acts differently"\ncells."2.4.0" = ["ppo-cartpole"]\n'
    )
    (path := tmp_path / "known.toml").write_text(entry)
    with pytest.raises(InputError, match="needs `evidence`"):
        load_expectations(path)
    path.write_text(entry + 'evidence = "The release never saved its filter."\n')
    assert load_expectations(path).surprise(failure) is None


def test_the_summary_has_a_row_for_acting_and_one_for_each_way_to_train_on():
    moved = {"at": "load", "cause": "class moved"}
    results = [
        *(result("ppo", stack, route="acts") for stack in ("2.4.0", "2.40.0")),
        result("td3", route="acts"),
        result("ppo", **moved),
        result("td3", **moved),
        result("ppo", "2.40.0"),
        result("ppo", "2.40.0", "2.44.1", **moved),
        result("ppo", route="migrated"),
    ]
    assert (
        "| written by Ray | 2.4.0 | 2.40.0 | all |\n"
        "| --- | :-: | :-: | :-: |\n"
        "| acts | 2/2 | 1/1 | 3/3 |\n"
        "| trains on in 2.61.0, stock | 0/2 | 1/1 | 1/3 |\n"
        "| trains on in 2.61.0, migrated | 1/1 |  | 1/1 |\n"
    ) in matrix_markdown(results)
    assert "By release" in matrix_text(results) and "By release" in matrix_page(results)


@pytest.mark.parametrize("report", [matrix_text, matrix_markdown])
def test_each_report_shows_acting_apart_from_training_on(report):
    shown = report([result("trains", route="migrated"), result("only-acts", route="acts")])
    acts, _, trains_on = shown.partition("Acts: ")[2].partition("Trains on: ")
    assert ("only-acts" in acts, "trains" in acts, "trains" in trains_on) == (True, False, True)
