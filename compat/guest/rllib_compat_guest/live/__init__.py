"""One interface to a live Algorithm of any release and either API.

`view` returns a `base.View`: from `policies` for the old API, `modules` for the new, and
`evolution` for ES and ARS.
"""

from __future__ import annotations

from typing import Any

from rllib_compat_guest.live.base import UntriedError, View, local_runner
from rllib_compat_guest.live.evolution import EvolutionView, is_evolution
from rllib_compat_guest.live.modules import ModuleView
from rllib_compat_guest.live.policies import HybridView, PolicyView

__all__ = ["UntriedError", "View", "view"]


def view(algorithm: Any) -> View:
    """The view that fits how this algorithm samples and learns."""
    if is_evolution(algorithm):
        return EvolutionView(algorithm)
    if not hasattr(local_runner(algorithm), "policy_map"):
        return ModuleView(algorithm)
    has_learner = getattr(algorithm, "learner_group", None) is not None
    return HybridView(algorithm) if has_learner else PolicyView(algorithm)
