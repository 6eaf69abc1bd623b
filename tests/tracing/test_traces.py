"""Fixtures that hold a trace act, and are exported, with none of their author's code."""

import importlib
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

import compat
from compat.fixtures.store import sha256
from compat.model import resolve, sources
from compat.model.hints import Hints
from compat.policy.graph import build_graph
from compat.policy.replay import batch_disagreements, disagreements
from compat.recording import onnx_surgery
from rllib_compat_guest import probe

HERE = Path(__file__).parent
TRACED = sorted(it.parent for it in HERE.parents[1].glob("checkpoints/*/*/trace-0.onnx"))
#: The first format of a trace. It is `zoo.py` in Ray 1.13, with a policy for each kind of network.
ZOO = HERE / "format-1"
ZOO_POLICIES = (
    "masked image recurrent wrapped stacked contrary preprocessed guarded counting_rows".split()
)


def test_there_are_traces_of_each_framework():
    manifests = [json.loads((it / "manifest.json").read_text()) for it in TRACED]
    assert {(it["framework"], it["api"]) for it in manifests} == {
        ("torch", "old"),
        ("torch", "new"),
        ("tf", "old"),
        ("tf2", "old"),
    }


@pytest.mark.parametrize(
    ("fixture", "policy_id"),
    [(it, "default_policy") for it in TRACED] + [(ZOO, it) for it in ZOO_POLICIES],
    ids=lambda it: it if isinstance(it, str) else f"{it.parent.name}/{it.name}",
)
def test_the_exported_file_gives_the_probes_answers(fixture, policy_id, tmp_path):
    assert compat.export(fixture, tmp_path / "a.onnx", policy_id).verified
    policy = compat.load_policy(tmp_path / "a.onnx")
    recorded = probe.load(fixture / "probe.npz")[policy_id]
    assert disagreements(policy, recorded) == []
    starts = np.flatnonzero(recorded.starts)
    actions = policy.act_batch([recorded.observations[it] for it in starts])
    np.testing.assert_allclose(actions, [recorded.answers.actions[it] for it in starts], 1e-4, 1e-5)


def test_code_that_todays_ray_cannot_import_is_not_needed(checkpoints):
    with pytest.raises(ImportError):
        importlib.import_module("rllib_compat_guest.custom_retired")
    script = (
        "import sys, compat\n"
        "policy = compat.load_policy(sys.argv[1], imports=['gone'])\n"
        "masks = [[0, 0, 1, 0], [1, 0, 0, 0]]\n"
        "seen = [{'prices': [0.1, 0.9, 0.2, 0.3], 'stocked': it} for it in masks]\n"
        "print(policy.act_batch(seen, explore=True), {'ray', 'torch'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, checkpoints / "ray-1.8.0/ppo-masked"]
    assert subprocess.check_output(command, text=True) == "[2 0] set()\n"


def test_a_custom_distribution_is_not_sampled_as_if_it_were_rays():
    policy = compat.load_policy(ZOO, "contrary")
    assert policy.act([1, 0, 1, 0]) == policy.outputs([1, 0, 1, 0]).dist_inputs.argmin()
    with pytest.raises(compat.CompatError, match="holds only the greedy ones"):
        policy.act([1, 0, 1, 0], explore=True)


@pytest.mark.parametrize("name", ["branching", "seldom", "numpy"])
def test_a_policy_that_could_not_be_traced_is_refused_with_its_line(name, tmp_path):
    with pytest.raises(compat.CompatError, match=rf"zoo.py, line \d+ .*# {name}`"):
        compat.export(ZOO, tmp_path / "a.onnx", name)
    assert not list(tmp_path.iterdir())


def test_a_line_that_only_guards_is_a_caveat(tmp_path):
    caveats = compat.export(ZOO, tmp_path / "a.onnx", "guarded").caveats
    assert any("assert seen.abs().max() < 1e9" in line for line in caveats)


def _tampered(checkpoints, tmp_path, *, with_checksum):
    fixture = shutil.copytree(checkpoints / "ray-2.9.3/ppo-masked", tmp_path / "fixture")
    model = onnx.load(fixture / "trace-0.onnx")
    weight = next(it for it in model.graph.initializer if len(it.dims) == 2)
    weight.CopyFrom(
        onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weight) * 2, weight.name)
    )
    onnx.save(model, fixture / "trace-0.onnx")
    manifest = json.loads((fixture / "manifest.json").read_text())
    if with_checksum:
        manifest["sha256"]["trace-0.onnx"] = sha256(fixture / "trace-0.onnx")
    (fixture / "manifest.json").write_text(json.dumps(manifest))
    return fixture


def test_a_damaged_trace_is_refused(checkpoints, tmp_path):
    with pytest.raises(compat.CompatError, match=r"trace-0\.onnx does not match its checksum"):
        compat.load_policy(_tampered(checkpoints, tmp_path, with_checksum=False))


def test_a_trace_of_other_weights_is_not_exported(checkpoints, tmp_path):
    with pytest.raises(compat.CompatError, match="does not answer as the probe"):
        compat.export(_tampered(checkpoints, tmp_path, with_checksum=True), tmp_path / "a.onnx")


def test_a_graph_that_mixes_its_rows_fails_in_batches_until_it_goes_row_by_row():
    with sources.opened(sources.latest_job(ZOO)) as opened:
        model, probes = resolve(opened, Hints(), "guarded").model, [opened.probes["guarded"]]
    mixing = onnx.load_from_string(model.network.onnx)
    (result,) = (it for it in mixing.graph.node if "trace/dist_inputs" in it.output)
    result.output[0] = "trace/apart"
    mixing.graph.node.append(
        onnx.helper.make_node("Softmax", ["trace/apart"], ["trace/dist_inputs"], axis=0)
    )

    def problems(graph):
        trace = replace(model.network, onnx=graph.SerializeToString())
        whole = build_graph(replace(model, network=trace))
        return batch_disagreements(whole, model.observation_space, probes)

    assert "in a batch of 2" in problems(mixing)[0]
    assert problems(onnx_surgery.row_by_row(mixing)) == []
