"""Wrong hints and damaged folders: each is refused, or applied and said."""

import json
import pickle
import shutil
import warnings
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import compat
from compat.errors import InputError, RefusedError
from compat.migration import Report
from compat.migration.plan import make_plan
from compat.model import sources
from compat.model.hints import Hints
from compat.reading import Installed, inspect_all

HERE = Path(__file__).parent
OWN = "tests.migration.own_code"
TWO_AGENTS = {
    "env": "rllib_compat_guest.two_agents:Auction",
    "policy_mapping_fn": "rllib_compat_guest.two_agents:policy_for",
}
SWING = {"type": "Box", "low": [-1, -1, -8], "high": [1, 1, 8]}
TORQUE = {"type": "Box", "shape": [1], "low": -2, "high": 2}


def plan(path, **given):
    """All that `migrate` decides before it starts Ray."""
    with sources.opened(sources.latest_job(path)) as opened:
        return make_plan(opened, Hints.of(**given))


def refused_by_both(path, words, error=RefusedError, policy_id=None, **given):
    with pytest.raises(error, match=words):
        compat.load_policy(path, policy_id, **given)
    with pytest.raises(error, match=words):
        plan(path, **given)


def observations_of(policy, count=60):
    space, draw = policy.observation_space, np.random.default_rng(0)
    low, high = np.maximum(space.low, -2), np.minimum(space.high, 8)
    return [draw.uniform(low, high).astype(space.dtype) for _ in range(count)]


def actions(policy):
    return np.array([policy.act(it) for it in observations_of(policy)])


def inspected(path):
    (entry,) = inspect_all([str(path)], Installed())
    return entry


def pair(observations, actions):
    return {"observation_space": observations, "action_space": actions}


# ---- Spaces


@pytest.mark.parametrize(
    ("given", "why"),
    [
        (pair(SWING, TORQUE | {"high": 1}), "its bounds"),
        (pair(SWING, TORQUE | {"high": 2.01}), "its bounds"),
        (pair(SWING, {"type": "Box", "shape": [1]}), "its bounds"),
        (pair(SWING | {"high": "inf"}, TORQUE), "its bounds"),
        (pair(SWING, TORQUE | {"dtype": "int32"}), "its dtype"),
        (pair(SWING, {"type": "Discrete", "n": 2}), "its type"),
        ((spaces.Box(-1, 1, (1, 3)), spaces.Box(-2, 2, (1,))), "its shape"),
        ({"policies": {"default_policy": pair(SWING, TORQUE | {"low": 0})}}, "its bounds"),
    ],
)
def test_spaces_that_differ_are_refused_with_both_shown(checkpoints, given, why):
    path = checkpoints / "ray-1.13.0" / "ppo-pendulum-filter"
    refused_by_both(path, rf"in {why}.\n  saved: Box.*\n  given: \w+\(", spaces=given)


def test_another_key_order_or_start_is_refused(checkpoints):
    path = checkpoints / "ray-2.9.3" / "ppo-dict"
    policy = compat.load_policy(path)
    seen, acts = policy.observation_space, policy.action_space
    assert compat.load_policy(path, spaces=(seen, acts)).observation_space == seen
    backwards = spaces.Dict(list(seen.items())[::-1])
    refused_by_both(path, "the order of its keys", spaces=(backwards, acts))
    lake = checkpoints / "ray-2.61.0" / "ppo-frozenlake"
    refused_by_both(lake, "its start", spaces=(spaces.Discrete(16, start=1), spaces.Discrete(4)))


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (pair(SWING, TORQUE | {"min": -2}), "action_space has the unknown key 'min'"),
        (pair({"type": "Dict", "spaces": {"a": SWING | {"Low": 0}}}, TORQUE), "/a has .* 'Low'"),
        (pair(SWING, TORQUE) | {"reward": 1}, "top level has the unknown key 'reward'"),
        ({"policies": {"default_policy": pair(SWING, TORQUE) | {"x": 1}}}, "unknown key 'x'"),
        ({"policies": {"nobody": pair(SWING, TORQUE)}}, "names the policy 'nobody'"),
    ],
)
def test_unknown_keys_in_spaces_are_errors(checkpoints, given, words):
    path = checkpoints / "ray-0.8.7" / "ppo-pendulum-filter"
    refused_by_both(path, words, InputError, spaces=given)


@pytest.mark.parametrize(
    ("bounds", "encoding"),
    [
        ("", "utf-8"),
        (', "low": [-4.8, -3.4e38, -0.42, -3.4e38], "high": [4.8, 3.4e+38, 0.418, 1e39]', "utf-16"),
        (', "low": [-4.8, -.inf, -0.4189, -Infinity], "dtype": "float64"', "utf-8-sig"),
    ],
)
def test_spaces_that_agree_as_people_type_them(checkpoints, tmp_path, bounds, encoding):
    path = checkpoints / "ray-2.4.0" / "ppo-cartpole"
    text = (
        f'{{\r\n\t"observation_space": {{"type": "Box", "shape": [4]{bounds}}},\r\n'
        '\t"action_space": {"type": "Discrete", "n": 2}\r\n}'
    )
    (tmp_path / "spaces.json").write_bytes(text.encode(encoding))
    seen = compat.load_policy(path, spaces=tmp_path / "spaces.json").observation_space
    assert seen.high[2] == pytest.approx(np.radians(24))


def test_one_policy_is_loaded_whatever_the_spaces_of_the_others(checkpoints):
    path = checkpoints / "ray-2.4.0" / "dqn-multiagent"
    rival = compat.load_policy(path, "rival")
    own = (rival.observation_space, rival.action_space)
    given = {"policies": {"rival": own, "learner": (own[0], spaces.Discrete(99))}}
    assert compat.load_policy(path, "rival", spaces=given).action_space == own[1]
    refused_by_both(path, "action space of 'learner'", policy_id="learner", spaces=given)


def test_without_saved_spaces_the_runs_own_env_is_the_witness(checkpoints):
    path = checkpoints / "ray-0.8.7" / "ppo-pendulum-filter"
    assert compat.load_policy(path, spaces=pair(SWING, TORQUE)).action_space.high == 2
    refused_by_both(path, "not those of Pendulum", spaces=pair(SWING, TORQUE | {"high": 1}))
    refused_by_both(path, "not those of Pendulum", env=f"{OWN}:StrongerPendulum")


# ---- Another trial's params


def edit_params(checkpoint, change, files=("params.pkl", "params.json")):
    trial = next(it for it in checkpoint.parents if (it / "params.json").exists())
    config = json.loads((trial / "params.json").read_text())
    for key, value in change.items():
        config[key] = config[key] | value if key == "model" else value
    if "params.pkl" in files:
        (trial / "params.pkl").write_bytes(pickle.dumps(config))
    if "params.json" in files:
        (trial / "params.json").write_text(json.dumps(config))
    return trial


@pytest.mark.parametrize(
    ("name", "change", "why"),
    [
        ("0.8.7/ppo-cartpole", {"model": {"fcnet_hiddens": [7, 7]}}, r"fcnet_hiddens is \[7, 7\]"),
        ("1.8.0/ppo-cartpole", {"model": {"use_lstm": True}}, "use_lstm is True"),
        ("1.8.0/ppo-lstm", {"model": {"use_lstm": False}}, "use_lstm is False"),
        ("1.8.0/ppo-lstm", {"model": {"lstm_cell_size": 99}}, "lstm_cell_size is 99"),
        ("1.8.0/ppo-cartpole", {"model": {"use_attention": True}}, "use_attention is True"),
        ("1.8.0/ppo-image", {"model": {"conv_filters": [[9, [2, 2], 1]] * 2}}, "conv_filters"),
        ("1.8.0/ppo-image", {"model": {"conv_filters": None}}, "conv_filters is None"),
        ("1.8.0/ppo-cartpole", {"observation_filter": "MeanStdFilter"}, "the run had none"),
        ("1.8.0/ppo-pendulum-filter", {"observation_filter": "NoFilter"}, "was saved"),
        ("1.8.0/ppo-cartpole", {"framework": "tf"}, "framework is tf"),
        ("1.8.0/ppo-cartpole", {"dueling": True, "double_q": True}, "PPO does not have"),
        ("1.8.0/ppo-cartpole", {"env": "Acrobot-v1"}, "its env Acrobot-v1"),
        ("1.8.0/ppo-cartpole", {"multiagent": {"policies": ["a", "b"]}}, "the policies a, b"),
        ("1.8.0/dqn-dueling", {"dueling": False}, "dueling is False"),
        ("1.8.0/dqn-dueling", {"num_atoms": 51}, "num_atoms is 51"),
        ("1.8.0/sac-pendulum", {"policy_model": {"fcnet_hiddens": [7]}}, "fcnet_hiddens"),
        ("1.13.0/ppo-cartpole", {"model": {"fcnet_activation": "elu"}}, "tune_metadata.*'elu'"),
        ("1.13.0/ppo-pendulum-filter", {"normalize_actions": False}, "normalize_actions"),
    ],
)
def test_another_trials_params_are_refused(unpacked, name, change, why):
    old = unpacked(name)
    edit_params(old, change)
    refused_by_both(old, rf"(?s)params\.pkl does not fit.*another trial's.*{why}")


def test_the_two_params_files_must_agree_and_a_whole_config_replaces_them(unpacked, tmp_path):
    old = unpacked("1.8.0/ppo-pendulum-filter")
    before = actions(compat.load_policy(old))
    right = shutil.copy(edit_params(old, {}, files=()) / "params.json", tmp_path / "right.json")
    edit_params(old, {"model": {"fcnet_activation": "elu"}}, files=["params.pkl"])
    refused_by_both(old, r"in \S+params\.json, model\.fcnet_activation is")
    refused_by_both(old, "another trial's", config={"lr": 0.1})
    assert np.array_equal(actions(compat.load_policy(old, config=right)), before)
    assert plan(old, config=right).run.config_source == str(right)


def test_a_trial_whose_training_keys_were_mutated_is_its_own(unpacked):
    old = unpacked("1.13.0/ppo-cartpole")
    before = actions(compat.load_policy(old))
    trial = edit_params(old, {"lr": 0.5, "gamma": 0.5, "num_workers": 3}, files=["params.pkl"])
    assert np.array_equal(actions(compat.load_policy(old)), before)
    assert plan(old).run.config_source == str(trial / "params.pkl")


def test_a_public_trial_is_not_taken_for_another(samples):
    given = pair({"type": "Box", "shape": [28]}, TORQUE)
    policy = compat.load_policy(samples / "checkpoints" / "tf-0.8-trial", spaces=given)
    assert policy.act(28 * [0]) in policy.action_space


# ---- Overrides


@pytest.mark.usefixtures("local_ray")
@pytest.mark.parametrize(
    ("name", "config", "key"),
    [
        ("1.13.0/ppo-pendulum-filter", {"observation_filter": "NoFilter"}, "observation_filter"),
        ("2.9.3/ppo-pendulum-filter", {"model": {"fcnet_activation": "elu"}}, "fcnet_activation"),
        ("2.9.3/ppo-pendulum-filter", {"normalize_actions": False}, "normalize_actions"),
        ("2.9.3/ppo-pendulum-filter-newapi", {"model": {"fcnet_activation": "elu"}}, "activation"),
        ("2.4.0/sac-pendulum", {"policy_model": {"fcnet_activation": "elu"}}, "activation"),
        ("2.61.0/sac-pendulum", {"model_config": {"fcnet_activation": "elu"}}, "activation"),
    ],
)
def test_an_override_is_applied_alike_and_said(checkpoints, tmp_path, name, config, key):
    path = checkpoints / f"ray-{name}"
    with pytest.warns(UserWarning, match=f"{key} is .* will act differently") as caught:
        policy = compat.load_policy(path, config=config)
    assert str(caught[0].message) in policy.assumed
    assert not np.allclose(actions(policy), actions(compat.load_policy(path)), atol=1e-4)

    report = compat.migrate(path, tmp_path / "new", config=config)
    assert str(caught[0].message) in report.assumed
    assert not report.verified and "\nNot verified" in str(report) and key in report.overridden[0]
    assert np.allclose(actions(compat.load_policy(tmp_path / "new")), actions(policy), atol=1e-5)


RIVAL_ELU = {"rival": [None, None, None, {"model": {"fcnet_activation": "elu"}}]}
ELU_MODULE = {"model_config": {"fcnet_activation": "elu"}}


@pytest.mark.parametrize(
    ("name", "config"),
    [
        ("0.8.7/dqn-multiagent", {"multiagent": {"policies": RIVAL_ELU}}),
        ("1.13.0/dqn-multiagent", {"policies": RIVAL_ELU}),
        ("2.9.3/dqn-multiagent", {"multiagent": {"policies": RIVAL_ELU}}),
        ("2.61.0/dqn-multiagent", {"algorithm_config_overrides_per_module": {"rival": ELU_MODULE}}),
        ("2.61.0/dqn-multiagent", {"rl_module_spec": {"rl_module_specs": {"rival": ELU_MODULE}}}),
    ],
)
def test_an_override_for_one_policy_reaches_that_one_alone(checkpoints, name, config):
    path, given = checkpoints / f"ray-{name}", {"config": config, "replacements": TWO_AGENTS}
    whole = plan(path, **given)
    assert [override.policy for override in whole.overrides] == ["rival"]
    with sources.opened(sources.latest_job(path)) as opened:
        for policy_id, wanted in (("learner", "tanh"), ("rival", "elu")):
            alone = make_plan(opened, Hints.of(**given), only=policy_id)
            for policy in (whole.policies[policy_id], *alone.policies.values()):
                assert policy.blueprint.config["fcnet_activation"] == wanted
            assert len(alone.overrides) == (policy_id == "rival")


@pytest.mark.parametrize("name", ["1.13.0/dqn-atoms-old-torch", "2.40.0/dqn-atoms-new-torch"])
def test_the_atoms_range_can_be_overridden(name):
    planned = plan(HERE / "fixtures" / f"ray-{name}", config={"v_max": 77.0})
    assert planned.overridden in [("v_max",), ("model_config.v_max",)]
    assert planned.policies["default_policy"].blueprint.config["v_max"] == 77.0


@pytest.mark.parametrize(
    ("name", "config"),
    [
        ("2.9.3/ppo-cartpole", {"lr": 0.1, "normalize_actions": False}),
        ("2.61.0/ppo-pendulum-filter", {"model_config": {"fcnet_activation": "tanh"}}),
    ],
)
def test_what_leaves_the_actions_alone_is_no_override(checkpoints, name, config):
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        compat.load_policy(checkpoints / f"ray-{name}", config=config)


def test_a_setting_of_the_other_api_is_said_to_have_no_effect(checkpoints):
    config = {"model": {"fcnet_activation": "elu"}}
    policy = compat.load_policy(checkpoints / "ray-2.61.0" / "ppo-cartpole", config=config)
    assert any("model.fcnet_activation has no effect" in line for line in policy.assumed)


@pytest.mark.parametrize(
    ("name", "config"),
    [
        ("2.9.3/ppo-cartpole", {"model": {"fcnet_hiddens": [7]}}),
        ("2.4.0/dqn-dueling", {"dueling": False}),
        ("2.61.0/dqn-dueling", {"dueling": False}),
        ("2.61.0/ppo-lstm", {"model_config": {"use_lstm": False}}),
    ],
)
def test_an_override_that_the_weights_cannot_have_is_refused(checkpoints, name, config):
    refused_by_both(checkpoints / f"ray-{name}", "do not fit the given config", config=config)


# ---- Envs


@pytest.mark.parametrize("stack", ["1.13.0", "2.9.3", "2.61.0"])
@pytest.mark.parametrize(
    ("given", "why"),
    [
        ({"env": "CartPole-v1"}, "observation space differs in its shape"),
        ({"config": {"env": "MountainCarContinuous-v0"}}, "observation space differs"),
        (
            {"replacements": {"env": f"{OWN}:StrongerPendulum"}},
            "action space differs in its bounds",
        ),
    ],
)
def test_an_env_that_cannot_fit_is_refused_however_it_was_named(checkpoints, stack, given, why):
    refused_by_both(checkpoints / f"ray-{stack}" / "ppo-pendulum-filter", why, InputError, **given)


def test_env_arguments_that_change_the_spaces_are_refused(checkpoints):
    config = {"env_config": {"map_name": "8x8"}}
    refused_by_both(checkpoints / "ray-2.9.3" / "ppo-frozenlake", "size", InputError, config=config)


def test_a_saved_env_that_has_changed_stops_migration_but_not_acting(checkpoints, monkeypatch):
    path = checkpoints / "ray-2.9.3" / "ppo-cartpole"
    monkeypatch.setitem(gym.registry, "CartPole-v1", gym.registry["Acrobot-v1"])
    with pytest.raises(InputError, match="does not fit the env CartPole-v1"):
        plan(path)
    assert compat.load_policy(path).act([0, 0, 0, 0]) in (0, 1)


# ---- Damaged folders


def spoil(folder, array, value):
    """Change an array's first number in every file that holds it."""
    spoilt = array.copy()
    spoilt.flat[0] = value
    for file in filter(Path.is_file, folder.rglob("*")):
        file.write_bytes(file.read_bytes().replace(array.tobytes(), spoilt.tobytes()))


@pytest.mark.parametrize(("stack", "value"), [("2.4.0", np.nan), ("2.61.0", -np.inf)])
def test_weights_that_are_not_finite_are_named_and_refused(unpacked, stack, value):
    old = unpacked(f"{stack}/dqn-multiagent")
    weights = compat.read(old).policies["rival"].weights
    name = next(name for name, array in weights.items() if array.ndim == 2)
    spoil(old, weights[name], value)
    details = [it["detail"] for it in inspected(old)["blockers"] if it["cause"] == "not finite"]
    assert len(details) == 1 and name in details[0] and "rival" in details[0]
    refused_by_both(old, f"NaN or infinite values in {name}", policy_id="rival")
    assert compat.load_policy(old, "learner").policy_id == "learner"


@pytest.mark.parametrize("stack", ["2.4.0", "2.40.0", "2.61.0"])
def test_a_missing_policy_is_not_replaced_by_another(unpacked, stack):
    old = unpacked(f"{stack}/dqn-multiagent")
    for folder in list(old.rglob("learner")):
        if folder.parent.name in ("policies", "rl_module"):
            shutil.rmtree(folder)
    assert inspected(old)["missing_policies"] == ["learner"]
    for policy_id in (None, "learner"):
        with pytest.raises(RefusedError, match=r"missing: learner.*one of: rival"):
            compat.load_policy(old, policy_id)
    assert compat.load_policy(old, "rival").policy_id == "rival"


# ---- Connectors


def rename(folder, old, new):
    """Put other text of the same length into every file."""
    assert len(old) == len(new)
    for file in filter(Path.is_file, folder.rglob("*.pkl")):
        file.write_bytes(file.read_bytes().replace(old.encode(), new.encode()))


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("2.61.0/ppo-cartpole", "ray.rllib.connectors.common.add_st", "mine"),
        ("2.34.0/ppo-cartpole-newapi", "ray.rllib.connectors.common.add_st", "mine"),
        ("2.61.0/ppo-pendulum-filter", "ray.rllib.connectors.env_to_module.mean", "mine"),
        ("2.61.0/ppo-cartpole", "ray.rllib.connectors.module_to_env.get_", "mine"),
        ("2.20.0/ppo-dict-newapi", "ray.rllib.connectors.common.add_obs", "mine"),
        ("2.9.3/ppo-cartpole", "StateBufferConnector", "StateBufferOfmine"),
        ("2.9.3/ppo-cartpole", "ImmutableActionsConnector", "mine"),
    ],
)
def test_a_users_connector_is_not_taken_for_rays(unpacked, name, old, new):
    checkpoint = unpacked(name)
    rename(checkpoint, old, new.ljust(len(old), "_"))
    refused_by_both(checkpoint, r"went through \S*mine", imports="rllib_compat_guest.environments")


@pytest.mark.usefixtures("local_ray")
@pytest.mark.parametrize("key", ["env_to_module_connector", "module_to_env_connector"])
def test_a_connector_named_add_needs_its_function(checkpoints, tmp_path, key):
    given = {key: f"{OWN}:add_nothing"}
    compat.migrate(checkpoints / "ray-2.61.0" / "ppo-cartpole", tmp_path / "own", **given)
    assert inspected(tmp_path / "own")["policies"]["default_policy"]["connectors"] == [
        f"{OWN}.AddNothing"
    ]
    refused_by_both(tmp_path / "own", f"AddNothing.*--set {key}=")
    for way in (given, {"imports": OWN}):
        assert compat.load_policy(tmp_path / "own", **way).act([0, 0, 0, 0]) in (0, 1)
    with pytest.raises(RefusedError, match=key):
        compat.convert_config(tmp_path / "own")


# ---- The report


@pytest.mark.usefixtures("local_ray")
def test_the_report_names_the_config_and_the_counters_that_restart(checkpoints, tmp_path):
    path = checkpoints / "ray-1.13.0" / "ppo-attention-tune"
    report = compat.migrate(path, tmp_path / "new")
    assert report.config_source.startswith(str(path / "checkpoint.zip"))
    assert f"Config: {report.config_source}\n" in str(report)
    assert report.config_source.endswith("params.pkl")
    lost = {loss.what: loss.why for loss in report.lost}
    assert f"{compat.read(path).counters['seconds']:.6g} s" in lost["time_total_s"]
    assert "episodes_total" in lost["other counters"]


def test_a_report_of_format_2_opens_whole():
    report = Report.load(HERE / "format-2")
    assert report.overridden == ("normalize_actions",)
    assert report.as_json() == json.loads((HERE / "format-2" / "migration.json").read_text())
