"""What the episodes gave, and how several agents compare."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from compat.errors import CompatError, RefusedError
from compat.evaluation.estimates import Estimate


def require_finite(earned: float, seed: int) -> None:
    if not math.isfinite(earned):
        raise RefusedError(f"The episode with the seed {seed} earned {earned}. Mend the reward.")


@dataclass(frozen=True)
class Episode:
    seed: int
    #: The sum of its rewards, over all agents.
    earned: float
    #: In env steps.
    length: int
    #: Whether the step limit ended it, and not the env.
    is_cut: bool = False
    by_agent: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require_finite(self.earned, self.seed)


@dataclass
class Episodes:
    """One agent's episodes in one env, or the error that prevented them."""

    env: str | None = None
    played: list[Episode] = field(default_factory=list)
    error: CompatError | None = None

    @property
    def returns(self) -> list[float]:
        return [episode.earned for episode in self.played]

    @property
    def lengths(self) -> list[int]:
        return [episode.length for episode in self.played]

    @property
    def estimate(self) -> Estimate:
        return Estimate.of(self.returns)

    @property
    def agent_returns(self) -> dict[str, list[float]]:
        """The returns by agent. An agent earns 0 in an episode that it has no part in."""
        agents = dict.fromkeys(agent for episode in self.played for agent in episode.by_agent)
        return {agent: [it.by_agent.get(agent, 0.0) for it in self.played] for agent in agents}

    def as_json(self) -> dict[str, Any]:
        return {
            "env": self.env,
            "returns": self.returns,
            "lengths": self.lengths,
            "mean": self.estimate.mean if self.played else None,
            "interval": self.estimate.interval if self.played else None,
            "agent_returns": self.agent_returns,
            "cut": sum(episode.is_cut for episode in self.played),
            "error": self.error and str(self.error),
        }


@dataclass
class EvaluationResult:
    """One agent's episodes in this process and, with `--trust`, in the Ray that wrote it."""

    path: str
    here: Episodes = field(default_factory=Episodes)
    #: Equal for two results if they had the same env with the same arguments.
    env_key: str = ""
    #: In the stack that wrote it, which is that of `written_by`.
    there: Episodes | None = None
    written_by: str | None = None
    notes: list[str] = field(default_factory=list)
    #: The result with the highest mean in the same env, if that env had several. It may be this.
    best: EvaluationResult | None = field(default=None, repr=False, compare=False)

    @property
    def errors(self) -> list[CompatError]:
        return [side.error for side in (self.here, self.there) if side and side.error]

    @property
    def has_episodes(self) -> bool:
        return bool(self.here.played or (self.there and self.there.played))

    @property
    def against_best(self) -> Estimate | None:
        if self.best is None or self.best is self:
            return None
        return Estimate.of_difference(self.here.returns, self.best.here.returns)

    @property
    def change(self) -> Estimate | None:
        """What it earns here, less what it earned in the stack that wrote it."""
        if not (self.here.played and self.there and self.there.played):
            return None
        return Estimate.of_difference(self.here.returns, self.there.returns)

    @property
    def repeats_itself(self) -> bool:
        """Whether each episode gave here what it gave there, to within rounding."""
        if self.change is None or self.there is None or self.here.lengths != self.there.lengths:
            return False
        return bool(np.allclose(self.here.returns, self.there.returns, rtol=1e-4, atol=1e-5))

    def reaches(self, least: float) -> bool:
        return bool(self.here.played) and self.here.estimate.mean >= least

    def as_json(self) -> dict[str, Any]:
        there = self.there and {
            "ray": self.written_by,
            **self.there.as_json(),
            "same_episodes": self.repeats_itself,
            "change": _as_json(self.change),
        }
        return {
            "path": self.path,
            **self.here.as_json(),
            "best": self.best and self.best.path,
            "against_best": _as_json(self.against_best),
            "writing_stack": there,
            "notes": self.notes,
        }


def _as_json(estimate: Estimate | None) -> dict[str, Any] | None:
    if estimate is None:
        return None
    return {"mean": estimate.mean, "interval": estimate.interval}


def compare(results: Sequence[EvaluationResult]) -> None:
    """Set each result's `best`, among the results from the same env."""
    by_env: dict[str, list[EvaluationResult]] = {}
    for result in results:
        if result.here.played:
            by_env.setdefault(result.env_key, []).append(result)
    for rivals in by_env.values():
        if len(rivals) == 1:
            continue
        best = max(rivals, key=lambda result: result.here.estimate.mean)
        for result in rivals:
            result.best = best
