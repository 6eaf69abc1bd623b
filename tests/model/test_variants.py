"""Rarer networks act as the release that wrote them did.

`python -m tests.migration.sweep tests/model/fixtures RAY API FRAMEWORK VARIANT` makes a fixture.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

import compat
from compat.errors import RefusedError
from compat.fixtures import find_fixtures
from compat.fixtures.store import Fixture
from compat.policy.replay import disagreements
from rllib_compat_guest import probe

FOLDER = Path(__file__).parent / "fixtures"
#: Early releases saved no spaces, so they come from the env.
ENV = {"imports": ["tests.migration.variants"]}
REFUSED = {
    "ray-0.8.7/dqn-noisy-old-torch": "left torch's noisy layers out",
    "ray-1.8.0/controls-old-torch": "under another part's key",
}
SOFTMAX_OVER_BATCH = ["ray-0.8.7/dqn-atoms-old-torch", "ray-0.8.7/dqn-atoms-plain-old-torch"]
OTHERWISE = {FOLDER / name for name in (*REFUSED, *SOFTMAX_OVER_BATCH)}
EXACT = [
    it.folder
    for it in find_fixtures([FOLDER, FOLDER.parents[1] / "migration" / "fixtures"])
    if it.folder not in OTHERWISE
]


def recorded(folder):
    return probe.load(folder / "probe.npz")["default_policy"]


def test_the_fixtures_cover_both_apis_and_every_framework():
    kinds = {(it.manifest["api"], it.manifest["framework"]) for it in find_fixtures([FOLDER])}
    assert kinds >= {("old", "torch"), ("old", "tf"), ("old", "tf2"), ("new", "torch")}


@pytest.mark.parametrize("folder", EXACT, ids=lambda it: f"{it.parent.name}-{it.name}")
def test_it_gives_the_probes_answers(folder):
    answers = recorded(folder).answers
    assert np.ptp(answers.dist_inputs, axis=0).max() > 10 * probe.ATOL
    assert disagreements(compat.load_policy(folder, **ENV), recorded(folder)) == []


@pytest.mark.parametrize(("name", "cause"), REFUSED.items())
def test_what_cannot_act_as_it_did_is_refused(name, cause):
    with pytest.raises(RefusedError, match=cause):
        compat.load_policy(FOLDER / name, **ENV)


def test_a_box_of_integers_gets_the_fractions_that_it_got_and_does_not_migrate(tmp_path):
    folder = FOLDER / "ray-0.8.7" / "notches-old-torch"
    policy = compat.load_policy(folder, **ENV)
    assert policy.action_space == spaces.Box(-1, 2, (2,))
    assert any("fractions" in line for line in policy.assumed)
    with pytest.raises(RefusedError, match=r"fractions.*export"):
        compat.migrate(folder, tmp_path / "new", **ENV)


@pytest.mark.parametrize("name", SOFTMAX_OVER_BATCH)
def test_a_softmax_over_the_batch_is_reported_and_not_imitated(name):
    old, policy = recorded(FOLDER / name), compat.load_policy(FOLDER / name, **ENV)
    assert set(old.answers.actions) == {0}
    assert not np.ptp(old.answers.dist_inputs)
    assert np.ptp(policy.outputs(old.observations[0]).dist_inputs)
    assert any("over the batch" in line for line in policy.assumed)


@pytest.mark.parametrize(
    "name", ["ray-2.2.0/dqn-noisy-old-torch", "ray-2.40.0/dqn-noisy-new-torch"]
)
def test_noisy_layers_are_said_to_act_by_their_means(name):
    assert any("by their means" in line for line in compat.load_policy(FOLDER / name).assumed)


def es_without(keys, scratch):
    """An ES run in TensorFlow with no filter, whose config leaves these keys to their defaults."""
    checkpoint = Fixture.open(FOLDER / "ray-0.8.7" / "es-image-old-tf").unpack(scratch)
    (file,) = scratch.rglob("params.json")
    file.with_suffix(".pkl").unlink()
    config = json.loads(file.read_text())
    file.write_text(json.dumps({key: it for key, it in config.items() if key not in keys}))
    return compat.load_policy(
        checkpoint, spaces=(spaces.Box(-np.inf, np.inf, (10, 10, 2)), spaces.Discrete(3))
    )


def test_a_flat_vector_is_tensorflows_by_default_and_the_checkpoint_tells_its_filter(tmp_path):
    policy = es_without({"framework", "observation_filter"}, tmp_path)
    assert disagreements(policy, recorded(FOLDER / "ray-0.8.7" / "es-image-old-tf")) == []
    assert any("framework is 'tf'" in line for line in policy.assumed)


def test_a_flat_vector_that_the_config_does_not_describe_is_refused(tmp_path):
    with pytest.raises(RefusedError, match="conv_filters"):
        es_without({"model"}, tmp_path)
