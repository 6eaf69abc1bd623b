"""Putting a saved observation filter into one of Ray's."""

from __future__ import annotations

from typing import Any

import numpy as np
import tree

from compat.errors import RefusedError
from compat.migration.targets import adapters
from compat.reading import Filter


def install(statistics: Filter, live: Any) -> None:
    """Put saved statistics into one of Ray's filters.

    The delta fields stay zero. Ray adds them to the driver's filter at each synchronisation, so
    remote runners would count the whole history again.
    """
    live.demean, live.destd, live.clip = statistics.demean, statistics.destd, statistics.clip
    found = dict(tree.flatten_with_path(live.running_stats))
    for path, leaf in statistics.leaves.items():
        if path not in found or found[path].mean_array.size != leaf.mean.size:
            raise RefusedError(
                f"The saved observation filter has statistics of shape {leaf.mean.shape}, which "
                "do not fit the observations. Give the right spaces with --spaces or --env."
            )
        target = found[path]
        target.num_pushes = int(leaf.count)
        target.mean_array = np.array(leaf.mean, np.float64).reshape(target.shape)
        squares = np.array(leaf.squares, np.float64).reshape(target.shape)
        setattr(target, adapters.squares_attribute(), squares)
