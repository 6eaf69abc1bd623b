"""Making a checkpoint's agent act: `load_policy`, `export`, and the advice of `inspect`.

Start at `loader.load_policy`, which has `compat.model` decode a policy and `compat.policy` run it.
`exporter` writes the same graph to a file, and `export_checks` tests that file first. `inspection`
and `advice` work out which of these commands would succeed.

Names are imported on first use, so that loading a policy never pays for what exporting needs.
"""

from typing import TYPE_CHECKING

from compat.lazy_imports import lazy_getattr

if TYPE_CHECKING:
    from compat.agents.exporter import export
    from compat.agents.loader import load_policy

__all__ = ["export", "load_policy"]

_SUBMODULES = {"export": "exporter", "load_policy": "loader"}
__getattr__ = lazy_getattr(__name__, _SUBMODULES)
