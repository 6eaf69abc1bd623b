"""What a passed cell on the migrated route does not show by itself."""

from pathlib import Path

import numpy as np
import pytest
import tree

import compat
from compat.fixtures import Fixture
from rllib_compat_guest import probe

#: The grader holds a migration to what was saved. These hold its report to the same.
NEVER_LOST = ("counters", "a counter", "filter")
KEEP_THEIR_OPTIMIZER = ("PPO", "DQN")


@pytest.fixture(scope="module")
def passed(checkpoint_results):
    found = [
        (Fixture.open(Path(result.path)), result)
        for result in checkpoint_results
        if (result.route, result.status) == ("migrated", "passed")
    ]
    if not found:
        pytest.skip("no checkpoint cell on the migrated route was selected")
    return found


def test_migration_loses_nothing_that_was_saved_and_has_a_counterpart(passed):
    wrongly_lost = []
    for fixture, result in passed:
        manifest = fixture.manifest
        keeps = manifest["framework"] == "torch" and manifest["algorithm"] in KEEP_THEIR_OPTIMIZER
        kept = {*NEVER_LOST, *["optimizer"] * keeps}
        kept -= {entry["what"] for entry in manifest["state"]["unsaved"]}
        lost = {it.partition("lost in migration: ")[2] for it in result.caveats}
        wrongly_lost += [f"{result.key}: {what}" for what in lost & kept]
    assert wrongly_lost == []


def flat(action):
    return np.concatenate([np.ravel(leaf) for leaf in tree.flatten(action)])


def test_load_policy_gives_the_recorded_actions(passed):
    wrong = []
    for fixture, result in passed:
        imports = result.given.get("imports", ())
        for policy_id, recorded in probe.load(fixture.folder / "probe.npz").items():
            policy = compat.load_policy(fixture.folder, policy_id, imports=imports)
            steps = zip(recorded.observations, recorded.starts, recorded.rewards, strict=True)
            for (observation, start, reward), wanted in zip(
                steps, recorded.answers.actions, strict=True
            ):
                if start:
                    policy.reset()
                found = flat(policy.act(observation, reward))
                if not np.allclose(found, flat(wanted), probe.RTOL, probe.ATOL):
                    wrong.append(f"{result.key}: {policy_id}")
                    break
    assert wrong == []
