"""`compat.migrate`: writing a plain checkpoint that a recent Ray restores and trains on.

Start at `batch.migrate`, which finds the checkpoints, and then at `writer.write`, which migrates
one. `plan` decides what to build, with `networks`, `observations` and `run_config`. `targets` fills
a live Algorithm from the plan and saves it, `verification` reloads it, and `output` puts it in
place. Ray and torch are imported only once there is something to build.
"""

from typing import TYPE_CHECKING

from compat.lazy_imports import lazy_getattr

if TYPE_CHECKING:
    from compat.migration.batch import migrate
    from compat.migration.outcomes import Batch
    from compat.migration.report import Report

__all__ = ["Batch", "Report", "migrate"]

_SUBMODULES = {"Batch": "outcomes", "Report": "report", "migrate": "batch"}
__getattr__ = lazy_getattr(__name__, _SUBMODULES)
