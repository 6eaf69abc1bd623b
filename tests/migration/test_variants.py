"""Networks that the scenarios do not have, trained in real old releases by `sweep.py`."""

from pathlib import Path

import numpy as np
import pytest
import tree

import compat
from compat.errors import RefusedError
from compat.fixtures import find_fixtures
from compat.policy.replay import disagreements
from rllib_compat_guest import probe

pytestmark = pytest.mark.usefixtures("local_ray")
FOLDER = Path(__file__).parent / "fixtures"
INEXACT = FOLDER / "ray-2.9.3" / "image-dense-old-tf"
FIXTURES = [it for it in find_fixtures([FOLDER]) if it.folder != INEXACT]
REMOVED = ("A2C", "PG")


def test_there_are_variants_of_both_frameworks_and_both_apis():
    kinds = {(it.manifest["framework"], it.manifest["api"]) for it in FIXTURES}
    assert kinds == {("torch", "old"), ("torch", "new"), ("tf", "old"), ("tf2", "old")}


def test_a_network_whose_torch_twin_has_the_same_shapes_but_computes_otherwise_only_acts(tmp_path):
    with pytest.raises(RefusedError, match="activates the last of its post_fcnet_hiddens"):
        compat.migrate(INEXACT, tmp_path / "new")
    recorded = probe.load(INEXACT / "probe.npz")["default_policy"]
    assert disagreements(compat.load_policy(INEXACT), recorded) == []


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda it: f"{it.stack}-{it.scenario}")
def test_it_migrates_and_acts_as_recorded(fixture, tmp_path):
    given = {"imports": fixture.manifest["migrate"]["import"]}
    if fixture.manifest["algorithm"] in REMOVED:
        with pytest.raises(RefusedError, match="--algorithm PPO"):
            compat.migrate(fixture.folder, tmp_path / "new", **given)
        given["algorithm"] = "PPO"
    assert compat.migrate(fixture.folder, tmp_path / "new", **given).verified

    policy = compat.load_policy(fixture.folder, **given)
    recorded = probe.load(fixture.folder / "probe.npz")["default_policy"]
    for step, wanted in enumerate(recorded.answers.actions):
        if recorded.starts[step]:
            policy.reset()
        found = policy.act(recorded.observations[step], recorded.rewards[step])
        for ours, theirs in zip(tree.flatten(found), tree.flatten(wanted), strict=True):
            np.testing.assert_allclose(ours, theirs, probe.RTOL, probe.ATOL)
