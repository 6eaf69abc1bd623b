"""The observations that a user gives `record`: an `.npz` file, named as a probe's arrays are."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Iterator, Mapping

import numpy as np

from rllib_compat_guest import probe

if TYPE_CHECKING:
    from rllib_compat_guest.live import View

FILE = "observations.npz"
#: What a whole probe holds beside its inputs. A user may pass one, and these are passed over.
_ANSWERS = ("actions", *probe.OUTPUTS)


class ObservationsFileError(Exception):
    """The file does not fit the agent. The message is for the user."""

    def __init__(self, problem: str) -> None:
        super().__init__(f"The --observations file {problem}.")


def _leaf_spaces(space: Any, name: str) -> Iterator[tuple[str, Any]]:
    parts = getattr(space, "spaces", None)
    if parts is None:
        yield name, space
        return
    for key, part in parts.items() if hasattr(parts, "items") else enumerate(parts):
        yield from _leaf_spaces(part, f"{name}/{key}")


def _fitted(name: str, rows: np.ndarray, space: Any) -> np.ndarray:
    """The rows in the space's dtype."""
    if rows.ndim == 0 or rows.shape[1:] != tuple(space.shape) or not len(rows):
        wanted = ", ".join(map(str, ("N", *space.shape)))
        raise ObservationsFileError(
            f"gives {name} the shape {rows.shape}, but {space} needs ({wanted})"
        )
    if rows.dtype.kind not in "biuf" or np.isnan(rows.astype(float)).any():
        raise ObservationsFileError(f"has something other than numbers in {name}")
    cast = rows.astype(space.dtype)
    for place, row in enumerate(cast):
        is_rounded = cast.dtype.kind != "f" and not np.array_equal(row, rows[place])
        if is_rounded or not space.contains(np.asarray(row)):
            raise ObservationsFileError(
                f"has {rows[place]} in row {place} of {name}, which is not in {space}"
            )
    return cast


def _column(arrays: Mapping[str, np.ndarray], name: str, count: int, dtype: Any) -> np.ndarray:
    column = arrays.get(name, np.zeros(count))
    if column.shape != (count,) or column.dtype.kind not in "biuf":
        raise ObservationsFileError(
            f"needs one number in {name} for each of the {count} observations"
        )
    return column.astype(dtype)


def _probe(
    name: str, arrays: Mapping[str, np.ndarray], own: probe.Probe, space: Any
) -> probe.Probe:
    """Return the probe `own` with the file's observations in place of its own."""
    spaces = dict(_leaf_spaces(space, f"{name}/obs"))
    known = {*spaces, f"{name}/obs_starts", f"{name}/obs_rewards"}
    lacking, strange = sorted(spaces.keys() - arrays.keys()), sorted(arrays.keys() - known)
    if lacking or strange:
        problem = f"has the unknown array {strange[0]}" if strange else f"lacks {lacking[0]}"
        raise ObservationsFileError(f"{problem}. Its arrays are {', '.join(sorted(known))}")
    leaves = {leaf: _fitted(leaf, arrays[leaf], spaces[leaf]) for leaf in spaces}
    counts = {leaf: len(rows) for leaf, rows in leaves.items()}
    if len(set(counts.values())) > 1:
        raise ObservationsFileError(f"has arrays of different lengths: {counts}")
    observations = probe.join(probe.layout_of(own.observations[0], f"{name}/obs"), leaves)
    starts = _column(arrays, f"{name}/obs_starts", len(observations), bool)
    starts[0] = True
    rewards = _column(arrays, f"{name}/obs_rewards", len(observations), np.float32)
    return replace(own, observations=observations, starts=starts, rewards=rewards * ~starts)


def read(path: Path, view: View, probes: Mapping[str, probe.Probe]) -> dict[str, probe.Probe]:
    """Return the probes that the file has observations for, with those in place of their own."""
    shares: dict[str, dict[str, np.ndarray]] = {}
    with np.load(str(path), allow_pickle=False) as file:
        for key in (key for key in file if key != "layout"):
            owners = [name for name in probes if key.startswith(f"{name}/")]
            if not owners and not (len(probes) == 1 and key.startswith("obs")):
                examples = ", ".join(f"{name}/obs" for name in probes)
                raise ObservationsFileError(
                    f"has the unknown array {key}. Its arrays begin with {examples}"
                )
            owner = max(owners or probes, key=len)
            rest = key[len(owner) + 1 :] if owners else key
            if rest.partition("/")[0] not in _ANSWERS:
                shares.setdefault(owner, {})[f"{owner}/{rest}"] = file[key]
    if not shares:
        raise ObservationsFileError(f"holds no observations, such as {next(iter(probes))}/obs")
    return {
        name: _probe(
            name, arrays, probes[name], view.spaces(probes[name].policy, probes[name].agent)[0]
        )
        for name, arrays in shares.items()
    }
