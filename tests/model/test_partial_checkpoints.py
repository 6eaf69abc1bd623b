"""Checkpoints that lack a part, or come with a wrong hint: each acts right, or says otherwise."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import compat
from compat.errors import InputError, RefusedError
from compat.fixtures import Fixture
from compat.policy.replay import disagreements
from rllib_compat_guest import probe

VALVES = "rllib_compat_guest.environments:Valves"
VARIANTS = Path(__file__).parents[1] / "migration" / "fixtures"


@pytest.fixture
def without(checkpoints, tmp_path):
    """A fixture's checkpoint less the files and folders that match, and its probe."""

    def unpack(name, *patterns, root=checkpoints):
        fixture = Fixture.open(root / f"ray-{name}")
        path = fixture.unpack(tmp_path / "copy")
        for found in [it for pattern in patterns for it in (tmp_path / "copy").glob(pattern)]:
            shutil.rmtree(found) if found.is_dir() else found.unlink()
        return path, probe.load(fixture.folder / "probe.npz")["default_policy"]

    return unpack


@pytest.mark.parametrize("name", ["2.7.2/ppo-pendulum-filter", "2.9.3/ppo-pendulum-filter-newapi"])
def test_a_hybrid_without_its_policies_does_not_lose_its_filter_silently(without, name):
    path, _ = without(name, "policies")
    with pytest.raises(RefusedError, match="holds no statistics"):
        compat.load_policy(path)


@pytest.mark.parametrize("name", ["2.7.2/ppo-pendulum-filter", "2.6.3/ppo-cartpole"])
def test_a_hybrid_without_its_learner_acts(without, name):
    path, recorded = without(name, "learner")
    assert disagreements(compat.load_policy(path), recorded) == []


def test_without_its_runner_and_its_config_the_filter_is_in_doubt(without):
    path, _ = without("2.61.0/ppo-pendulum-filter", "env_runner", "class_and_ctor_args.pkl")
    assumed = compat.load_policy(path, env="Pendulum-v1").assumed
    assert any("if the run had a filter" in line for line in assumed)


def test_an_algorithm_of_another_family_does_not_overrule_the_files(without):
    path, recorded = without("0.8.7/a3c-valves")
    with pytest.raises(InputError, match=r"show A3C.*not those of DQN"):
        compat.load_policy(path, env=VALVES, algorithm="DQN")
    policy = compat.load_policy(path, env=VALVES, algorithm="A2C")
    assert disagreements(policy, recorded) == []
    assert any("The files suggest A3C" in line for line in policy.assumed)


def test_tensorflows_ddpg_is_known_by_its_weights(without, tmp_path):
    path, recorded = without("0.8.7/ddpg-valves-tf", "*/params.*")
    alone = shutil.move(path, tmp_path / "alone")
    assert disagreements(compat.load_policy(alone, env=VALVES, from_ray="0.8.7"), recorded) == []


def test_a_guessed_release_is_no_reason_to_give_up(without):
    name, patterns = "1.8.0/image-and-vector-old-torch", ("*/params.*", "*/*/*.tune_metadata")
    path, recorded = without(name, *patterns, root=VARIANTS)
    assert disagreements(compat.load_policy(path), recorded) == []


def test_weights_that_the_defaults_do_not_fit_ask_for_the_config(without):
    name, patterns = "1.13.0/image-lstm-old-torch", ("*/params.*", "*/*/*.tune_metadata")
    path, _ = without(name, *patterns, root=VARIANTS)
    with pytest.raises(RefusedError, match=r"all that is needed.\n.*--config FILE"):
        compat.load_policy(path)


def test_a_dropped_filter_is_an_override_even_of_a_fixture(checkpoints, tmp_path):
    path = checkpoints / "ray-2.20.0" / "ppo-pendulum-filter-newapi"
    with pytest.warns(UserWarning, match="filter.*act differently"):
        compat.load_policy(path, drop="filter")
    report = compat.export(path, tmp_path / "agent.onnx", drop="filter")
    assert report.overridden and not report.verified


def test_a_setting_counts_as_people_type_it(checkpoints):
    path = checkpoints / "ray-1.13.0" / "ppo-pendulum-filter"
    with pytest.warns(UserWarning, match="normalize_actions is False"):
        policy = compat.load_policy(path, config={"normalize_actions": "false", "gama": 0.9})
    assert any("gama is not known" in line for line in policy.assumed)
    with pytest.raises(InputError, match="MeanStdFilter"):
        compat.load_policy(path, config={"observation_filter": "Bogus"})


def test_curiosity_does_not_block_a_custom_network(without):
    path, recorded = without("1.13.0/ppo-custom-model", "*/params.pkl", "*/*/*.tune_metadata")
    file = path.parent / "params.json"
    curious = {"exploration_config": {"type": "Curiosity", "feature_dim": 4}}
    file.write_text(json.dumps(json.loads(file.read_text()) | curious))
    policy = compat.load_policy(path, imports="rllib_compat_guest.custom")
    assert disagreements(policy, recorded) == []


@pytest.mark.parametrize("given", [f"env={VALVES!r}", "imports='rllib_compat_guest.environments'"])
def test_asking_the_users_env_for_its_spaces_needs_no_ray(without, given):
    path, _ = without("0.8.7/a3c-valves")
    script = (
        "import sys; sys.modules['ray'] = sys.modules['torch'] = None; import compat\n"
        f"print(compat.load_policy(sys.argv[1], {given}).action_space.shape)"
    )
    done = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert done.stdout == "(2,)\n", done.stderr
