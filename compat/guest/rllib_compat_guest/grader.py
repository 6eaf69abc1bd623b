"""The five stages of a checkpoint cell: load, weights, behaviour, resume and resave.

They compare with what the writing stack recorded from its live algorithm, never with a second
reading of the same file.
"""

from __future__ import annotations

import json
import os
import time
import traceback as tracebacks
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Callable, Mapping

import numpy as np

from rllib_compat_guest import (
    demonstrations,
    live,
    loaders,
    probe,
    replay,
    rollouts,
    runtime,
    save_restore,
    user_lines,
)
from rllib_compat_guest.capture import SavedBytes
from rllib_compat_guest.digests import digest
from rllib_compat_guest.expected import Expected, require, require_none, same_filter
from rllib_compat_guest.live import UntriedError
from rllib_compat_guest.manifest_state import last_step
from rllib_compat_guest.runtime import stop_algorithm

STAGES = ("load", "weights", "behaviour", "resume", "resave")
#: A replay warm-up or a learner thread may need more than one iteration before the first update.
_MOST_ITERATIONS, _PATIENCE = 50, 30.0
_NO_RECORD: dict[str, Any] = {"unsaved": [], "policies": {}}
NO_PROBE = "there is no probe; `rllib-compat record` makes one"


@dataclass(frozen=True)
class Grade:
    """`passed`, `failed` at `stage` with `error`, or `not run` for `reason`."""

    status: str
    stage: str | None = None
    error: str | None = None
    traceback: str | None = None
    passed: list[str] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)
    reason: str | None = None


class _Cell:
    """One method per stage. Each raises if it fails."""

    view: live.View

    def __init__(
        self,
        checkpoint: Path,
        fixture: Path | None,
        manifest: Mapping[str, Any],
        migration: Mapping[str, Any] | None,
        scratch: Path,
    ) -> None:
        self.checkpoint, self.fixture, self.manifest = checkpoint, fixture, manifest
        self.migration, self.scratch = migration, scratch
        ray = manifest.get("versions", {}).get("ray") if fixture else None
        self.expected = Expected(manifest["state"], migration, ray) if fixture else None
        self.caveats = list((self.expected or Expected(_NO_RECORD, migration)).caveats())
        self.caveats += [f"assumed in recording: {it}" for it in probe.assumptions(manifest)]
        if not self.expected:
            self.caveats.append("counters, optimizer and filter: not compared with the saved ones")
        self.cleanup = ExitStack()

    def _open(self, checkpoint: Path) -> live.View:
        algorithm = loaders.load_algorithm(checkpoint, self.manifest)
        self.cleanup.callback(stop_algorithm, algorithm)
        return live.view(algorithm)

    def load(self) -> None:
        self.view = self._open(self.checkpoint)
        self.alone = loaders.load_policies(self.checkpoint, self.view.policy_ids())

    def weights(self) -> None:
        if self.expected:
            absent = set(self.expected.state["policies"]) ^ set(self.view.policy_ids())
            require_none(sorted(absent), "the policies saved and restored differ in")
        for policy_id in self.view.policy_ids():
            tensors, buffers = self.view.tensors(policy_id), self.view.buffers(policy_id)
            if self.expected:
                self.expected.check_tensors(self.view, policy_id)
            else:
                saved = SavedBytes(self.checkpoint)
                fresh = [n for n, it in tensors.items() if n not in buffers and not saved.holds(it)]
                require_none(fresh, f"{policy_id} has tensors that are not in the checkpoint")
            self._check_copies(
                policy_id, {name: digest(it) for name, it in tensors.items()}, buffers
            )

    def _check_copies(self, policy_id: str, learned: dict[str, str], buffers: set[str]) -> None:
        copies = dict(self.view.on_runners(self.view.runner_tensors, policy_id))
        if policy_id in self.alone:
            copies["the policy-only loader"] = self.alone[policy_id]
        for holder, tensors in copies.items():
            require(tensors, f"{holder} holds no weights for {policy_id}")
            marks = {name: digest(array) for name, array in tensors.items() if name not in buffers}
            stale = [
                name
                for name, mark in marks.items()
                if mark != learned.get(name, mark) or mark not in learned.values()
            ]
            require_none(stale, f"{holder} does not hold the saved values of {policy_id}'s")

    def behaviour(self) -> None:
        if self.fixture is None or self.expected is None:
            raise UntriedError(NO_PROBE)
        probes = probe.load(self.fixture / "probe.npz")
        self.caveats += probe.caveats(probes)
        unasked = set(self.view.policy_ids()) - {it.policy for it in probes.values()}
        require_none(sorted(unasked), "the probe has no answers of")
        for name, found in replay.answer(self.view, probes).items():
            policy_id, recorded = probes[name].policy, probes[name].answers
            if recorded and self.expected.may_lose_target(self.view, policy_id):
                recorded = replace(recorded, targets=None)
            problems = probe.compare(recorded, found)
            unfiltered = self.expected.unsaved(policy_id, "filter")
            because = " (the release never saved its filter)" if unfiltered else ""
            require(not problems, f"{name}{because}: {'; '.join(problems)}")
            self.expected.check_unsaved_target(policy_id, found)
        for policy_id in self.view.policy_ids():
            own = self.view.filter(policy_id)
            others = self.view.on_runners(self.view.runner_filter, policy_id)
            behind = [name for name, theirs in others if not same_filter(theirs, own)]
            require_none(behind, f"{policy_id}'s filter did not reach")

    def resume(self) -> None:
        view, policy_ids = self.view, self.view.policy_ids()
        counters, weights = view.counters(), view.fingerprint()
        optimizers = {it: view.moments(it) for it in policy_ids}
        filters = {it: view.filter(it) for it in policy_ids}
        if self.expected:
            self.expected.check_counters(counters)
            for policy_id in policy_ids:
                self.expected.check_schedules(view, policy_id)
                self.expected.check_optimizer(view, policy_id, optimizers[policy_id])
                self.expected.check_coefficients(view, policy_id)
                self.expected.check_filter(policy_id, filters[policy_id])
        iterations = self._train_until_moved(weights)
        after = view.counters()
        # CQL on the new API takes no step in an env, and counts none.
        counts_no_steps = view.offline and after["env_steps"] == counters["env_steps"] == 0
        require(
            after["iteration"] == counters["iteration"] + iterations
            and (after["env_steps"] > counters["env_steps"] or counts_no_steps),
            f"the counters went from {counters} to {after} in {iterations} iteration(s)",
        )
        for policy_id in policy_ids:
            self._check_went_on(policy_id, weights, optimizers[policy_id], filters[policy_id])
        self._check_skill()

    def _train_until_moved(self, weights: Mapping[str, Any]) -> int:
        view, deadline = self.view, time.monotonic() + _PATIENCE
        learning = [it for it in weights if self._trains(it)]
        for iteration in range(1, _MOST_ITERATIONS + 1):
            view.algorithm.train()
            view.settle()
            now = view.fingerprint()
            still = [it for it in learning if now[it] == weights[it]]
            if not still:
                return iteration
            if not (view.off_policy or view.asynchronous) or time.monotonic() > deadline:
                break
        warm_up = view.algorithm.config.get("num_steps_sampled_before_learning_starts", 0)
        if view.off_policy and view.env_steps() <= warm_up:
            raise UntriedError(f"learning starts only after {warm_up} steps")
        raise AssertionError(f"training did not move the weights of {', '.join(still)}")

    def _trains(self, policy_id: str) -> bool:
        if self.expected:
            return bool(self.expected.state["policies"][policy_id]["trainable"])
        return self.view.trainable(policy_id) and bool(self.view.tensors(policy_id))

    def _check_went_on(self, policy_id: str, weights: Any, moments: Any, filters: Any) -> None:
        view = self.view
        broken = [name for name, it in view.tensors(policy_id).items() if np.isnan(it).any()]
        require_none(broken, f"training left NaNs in {policy_id}'s")
        if not self._trains(policy_id):
            kept = view.fingerprint()[policy_id] == weights[policy_id]
            require(kept, f"{policy_id} was not being trained, but its weights moved")
        elif last_step(moments):
            before, after = last_step(moments) or 0, last_step(view.moments(policy_id)) or 0
            require(after > before, f"the optimizer went from step {before} to {after}")
        counts = [[leaf.count for leaf in each] for each in (filters, view.filter(policy_id))]
        require(
            not filters or sum(counts[1]) > sum(counts[0]),
            f"{policy_id}: the filter's counts went from {counts[0]} to {counts[1]}",
        )

    def _check_skill(self) -> None:
        """Require that an agent which was trained to a return still reaches it."""
        target = self.manifest.get("training", {}).get("target_return")
        if target is not None:
            reached = rollouts.greedy_return(self.view, episodes=2, cap=200)
            require(reached >= target, f"the return fell to {reached:.0f}, below {target}")

    def resave(self) -> None:
        path, weights = save_restore.save(self.view, self.scratch / "resaved")
        reopened = self._open(path)
        again = reopened.fingerprint()
        if self.expected and self.expected.blames_loader:
            kept = [it for it in weights if reopened.moments(it)]
            require_none(kept, "the migration blames Ray, which does restore its own optimizer of")
        for policy_id, marks in weights.items():
            changed = [name for name, it in marks.items() if again[policy_id].get(name) != it]
            require_none(changed, f"saving and loading again changed {policy_id}'s")


def _run(cell: _Cell, enter: Callable[[str], None]) -> Grade:
    passed: list[str] = []
    untried: list[str] = []
    for stage in STAGES:
        enter(stage)
        try:
            getattr(cell, stage)()
        except UntriedError as reason:
            untried.append(f"{stage}: {reason}")
            if stage == "load":
                break
        except Exception as error:
            text = user_lines.described(error)
            return Grade("failed", stage, text, tracebacks.format_exc(), passed, cell.caveats)
        else:
            passed.append(stage)
    status = "not run" if untried else "passed"
    return Grade(status, passed=passed, caveats=cell.caveats, reason="; ".join(untried) or None)


def grade(
    checkpoint: Path,
    fixture: Path | None,
    *,
    scratch: Path,
    enter: Callable[[str], None],
    migration: Mapping[str, Any] | None = None,
    algorithm: str | None = None,
) -> Grade:
    """Take a checkpoint through the stages, in a process where Ray is running.

    `fixture` is the folder with its manifest and probe. `migration` is the report, if the
    checkpoint is a migrated one. `algorithm` serves old formats where there is no manifest.
    """
    manifest: dict[str, Any] = {"algorithm": algorithm}
    if fixture is not None:
        manifest = json.loads((fixture / "manifest.json").read_bytes())
    cell = _Cell(Path(checkpoint), fixture, manifest, migration, Path(scratch))
    with cell.cleanup:
        if "recipe" in manifest and demonstrations.are_needed(manifest["config"]):
            cell.cleanup.callback(os.chdir, os.getcwd())
            os.chdir(runtime.working_folder())
            demonstrations.provide(manifest["config"])
        return _run(cell, enter)
