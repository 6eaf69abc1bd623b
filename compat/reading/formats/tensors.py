"""Weights and optimizer state, from torch's and TensorFlow's ways of saving them."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import Any

import numpy as np

from compat.reading import arrays
from compat.reading.limits import Damaged
from compat.reading.pickles.unpickler import TF_VARIABLE
from compat.reading.snapshot import Layout, Optimizer, Slot
from compat.reading.values import Instance

#: TensorFlow's names for an optimizer's slots, and torch's for the same numbers.
_MOMENTS = {
    "Adam": "exp_avg",
    "Adam_1": "exp_avg_sq",
    "m": "exp_avg",
    "v": "exp_avg_sq",
    "RMSProp": "square_avg",
    "RMSProp_1": "momentum_buffer",
    "rms": "square_avg",
    "momentum": "momentum_buffer",
}
_GRAPH_SLOT = re.compile(r"(.*)/((?:Adam|RMSProp)(?:_\d+)?)")
_GRAPH_SCALAR = re.compile(r"(?:.*/)?(beta[12]_power(?:_\d+)?)")


def _unwrapped(value: Any) -> Any:
    is_variable = isinstance(value, Instance) and value.type == TF_VARIABLE
    return value.attributes["value"] if is_variable else value


def _flattened(saved: Any, prefix: str = "") -> dict[str, np.ndarray]:
    weights = {}
    for key, value in saved.items() if isinstance(saved, dict) else enumerate(saved):
        value = _unwrapped(value)
        if isinstance(value, dict | list):
            weights.update(_flattened(value, f"{prefix}{key}."))
        elif value is not None and not str(key).endswith("_extra_state"):
            weights[f"{prefix}{key}"] = arrays.numeric(value)
    return weights


def weights_of(saved: Any) -> tuple[dict[str, np.ndarray], Layout]:
    """The arrays by name, and their layout."""
    if isinstance(saved, np.ndarray):
        return {"flat": saved}, "flat"
    if saved is not None and not isinstance(saved, dict | list | tuple):
        raise Damaged(f"it holds a {type(saved).__name__} where weights belong")
    listed = isinstance(saved, list | tuple) and bool(saved)
    if listed and not any(
        isinstance(it, np.ndarray | Instance | dict | list) for it in saved or ()
    ):
        raise Damaged("it holds a list with no weights in it")
    return _flattened(saved or {}), "listed" if listed else "named"


def split_slots(weights: dict[str, np.ndarray]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Separate a TensorFlow graph's weights from the optimizer's variables among them."""
    slots = {
        name: value
        for name, value in weights.items()
        if _GRAPH_SLOT.fullmatch(name) or _GRAPH_SCALAR.fullmatch(name)
    }
    return {name: value for name, value in weights.items() if name not in slots}, slots


def optimizers_of(saved: Any, weights: dict[str, np.ndarray]) -> tuple[Optimizer, ...]:
    """The optimizers in a Policy's `_optimizer_variables`."""
    saved = saved.items if isinstance(saved, Instance) else saved  # Keras has a list subclass
    if not saved:
        return ()
    if isinstance(saved, dict):
        return (_of_graph(saved, weights),)
    if all(isinstance(part, dict) for part in saved):
        return tuple(torch_optimizer(str(i), part) for i, part in enumerate(saved))
    return (_of_keras(saved),)


def _plain(value: Any) -> Any:
    """Convert an optimizer's setting back to Python numbers, which RLlib saved as arrays."""
    if isinstance(value, list | tuple):
        return tuple(map(_plain, value))
    return value.item() if isinstance(value, np.ndarray | np.generic) and not value.ndim else value


def torch_optimizer(name: str, saved: dict[str, Any]) -> Optimizer:
    """Read a torch optimizer's state dict. Old torch keys it by address, so go by the groups."""
    groups, state = saved["param_groups"], saved["state"]
    keys = [_plain(key) for group in groups for key in group["params"]]
    slots = []
    for index, key in enumerate(keys):
        if key in state:
            step = arrays.number(state[key].get("step"))
            moments = _flattened({k: v for k, v in state[key].items() if k != "step"})
            slots.append(Slot(index, None, None if step is None else int(step), moments))
    first = groups[0] if groups else {}
    settings = {key: _plain(value) for key, value in first.items() if key != "params"}
    return Optimizer(name, tuple(slots), len(keys), settings)


def _of_graph(saved: dict[str, Any], weights: dict[str, np.ndarray]) -> Optimizer:
    """Read TensorFlow's graph-mode optimizer, whose slots are named `SCOPES/PARAMETER/KIND`."""
    moments: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    settings = {}
    for name, value in saved.items():
        if slot := _GRAPH_SLOT.fullmatch(name):
            moments[slot[1]][_MOMENTS.get(slot[2], slot[2])] = arrays.numeric(value)
        else:
            scalar = _GRAPH_SCALAR.fullmatch(name)
            settings[scalar[1] if scalar else name] = _plain(value)
    slots = []
    for index, (name, found) in enumerate(moments.items()):
        endings = (name.split("/", scopes)[-1] for scopes in range(8))
        slots.append(Slot(index, next((e for e in endings if e in weights), None), None, found))
    return Optimizer("0", tuple(slots), None, settings)


def _of_keras(variables: list[Any]) -> Optimizer:
    """Read a Keras optimizer: the step count, then each kind of moment for each parameter."""
    step, kinds = None, defaultdict(list)
    for variable in variables:
        value = arrays.numeric(_unwrapped(variable))
        name = variable.attributes.get("name") if isinstance(variable, Instance) else None
        if not value.ndim and value.dtype.kind == "i":
            step = int(value)
        else:
            parts = reversed(str(name).partition(":")[0].split("/"))
            kinds[next((_MOMENTS[p] for p in parts if p in _MOMENTS), "unnamed")].append(value)
    slots = [
        Slot(index, None, step, {k: found[index] for k, found in kinds.items() if found[index:]})
        for index in range(max(map(len, kinds.values()), default=0))
    ]
    return Optimizer("0", tuple(slots))
