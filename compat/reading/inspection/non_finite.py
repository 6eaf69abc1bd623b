"""Finding NaN and infinite values in a policy's weights and filter, as divergence leaves them."""

from __future__ import annotations

import numpy as np

from compat.reading.snapshot import Filter, SavedPolicy, Snapshot

#: A setting that modules keep among their weights. Infinity there means "do not clip".
_LIMIT = "log_std_clip_param_const"


def non_finite(snapshot: Snapshot, policy: SavedPolicy) -> list[str]:
    """The names of the policy's tensors and filters that hold NaN or an infinity."""
    names = []
    weights = {} if snapshot.values_unread else policy.weights | policy.target_weights
    for name, array in weights.items():
        if not _is_finite(array) and not (name.endswith(_LIMIT) and np.all(array > 0)):
            names.append(name)
    filters = [policy.filter] if policy.filter else snapshot.agent_filters.values()
    if not all(map(_filter_is_finite, filters)):
        names.append("the observation filter")
    return names


def _filter_is_finite(saved: Filter) -> bool:
    return all(_is_finite(it.mean) and _is_finite(it.squares) for it in saved.leaves.values())


def _is_finite(array: np.ndarray) -> bool:
    """Test only the minimum and maximum, which any NaN spoils, to avoid a second large array."""
    if array.dtype.kind != "f" or not array.size:
        return True
    return bool(np.isfinite(array.min()) and np.isfinite(array.max()))
