"""The samples of a saved replay buffer, which a snapshot passes over. Only migration reads them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from compat.reading import arrays
from compat.reading.checkpoints import Checkpoint
from compat.reading.limits import MIB, Damaged, OverLimit
from compat.reading.pickles.machine import Machine, RecordedCall
from compat.reading.pickles.unpickler import Findings, Unpickler
from compat.reading.storage.paths import naming

#: Each sample is a pickled object of its own, and reading takes about 20 times its size.
MAX_BYTES = 256 * MIB
#: What a loss reads, under today's names. Before Ray 2.3, `dones` stood for `terminateds`.
_COLUMNS = {
    "obs": ("obs",),
    "new_obs": ("new_obs",),
    "actions": ("actions",),
    "rewards": ("rewards",),
    "terminateds": ("terminateds", "dones"),
}


@dataclass(frozen=True, eq=False)
class Samples:
    """One policy's transitions, the oldest first."""

    #: Each has a row for each transition.
    columns: dict[str, np.ndarray]
    #: Each transition's priority to the power of alpha, if the buffer was prioritized.
    weights: np.ndarray | None = None
    max_priority: float = 1.0

    def __len__(self) -> int:
        return len(self.columns["rewards"])


class _WholeMachine(Machine):
    def _skip_samples(self) -> None:
        self._outer.append(self._stack)
        self._stack = []


def read_replay_buffer(checkpoint: Checkpoint) -> dict[str, Samples]:
    """By policy id. Raises InputError if the buffer is anything but single, plain transitions."""
    node = checkpoint._found.state
    assert node is not None  # The checkpoint was read, and a buffer was seen in this file.
    with naming(node):
        if node.size > MAX_BYTES:
            raise OverLimit(f"it is over the limit of {MAX_BYTES // MIB} MiB for a replay buffer")
        data = node.read()
        state = _WholeMachine(data, steps=-len(data)).run()  # Its size bounds its steps.
        try:
            pairs = state.get("local_replay_buffer").get("replay_buffers").pairs
            buffers = dict(zip(pairs[::2], pairs[1::2], strict=True))
            return {name: _samples(it) for name, it in buffers.items() if it.get("_storage")}
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise Damaged("its replay buffer does not hold single, plain transitions") from error


def _plain(notes: Any) -> Any:
    return Unpickler(Findings(), MAX_BYTES).finish(notes)


def _row(batch: RecordedCall, names: tuple[str, ...]) -> np.ndarray:
    column = _plain(next((it for it in map(batch.get, names) if it is not None), None))
    (row,) = column
    if column.dtype.kind not in "biuf":  # With `compress_observations` it holds text.
        raise TypeError(column.dtype)
    return row


def _samples(buffer: RecordedCall) -> Samples:
    storage = buffer.get("_storage")
    order = np.roll(np.arange(len(storage)), -buffer.get("_next_idx"))
    columns = {
        name: np.stack([_row(storage[index], names) for index in order])
        for name, names in _COLUMNS.items()
    }
    tree = buffer.get("sum_segment_tree")
    if tree is None:
        return Samples(columns)
    leaves = tree[len(tree) // 2 :]
    weights = np.array([arrays.number(_plain(leaves[index])) for index in order], float)
    return Samples(columns, weights, float(arrays.number(_plain(buffer.get("max_priority"))) or 1))
