"""`compat.read`: from files to a snapshot, running nothing that they hold.

A snapshot (see `snapshot`) is what a checkpoint holds, as plain data. Start at `checkpoints.read`.
`storage` gives one view of folders, archives and URIs, and `discovery` finds the checkpoints in it.
`file_contents` turns one file into plain values, using `pickles`. `formats` knows RLlib's layouts,
and `inspection` makes the report of `inspect`.

This package imports neither Ray, torch nor gym.
"""

from compat.reading.checkpoints import (
    Checkpoint,
    copy_into,
    find,
    latest,
    load_pickle,
    on_disk,
    read,
)
from compat.reading.formats.base import config_dict
from compat.reading.inspection.blockers import Blocker, find_blockers, verdict
from compat.reading.inspection.installed import Installed
from compat.reading.inspection.summary import inspect_all
from compat.reading.snapshot import (
    Filter,
    Location,
    Optimizer,
    RunningStats,
    SavedPolicy,
    Slot,
    Snapshot,
    Versions,
)
from compat.reading.storage.paths import is_uri, safe_name
from compat.reading.values import Code, Instance, Ref, Space

__all__ = [
    "Blocker",
    "Checkpoint",
    "Code",
    "Filter",
    "Installed",
    "Instance",
    "Location",
    "Optimizer",
    "Ref",
    "RunningStats",
    "SavedPolicy",
    "Slot",
    "Snapshot",
    "Space",
    "Versions",
    "config_dict",
    "copy_into",
    "find",
    "find_blockers",
    "inspect_all",
    "is_uri",
    "latest",
    "load_pickle",
    "on_disk",
    "read",
    "safe_name",
    "verdict",
]
