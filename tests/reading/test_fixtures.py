"""Real checkpoints read as what their own Ray held when it wrote them."""

import json
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import compat
from compat.reading import find
from compat.reading.formats import versions
from compat.reading.pickles import machine
from compat.reading.snapshot import Versions
from rllib_compat_guest.digests import bag, digest

FIXTURES = sorted(Path(__file__).parents[2].glob("checkpoints/ray-*/*/manifest.json"))
KINDS = Path(__file__).parent / "kinds"


def test_there_are_fixtures_of_every_format():
    stacks = {path.parent.parent.name for path in FIXTURES}
    assert {f"ray-{v}" for v in ("0.8.7", "2.0.0", "2.2.0", "2.4.0", "2.6.3", "2.34.0")} <= stacks


@pytest.mark.parametrize("path", FIXTURES, ids=lambda p: "/".join(p.parts[-3:-1]))
def test_a_fixture_reads_as_its_stack_reported(path, monkeypatch):
    manifest = json.loads(path.read_text())
    unstated, ray_of = [], versions.ray_of

    def also_without_the_statement(contents, findings):
        unstated.append(ray_of(replace(contents, stated_ray=None), findings))
        return ray_of(contents, findings)

    monkeypatch.setattr(versions, "ray_of", also_without_the_statement)
    snapshot = compat.read(path.parent / "checkpoint.zip")
    state, written = manifest["state"], manifest["versions"]

    assert snapshot.ray == Versions(written["ray"], written["ray"], inferred=False)
    assert unstated[0].inferred and unstated[0].allows(written["ray"])
    assert snapshot.python.allows(written["python"])
    assert snapshot.numpy.allows(written["numpy"])
    assert (snapshot.framework, snapshot.api) == (manifest["framework"], manifest["api"])
    assert snapshot.algorithm == manifest["algorithm"] or snapshot.config is None
    assert snapshot.algorithm in (manifest["algorithm"], None)
    if manifest["algorithm"] in ("ES", "ARS") and written["ray"] == "2.7.2":
        assert snapshot.counters.keys() == {"episodes"}  # only Tune's metadata held the others
    else:
        assert state["counters"].items() <= snapshot.counters.items()
    assert snapshot.policies.keys() == state["policies"].keys()
    for name, recorded in state["policies"].items():
        unsaved = {it["what"]: it["names"] for it in state["unsaved"] if it["policy"] == name}
        check_weights(snapshot.policies[name], recorded, unsaved)
        check_filter(snapshot.policies[name], recorded, unsaved)
        check_optimizer(snapshot.policies[name], recorded, unsaved)


def check_weights(policy, recorded, unsaved):
    found = [(list(it.shape), it.dtype.name, digest(it)) for it in policy.weights.values()]
    live = {k: (it["shape"], it["dtype"], it["digest"]) for k, it in recorded["tensors"].items()}
    live = {name: it for name, it in live.items() if name not in unsaved.get("tensor", ())}
    if policy.layout == "listed":
        assert sorted(found) == sorted(live.values())
    else:
        assert dict(zip(policy.weights, found, strict=True)) == live


def check_filter(policy, recorded, unsaved):
    if not recorded["filter"] or "filter" in unsaved:
        assert policy.filter is None
        return
    for stats, live in zip(policy.filter.leaves.values(), recorded["filter"].values(), strict=True):
        assert stats.count == live["count"]
        assert stats.mean.tolist() == live["mean"]
        # Later releases report the variance as float32.
        np.testing.assert_array_equal(np.float32(stats.variance), np.float32(live["variance"]))


def check_optimizer(policy, recorded, unsaved):
    if not recorded["optimizer"] or "optimizer" in unsaved:
        return
    slots = [slot for optimizer in policy.optimizers for slot in optimizer.slots]
    found = {bag(moment) for slot in slots for moment in slot.moments.values()}
    assert found == set(recorded["optimizer"]["moments"].values())
    assert (
        policy.framework == "tf"
        or not slots
        or recorded["optimizer"]["step"] in {s.step for s in slots}
    )


@pytest.mark.parametrize(
    ("ray", "name", "kind", "encoding"),
    [
        ("2.9.3", "algorithm-msgpack", "algorithm", "msgpack"),
        ("2.9.3", "policy", "policy", "pickle"),
        ("2.9.3", "policy-msgpack", "policy", "msgpack"),
        ("2.9.3", "replay-buffer", "algorithm", "pickle"),
        ("2.61.0", "algorithm-msgpack", "algorithm", "msgpack"),
        ("2.61.0", "module", "module", "pickle"),
        ("2.61.0", "module-msgpack", "module", "msgpack"),
        ("2.61.0", "modules", "module", "pickle"),
        ("2.61.0", "agent-filters", "algorithm", "pickle"),
    ],
)
def test_every_kind_of_checkpoint_holds_the_live_weights(ray, name, kind, encoding):
    with zipfile.ZipFile(KINDS / f"ray-{ray}.zip") as archive:
        live = json.loads(archive.read("live.json"))[name]
    snapshot = compat.read(KINDS / f"ray-{ray}.zip" / name)
    assert (snapshot.kind, snapshot.encoding, snapshot.ray.exact) == (kind, encoding, ray)
    assert snapshot.algorithm == ("DQN" if name == "replay-buffer" else "PPO")
    for policy_id, policy in snapshot.policies.items():
        assert {key: digest(it) for key, it in policy.weights.items()} == live.pop(policy_id)
        assert policy.network_observation_space.shape == (4,) and policy.action_space.n == 2
        assert bool(policy.filter) == (name == "policy")
    assert not live


EVOLVED = [
    ("0.8.7", "ars-valves", "0"),
    ("2.0.0", "es-valves", "0.1"),
    ("2.2.0", "es-valves", "1.0"),
    ("2.7.2", "ars-valves", "1.1"),
]


def unpacked_without_config(fixture, into):
    with zipfile.ZipFile(fixture / "checkpoint.zip") as archive:
        archive.extractall(into / "files")
    (folder,) = (into / "files").glob("*/checkpoint*/")
    return folder.rename(into / "alone")


@pytest.mark.parametrize(("stack", "name", "version"), EVOLVED)
def test_es_and_ars_are_one_vector_and_a_filter(checkpoints, tmp_path, stack, name, version):
    fixture = checkpoints / f"ray-{stack}" / name
    whole = compat.read(fixture / "checkpoint.zip")
    assert (whole.format, whole.config["model"]["fcnet_hiddens"]) == (version, [16, 16])

    folder = unpacked_without_config(fixture, tmp_path)
    for metadata in folder.glob("*.tune_metadata"):
        metadata.unlink()
    (state,) = [*folder.glob("checkpoint-*"), *folder.glob("algorithm_state.pkl")]
    for snapshot in (compat.read(folder), compat.read(state.rename(tmp_path / "agent.bin"))):
        (policy,) = snapshot.policies.values()
        assert (snapshot.kind, policy.layout) == ("algorithm", "flat")
        assert (snapshot.algorithm, snapshot.algorithm_inferred) == ("ES", True)
        assert (snapshot.config, snapshot.framework) == (None, None)
        assert policy.filter.leaves[()].count > 100


def test_a_filter_by_agent_is_not_handed_to_a_module_on_a_guess():
    snapshot = compat.read(KINDS / "ray-2.61.0.zip" / "agent-filters")
    assert sorted(snapshot.agent_filters) == [0, 1]
    assert all(found.leaves[()].count > 1 for found in snapshot.agent_filters.values())
    assert [policy.filter for policy in snapshot.policies.values()] == [None, None]
    assert snapshot.policies["p1"].observation_space.shape == (4,)


def test_skipping_a_replay_buffer_changes_nothing_in_the_snapshot(monkeypatch):
    path, skips, skip = KINDS / "ray-2.9.3.zip" / "replay-buffer", [], machine.Machine._skip_samples
    monkeypatch.setattr(machine.Machine, "_skip_samples", lambda self: skips.append(skip(self)))
    skipped = compat.read(path)
    monkeypatch.setattr(machine, "_BUFFER", "no such key")
    whole = compat.read(path)
    assert len(skips) == 1 and skipped.also_saved == ("replay buffer",)
    assert (skipped.saved_counters, skipped.code) == (whole.saved_counters, whole.code)
    assert skipped.counters["env_steps"] == 1100


@pytest.mark.parametrize("stack", ["1.13.0", "2.4.0", "2.6.3", "2.40.0", "2.61.0"])
def test_spaces_are_given_as_the_env_has_them_and_as_the_network_sees_them(checkpoints, stack):
    policy = compat.read(checkpoints / f"ray-{stack}" / "ppo-frozenlake").policies["default_policy"]
    assert (str(policy.observation_space), policy.action_space.n) == ("Discrete(16)", 4)
    assert policy.network_observation_space.shape == (16,)


def test_a_multi_agent_checkpoint_tells_what_trains_and_names_its_lambda(checkpoints):
    snapshot = compat.read(checkpoints / "ray-2.4.0" / "dqn-multiagent")
    assert [policy.trainable for policy in snapshot.policies.values()] == [True, False]
    assert snapshot.policy_mapping_fn.name == "<lambda>"
    assert str(snapshot.env) in snapshot.code


@pytest.mark.parametrize(
    ("name", "algorithm", "layout", "tensors", "iteration"),
    [
        ("tf-0.8-trial", "PPO", "named", 16, 1),
        ("tf-0.8-no-config", None, "named", 12, 20),
        ("new-api-missing-env", "PPO", "named", 14, 1000),
        ("flat-weights", "PPO", "flat", 1, 200),
        ("agent-state-2018", "PPO", "flat", 1, 1),
    ],
)
def test_public_samples(samples, name, algorithm, layout, tensors, iteration):
    snapshot = compat.read(samples / "checkpoints" / name)
    (policy,) = snapshot.policies.values()
    assert (snapshot.algorithm, snapshot.counters["iteration"]) == (algorithm, iteration)
    assert (policy.layout, len(policy.weights)) == (layout, tensors)


def test_a_public_trial_is_found_in_numeric_order(samples):
    found = find(samples / "checkpoints" / "flat-weights")
    assert [it.read().counters["iteration"] for it in found] == [20, 80, 200]


def test_tensorflows_slots_are_paired_with_their_parameters(samples):
    policy = compat.read(samples / "checkpoints" / "tf-0.8-no-config").policies["default_policy"]
    slots = {slot.parameter: slot.moments for slot in policy.optimizers[0].slots}
    assert slots.keys() == policy.weights.keys()
    assert all(slots[name]["exp_avg_sq"].shape == it.shape for name, it in policy.weights.items())
