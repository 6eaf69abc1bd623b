"""Check, read and migrate Ray RLlib checkpoints across Ray releases.

The names in `__all__` are the whole public interface:

- `read` returns what a checkpoint holds, without running any of it.
- `load_policy` and `export` make an old agent act again.
- `migrate` writes a checkpoint that a recent Ray restores and trains on.
- `convert_config` turns an old config into a current one.
- `diagnose`, `adapt` and `with_env` deal with envs in old conventions.

Each is imported on first use, so that reading a checkpoint never pays for importing Ray or torch.
"""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING

from compat.lazy_imports import lazy_getattr

if TYPE_CHECKING:
    from compat.agents import export, load_policy
    from compat.configs import convert_config
    from compat.envs import adapt, diagnose, with_env
    from compat.errors import CompatError
    from compat.migration import migrate
    from compat.reading import read

__all__ = [
    "CompatError",
    "adapt",
    "convert_config",
    "diagnose",
    "export",
    "load_policy",
    "migrate",
    "read",
    "with_env",
]

# The guest has one name in every stack, this one included, because checkpoints store that name.
_GUEST = os.path.join(os.path.dirname(os.path.abspath(__file__)), "guest")
if _GUEST not in sys.path:
    sys.path.append(_GUEST)

_SUBMODULES = {
    "CompatError": "errors",
    "adapt": "envs",
    "convert_config": "code.any_config",
    "diagnose": "envs",
    "export": "agents",
    "load_policy": "agents",
    "migrate": "migration",
    "read": "reading",
    "with_env": "envs",
}
__getattr__ = lazy_getattr(__name__, _SUBMODULES)


def __dir__() -> list[str]:
    return sorted(__all__)
