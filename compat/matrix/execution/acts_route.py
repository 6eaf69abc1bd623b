"""The acts route: `compat.load_policy` must answer a fixture's probe as the writing release did.

It uses the policy only as a user can, and takes every expected value from the probe.
"""

from __future__ import annotations

import copy
import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import compat
from compat.fixtures.store import MANIFEST, PROBE, Fixture
from compat.matrix import causes
from compat.matrix.execution.migrated_route import Enter, our_failure
from compat.matrix.results import FAILED, NOT_RUN, PASSED, CellOutcome
from rllib_compat_guest import grader, probe

if TYPE_CHECKING:
    from compat.policy import Policy

LOAD, BEHAVIOUR = "load", "behaviour"


def _answers(policy: Policy, questions: probe.Probe) -> probe.Answers:
    dist_inputs, values, actions = [], [], []
    for episode in questions.episodes():
        policy.reset()
        for observation, reward in episode:
            outputs = policy.outputs(observation, reward)
            dist_inputs.append(np.array(outputs.dist_inputs))
            values.append(copy.copy(outputs.values))
            actions.append(copy.deepcopy(policy.act(observation, reward)))
    has_values = all(value is not None for value in values)
    return probe.Answers(np.stack(dist_inputs), np.array(values) if has_values else None, actions)


def _problems(policy: Policy, recorded: probe.Probe) -> list[str]:
    """List where a policy differs from a probe. Critics and target networks are not compared."""
    assert recorded.answers is not None
    answers = recorded.answers
    expected = probe.Answers(answers.dist_inputs, answers.values, answers.actions)
    return probe.compare(expected, _answers(policy, recorded))


def _caveats(fixture: Path, probes: Mapping[str, probe.Probe]) -> list[str]:
    manifest = json.loads((fixture / MANIFEST).read_bytes())
    assumed = [f"assumed in recording: {line}" for line in probe.assumptions(manifest)]
    return [*assumed, *probe.caveats(probes)]


def grade(
    checkpoint: Path, fixture: Path | None, scratch: Path, enter: Enter, given: Mapping[str, Any]
) -> CellOutcome:
    """Load each policy, and replay the probes. Without a fixture, the policies are only loaded."""
    probes = probe.load(fixture / PROBE) if fixture else {}
    enter(LOAD)
    try:
        policy_ids = {it.policy for it in probes.values()} or set(compat.read(checkpoint).policies)
        source = fixture or checkpoint
        if fixture and policy_ids <= Fixture.open(fixture).manifest.get("traces", {}).keys():
            given = {}  # Those are for migration. A trace acts with none of the user's code.
        policies = {it: compat.load_policy(source, it, **given) for it in sorted(policy_ids)}
    except Exception as error:
        return our_failure(error, causes.POLICY_FAULT)
    if fixture is None:
        return {"status": NOT_RUN, "passed": [LOAD], "reason": f"{BEHAVIOUR}: {grader.NO_PROBE}"}

    enter(BEHAVIOUR)
    so_far: CellOutcome = {
        "stage": BEHAVIOUR,
        "passed": [LOAD],
        "caveats": _caveats(fixture, probes),
    }
    for name, recorded in probes.items():
        try:
            problems = _problems(policies[recorded.policy], recorded)
        except Exception as error:
            return our_failure(error, causes.POLICY_FAULT) | so_far
        if problems:
            message = f"{name}: {'; '.join(problems)}"
            return {"status": FAILED, "cause": causes.ACTS_DIFFERENTLY, "error": message} | so_far
    return {"status": PASSED, "passed": [LOAD, BEHAVIOUR], "caveats": so_far["caveats"]}
