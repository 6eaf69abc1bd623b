"""Nothing that a config names is imported or handed to Ray, unless the user says so."""

import pickle
import sys

import pytest

import compat
from compat.configs.expressions import Named
from compat.reading import Ref


@pytest.fixture
def module(tmp_path, monkeypatch):
    """The name of a module that can be imported, and has not been."""
    (tmp_path / "users_code.py").write_text("from os import getcwd\nclass Thing: ...\n")
    monkeypatch.syspath_prepend(tmp_path)
    yield "users_code"
    sys.modules.pop("users_code", None)


def convert(old, **options):
    return compat.convert_config(
        old, **{"algorithm": "PPO", "from_ray": "1.13", "strict": False, **options}
    )


NAME = "users_code.Thing"
NAMING = [
    {"env": NAME},
    {"env": "users_code:Thing-v0"},
    {"env": f"<class '{NAME}'>"},
    {"env": Ref("users_code", "Thing")},
    {"callbacks": NAME},
    {"input": NAME},
    {"output": NAME},
    {"sample_collector": NAME},
    {"logger_config": {"type": NAME}},
    {"extra_python_environs_for_worker": {"PYTHONSTARTUP": NAME}},
    {"model": {"custom_model": NAME}},
    {"model": {"custom_action_dist": NAME}},
    {"exploration_config": {"type": NAME}},
    {"exploration_config": {"type": "Curiosity", "sub_exploration": {"type": NAME}}},
    {"exploration_config": {"type": "Curiosity", "feature_net_config": {"custom_model": NAME}}},
    {"multiagent": {"policy_mapping_fn": {"type": NAME}}},
    {"multiagent": {"policies": {"a": (NAME, None, None, {})}}},
    {"multiagent": {"policies": {"a": (None, None, None, {"model": {"custom_model": NAME}})}}},
    {"evaluation_config": {"env": NAME}},
    {"evaluation_config": {"input": NAME}},
    {"env_config": {"maker": Ref("users_code", "Thing")}},
    {"env_config": {"size": {"eval": NAME}}},
    {"env": {"grid_search": ["CartPole-v1", NAME]}},
]


@pytest.mark.parametrize("old", NAMING, ids=str)
def test_a_name_is_reported_and_goes_nowhere(old, module):
    conversion = convert(old)
    assert "unsupported" in {key.fate for key in conversion.keys}
    assert module not in repr(conversion.plan)
    assert module not in sys.modules


def test_a_buffer_type_is_never_imported(module):
    conversion = convert({"replay_buffer_config": {"type": NAME}}, algorithm="DQN")
    assert conversion.blockers
    assert module not in repr(conversion.plan)


def test_import_allows_that_modules_own_code_only(module):
    allowed = convert({"env": NAME}, imports=[module], strict=True)
    assert allowed.plan.calls["environment"]["env"] == Named(module, "Thing")
    assert convert({"env": "users_code.getcwd"}, imports=[module]).blockers


def test_set_supplies_what_a_repr_string_cannot(module):
    old = {"callbacks": "<class '__main__.Mine'>", "output": "there"}
    assert "--set callbacks=" in convert(old).blockers[0].note
    given = {"callbacks": "users_code:Thing", "output": "here"}
    calls = convert(old, replacements=given, strict=True).plan.calls
    assert calls["callbacks"] == {"callbacks_class": Named(module, "Thing")}
    assert calls["offline_data"] == {"output": "here"}


def test_params_pkl_is_read_without_running_it(tmp_path):
    made = tmp_path / "made"

    class Touches:
        def __reduce__(self):
            return open, (str(made), "w")

    file = tmp_path / "params.pkl"
    file.write_bytes(pickle.dumps({"num_sgd_iter": 2, "callbacks": Touches()}))
    conversion = convert(file)
    assert conversion.plan.calls["training"]["num_epochs"] == 2
    assert [key.key for key in conversion.blockers] == ["callbacks"]
    assert not made.exists()
