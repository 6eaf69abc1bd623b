"""What `normalize_actions` and `clip_actions` do together, where that has changed."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import spaces
from ray.rllib.utils.spaces.space_utils import flatten_space

from compat.migration.networks.source import Source


def _is_half_bounded(leaf: Any) -> bool:
    """Unsquashing passes over such a Box, and clipping does not."""
    if not isinstance(leaf, spaces.Box):
        return False
    finite = np.isfinite([leaf.low, leaf.high])
    return bool(finite.any() and not finite.all())


def _has_both_flags(source: Source) -> bool:
    both = source.settings.get("normalize_actions") and source.settings.get("clip_actions")
    return bool(both) and any(map(_is_half_bounded, flatten_space(source.action_space)))


def clips_what_it_cannot_unsquash(source: Source) -> bool:
    """The old API's connectors unsquash and then clip. Every other sampler only unsquashes."""
    return _has_both_flags(source) and "ClipActionsConnector" in source.policy.action_connectors


def for_old_api(source: Source) -> dict[str, bool]:
    """The settings under which today's connectors do what that release's sampler did."""
    if _has_both_flags(source) and not clips_what_it_cannot_unsquash(source):
        return {"clip_actions": False}
    return {}
