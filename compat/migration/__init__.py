"""From policy models and their training state to a plain checkpoint of the installed Ray.

`batch` is the way in. `plan` decides what to build, with `networks`, `observations` and
`converter`. `writer` has `targets` fill a live Algorithm from the plan, saves it, and has
`verification` reload it. Ray and torch are imported only once there is something to build.
"""

from compat.migration.batch import Batch, migrate
from compat.migration.report import Report

__all__ = ["Batch", "Report", "migrate"]
