"""Training one recipe until it has something to show, then saving and recording it."""

from __future__ import annotations

import pickle
import random
import shutil
import sys
from pathlib import Path
from typing import Any

import numpy as np

from rllib_compat_guest import (
    capture,
    demonstrations,
    live,
    questions,
    replay,
    rollouts,
    save_restore,
)
from rllib_compat_guest.live.modules import ModuleView
from rllib_compat_guest.probe import Probe, varies
from rllib_compat_guest.recipe_config import spell
from rllib_compat_guest.releases import algorithm_class, since
from rllib_compat_guest.runtime import stop_algorithm
from rllib_compat_guest.scenarios import Recipe
from rllib_compat_guest.tagged import revive
from rllib_compat_guest.tracing.tracer import trace_policies

_MIN_ITERATIONS, _MAX_ITERATIONS = 3, 80
#: How far distribution inputs must have moved from the random start, and differ between
#: observations. Both are over a thousand times the tolerance of the comparison.
_MOVED, _SPREAD = 0.2, 0.1
#: Up to this iteration, training also goes on while the greedy action is the same everywhere.
_PATIENCE = 40
_GREEDY_CAP = 200
#: A target return must hold for this many iterations in a row, so that it outlasts one more.
_STREAK = 3


def _mean_return(result: dict[str, Any]) -> float:
    for holder in (result.get("env_runners", {}), result.get("env_runner_results", {}), result):
        for key in ("episode_return_mean", "episode_reward_mean"):
            if key in holder:
                return float(holder[key])
    return float("nan")


class _Progress:
    """Decides when training has gone far enough, and records the algorithm then."""

    def __init__(self, recipe: Recipe, algorithm: Any) -> None:
        self.recipe, self.view = recipe, live.view(algorithm)
        if self.view.api != recipe.api:
            raise RuntimeError(f"Asked for the {recipe.api} API, but Ray built the other.")
        self.world = rollouts.World(self.view)
        self.learner = next(filter(self.view.trainable, self.view.policy_ids()))
        self.first_questions = self._questions()
        self.start = self._outputs(self.first_questions)
        self.questions = self.first_questions
        self.facts: dict[str, float] = {}
        self.streak = 0

    def _settle(self) -> None:
        self.view.settle()
        if (self.view.asynchronous or self.view.offline) and isinstance(self.view, ModuleView):
            self.view.sync_runners()

    def _outputs(self, probes: dict[str, Probe]) -> np.ndarray:
        self._settle()
        return replay.run(self.view, probes)[self.learner].dist_inputs

    def _questions(self) -> dict[str, Probe]:
        return questions.from_env(self.view, self.world)

    def _reached_target(self, result: dict[str, Any]) -> bool:
        target = self.recipe.scenario.target_return
        if target is None:
            return True
        self.facts["mean_return"] = _mean_return(result)
        if not self.facts["mean_return"] >= target:
            return False
        self.facts["greedy_return"] = rollouts.greedy_return(self.view, episodes=5, cap=_GREEDY_CAP)
        return self.facts["greedy_return"] >= _GREEDY_CAP

    def enough(self, result: dict[str, Any]) -> bool:
        iteration = self.view.algorithm.iteration
        if iteration > _MAX_ITERATIONS:
            raise RuntimeError(f"Not trained enough after {iteration} iterations: {self.facts}")
        self.streak = self.streak + 1 if self._reached_target(result) else 0
        if iteration < _MIN_ITERATIONS:
            return False
        if self.recipe.scenario.target_return is not None and self.streak < _STREAK:
            return False
        self.facts["moved"] = float(np.abs(self._outputs(self.first_questions) - self.start).max())
        if self.facts["moved"] < _MOVED:
            return False
        self.questions = questions.with_variety(self.view, self._questions(), self.world)
        played = replay.run(self.view, self.questions)[self.learner]
        self.facts["spread"] = float(np.ptp(played.dist_inputs, axis=0).max())
        is_varied = varies(played.actions) or iteration >= _PATIENCE
        return self.facts["spread"] >= _SPREAD and is_varied

    def record(self) -> tuple[capture.Recording, dict[str, float]]:
        self._settle()
        facts = {name: round(value, 3) for name, value in self.facts.items()}
        taken = capture.take(self.view, self.questions, self.recipe.framework)
        difference = replay.first_difference(self.view, taken.probes)
        if difference:
            raise RuntimeError(f"The sampler is not greedy, or not frozen: {difference}.")
        return taken, facts


def _directly(recipe: Recipe, folder: Path) -> tuple[Any, Path]:
    config = spell(recipe)
    if demonstrations.are_needed(config):
        demonstrations.provide(config)
    algorithm = save_restore.build(recipe.scenario.algorithm, revive(config))
    try:
        progress = _Progress(recipe, algorithm)
        while not progress.enough(algorithm.train()):
            pass
        checkpoint, weights = save_restore.save(progress.view, folder / "saved")
        recorded = progress.record()
        if progress.view.fingerprint() != weights:
            raise RuntimeError("The weights changed between saving and recording.")
        if recipe.scenario.is_traced:
            trace_policies(progress.view, recorded[0].probes, folder, has_env=True, every=True)
    finally:
        stop_algorithm(algorithm)
    return recorded, save_restore.as_people_keep_it(algorithm, checkpoint, folder / "files")


def _recording_trainable(recipe: Recipe, notes: Path) -> Any:
    """The algorithm as a trial that records itself, in the actor where Tune runs it."""
    import ray

    base = algorithm_class(recipe.scenario.algorithm)
    progress: list[_Progress] = []

    def train(self: Any) -> dict[str, Any]:
        if not progress:
            progress.append(_Progress(recipe, self))
        result = base.train(self)
        return {**result, "done": progress[0].enough(result)}

    def save_checkpoint(self: Any, folder: str) -> Any:
        notes.write_bytes(pickle.dumps(progress[0].record()))
        # A checkpoint stores the algorithm's class. Give it the one that a plain trial has.
        own, self.__class__ = type(self), ray.remote(base).__ray_metadata__.modified_class
        try:
            return base.save_checkpoint(self, folder)
        finally:
            self.__class__ = own

    return type(base.__name__, (base,), {"train": train, "save_checkpoint": save_checkpoint})


def _through_tune(recipe: Recipe, folder: Path) -> tuple[Any, Path]:
    from ray import tune

    notes, results = folder / "notes.pkl", folder / "ray_results"
    tune.run(
        _recording_trainable(recipe, notes),
        name="trading",
        config=revive(spell(recipe)),
        checkpoint_at_end=True,
        verbose=0,
        **{"storage_path" if since("2.7") else "local_dir": str(results)},
    )
    (checkpoint,) = results.glob("trading/*/checkpoint_*/")
    trial = folder / "files" / checkpoint.parent.name
    shutil.move(str(checkpoint.parent), str(trial))
    return pickle.loads(notes.read_bytes()), trial / checkpoint.name


def _seed(seed: int) -> None:
    """Seed the process, and not the config.

    A restore that reused the seed would start an untrained tensor at its saved value, and so could
    hide that it was never loaded.
    """
    random.seed(seed)
    np.random.seed(seed)
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(seed)


def train(recipe: Recipe, folder: Path) -> None:
    """Fill `folder` with `files/`, `probe.npz` and `record.json`."""
    algorithm_class(recipe.scenario.algorithm)
    _seed(20_200_813)
    run = _through_tune if recipe.scenario.through_tune else _directly
    (recorded, facts), checkpoint = run(recipe, folder)
    if recipe.scenario.target_return is not None:
        facts["target_return"] = recipe.scenario.target_return
    inside = checkpoint.relative_to(folder / "files").as_posix()
    capture.write(recorded, checkpoint, folder, checkpoint=inside, training=facts)
