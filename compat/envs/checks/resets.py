"""Finding out what a batched env does with a finished row, and how one row can be reset."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from compat.envs.actions import Actions
from compat.envs.batch import (
    NO_ROWS,
    BatchedEnv,
    Mode,
    Pause,
    ResetPlan,
    RowReset,
    Transition,
    final_observation,
    no_row_reset,
)
from compat.envs.checks.returned_values import Budget, Watch
from compat.envs.findings import EnvFault, Finding, running
from compat.envs.layers import attributes, layers, parameters, peek
from compat.envs.native import Native, Step
from compat.envs.randomness import fresh_seed, global_names
from compat.envs.values import as_array, conform, leaves, same, take

_DECLARED = {
    "NextStep": Mode.NEXT_STEP,
    "SameStep": Mode.SAME_STEP,
    "Disabled": Mode.MANUAL,
}
_ID_NAMES = {"id", "ids", "env_id", "env_ids", "idx", "index", "indices", "indexes", "rows"}
_START_SAMPLES, _HELD_STEPS = 32, 1000
#: One end proves little: a CartPole that is cut off while upright looks like a new one.
_ENOUGH_ENDS = 8
#: The share of those ends that still counts as all of them, since a start can be a rare one.
_NEARLY_ALL = 0.8


def _declared_mode(env: Any) -> Mode | None:
    metadata = peek(env, "metadata")
    mode = metadata.get("autoreset_mode") if isinstance(metadata, dict) else None
    return _DECLARED.get(getattr(mode, "value", ""))


def _takes_ids(method: Any, position: int) -> bool:
    named = list(parameters(method).values())[position : position + 1]
    return any(p.name in _ID_NAMES and p.kind != inspect.Parameter.KEYWORD_ONLY for p in named)


def _offered_row_reset(native: Native) -> RowReset | None:
    env = native.env
    if _takes_ids(env.reset, 0):
        return RowReset.IDS
    if callable(peek(env, "reset_env_i")) and callable(peek(env, "get_state")):
        return RowReset.METHOD
    return RowReset.MASK if isinstance(env, SyncVectorEnv | AsyncVectorEnv) else None


def _checked_row_reset(native: Native) -> RowReset | None:
    """Return how to reset one row.

    `get_state` counts only if it matches the wrapped env's output.
    """
    how = _offered_row_reset(native)
    if how is RowReset.METHOD and not hasattr(type(native.env), "get_state"):
        batch = BatchedEnv(native, ResetPlan())
        shown, _ = batch.reset()
        if not same(shown, conform(native.env.get_state(), batch.space, batch.size)):
            return None
    return how


def _checked_pause(native: Native, *, disposable: bool) -> Pause | None:
    if _takes_ids(native.env.step, 1):
        return Pause.IDS
    members = attributes(native.env).get("envs")
    if not (disposable and isinstance(members, list) and len(members) == native.dialect.rows):
        return None
    with suppress(Exception):
        batch = BatchedEnv(native, ResetPlan(pause=Pause.STAND_IN))
        before, _ = batch.reset()
        after = batch.step(Actions(native).batch(*batch.shown()), np.arange(1))
        if same(take(before, 0), take(after.observations, 0)) and after.rewards[0] == 0:
            return Pause.STAND_IN
    return None


class _Recording(Native):
    """Keeps the last step as the env returned it."""

    last: Step

    def step(self, action: Any, *arguments: Any) -> Step:
        self.last = super().step(action, *arguments)
        return self.last


def _features(batch: BatchedEnv, observations: Any) -> np.ndarray:
    parts = leaves(observations, batch.space, batch.size)
    return np.hstack([np.reshape(part, (batch.size, -1)).astype(float) for _, part, _ in parts])


@dataclass
class _Ends:
    """The observations around the ends of episodes, from which the reset mode is inferred."""

    starts: list[np.ndarray] = field(default_factory=list)
    before: list[np.ndarray] = field(default_factory=list)
    at: list[np.ndarray] = field(default_factory=list)
    after: list[np.ndarray] = field(default_factory=list)
    blank_after: bool = True  # no reward and no end in the step that followed
    stays_ended: bool = True
    fails_after: bool = False
    resets_inside: bool = False  # it called its own row reset, or gave a final observation
    gives_final: bool = False
    staggered: bool = False
    overruns: bool = False
    masked: bool = False

    @property
    def enough(self) -> bool:
        """Whether the mode is certain, or enough episodes have ended to infer it."""
        return self.resets_inside or self.fails_after or sum(map(len, self.at)) >= _ENOUGH_ENDS

    def like_a_start(self, seen: list[np.ndarray]) -> np.ndarray:
        """For each observation, whether it lies in or near the range of first observations."""
        starts, rows = np.vstack(self.starts), np.vstack(seen)
        low, high = starts.min(axis=0), starts.max(axis=0)
        margin = (high - low) / 2 + 1e-6
        return ((rows >= low - margin) & (rows <= high + margin)).all(axis=1)

    def mode(self, declared: Mode | None) -> Mode | None:
        """The mode that the evidence settles, if it does."""
        if self.resets_inside:
            return Mode.SAME_STEP
        if not self.at:
            return None
        if self.fails_after:
            return Mode.MANUAL
        at_start = self.like_a_start(self.at).mean()
        starts_after = self.after and self.like_a_start(self.after).mean() > _NEARLY_ALL
        restarts = starts_after and self.blank_after
        if restarts and (declared is Mode.NEXT_STEP or at_start < 0.5):
            return Mode.NEXT_STEP
        if at_start < 0.5 or (self.after and self.stays_ended):
            return Mode.MANUAL
        if at_start > _NEARLY_ALL > self.like_a_start(self.before).mean():
            return Mode.SAME_STEP
        # A step of its own for the reset has no reward, whatever the env declares.
        return Mode.SAME_STEP if declared is Mode.NEXT_STEP and not self.blank_after else None


def _sample_starts(batch: BatchedEnv, ends: _Ends, watch: Watch) -> None:
    with running("reset()"):
        for _ in range(-(-_START_SAMPLES // batch.size)):
            ends.starts.append(_features(batch, batch.reset()[0]))
        watch.observation(batch.latest, "after reset")


def _note_ends(batch: BatchedEnv, ends: _Ends, result: Transition, before: Any, rows: Any) -> None:
    ends.before.append(_features(batch, before)[rows])
    ends.at.append(_features(batch, result.observations)[rows])
    ends.staggered |= not rows.all()
    gives_final = final_observation(result.infos, int(rows.argmax())) is not None
    ends.gives_final |= gives_final or bool(batch.held_back.any())
    ends.resets_inside |= ends.gives_final


def _run(
    batch: BatchedEnv, ends: _Ends, watch: Watch, moves: Iterator[Any], *, past_ends: bool
) -> None:
    """Step with no resets until every row has ended, and one step more."""
    native = batch.native
    assert isinstance(native, _Recording)
    live, just_ended = np.ones(batch.size, bool), np.zeros(batch.size, bool)
    for count, actions in enumerate(moves, 1):
        before = batch.latest
        try:
            with running(f"step() number {count}"):
                result = batch.step(actions)
        except EnvFault:
            if live.all():
                raise
            ends.fails_after, ends.overruns = True, False
            return
        ended = result.terminated | result.truncated
        if just_ended.any():
            ends.after.append(_features(batch, result.observations)[just_ended])
            ends.blank_after &= not (ended | (result.rewards != 0))[just_ended].any()
            ends.stays_ended &= bool(ended[just_ended].all())
        if live.any():
            watch.step(native.last, live)
        ends.overruns = not live.any() and count > (native.dialect.max_step or 0)
        if not live.any() and (ends.overruns or not batch.held_back.any()):
            return
        just_ended = ended & live
        if just_ended.any():
            _note_ends(batch, ends, result, before, just_ended)
            watch.end(_both_flags(native.last, just_ended))
            live &= ~ended
            if not past_ends:
                return


def _gather(
    batch: BatchedEnv, ends: _Ends, watch: Watch, budget: Budget, *, past_ends: bool
) -> None:
    """Run from fresh starts until enough rows have ended, or the budget is spent."""
    actions = Actions(batch.native)
    moves = (actions.batch(*batch.shown()) for _ in budget)
    _sample_starts(batch, ends, watch)
    for first in moves:
        _run(batch, ends, watch, itertools.chain([first], moves), past_ends=past_ends)
        if ends.enough:
            break
        with running("reset()"):
            ends.starts.append(_features(batch, batch.reset()[0]))
    _sample_starts(batch, ends, watch)
    ends.masked = actions.saw_masked_row


def _both_flags(step: Step, rows: np.ndarray) -> bool:
    if step.truncated is None:
        return False
    both = as_array(step.done).astype(bool).ravel() & as_array(step.truncated).astype(bool).ravel()
    return bool(both[rows].all())


def _counters(env: Any) -> list[Any]:
    values = [value for layer in layers(env) for value in attributes(layer).values()]
    whole = [v for v in values if isinstance(v, int | np.integer | np.ndarray)]
    return [np.array(v) for v in whole if np.asarray(v).dtype.kind in "iu"]


def _seeded(native: Native) -> Native:
    """Return the env with all its random generators seeded by us, so that runs can be compared."""
    dialect = replace(native.dialect, global_generators=global_names(), own_generators=True)
    return Native(native.env, dialect)


def _resumes_from_state(native: Native, steps: int) -> bool:
    """Whether a reset to the present state is invisible, so that the other rows can go on."""
    runs, seed = [], fresh_seed()
    for interrupt in (False, True):
        batch = BatchedEnv(_seeded(native), ResetPlan())
        actions = Actions(batch.native)
        batch.reset(seed)
        run = []
        for _ in range(steps):
            run.append(batch.step(actions.batch(*batch.shown()))[:4])
            if interrupt:
                counters = _counters(native.env)
                shown = batch.resume(NO_ROWS)
                if not (same(shown, batch.latest) and same(counters, _counters(native.env))):
                    return False
        runs.append(run)
    return same(*runs)


def _leaks(native: Native, plan: ResetPlan) -> bool:
    """Whether a row's first step depends on what the row did before it was reset."""
    firsts, seed = [], fresh_seed()
    for history in (0, 0, 1):
        batch = BatchedEnv(_seeded(native), plan)
        actions = Actions(batch.native, history)
        batch.reset(seed)
        batch.step(actions.batch(*batch.shown()))
        batch.native.stream.seed(1)
        start, _ = batch.restart(np.union1d([0], np.flatnonzero(batch.held_back)))
        result = batch.step(Actions(batch.native, 2).batch(*batch.shown()))
        firsts.append((take(start, 0), result.rewards[0]))
    return same(firsts[0], firsts[1]) and same(firsts[0][0], firsts[2][0]) and not same(*firsts[1:])


def _can_hold_back(native: Native) -> bool:
    """Whether a step that does not reset its finished rows gives the same rewards and flags."""
    runs: list[list[Any]] = [[], []]
    seed, steps = fresh_seed(), min(native.dialect.max_step or _HELD_STEPS, _HELD_STEPS) + 1
    for run, holds_back in zip(runs, (False, True), strict=True):
        batch = BatchedEnv(
            _seeded(native), ResetPlan(row_reset=RowReset.METHOD, holds_back=holds_back)
        )
        actions = Actions(batch.native)
        batch.reset(seed)
        for _ in range(steps):
            run.append(batch.step(actions.batch(*batch.shown()))[1:4])
            if np.any(run[-1][1:]) or batch.held_back.any():
                break
    # Where the two differ before any end, the env cannot be repeated, and this shows nothing.
    return same(runs[0], runs[1]) or not same(runs[0][:-1], runs[1][:-1])


def _assumed_mode(native: Native, how: RowReset | None) -> Mode:
    if (declared := _declared_mode(native.env)) is not None:
        return declared
    resets_itself = how is not RowReset.IDS and peek(native.env, "action_dim") is not None
    return Mode.SAME_STEP if resets_itself else Mode.MANUAL


@dataclass(frozen=True)
class ResetSurvey:
    """What a run showed of how a batched env resets its rows."""

    plan: ResetPlan
    staggered: bool
    loses_final: bool
    leaks: bool


def _observe(
    native: Native, watch: Watch, budget: Budget, *, disposable: bool
) -> tuple[ResetPlan, _Ends]:
    with running("Resetting one row"):
        how = _checked_row_reset(native)
    with running("step()"):
        plan = ResetPlan(
            row_reset=how, holds_back=how is RowReset.METHOD and _can_hold_back(native)
        )
    batch, ends = BatchedEnv(_Recording(native.env, native.dialect), plan), _Ends()
    ends.resets_inside = how is RowReset.METHOD and not plan.holds_back
    declared = _declared_mode(native.env)
    # Stepping a finished row can kill the process that it runs in.
    manual = how is RowReset.IDS or declared is Mode.MANUAL
    _gather(batch, ends, watch, budget, past_ends=disposable or not manual)
    is_gymnasiums = isinstance(layers(native.env)[-1], SyncVectorEnv | AsyncVectorEnv)
    ends.gives_final |= is_gymnasiums or (plan.holds_back and not ends.at)
    seen = declared if is_gymnasiums else ends.mode(declared)
    mode = seen or _assumed_mode(native, how)
    # In doubt, a row that can be reset is reset, rather than trusted to have done so itself.
    observed = seen is not None and (ends.enough or is_gymnasiums or how is None)
    plan = replace(plan, mode=mode, observed=observed, overruns=ends.overruns, masked=ends.masked)
    return plan, ends


def survey_resets(native: Native, watch: Watch, budget: Budget, *, disposable: bool) -> ResetSurvey:
    """Run a batched env through its first episodes, to learn how it resets its rows."""
    plan, ends = _observe(native, watch, budget, disposable=disposable)
    if plan.mode is Mode.NEXT_STEP:
        return ResetSurvey(plan, ends.staggered, False, False)
    plan = replace(plan, pause=_checked_pause(native, disposable=disposable))
    takes_state = plan.mode is Mode.MANUAL and "options" in native.dialect.reset_keywords
    # An env that knows no init_s may raise at it.
    with suppress(Exception):
        steps = min(watch.steps + 1, 100)
        if plan.row_reset is None and takes_state and _resumes_from_state(native, steps):
            plan = replace(plan, row_reset=RowReset.STATE)
    with running("Resetting one row"):
        leaks = plan.row_reset is RowReset.METHOD and _leaks(native, plan)
    loses_final = plan.mode is Mode.SAME_STEP and not ends.gives_final
    return ResetSurvey(plan, ends.staggered, loses_final, leaks)


def restarts_rows(plan: ResetPlan) -> bool:
    """Whether rows that end at different steps can each be given a true first step."""
    starts_itself = plan.mode is Mode.SAME_STEP and plan.observed and plan.pause is not None
    return plan.mode is Mode.NEXT_STEP or plan.row_reset is not None or starts_itself


def reset_findings(survey: ResetSurvey) -> list[Finding]:
    """List where a batched env's resets differ from those that RLlib assumes."""
    plan, found = survey.plan, []
    if plan.mode is not Mode.NEXT_STEP:
        does = (
            "It resets a finished row inside the same step"
            if plan.mode is Mode.SAME_STEP
            else "It never resets a finished row by itself"
        )
        problem = f"{does}. RLlib assumes next-step autoreset, and would report wrong episodes."
        found.append(Finding("reset-mode", problem, "Use compat.adapt.", adaptable=True))
    if not restarts_rows(plan):
        refusal = no_row_reset("")
        problem = (
            "There is no way to reset one row alone. Its episodes are exact only while all rows "
            "end together; the adapter raises an error if one ends alone."
        )
        caveat = replace(refusal, code="lockstep", problem=problem)
        found.append(refusal if survey.staggered else caveat)
    if survey.loses_final:
        problem = (
            "The final observation of an episode is lost. The adapter repeats the one before it, "
            "so the value estimate at a cut-off is not exact."
        )
        found.append(Finding("final-observation", problem, 'Put it in info["final_obs"].'))
    if survey.leaks:
        problem = (
            "reset_env_i(i) leaves state behind: an episode's first reward depends on the episode "
            "before it, so it is not exact."
        )
        found.append(Finding("row-reset", problem, "Reset there all that reset() does."))
    return found
