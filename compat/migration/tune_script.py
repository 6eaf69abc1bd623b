"""The lines that train a migrated checkpoint on under Tune, with plain Ray.

`tune.run` restores the iteration and the steps. It takes the time from the metrics that it keeps
beside a checkpoint of its own, so a callback of Tune's supplies those. The algorithm and its config
stay as they are, and so the trial's own checkpoints need nothing from these lines.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from compat.migration.report import Report

ITERATION, STEPS, SECONDS = "training_iteration", "num_env_steps_sampled_lifetime", "time_total_s"
_MORE_ITERATIONS = 10


def tune_script(report: Report) -> str:
    """Return the Python program. Text from the input reaches it only through `repr`."""
    return "\n".join(_lines(report))


def _lines(report: Report) -> Iterator[str]:
    counters = report.counters
    yield "from ray import tune"
    yield "from ray.rllib.algorithms.algorithm import Algorithm"
    for module in report.given.get("import", ()):  # It may register an env or a model.
        is_name = all(part.isidentifier() for part in module.split("."))
        yield f"import {module}" if is_name else f"__import__({module!r})"
    yield ""
    options = "stop=stop, checkpoint_at_end=True"
    if counters.get(SECONDS):
        options += ", callbacks=[Clock()]"
        yield "class Clock(tune.Callback):"
        yield "    def on_trial_start(self, trial, **_):"
        metrics = "trial.latest_checkpoint_result.metrics"
        yield f"        {metrics}.setdefault({SECONDS!r}, {counters[SECONDS]!r})"
        yield ""
    yield f"path = {os.path.abspath(report.output)!r}"
    yield "algorithm = Algorithm.from_checkpoint(path)"
    yield "trainable, config = type(algorithm), algorithm.config.to_dict()"
    yield "config.pop('class', None)  # Ray's restore leaves this in, and Tune trips on it."
    yield "algorithm.stop()"
    yield "# A limit counts from the start of the old run, which had reached:"
    yield f"# {counters!r}"
    yield f"stop = {{{ITERATION!r}: {int(counters[ITERATION]) + _MORE_ITERATIONS}}}"
    yield "analysis = tune.run("
    yield f"    trainable, config=config, restore=path, {options}"
    yield ")"
