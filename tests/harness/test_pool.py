"""The harness must be able to fail: each kind of damage fails its own cell, and no other.

All the cells run once, in this order, through one pool with one worker at a time.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest

from compat.matrix.cells import STAGES
from compat.matrix.execution.pool import Pool
from compat.matrix.planner import CheckRequest, plan
from tests.harness.making import copy_fixture, edit_members, edit_pickles

HANDLERS = "tests.harness.handlers"


def change_a_weight(folder):
    def nudge(state):
        name = next(name for name in state if name.endswith("weight"))
        state[name] = state[name].copy()
        state[name].flat[0] += 1e-6

    edit_pickles(folder, "default_policy/module_state.pkl", nudge)


def change_an_answer(folder):
    with np.load(folder / "probe.npz") as file:
        arrays = dict(file)
    arrays["default_policy/dist_inputs"][-1, 0] += 0.01
    np.savez(folder / "probe.npz", **arrays)


def drop_the_filter(folder):
    edit_pickles(folder, "MeanStdFilter/state.pkl", dict.clear)


def drop_the_optimizer(folder):
    edit_pickles(folder, "learner/state.pkl", lambda state: state.pop("optimizer"))


def truncate_a_file(folder):
    edit_members(folder, "default_policy/module_state.pkl", lambda data: data[: len(data) // 2])


def truncate_the_archive(folder):
    path = folder / "checkpoint.zip"
    path.write_bytes(path.read_bytes()[:1000])


DAMAGE = {
    change_a_weight: ("weights", "weights differ"),
    change_an_answer: ("behaviour", "acts differently"),
    drop_the_filter: ("behaviour", "acts differently"),
    drop_the_optimizer: ("resume", "state lost"),
    truncate_a_file: ("load", "damaged file"),
    truncate_the_archive: ("load", "damaged file"),
}


@pytest.fixture(scope="module")
def results(current, tmp_path_factory):
    root = tmp_path_factory.mktemp("fixtures")
    (root / "registers_on_import.py").write_text(
        "import gymnasium\n"
        "gymnasium.register('OnImport-v0', 'gymnasium.envs.classic_control:CartPoleEnv')\n"
    )

    def cell(name, change=None, **fields):
        folder = copy_fixture(current / "ppo-pendulum-filter", root / name, change)
        (made,) = plan(CheckRequest([str(folder)], trust=True, routes=["stock"])).cells
        return replace(made, **fields)

    def looking(name, handler, **arguments):
        return cell(name, handler=f"{HANDLERS}:{handler}", source=None, arguments=arguments)

    def troubled(trouble, at, **fields):
        arguments = {"trouble": trouble, "at": at}
        return cell(trouble, handler=f"{HANDLERS}:grade_but", arguments=arguments, **fields)

    stale = cell("stale")
    change_an_answer(root / "stale")
    cells = [
        cell("sound at first"),
        looking("before", "observe"),
        looking("polluter", "pollute", module_folder=str(root)),
        looking("after", "observe"),
        looking("polluter again", "pollute", module_folder=str(root)),
        *(cell(change.__name__, change) for change in DAMAGE),
        stale,
        cell("sound after damage"),
        troubled("hang", "weights", timeout=10),
        cell("sound after the hang"),
        troubled("crash", "resume"),
        looking("after the crash", "observe"),
        cell("sound after the crash"),
    ]
    with Pool(jobs=1) as pool:
        return {result.scenario: result for result in pool.run(cells)}


def facts(results, name):
    return results[name].caveats[0]


@pytest.mark.parametrize("change", DAMAGE, ids=lambda change: change.__name__)
def test_damage_fails_at_its_stage(results, change):
    stage, cause = DAMAGE[change]
    result = results[change.__name__]
    assert result.verdict == ("failed", stage, cause), result.error
    assert result.passed == STAGES[: STAGES.index(stage)]


def test_a_crash_fails_the_stage_that_it_was_in(results):
    result = results["crash"]
    assert (result.verdict, result.passed) == (("failed", "resume", "crashed"), STAGES[:3])
    assert "signal 11" in result.error
    assert "in entering" in result.log


def test_a_hang_fails_the_stage_that_it_was_in(results):
    assert results["hang"].verdict == ("failed", "weights", "timed out")
    assert "in entering" in results["hang"].log


def test_a_fixture_that_differs_from_its_checksums_is_not_graded(results):
    assert results["stale"].verdict == ("not run", None, "checksum mismatch")
    assert results["stale"].is_no


def test_no_other_cell_fails(results):
    sound = [result for name, result in results.items() if name.startswith("sound")]
    assert [(result.status, result.passed) for result in sound] == [("passed", STAGES)] * 4


@pytest.mark.parametrize("trace", ["tune", "gymnasium", "on import", "variable"])
def test_what_one_cell_registers_is_unknown_to_the_next(results, trace):
    names = ("before", "polluter", "after", "polluter again")
    assert [facts(results, name)[trace] for name in names] == [False, True, False, True]
    assert len({facts(results, name)["pid"] for name in names}) == 1


def test_a_warm_worker_is_as_a_fresh_one(results):
    warm, fresh = facts(results, "after"), facts(results, "after the crash")
    assert warm["pid"] != fresh["pid"]
    assert (warm["draws"], warm["folder"]) == (fresh["draws"], fresh["folder"])


@pytest.mark.parametrize("name", ["polluter", "after the crash"])
def test_a_worker_leaves_no_process_and_no_file(results, name):
    home = facts(results, name)["home"]
    assert not Path(home).parent.exists()
    homes = [
        (each.info["environ"] or {}).get("HOME", "") for each in psutil.process_iter(["environ"])
    ]
    assert not [each for each in homes if each.startswith(str(Path(home).parent))]
