"""From files to a snapshot, running nothing that they hold. Imports neither Ray, torch nor gym."""

from compat.reading.snapshot import (
    Filter,
    Location,
    Optimizer,
    Policy,
    RunningStats,
    Slot,
    Snapshot,
    Versions,
)
from compat.reading.values import Code, Instance, Ref, Space

__all__ = [
    "Code",
    "Filter",
    "Instance",
    "Location",
    "Optimizer",
    "Policy",
    "Ref",
    "RunningStats",
    "Slot",
    "Snapshot",
    "Space",
    "Versions",
]
