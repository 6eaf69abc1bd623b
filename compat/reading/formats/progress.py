"""Counters and logged numbers, from wherever a release kept them."""

from __future__ import annotations

import math
from typing import Any

from compat.reading import arrays
from compat.reading.formats.base import Contents, as_dict

#: Each counter's saved names, the most trusted first.
_COUNTERS = {
    "iteration": ("training_iteration", "iteration"),
    "env_steps": (
        "env_runners/num_env_steps_sampled_lifetime",
        "num_env_steps_sampled_lifetime",
        "num_env_steps_sampled",
        "num_steps_sampled",
        "timesteps_total",
    ),
    "agent_steps": ("num_agent_steps_sampled",),
    "env_steps_trained": (
        "learners/__all_modules__/num_env_steps_trained_lifetime",
        "num_env_steps_trained_lifetime",
        "num_env_steps_trained",
        "num_steps_trained",
    ),
    "episodes": ("env_runners/num_episodes_lifetime", "num_episodes_lifetime", "episodes_total"),
    "seconds": ("time_total",),
}
#: Ray 0.5 and earlier wrote the metadata as a list.
_METADATA_LIST = ("experiment_id", "iteration", "timesteps_total", "time_total", "episodes_total")
_UNREAD = {"local_replay_buffer": "replay buffer", "metrics_logger": "metrics"}


def tune_metadata(saved: Any) -> dict[str, Any]:
    """A `.tune_metadata` file's value as a dict."""
    is_list = isinstance(saved, list)
    return dict(zip(_METADATA_LIST, saved, strict=False)) if is_list else as_dict(saved)


def _numbers(saved: dict[Any, Any]) -> dict[str, int | float]:
    found = {str(name): arrays.number(value) for name, value in saved.items()}
    return {name: n for name, n in found.items() if n is not None and math.isfinite(n)}


def _value(stats: dict[str, Any]) -> Any:
    """The total of a summed metric, or the last value of any other."""
    values = stats.get("values")
    if not isinstance(values, list) or not values:
        return next((stats[k] for k in ("lifetime_sum", "item", "value") if k in stats), None)
    if stats.get("reduce") == "sum":
        return sum(arrays.number(value) or 0 for value in values)
    return values[-1]


def logged(state: dict[Any, Any], *prefix: str) -> dict[str, int | float]:
    """The numbers in a MetricsLogger below a path, by the rest of their path."""
    found = {}
    for key, stats in as_dict(as_dict(state.get("metrics_logger")).get("stats")).items():
        path = tuple(map(str, key)) if isinstance(key, tuple) else tuple(str(key).split("--"))
        if path[: len(prefix)] == prefix:
            found["/".join(path[len(prefix) :])] = _value(as_dict(stats))
    return _numbers(found)


def last_result(metadata: dict[str, Any]) -> dict[Any, Any]:
    """The last iteration's results. In Ray 1.13 and 2.0, nothing else holds the step counts."""
    return as_dict(metadata.get("last_result"))


def last_logged(holder: Any, policy: Any) -> dict[str, int | float]:
    """The learner's statistics for a policy, from a saved execution plan or a last result."""
    info = as_dict(as_dict(holder).get("info"))
    stats = as_dict(as_dict(info.get("learner")).get(policy))
    return _numbers(as_dict(stats.get("learner_stats", stats)))


def saved_counters(contents: Contents, metadata: dict[str, Any]) -> dict[str, int | float]:
    """Every counter under its saved name."""
    state = contents.state
    optimizer = state.get("optimizer")
    steps = optimizer if isinstance(optimizer, list) else ()
    return _numbers(
        as_dict(last_result(metadata).get("counters"))
        | {name: metadata.get(name) for name in _METADATA_LIST}
        | dict(zip(("num_steps_trained", "num_steps_sampled"), steps, strict=False))
        | as_dict(as_dict(state.get("train_exec_impl")).get("counters"))
        | as_dict(state.get("counters"))
        | contents.counters
        | {name: value for name, value in logged(state).items() if "_lifetime" in name}
        | {"training_iteration": state.get("training_iteration")}
    )


def counters(saved: dict[str, int | float]) -> dict[str, int | float]:
    """The common counters, under one name each."""
    found = {}
    for name, saved_as in _COUNTERS.items():
        # A release may keep a counter that it never advances beside the one that it does.
        # A sum that Ray was in the middle of merging can be negative, and is then no count.
        if values := [saved[it] for it in saved_as if it in saved and saved[it] >= 0]:
            value = next(filter(None, values), 0)
            found[name] = value if name == "seconds" else int(value)
    return found


def spellings(*names: str) -> set[str]:
    """The saved names of these common counters."""
    return {spelling for name in names for spelling in _COUNTERS[name]}


def unread(state: dict[Any, Any]) -> tuple[str, ...]:
    """Name the parts of the state that a snapshot leaves out, such as the replay buffer."""
    return tuple(what for key, what in _UNREAD.items() if state.get(key))
