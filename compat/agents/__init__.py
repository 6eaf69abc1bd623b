"""What a user does with a checkpoint's agent: `load_policy` and `export`.

Each is imported on first use, so that loading a policy never pays for what exporting needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from compat.agents.exporter import export
    from compat.agents.loader import load_policy

__all__ = ["export", "load_policy"]

_HOMES = {"export": "exporter", "load_policy": "loader"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
