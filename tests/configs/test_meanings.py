"""Keys that keep their name or look harmless, and would still train differently."""

import math

import pytest

import compat
from compat.configs import default_configs, plan
from compat.reading import Ref
from tests.configs.test_keys import convert, fates, sets


def test_the_value_clipping_of_early_ppo_is_not_passed_off_as_todays():
    assert sets(convert({}, from_ray="1.8.0"))["vf_clip_param"] == math.inf
    chosen = convert({"vf_clip_param": 3.0}, from_ray="1.8.0")
    assert sets(chosen)["vf_clip_param"] == 3.0
    assert any("vf_clip_param" in line for line in chosen.differences)
    assert "vf_clip_param" not in sets(convert({}, from_ray="1.13.0"))


@pytest.mark.parametrize(("ray", "activation"), [("2.0.0", "relu"), ("2.4.0", "tanh")])
def test_a_partial_model_dict_of_sacs_is_completed_as_its_release_did(ray, activation):
    done = convert({"policy_model_config": {"fcnet_hiddens": [4]}}, "SAC", ray, api="old")
    assert done.settings["policy_model_config.fcnet_activation"] == activation


@pytest.mark.parametrize(("ray", "shared"), [("0.8.7", False), ("1.3.0", True)])
def test_the_top_level_vf_share_layers_overrules_only_where_it_did(ray, shared):
    done = convert({"model": {"vf_share_layers": True}}, from_ray=ray)
    assert done.settings["model.vf_share_layers"] is shared
    assert (fates(done)["model.vf_share_layers"] == "no effect") is not shared


def test_an_atari_game_is_known_by_its_plain_id():
    assert fates(convert({"env": "Pong-v0"}))["env"] == "translated"


@pytest.mark.parametrize(("ray", "by_config"), [("2.2", False), ("2.3", True)])
def test_atari_frames_are_skipped_by_the_rule_of_the_release(ray, by_config):
    done = convert({"env": "PongNoFrameskip-v4"}, from_ray=ray)
    assert ("by_config" in repr(sets(done)["env"])) is by_config


@pytest.mark.parametrize(
    ("algorithm", "last_old", "first_new"),
    [("PPO", "2.38", "2.39"), ("APPO", "2.39", "2.40"), ("IMPALA", "2.39", "2.40")],
)
def test_model_counts_until_the_new_api_is_the_default(algorithm, last_old, first_new):
    old = {"env": "CartPole-v1", "model": {"fcnet_hiddens": [7]}}
    assert fates(convert(old, algorithm, last_old))["model.fcnet_hiddens"] != "no effect"
    assert fates(convert(old, algorithm, first_new))["model.fcnet_hiddens"] == "no effect"


@pytest.mark.parametrize(("ray", "is_read"), [("2.10", True), ("2.11", True), ("2.12", False)])
def test_the_first_env_runners_built_their_modules_from_model(ray, is_read):
    runner = Ref("ray.rllib.env.single_agent_env_runner", "SingleAgentEnvRunner")
    old = {"_enable_new_api_stack": True, "env_runner_cls": runner, "model": {"fcnet_hiddens": [7]}}
    done = convert({"env": "CartPole-v1", **old}, from_ray=ray)
    assert (fates(done)["model.fcnet_hiddens"] != "no effect") is is_read


def test_a_known_env_settles_whether_the_network_sees_images():
    model = {"fcnet_hiddens": [32], "conv_filters": [[4, [2, 2], 1]]}
    assert (
        fates(convert({"env": "CartPole-v1", "model": model}))["model.fcnet_hiddens"]
        == "translated"
    )
    assert any("vectors" in line for line in convert({"env": "mine"}).assumed)


@pytest.mark.parametrize("own", [{"n_step": 3}, {"adam_epsilon": 0.001}])
def test_what_one_dqn_policy_cannot_have_for_itself_blocks(own):
    policies = {"a": (None, None, None, own), "b": (None, None, None, {})}
    (key,) = convert({"multiagent": {"policies": policies}}, "DQN").blockers
    assert key.key.endswith(*own)


@pytest.mark.parametrize(
    "old",
    [{"horizon": {"grid_search": [7, 70]}}, {"horizon": 7, "evaluation_config": {"horizon": 70}}],
)
def test_a_time_limit_that_a_factory_cannot_vary_blocks(old):
    assert convert(old, env="tests.configs.envs:Steady").blockers


def test_a_mistyped_stop_metric_is_unknown():
    old = {"run": "PPO", "config": {}, "stop": {"episode_reward_maen": 1, "episode_len_max": 2}}
    found = fates(convert(old))
    assert (found["stop.episode_reward_maen"], found["stop.episode_len_max"]) == (
        "unknown",
        "renamed",
    )


@pytest.mark.parametrize(
    ("ray", "method"),
    [("2.40.0", "training"), ("2.52.0", "training"), ("2.53.0", "learners"), ("2.99", "learners")],
)
def test_a_learner_class_goes_to_the_method_that_the_target_has(monkeypatch, ray, method):
    monkeypatch.setattr(default_configs, "installed", lambda: ray)
    assert plan.method_calls({"learner_class": None}, "new")[method] == {"learner_class": None}


@pytest.mark.parametrize("values", [[1, 3], [3, 1]])
def test_a_search_over_n_step_has_the_callback_that_one_trial_needs(values):
    conversion = convert({"env": "CartPole-v1", "n_step": {"grid_search": values}}, "DQN")
    assert not conversion.blockers
    assert conversion.config.n_step == {"grid_search": values}
    assert conversion.config.callbacks_on_algorithm_init.__name__ == "replay_to_the_end"


def test_an_unknown_n_step_leaves_the_fragments_their_length(tmp_path):
    script = tmp_path / "train.py"
    script.write_text(
        "from ray import tune\ntune.run('DQN', config={'n_step': tune.choice([1, 3])})"
    )
    config = compat.convert_config(script, from_ray="1.13").config
    assert (config.rollout_fragment_length, config.n_step.text) == (4, "tune.choice([1, 3])")
