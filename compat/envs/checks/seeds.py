"""Finding out whether a seed fixes an env's episodes, and what else would."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from compat.envs.actions import Actions
from compat.envs.checks.returned_values import advance
from compat.envs.findings import Finding, running
from compat.envs.native import Dialect, Native
from compat.envs.randomness import fresh_seed
from compat.envs.values import as_array, each, is_tensor, same

_RUNS, _STEPS, _SEED = 4, 8, 1234


def _opening_steps(native: Native) -> list[Any]:
    actions = Actions(native)
    shown = native.reset(_SEED)
    seen = [deepcopy(_plain(shown[0]))]
    for _ in range(_STEPS):
        if native.dialect.vector:
            step = native.step(actions(*shown))
            shown = step.observation, step.info
            flags = [flag for flag in (step.done, step.truncated) if flag is not None]
            ended = any(np.any(as_array(flag)) for flag in flags)
        else:
            step, ended, shown = advance(native, actions, shown)
        seen.append(deepcopy(_plain((step.observation, step.reward))))
        if ended:
            break
    return seen


def _plain(value: Any) -> Any:
    return each(lambda part: as_array(part) if is_tensor(part) else part, value)


def _repeats(env: Any, dialect: Dialect) -> bool:
    native = Native(env, dialect)
    first = _opening_steps(native)
    repeats = all(same(first, _opening_steps(native)) for _ in range(_RUNS - 1))
    # The env may share a generator with its original, which must not be left on a fixed seed.
    native.reset(fresh_seed())
    return repeats


def check_seeding(env: Any, dialect: Dialect) -> tuple[Dialect, list[Finding]]:
    """Check that a seed fixes the episodes. Return a dialect under which it does, and findings."""
    generators = dialect.global_generators
    fix = "Draw from self.np_random, after super().reset(seed=seed)."
    with running("reset() with a seed"):
        if _repeats(env, replace(dialect, global_generators=())):
            return dialect, []
        if generators and _repeats(env, dialect):
            source = f"the global {' and '.join(generators)} generator"
        elif _repeats(env, replace(dialect, own_generators=True)):
            dialect, source = replace(dialect, own_generators=True), "a generator of its own"
        else:
            problem = "The seed is ignored: the same seed and actions give different episodes."
            return dialect, [Finding("seed", problem, fix)]
    problem = f"The seed is ignored: it draws from {source}, which it does not seed."
    return dialect, [Finding("seed", problem, fix, adaptable=True)]
