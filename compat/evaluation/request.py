"""What the user asks of an evaluation."""

from __future__ import annotations

from dataclasses import dataclass, field

from compat.model.hints import Hints

#: Where neither the user nor the config sets a limit, so that an endless episode still ends.
MAX_STEPS = 100_000


@dataclass(frozen=True)
class EvaluationRequest:
    episodes: int = 10
    #: That of the first episode. Each later one has the next.
    seed: int = 0
    max_steps: int | None = None
    #: The policy that acts for every agent. None goes by the checkpoint's mapping.
    policy_id: str | None = None
    hints: Hints = field(default_factory=Hints)
    #: Whether the checkpoint's code may run, in the stack that wrote it.
    trust: bool = False
    #: Packages to add to that stack.
    requirements: tuple[str, ...] = ()

    @property
    def seeds(self) -> range:
        return range(self.seed, self.seed + self.episodes)
