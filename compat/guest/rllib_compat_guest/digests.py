"""Short fingerprints of arrays, which a manifest stores in place of the arrays."""

from __future__ import annotations

import hashlib
from typing import Any

import numpy as np


def digest(array: Any) -> str:
    """Fingerprint an array's values in their order."""
    return hashlib.sha256(np.ascontiguousarray(array).tobytes()).hexdigest()[:16]


def bag(array: Any) -> str:
    """Fingerprint an array's values in any order, so that a transposition does not change it."""
    values = np.asarray(array).ravel()
    # Adding zero turns -0.0 into 0.0: the two sort as equals but differ as bytes.
    return digest(np.sort(values + values.dtype.type(0)))


def paired(weight: Any, moment: Any) -> str:
    """Fingerprint an optimizer moment, with each value tied to that of its weight.

    It survives any rearrangement that moves both alike, and no other.
    """
    weights, moments = (
        np.asarray(it, np.float32).ravel() + np.float32(0) for it in (weight, moment)
    )
    order = np.lexsort((moments, weights))
    return digest(np.stack([weights[order], moments[order]]))
