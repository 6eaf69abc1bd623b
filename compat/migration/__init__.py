"""From a snapshot to a plain Ray checkpoint, or to a policy that acts.

`plan` decides what to build, with `networks` and `observations`. `new_api` and `old_api` fill a
live Algorithm from the plan, `writing` saves it and `checking` reloads it. `batch` is the way in.
Ray and torch are imported only once there is something to build.
"""

from compat.migration.batch import Batch, migrate
from compat.migration.errors import UnsavedWeightsError
from compat.migration.report import Report

__all__ = ["Batch", "Report", "UnsavedWeightsError", "migrate"]
