"""One planted fault for each thing that a migration's report can list as carried.

Each must fail its own stage, on both routes and both APIs. On the migrated route the fault goes
into the migration's result, and the report then excuses all that it can, as a faulty one might.
"""

import shutil
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pytest

import compat
from compat.fixtures import Fixture
from compat.fixtures.store import write_fixture
from compat.stacks import current_stack
from rllib_compat_guest import grader, recipe_config, trainer, two_agents
from rllib_compat_guest.scenarios import Recipe, Scenario
from tests.harness import faults
from tests.harness.faults import as_tensor, changing, scaled, shuffled

pytestmark = pytest.mark.usefixtures("local_ray")
ROOT = Path(__file__).parents[2]
NOW = current_stack().name
TWO_POLICIES = "two policies on the old API"
#: For each kind of agent, the fixture that each route and API starts from.
SOURCES = {
    "ppo": {
        "stock-new": f"checkpoints/{NOW}/ppo-pendulum-filter",
        "stock-old": f"checkpoints/{NOW}/ppo-pendulum-filter-oldapi",
        "migrated-new": "checkpoints/ray-2.9.3/ppo-pendulum-filter",
        "migrated-old": "checkpoints/ray-2.9.3/ppo-pendulum-filter",
    },
    "dict": {
        "stock-new": f"checkpoints/{NOW}/ppo-dict",
        "migrated-new": "checkpoints/ray-1.13.0/ppo-dict",
    },
    "sac": {
        "stock-new": f"checkpoints/{NOW}/sac-pendulum",
        "stock-old": f"checkpoints/{NOW}/sac-pendulum-oldapi",
        "migrated-new": "checkpoints/ray-2.40.0/sac-pendulum",
        "migrated-old": "checkpoints/ray-2.9.3/sac-pendulum",
    },
    "discrete sac": {"migrated-new": "tests/migration/fixtures/ray-1.13.0/sac-discrete-old-torch"},
    "dqn": {
        "stock-new": f"checkpoints/{NOW}/dqn-dueling",
        "migrated-new": "checkpoints/ray-2.44.1/dqn-dueling",
    },
    "tf dqn": {"migrated-new": "tests/migration/fixtures/ray-0.8.7/dqn-old-tf"},
    "torch dqn": {"migrated-new": "checkpoints/ray-1.13.0/dqn-dueling"},
    "merged dqn": {"migrated-new": "tests/migration/fixtures/ray-1.13.0/dqn-atoms-old-torch"},
    "appo": {
        "stock-new": f"checkpoints/{NOW}/appo-cartpole",
        "migrated-new": "checkpoints/ray-2.49.2/appo-cartpole",
    },
    "custom": {
        "migrated-new": "checkpoints/ray-2.44.1/ppo-custom-model",
        "migrated-old": "checkpoints/ray-2.4.0/ppo-custom-model",
    },
    "agents": {
        "stock-new": f"checkpoints/{NOW}/dqn-multiagent",
        "stock-old": TWO_POLICIES,
        "migrated-new": "checkpoints/ray-2.4.0/dqn-multiagent",
        "migrated-old": TWO_POLICIES,
    },
}


class Fault(NamedTuple):
    name: str
    agent: str
    plant: object
    stage: str
    says: str
    #: The parts of a route's name, such as "old", without which there is nothing to plant it in.
    only: tuple = ("",)


def tensor_faults(name, agent, pattern, output):
    """Stock must put each value in its place. A migration may move them, if the probe agrees."""
    lost, moved = changing(pattern, scaled), changing(pattern, shuffled)
    yield Fault(f"other {name}", agent, lost, "weights", "default_policy")
    yield Fault(f"shuffled {name}", agent, moved, "weights", "does not hold the saved", ("stock",))
    yield Fault(f"shuffled {name}", agent, moved, "behaviour", output, ("migrated",))


MISPLACED, TARGETS = "moments in the wrong place", "target network's outputs differ"
FAULTS = [
    *tensor_faults("policy", "ppo", r"^(_logits|pi\.net).*weight", "distribution inputs differ"),
    *tensor_faults("value", "ppo", r"^(_value_branch\.|vf\.net).*weight", "values differ"),
    *tensor_faults("critic", "sac", r"^(q_net\._logits|qf\.net).*weight", "critics' outputs"),
    *tensor_faults("twin", "sac", r"^(twin_q_net\._logits|qf_twin\.net).*weight", "critics' out"),
    *tensor_faults("critic", "discrete sac", r"^qf\.net.*weight", "critics' outputs differ"),
    *(
        fault._replace(only=tuple(f"{it}-new" for it in fault.only))
        for fault in tensor_faults("target critic", "sac", r"^target_qf_twin\.net.*weight", TARGETS)
    ),
    *tensor_faults("target", "dqn", r"^_target_af\.net.*weight", TARGETS),
    *tensor_faults("target", "tf dqn", r"^_target_af\.net.*weight", TARGETS),
    *tensor_faults("target", "appo", r"^_old_pi\.net.*weight", TARGETS),
    *tensor_faults("encoder", "merged dqn", r"^(_target_)?encoder.*weight", "inputs differ"),
    Fault("merged head", "merged dqn", changing(r"^af\..*weight", scaled), "behaviour", "differ"),
    Fault(
        "target that is no copy",
        "torch dqn",
        changing(r"^_target_af\.net.*weight", shuffled),
        "behaviour",
        "should start as a copy",
    ),
    Fault("own network", "custom", changing(r"value\.weight", shuffled), "weights", "not hold"),
    Fault("swapped moments", "ppo", faults.swap_two_parameters_moments, "resume", MISPLACED),
    Fault("swapped kinds", "ppo", faults.swap_the_kinds_of_moment, "resume", MISPLACED),
    Fault(
        "shuffled moments", "ppo", changing("^exp_avg$", as_tensor(shuffled)), "resume", MISPLACED
    ),
    Fault(
        "shuffled moments", "sac", changing("_avg_sq$", as_tensor(shuffled)), "resume", MISPLACED
    ),
    Fault("shuffled moments", "tf dqn", changing("_sq$", as_tensor(shuffled)), "resume", MISPLACED),
    Fault("other moments", "ppo", changing("_avg_sq$", as_tensor(scaled)), "resume", "lacks"),
    Fault("no moments", "ppo", faults.drop_the_moments, "resume", "starts afresh"),
    Fault("no moments", "merged dqn", faults.drop_the_moments, "resume", "starts afresh"),
    Fault("optimizer step", "ppo", changing("^step$", lambda it: it + 1), "resume", "is at step"),
    Fault("one step", "ppo", faults.set_one_parameter_back, "resume", "at another step"),
    Fault("filter mean", "ppo", faults.changing_statistic("mean_array"), "behaviour", "differ"),
    Fault(
        "filter variance",
        "ppo",
        faults.changing_statistic("sum_sq_diff_array"),
        "behaviour",
        "differ",
    ),
    Fault("filter count", "ppo", faults.double_the_filters_count, "resume", "filter's statistics"),
    Fault("flattening", "dict", faults.flatten_in_another_order, "behaviour", "inputs differ"),
    Fault("action scaling", "ppo", faults.drop_the_unsquashing, "behaviour", ": greedy actions"),
    Fault("iteration", "ppo", changing("^training_iteration$", lambda _: 0), "resume", "iteration"),
    Fault("env steps", "ppo", faults.restart_the_env_steps, "resume", "counter env_steps"),
    Fault(
        "schedules",
        "ppo",
        changing("^(global_timestep|num_env_steps_sampled_lifetime)$", lambda _: 0),
        "resume",
        "schedules go on from step 0",
    ),
    Fault(
        "KL coefficient",
        "ppo",
        changing("^(current_)?kl_coeff$", lambda it: it * 1.5),
        "resume",
        "the KL coefficient is",
        ("old", "migrated"),
    ),
    Fault("alpha", "sac", changing("^log_alpha$", scaled), "weights", "log_alpha", ("old",)),
    Fault("alpha", "discrete sac", changing("^initial_alpha$", scaled), "resume", "alpha is"),
    Fault("entropy", "discrete sac", changing("^target_entropy$", lambda _: -1), "resume", "entr"),
    Fault("swapped mapping", "agents", faults.mapping("rival", "learner"), "behaviour", "mapping"),
    Fault(
        "constant mapping", "agents", faults.mapping("learner", "learner"), "behaviour", "'right'"
    ),
]
PLANTED = [
    pytest.param(fault, route, id=f"{fault.name}, {fault.agent}, {route}")
    for fault in FAULTS
    for route in SOURCES[fault.agent]
    if any(part in route for part in fault.only)
]
EXCUSES = ("optimizer", "counters", "filter", "target network", "KL coefficient", "alpha")


def train_two_policies(folder):
    """No committed scenario has several policies on the current Ray's old API."""
    scenario = Scenario("two", "PPO", "two_agents:Auction", {"two_policies": True})
    recipe = Recipe(scenario, current_stack().ray, "old", "torch", "two-oldapi")
    trainer.train(recipe, folder)
    fields = {"stack": recipe.ray, "scenario": "two", "algorithm": "PPO", "framework": "torch"}
    fields["migrate"] = recipe_config.migration_flags(recipe)
    return write_fixture(folder, folder / "fixture", fields, replace=False)


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """For an agent and a route: its fixture, the checkpoint to restore, and the report."""

    @cache
    def fixture_of(source):
        if source == TWO_POLICIES:
            return train_two_policies(tmp_path_factory.mktemp("trained"))
        return Fixture.open(ROOT / source)

    @cache
    def prepare(agent, route):
        fixture, folder = fixture_of(SOURCES[agent][route]), tmp_path_factory.mktemp("sound")
        if route.startswith("stock"):
            return fixture, fixture.unpack(folder), None
        flags, api = fixture.manifest["migrate"], route.partition("-")[2]
        given = {"imports": flags["import"], "replacements": flags["set"], "api": api}
        return fixture, folder, compat.migrate(fixture.folder, folder, **given).as_json()

    return prepare


def grade(fixture, checkpoint, report, scratch):
    return grader.grade(
        checkpoint, fixture.folder, scratch=scratch, enter=lambda stage: None, migration=report
    )


def with_every_excuse(report):
    tensors = [{**entry, "how": "derived"} for entry in report["tensors"]]
    lost = [{"what": what, "policy": None, "why": ""} for what in EXCUSES]
    return {**report, "tensors": tensors, "lost": lost}


@pytest.mark.parametrize(("fault", "route"), PLANTED)
def test_a_planted_fault_fails_its_own_stage(sound, tmp_path, fault, route):
    fixture, checkpoint, report = sound(fault.agent, route)
    faulty = shutil.copytree(checkpoint, tmp_path / "faulty")
    fault.plant(faulty)
    if report and fault.agent != "torch dqn":  # whose target, never saved, may be listed as lost
        report = with_every_excuse(report)
    outcome = grade(fixture, faulty, report, tmp_path)
    assert (outcome.status, outcome.stage) == ("failed", fault.stage), outcome.error
    assert fault.says in outcome.error


@pytest.mark.parametrize("route", SOURCES["ppo"])
@pytest.mark.parametrize("agent", ["ppo", "agents"])
def test_saving_the_files_again_is_no_fault(sound, tmp_path, agent, route):
    fixture, checkpoint, report = sound(agent, route)
    same = shutil.copytree(checkpoint, tmp_path / "same")
    changing("^training_iteration$", lambda it: it)(same)
    outcome = grade(fixture, same, report, tmp_path)
    assert outcome.status == "passed", outcome.error


@pytest.mark.parametrize("api", ["new", "old"])
@pytest.mark.parametrize("policies", [("rival", "learner"), ("learner", "learner")], ids=str)
def test_a_wrong_mapping_is_not_verified(sound, tmp_path, api, policies):
    def wrong(agent_id, *args, **kwargs):
        return policies[two_agents.policy_for(agent_id) == "rival"]

    fixture, _, _ = sound("agents", f"stock-{api}")
    given = {"imports": fixture.manifest["migrate"]["import"], "policy_mapping_fn": wrong}
    with pytest.raises(compat.CompatError, match="policy_mapping_fn gives the agent"):
        compat.migrate(fixture.folder, tmp_path / "new", api=api, **given)
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("plant", "stage"),
    [
        (changing("^training_iteration$", lambda it: it), None),
        (changing(r"^pi\.net.*weight", scaled), "weights"),
        (faults.flatten_in_another_order, "behaviour"),
        (faults.drop_the_moments, "resume"),
    ],
)
def test_a_fixture_of_format_1_is_graded_as_far_as_it_can_be(tmp_path, plant, stage):
    fixture = Fixture.open(ROOT / "tests/fixtures/format-1")
    flags = fixture.manifest["migrate"]
    given = {"imports": flags["import"], "replacements": flags["set"]}
    report = compat.migrate(fixture.folder, tmp_path / "new", **given)
    assert report.verified and "fixture format 1" in report.verification
    plant(tmp_path / "new")
    outcome = grade(fixture, tmp_path / "new", with_every_excuse(report.as_json()), tmp_path)
    assert (outcome.status, outcome.stage) == ("failed" if stage else "passed", stage)
    assert stage or any(line.startswith("fixture format 1") for line in outcome.caveats)
