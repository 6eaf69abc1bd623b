"""The dumped defaults, and what is inferred from them."""

import pytest
from packaging.version import Version

import compat
from compat.configs import default_configs, default_dicts, release_defaults
from compat.configs.algorithms import REMOVED
from compat.configs.rules import all_rules, find_rule, old_spellings
from compat.stacks import all_stacks
from tools.key_reference import key_reference
from tools.regenerate import REFERENCE


def pins(algorithm, from_ray, old=()):
    conversion = compat.convert_config(dict(old), algorithm=algorithm, from_ray=from_ray)
    return {pin.setting: pin.value for pin in conversion.pinned}


def test_every_stack_has_its_defaults():
    assert list(default_configs.listed()) == [stack.ray for stack in all_stacks()]


@pytest.mark.parametrize("ray", default_configs.listed())
def test_a_default_dict_is_known_quiet_and_recognized(ray):
    for algorithm, old in default_dicts(ray).items():
        conversion = compat.convert_config(old, algorithm=algorithm, from_ray=ray)
        assert len(conversion.keys) > 90
        assert [key for key in conversion.keys if not key.default] == []
        assert not {"unknown", "unsupported"} & {key.fate for key in conversion.keys}
    inferred = compat.convert_config(default_dicts(ray)["IMPALA"])
    assert inferred.algorithm == "IMPALA"
    first, _, last = inferred.from_ray.removesuffix(" or earlier").partition(" to ")
    assert Version(first) <= Version(ray) <= Version(last or first)


@pytest.mark.parametrize("ray", default_configs.listed())
def test_no_default_dict_of_any_algorithm_is_blocked(ray):
    for name in default_configs.algorithms_of(ray):
        algorithm = REMOVED[name].successors[0] if name in REMOVED else name
        old = release_defaults(name, ray)
        conversion = compat.convert_config(old, algorithm=algorithm, from_ray=ray, strict=False)
        assert (name, conversion.blockers) == (name, ())


def test_moved_defaults_are_pinned_unless_chosen_or_current():
    assert pins("SAC", "1.8.0").items() >= {
        ("actor_lr", "0.0003"),
        ("model_config.fcnet_activation", "'relu'"),
        ("replay_buffer_config.type", "'EpisodeReplayBuffer'"),
    }
    assert pins("DQN", "2.9.3")["epsilon"] == "[[0, 1.0], [10000, 0.02]]"
    assert pins("DQN", "2.9.3")["model_config.head_fcnet_hiddens"] == "[256]"
    assert pins("PPO", "0.8.7")["normalize_actions"] == "False"
    assert "normalize_actions" not in pins("PPO", "0.8.7", {"normalize_actions": True})
    assert pins("SAC", default_configs.listed()[-1]) == {}


@pytest.mark.parametrize(
    ("old", "text"),
    [
        ({"use_pytorch": True}, "0.8.7 or earlier"),
        ({"horizon": 5, "min_time_s_per_iteration": 1}, "2.0.0 to 2.2.0"),
        ({"num_epochs": 3}, f"2.38.0 to {default_configs.listed()[-1]}"),
    ],
)
def test_an_unknown_release_is_inferred_and_said_to_be(old, text):
    conversion = compat.convert_config(old, algorithm="PPO", env="CartPole-v1")
    assert conversion.from_ray == text
    assert text in conversion.assumed[0]


@pytest.mark.parametrize(("asked", "listed"), [("1.13", "1.13.0"), ("ray==1.4.0", "1.4.1")])
def test_a_patch_has_the_defaults_of_its_own_minor_release(asked, listed):
    assert release_defaults("PPO", asked) == release_defaults("PPO", listed)


@pytest.mark.parametrize(("ray", "unsquashes"), [("1.0", False), ("1.4", False), ("1.5", True)])
def test_ppo_clipped_its_actions_before_it_unsquashed_them(ray, unsquashes):
    defaults = release_defaults("PPO", ray)
    assert (defaults["normalize_actions"], defaults["clip_actions"]) == (unsquashes, not unsquashes)


def test_every_old_spelling_leads_to_a_rule():
    sections = {"q_model_config", "policy_model_config", "optimization", "model_config"}
    assert [new for new in set(old_spellings().values()) - sections if not find_rule(new)] == []
    assert not set(old_spellings()) & set(all_rules())


def test_the_key_reference_is_up_to_date():
    assert REFERENCE.read_text(encoding="utf-8") == key_reference()
