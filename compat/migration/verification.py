"""Reloading a migrated checkpoint with Ray's own loader, and checking its state and actions.

Only this module of the package may use the guest's grading code, so that a mistake in a migration
cannot also be in the check of it.
"""

from __future__ import annotations

import pickle
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.utils.checkpoints import get_checkpoint_info

from compat.errors import RefusedError
from compat.migration.plan import MigrationPlan
from compat.migration.targets import sandbox
from compat.model.run import Api
from compat.model.tensors import Tensors, listing
from compat.releases.targets import Trait, target_has
from rllib_compat_guest import live, manifest_state, probe, questions, replay
from rllib_compat_guest.digests import bag

_FEW_STEPS = 4


def reload(folder: Path, plan: MigrationPlan, changes: Mapping[str, Any]) -> Any:
    """Restore as `Algorithm.from_checkpoint` does, with `changes` that keep it in this process."""
    if plan.api is Api.NEW:
        with (folder / Algorithm.CLASS_AND_CTOR_ARGS_FILE_NAME).open("rb") as file:
            saved = pickle.load(file)
        (state,), _ = saved["ctor_args_and_kwargs"]
        # `from_checkpoint` takes these two steps too, but for SAC it ignores a config of ours.
        algorithm = saved["class"](sandbox.changed(AlgorithmConfig.from_state(state), changes))
        algorithm.restore_from_path(str(folder))
        return algorithm
    state = Algorithm._checkpoint_info_to_algorithm_state(get_checkpoint_info(str(folder)))
    return Algorithm.from_state(state | {"config": sandbox.changed(state["config"], changes)})


def state_of(algorithm: Any) -> dict[str, Any]:
    """Return fingerprints of an algorithm's state, as a fixture's manifest has them."""
    return manifest_state.state_of(live.view(algorithm))


def require_same_state(
    algorithm: Any, written: dict[str, Any], placed: Mapping[str, Tensors]
) -> None:
    """Refuse unless the reloaded algorithm holds what was put into the one that was saved."""
    problems = list(_differences(live.view(algorithm), written, placed))
    if problems:
        raise RefusedError(f"Ray did not restore what was written: {listing(problems)}.")


def _differences(
    view: live.View, written: dict[str, Any], placed: Mapping[str, Tensors]
) -> Iterator[str]:
    state = manifest_state.state_of(view)
    if state["counters"] != written["counters"]:
        yield "the counters"
    for policy_id, tensors in placed.items():
        found = view.tensors(policy_id)
        for name, tensor in tensors.items():
            if not np.array_equal(found[name], tensor.value.astype(found[name].dtype), True):
                yield f"{name} of {policy_id}"
        for part in ("filter", "optimizer"):
            before, after = (it["policies"][policy_id][part] for it in (written, state))
            if part == "optimizer" and view.api == Api.NEW and target_has(Trait.LOSES_OPTIMIZER):
                # They are loaded, though onto no parameter. The report says so.
                before = sorted(before["moments"].values()) if before else []
                after = sorted(bag(it) for it in view.stray_moments(policy_id))
            if repr(before) != repr(after):
                yield f"the {part} of {policy_id}"


def _few_questions(view: live.View, policy_id: str) -> probe.Probe:
    """Return a short probe without answers, which only shows that the policy acts."""
    drawn, few = questions.from_space(view, policy_id), slice(_FEW_STEPS)
    return replace(
        drawn,
        observations=drawn.observations[few],
        starts=drawn.starts[few],
        rewards=drawn.rewards[few],
    )


def require_same_answers(algorithm: Any, probes: Mapping[str, probe.Probe]) -> str:
    """Refuse unless the algorithm gives the probes' answers, and return a sentence for the report.

    Without a probe, each policy must merely act.
    """
    view = live.view(algorithm)
    if not probes:
        replay.answer(view, {it: _few_questions(view, it) for it in view.policy_ids()})
        return (
            "there is no probe of the old release's answers; `rllib-compat record` makes one. "
            "Ray reloaded the result, which holds the state above and acts."
        )
    if unasked := set(view.policy_ids()) - {it.policy for it in probes.values()}:
        raise RefusedError(f"The probe has no answers of the policy {min(unasked)!r}.")
    try:
        answers = replay.answer(view, probes)
    except replay.MappingError as error:
        raise RefusedError(
            f"{error} in the old release. Give the run's own function with "
            "--set policy_mapping_fn=MODULE:NAME. Nothing was written."
        ) from error
    for name, recorded in probes.items():
        target, wanted = view.target(recorded.policy), recorded.answers
        if wanted and target and not target.saved:  # The report lists it as lost.
            wanted = replace(wanted, targets=None)
        if problems := probe.compare(wanted, answers[name]):
            raise RefusedError(
                f"The migrated policy {recorded.policy!r} does not answer the probe as the old one "
                f"did: {'; '.join(problems)}. Nothing was written."
            )
    total = sum(len(it.observations) for it in probes.values())
    limits = "".join(f" Caveat: {line}." for line in probe.caveats(probes))
    return (
        f"Ray reloaded the result, which gives the probe's answers on {total} observations.{limits}"
    )
