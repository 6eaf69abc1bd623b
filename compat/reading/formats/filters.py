"""Observation filters, from pickled filter objects and from either API's connector state."""

from __future__ import annotations

from collections.abc import Iterator
from numbers import Integral
from typing import Any

from compat.reading import arrays
from compat.reading.limits import Damaged
from compat.reading.snapshot import Filter, RunningStats
from compat.reading.values import Instance

#: Each field's names, over the releases.
_STATS = ("running_stats", "rs")
_COUNT = ("num_pushes", "_n")
_MEAN = ("mean_array", "_M")
_SQUARES = ("sum_sq_diff_array", "std_array", "_S")
_DEMEAN = ("demean", "de_mean_to_zero")
_DESTD = ("destd", "de_std_to_one")
_CLIP = ("clip", "clip_by_value")


def _field(saved: dict[str, Any], names: tuple[str, ...], default: Any = None) -> Any:
    return next((saved[name] for name in names if name in saved), default)


def _leaves(tree: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Yield a nest's leaves in dm-tree's order, with sorted keys. A shape tuple is one leaf."""
    if isinstance(tree, dict):
        for key in sorted(tree):
            yield from _leaves(tree[key], (*path, key))
    elif isinstance(tree, list | tuple) and not all(isinstance(n, Integral) for n in tree):
        for index, part in enumerate(tree):
            yield from _leaves(part, (*path, index))
    else:
        yield path, tree


def _stats(saved: Any) -> RunningStats:
    saved = saved.attributes if isinstance(saved, Instance) else saved
    mean, squares = (arrays.from_text(_field(saved, names)) for names in (_MEAN, _SQUARES))
    if mean.shape != squares.shape:
        raise Damaged("it holds a filter whose statistics differ in shape")
    return RunningStats(int(_field(saved, _COUNT)), mean, squares, tuple(map(str, saved)))


def _filter(kind: str, saved: dict[str, Any], leaves: dict[tuple[Any, ...], Any]) -> Filter:
    return Filter(
        kind,
        {path: _stats(stats) for path, stats in leaves.items()},
        demean=bool(_field(saved, _DEMEAN, True)),
        destd=bool(_field(saved, _DESTD, True)),
        clip=arrays.number(_field(saved, _CLIP)),
    )


def from_object(saved: Any) -> Filter | None:
    """Read a pickled filter object. One of a user's own class may have no statistics."""
    if not isinstance(saved, Instance) or saved.class_name == "NoFilter":
        return None
    stats = _field(saved.attributes, _STATS)
    return _filter(
        saved.class_name, saved.attributes, {} if stats is None else dict(_leaves(stats))
    )


def from_state(saved: Any) -> Filter | None:
    """Read the filter in a connector's state. None if the state is of something else."""
    if not isinstance(saved, dict) or not {"running_stats", "shape"} <= saved.keys():
        return None
    paths = [path for path, _ in _leaves(saved["shape"])]
    return _filter("MeanStdFilter", saved, dict(zip(paths, saved["running_stats"], strict=True)))
