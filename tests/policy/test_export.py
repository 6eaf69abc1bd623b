"""`export`: the file, what is checked before it appears, and reading it again."""

import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

import compat
from compat.agents.export_checks import require_sound
from compat.cli.main import main
from compat.errors import InputError, RefusedError
from compat.fixtures import Fixture
from compat.policy import describe_file
from compat.policy.graph import build_graph
from compat.policy.onnx_format import model_file
from compat.policy.replay import disagreements
from compat.policy.stored_forms import space_as_json, space_from_json
from rllib_compat_guest import probe
from tests.policy.models import recurrent_model

SAMPLE = Path(__file__).parent / "format-1"


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out" / "agent.onnx"


@pytest.fixture
def cartpole(checkpoints):
    return checkpoints / "ray-2.4.0" / "ppo-cartpole"


def command(capsys, *arguments):
    with pytest.raises(SystemExit) as ending:
        main(["export", *map(str, arguments)])
    return ending.value.code, capsys.readouterr().out


@pytest.mark.parametrize(
    "name",
    [
        "0.8.7/ppo-cartpole",
        "1.13.0/ppo-lstm",
        "2.9.3/ppo-attention-tune",
        "2.61.0/ppo-dict",
        "2.61.0/ppo-image",
        "2.61.0/sac-pendulum",
    ],
)
def test_the_file_acts_and_samples_as_its_checkpoint(checkpoints, out, name):
    fixture = checkpoints / f"ray-{name}"
    assert compat.export(fixture, out).verified
    assert os.listdir(out.parent) == [out.name]
    original, exported = compat.load_policy(fixture), compat.load_policy(out)
    (recorded,) = probe.load(fixture / "probe.npz").values()
    assert disagreements(exported, recorded) == []
    for attribute in ("policy_id", "observation_space", "action_space", "assumed"):
        assert getattr(exported, attribute) == getattr(original, attribute)
    original.seed(0)
    exported.seed(0)
    for observation in recorded.observations[:5]:
        actions = (policy.act(observation, 1, explore=True) for policy in (exported, original))
        np.testing.assert_equal(*actions)


@pytest.mark.parametrize("kind", ["lstm", "attention"])
def test_the_names_dtypes_and_shapes(kind):
    model = onnx.load_from_string(model_file(build_graph(recurrent_model(kind))))
    onnx.checker.check_model(model, full_check=True)

    def declared(values):
        found = {}
        for value in values:
            batch, *axes = value.type.tensor_type.shape.dim
            assert batch.dim_param == "batch"
            dtype = onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
            found[value.name] = (dtype.name, *(axis.dim_value for axis in axes))
        return found

    memory = {"h": [6], "c": [6]} if kind == "lstm" else {"memory_0": [3, 6], "memory_1": [3, 6]}
    states = {"previous_actions": [2, 3], "previous_rewards": [2], "started": [1], **memory}
    states |= {f"value_{name}": shape for name, shape in memory.items()}
    assert declared(model.graph.input) == {
        "obs/position": ("float32", 2),
        "obs/extra/0": ("int64",),
        "obs/extra/1": ("uint8", 2),
        "reward": ("float32",),
        **{f"state/{name}": ("float32", *shape) for name, shape in states.items()},
    }
    assert declared(model.graph.output) == {
        "actions/gear": ("int64",),
        "actions/push": ("float32", 2),
        "dist_inputs": ("float32", 7),
        "values": ("float32",),
        **{f"next_state/{name}": ("float32", *shape) for name, shape in states.items()},
    }


def test_spaces_are_stored_exactly():
    space = Dict(
        [
            ("z", Box(np.float32([-np.inf, 0.1]), np.float32([3e38, np.inf]))),
            ("a", Tuple([Discrete(3, start=-1), MultiBinary([2, 3]), Box(-np.inf, 1, (), float)])),
            ("n", Dict({2: MultiDiscrete([2, 3], np.int32, start=[1, 0]), 1: MultiBinary(2)})),
            ("i", Box(0, 2**63 - 1, (2,), np.int64)),
        ]
    )
    found = space_from_json(json.loads(json.dumps(space_as_json(space), allow_nan=False)))
    assert found == space and repr(found) == repr(space)


def test_without_a_probe_it_is_not_verified(cartpole, tmp_path, out):
    report = compat.export(Fixture.open(cartpole).unpack(tmp_path / "bare"), out)
    assert "Not verified" in str(report) and "no probe" in str(report)
    assert describe_file(out)["verified"] is False


def test_an_override_is_never_verified_and_warns_whoever_loads_the_file(cartpole, out):
    report = compat.export(cartpole, out, config={"model": {"fcnet_activation": "elu"}})
    assert report.overridden and not report.verified
    with pytest.warns(UserWarning, match="fcnet_activation"):
        compat.load_policy(out)


@pytest.mark.parametrize("field", ["dist_inputs", "values", "actions"])
def test_a_file_that_disagrees_with_the_probe_is_refused(cartpole, out, field):
    compat.export(cartpole, out)
    (recorded,) = probe.load(cartpole / "probe.npz").values()
    wrong = replace(recorded.answers, **{field: np.add(getattr(recorded.answers, field), 0.01)})
    probes = {"first": recorded, "second": replace(recorded, answers=wrong)}
    with pytest.raises(RefusedError, match="does not answer as the probe 'second'"):
        require_sound(out.read_bytes(), probes, "it")


def test_a_wrong_option_that_only_the_probe_shows_leaves_no_file(checkpoints, out):
    fixture = checkpoints.parent / "tests/migration/fixtures/ray-1.13.0/ordered-dict-old-torch"
    with pytest.raises(RefusedError, match="does not answer as the probe"):
        compat.export(fixture, out, dict_order="sorted")
    assert not os.listdir(out.parent)
    assert compat.export(fixture, out, dict_order="space").verified


def test_a_custom_network_is_refused(checkpoints, out):
    with pytest.raises(RefusedError, match="export --trust"):
        compat.export(checkpoints / "ray-2.4.0" / "ppo-custom-model", out)
    assert not os.listdir(out.parent)


def test_it_replaces_nothing(cartpole, out):
    out.write_text("mine")
    link = out.with_stem("link")
    link.symlink_to("nowhere")
    for taken in (out, link):
        with pytest.raises(InputError, match="already exists"):
            compat.export(cartpole, taken)
    assert out.read_text() == "mine" and link.is_symlink()


def test_wrong_paths_are_explained(cartpole, out):
    with pytest.raises(InputError, match=r"ends in \.onnx"):
        compat.export(cartpole, out.parent)
    with pytest.raises(InputError, match="is an ONNX file"):
        compat.export(SAMPLE / "agent.onnx", out)
    out.write_text("mine")
    with pytest.raises(InputError, match="Cannot write"):
        compat.export(cartpole, out / "below.onnx")


def test_several_policies_get_a_file_each_or_none(checkpoints, out, capsys):
    start = checkpoints / "ray-1.13.0" / "dqn-multiagent", "-o", out, "--json"
    status, printed = command(capsys, *start)
    assert status == 2 and "learner, rival" in json.loads(printed)["error"]
    assert command(capsys, *start, "--policy", "rival", "--policy", "nobody")[0] == 2
    assert not os.listdir(out.parent)
    status, printed = command(capsys, *start, "--policy", "rival", "--policy", "learner")
    assert status == 0 and all(it["verified"] for it in json.loads(printed)["exports"])
    for name in ("rival", "learner"):
        assert compat.load_policy(out.with_name(f"agent.{name}.onnx")).policy_id == name


def test_format_1_still_loads():
    policy, described = (
        compat.load_policy(SAMPLE / "agent.onnx"),
        describe_file(SAMPLE / "agent.onnx"),
    )
    assert (described["format"], described["verified"]) == (1, True)
    assert "obs" in described["inputs"] and "next_state/h" in described["outputs"]
    (recorded,) = probe.load(SAMPLE / "probe.npz").values()
    assert disagreements(policy, recorded) == []
    assert policy.act(recorded.observations[0], explore=True) in policy.action_space


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"policy_id": "other"}, "no policy"), ({"env": "x"}, "takes no env")],
)
def test_a_file_takes_no_options(arguments, message):
    with pytest.raises(InputError, match=message):
        compat.load_policy(SAMPLE / "agent.onnx", **arguments)


def with_metadata(change):
    """Through the onnx package, whose own way of writing a graph must not count as a change."""

    def rewrite(content):
        model = onnx.load_from_string(content)
        stored = json.loads(model.metadata_props.pop().value)
        if change:
            onnx.helper.set_model_props(model, {"rllib_compat": json.dumps(stored | change)})
        return model.SerializeToString()

    return rewrite


def flipped(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (with_metadata({"format": 2}), "has format 2.*Upgrade"),
        (with_metadata({"assumed": None}), "'assumed' is missing"),
        (with_metadata({"action_space": {"type": "Text"}}), "damaged.*not a kind of space"),
        (with_metadata(None), "did not write it"),
        (flipped, "not the one that was exported"),
        (lambda content: content[:-9], "damaged"),
        (lambda content: b"", "no ONNX file"),
        (lambda content: b"version https://git-lfs", "no ONNX file"),
    ],
)
def test_a_foreign_or_damaged_file_is_explained(out, damage, message):
    out.write_bytes(damage((SAMPLE / "agent.onnx").read_bytes()))
    with pytest.raises(InputError, match=message):
        compat.load_policy(out)
