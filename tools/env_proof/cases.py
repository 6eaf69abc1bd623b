"""The matrix's env cells: our own envs, given to RLlib as they are and through `with_env`.

To add one, write the env under `examples` and give it a row in `CASES`.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from compat.envs.examples import batched, single, trading
from tools.env_proof import loops
from tools.env_proof.case import Case


def countdown_truth(episode: loops.Episode) -> tuple[int, float]:
    return round(float(episode.observations[0][1])), single.RETURN


def _trading_truth(episode: loops.Episode) -> tuple[int, float]:
    return trading.DAYS, float(episode.observations[-1][2]) * trading.DAYS


def _chasing() -> Any:
    from compat.envs.examples.chasing import Chasing

    return Chasing()


def _chasing_truth(episode: loops.Episode) -> tuple[int, float]:
    from compat.envs.examples.chasing import STEP_COST

    first, last = episode.observations[0], episode.observations[-1]
    length = round(float(last[4]) * _chasing().max_step)
    return length, float(np.linalg.norm(first[:2]) - np.linalg.norm(last[:2])) - STEP_COST * length


def _play_inner(env: Any, *arguments: Any) -> None:
    loops.play_gymnasium(env.env, *arguments)


_WARM = {"init_s": np.array([[0, 6, 0.5]]), "warm_input": np.full((1, 2, 4), 0.25)}
_BATCH = {"init_s": np.array([[0, length, 0.1 * length] for length in (3, 4, 5, 7)])}
_countdown = partial(Case, truth=countdown_truth)
_trading = partial(Case, factory=trading.wrapped_twice, play=_play_inner, truth=_trading_truth)

_CASES = (
    _countdown(
        "gymnasium",
        "Gymnasium",
        "a sound env, as the control",
        single.Countdown,
        loops.play_gymnasium,
    ),
    _countdown(
        "old-gym",
        "old gym",
        "four values, seed(), a cut-off in the info",
        single.OldGymCountdown,
        loops.play_old_gym,
    ),
    _countdown(
        "old-multi-agent",
        "old RLlib multi-agent",
        'dones["__all__"]',
        single.OldMultiAgentCountdown,
        loops.play_old_agents,
    ),
    _trading(
        "wrapped-twice",
        "wrapped twice",
        "trading; the return must rise",
        sampled_steps=700,
        must_gain=8.0,
    ),
    _trading(
        "wrapped-twice-tune",
        "wrapped twice",
        "trading, with attention, under Tune",
        attention_under_tune=True,
    ),
    _countdown(
        "d2c",
        "D2C style",
        "one row, with init_s and warm_input",
        single.LearnedCountdown,
        partial(loops.play_d2c, options=_WARM),
        options=_WARM,
    ),
    _countdown(
        "d2c-batch",
        "D2C style",
        "rows that end at different steps",
        partial(single.LearnedCountdown, noise=0.0),
        partial(loops.play_d2c, options=_BATCH),
        options=_BATCH,
    ),
    Case(
        "elegantrl",
        "ElegantRL style",
        "chasing; the return must rise",
        _chasing,
        loops.play_elegantrl,
        _chasing_truth,
        sampled_steps=1600,
        must_gain=1.0,
    ),
    _countdown(
        "tianshou-all-rows",
        "Tianshou vector",
        "reset(id) as in 0.2.2",
        batched.AllRowsVector,
        loops.play_tianshou,
    ),
    _countdown(
        "tianshou-chosen-rows",
        "Tianshou vector",
        "reset(id) as in 0.2.7",
        batched.ChosenRowsVector,
        loops.play_tianshou,
    ),
    _countdown(
        "tianshou-subprocess",
        "Tianshou vector",
        "a process for each row",
        batched.SubprocessVector,
        loops.play_tianshou,
    ),
    _countdown(
        "vector-same-step",
        "Gymnasium vector",
        "half ported: resets inside step",
        batched.SameStepVector,
        loops.play_lockstep,
    ),
    _countdown(
        "vector-no-reset",
        "Gymnasium vector",
        "half ported: never resets",
        batched.NoResetVector,
        loops.play_lockstep,
    ),
)
CASES = {case.name: case for case in _CASES}


def run_case(name: str, route: str, enter: Callable[[str], None]) -> None:
    """Grade one cell in a process where Ray runs. Raises at the first stage that fails."""
    from tools.env_proof.stages import prove

    prove(CASES[name], adapted=route != "stock", enter=enter)
