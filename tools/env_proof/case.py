"""What a proof needs to know about an env."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tools.env_proof.loops import Episode, Policy, Recorder


@dataclass(frozen=True)
class Case:
    """One env, with the means to play it natively and to tell its true episodes."""

    name: str
    convention: str
    summary: str
    factory: Callable[[], Any]
    play: Callable[[Any, int, Policy, Recorder], None]
    #: An episode's true length and return, worked out from its observations and actions.
    truth: Callable[[Episode], tuple[int, float]]
    options: Mapping[str, Any] = field(default_factory=dict)
    compared_episodes: int = 3
    sampled_steps: int = 100
    must_gain: float | None = None  # by how much training must raise the mean return
    attention_under_tune: bool = False
