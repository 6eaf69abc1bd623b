"""What a passed cell on the migrated route does not show by itself."""

from pathlib import Path

import pytest

from compat.fixtures import Fixture

pytestmark = pytest.mark.sample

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
