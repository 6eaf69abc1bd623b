"""The networks and tensors that only training reads."""

from __future__ import annotations

from dataclasses import dataclass, field

from compat.model.network import Network
from compat.model.tensors import Tensors


@dataclass(frozen=True, eq=False)
class TrainingState:
    """A policy's target network and critics. Moments and counters stay in the snapshot."""

    #: The network that trails the policy's, where it was saved.
    target: Network | None = None
    #: SAC's critics, where they value every action at once.
    critics: tuple[Network, ...] = ()
    #: What an RLModule holds beside these, under today's names.
    others: Tensors = field(default_factory=dict)
