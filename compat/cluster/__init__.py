"""Spreading `check` and `migrate` over a Ray cluster that the user names.

Start at `dispatch`, which feeds batches to Ray as tasks. `cells` and `migrations` say what a task
does, and `parcels` carries files there and back. On its node, a task uses the same pool as a local
run.
"""

from compat.cluster.cells import grade_on
from compat.cluster.dispatch import Cluster, connect
from compat.cluster.migrations import migrate_on

__all__ = ["Cluster", "connect", "grade_on", "migrate_on"]
