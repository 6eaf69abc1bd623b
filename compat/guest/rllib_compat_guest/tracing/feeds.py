"""Where each input of a network comes from: the observation, or something of earlier steps."""

from __future__ import annotations

from typing import Any, Iterator, Sequence

import numpy as np
import tree

from rllib_compat_guest.releases import since
from rllib_compat_guest.tracing.calls import Columns, NetworkCall, plain

_PAST = {"prev_actions": "actions", "prev_rewards": "rewards"}
_STREAMS = {"obs": "observation", "actions": "action", "rewards": "reward"}


def _ring(policy: Any, source: str) -> int:
    """From Ray 2.3 on, connectors read past actions and rewards one step early, if the network
    asks for them as `prev_actions` or `prev_rewards`. They wrap around a buffer of this size."""
    views = policy.view_requirements
    has_connectors = since("2.3") and getattr(policy, "agent_connectors", None) is not None
    if not has_connectors or f"prev_{source}" not in views.keys() & _PAST.keys():
        return 0
    reach = (
        min(it.shift_arr) - ((it.data_col or key) in ("obs", "infos")) for key, it in views.items()
    )
    return int(-min(reach))


def _origin(call: NetworkCall, name: str) -> tuple[str, list[int]]:
    """The column that `name` is a view of, and at which steps. 0 is the present one."""
    view = getattr(call.policy, "view_requirements", {}).get(name)
    if view is None:
        source = _PAST.get(name, name.replace("state_in", "state_out"))
        return source, [0 if source == name else -1]
    shift = view.shift
    if isinstance(shift, str):
        first, last, *step = map(int, shift.split(":"))
        shift = range(first, last + 1, *step)
    source, shifts = view.data_col or name, np.ravel(shift).tolist()
    if ring := _ring(call.policy, source):
        shifts = [-1 if it == -ring else it - 1 for it in shifts]
    return source, shifts


def _start(first: np.ndarray, count: int) -> list[float]:
    """What stands for the steps before the episode. One number stands for a row of such."""
    row = first.reshape(count, -1)[0].astype(float)
    return row[:1].tolist() if (row == row[0]).all() else row.tolist()


def _described(call: NetworkCall) -> Iterator[tuple[tuple[Any, ...], dict[str, Any]]]:
    for name, nest in call.first.items():
        source, shifts = _origin(call, name)
        stream = "state" if source.startswith("state_out") else _STREAMS.get(source)
        if stream is None or max(shifts) > (0 if stream == "observation" else -1):
            continue  # It keeps the example's value. If the network reads it, the check fails.
        for index, (path, first) in enumerate(tree.flatten_with_path(nest)):
            if first.size == 0:
                continue
            place, start = list(path), _start(first, len(shifts))
            if stream == "state":
                place = [int(source[10:] or 0) + index]
            elif stream == "observation" and (shifts == [0] or any(start)):
                start = []  # The first observation is repeated.
            feed = {"stream": stream, "place": place, "shifts": shifts, "start": start}
            yield (name, *path), {**feed, "shape": list(first.shape[1:]), "dtype": str(first.dtype)}


class Feeds:
    """The inputs of a trace: the leaves of a call's columns that can be worked out again."""

    def __init__(self, call: NetworkCall) -> None:
        self._example = call.example
        described = dict(_described(call))
        self._paths = list(described)
        self.names = [f"input_{at}" for at in range(len(described))]
        self.as_json = [{"name": n, **it} for n, it in zip(self.names, described.values())]
        leaves = dict(tree.flatten_with_path(call.example))
        self.examples = [leaves[path].astype(it["dtype"]) for path, it in described.items()]

    def columns(self, tensors: Sequence[Any], constant: Any) -> Columns:
        """The columns, from a tensor for each input. `constant` makes a tensor of any other."""
        given = dict(zip(self._paths, tensors))

        def leaf(path: tuple[Any, ...], example: np.ndarray) -> Any:
            return given[path] if path in given else constant(example)

        return plain(tree.map_structure_with_path(leaf, self._example))
