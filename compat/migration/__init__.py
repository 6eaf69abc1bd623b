"""From policy models and their training state to a plain checkpoint of the target Ray.

`batch` is the way in. `plan` decides what to build, with `networks`, `observations` and
`converter`. `writer` has `targets` fill a live Algorithm from the plan, saves it, and has
`verification` reload it. Ray and torch are imported only once there is something to build.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from compat.migration.batch import migrate
    from compat.migration.outcomes import Batch
    from compat.migration.report import Report

__all__ = ["Batch", "Report", "migrate"]

_HOMES = {"Batch": "outcomes", "Report": "report", "migrate": "batch"}


def __getattr__(name: str) -> Any:
    """Each is imported on first use, since `inspect` needs only the plan."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
