"""`inspect`'s prediction, against what stock Ray then did with the same checkpoints."""

from collections import Counter
from pathlib import Path

import pytest

from compat.reading import Installed, find_blockers, read, verdict

pytestmark = pytest.mark.sample

OUTCOMES = ("fails at load", "fails later", "passes")


def outcome(result):
    if result.status == "passed":
        return "passes"
    return "fails at load" if result.stage == "load" else "fails later"


def predictions(results):
    """Each finished cell, with the blockers predicted for it."""
    installed = Installed()
    return [
        (result, find_blockers(read(Path(result.path, "checkpoint.zip")), installed))
        for result in results
        if (result.route, result.target) == ("stock", installed.ray) and result.status != "not run"
    ]


def agreement(predicted):
    counts = Counter((verdict(blockers), outcome(result)) for result, blockers in predicted)
    lines = [f"| prediction | {' | '.join(OUTCOMES)} |", "| --- | --- | --- | --- |"]
    for said in ("blocked", "unknown", "clear"):
        lines.append(f"| {said} | {' | '.join(str(counts[said, it]) for it in OUTCOMES)} |")
    failed = [(it, blockers) for it, blockers in predicted if outcome(it) == "fails at load"]
    named = sum(it.cause in {blocker.cause for blocker in blockers} for it, blockers in failed)
    summary = f"The cell's cause is among the blockers in {named} of {len(failed)} failed loads."
    return "\n".join([*lines, "", summary, ""])


@pytest.fixture(scope="module")
def predicted(checkpoint_results, pytestconfig):
    found = predictions(checkpoint_results)
    if not found:
        pytest.skip("no stock checkpoint cell of the installed Ray was selected")
    output = Path(pytestconfig.option.rllib_output)
    output.mkdir(parents=True, exist_ok=True)
    (output / "prediction.md").write_text(agreement(found))
    return found


def having(predicted, said, happened):
    return [
        f"{result.stack}/{result.scenario}"
        for result, blockers in predicted
        if (verdict(blockers), outcome(result)) == (said, happened)
    ]


def test_no_checkpoint_that_fails_to_load_is_called_clear(predicted):
    assert having(predicted, "clear", "fails at load") == []
