"""The saved tensors beside a twin's, for a message."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from compat.model.tensors import Tensors


def side_by_side(
    saved: Mapping[str, np.ndarray], shapes: Mapping[str, tuple[int, ...]], placed: Tensors
) -> str:
    """Format a table with a row for each of the twin's tensors, and each saved one left over."""
    rows = [("saved", "the twin's", "")]
    for name, shape in shapes.items():
        tensor = placed.get(name)
        sources = [f"{it} {np.shape(saved[it])}" for it in (tensor.sources if tensor else ())]
        rows.append((", ".join(sources) or "-", f"{name} {shape}", tensor.why if tensor else ""))
    used = {source for tensor in placed.values() for source in tensor.sources}
    rows += [(f"{name} {np.shape(it)}", "-", "") for name, it in saved.items() if name not in used]
    left, middle = (max(len(row[column]) for row in rows) for column in (0, 1))
    return "\n".join(f"  {a:{left}}  {b:{middle}}  {why}".rstrip() for a, b, why in rows)
