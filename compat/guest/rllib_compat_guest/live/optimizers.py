"""An optimizer's moments, each beside the parameter that the live optimizer applies it to."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import Any, Sequence

import numpy as np

from rllib_compat_guest.digests import digest
from rllib_compat_guest.live import frameworks
from rllib_compat_guest.live.base import Arrays, Moment, first_attribute, to_numpy

#: SAC's temperature, which some releases keep in the network and others beside it.
LOG_ALPHA = "log_alpha"
#: TensorFlow's names for a slot, and torch's.
_KINDS = {"m": "exp_avg", "v": "exp_avg_sq", "rms": "square_avg", "momentum": "momentum_buffer"}
#: Below this, float32 no longer tells one power of Adam's beta from the next.
_SMALLEST_POWER = 1e-30


def of_torch(optimizers: Sequence[Any], network: Any) -> list[Moment]:
    names = {id(parameter): name for name, parameter in network.named_parameters()}
    moments = []
    for number, optimizer in enumerate(optimizers):
        # Go by its parameters: Ray 2.44 to 2.55 restore the moments under keys that are none.
        owned = [it for group in optimizer.param_groups for it in group["params"]]
        for place, parameter in enumerate(owned):
            outside = LOG_ALPHA if len(owned) == 1 else f"optimizer{number}.{place}"
            name, slots = names.get(id(parameter), outside), optimizer.state.get(parameter, {})
            for kind, tensor in slots.items():
                if kind != "step" and hasattr(tensor, "shape"):
                    step = int(slots.get("step", 0))
                    moments.append(Moment(name, kind, to_numpy(tensor), to_numpy(parameter), step))
    return moments


def strays(optimizers: Sequence[Any]) -> list[np.ndarray]:
    """The moments that torch optimizers hold under keys that are none of their parameters."""
    found = []
    for optimizer in optimizers:
        owned = {id(it) for group in optimizer.param_groups for it in group["params"]}
        for key, slots in optimizer.state.items():
            if id(key) not in owned:
                found += [to_numpy(it) for kind, it in slots.items() if kind != "step"]
    return found


def _slots(optimizer: Any, variable: Any) -> dict[str, Any]:
    slots = {}
    if hasattr(optimizer, "get_slot"):
        for name in optimizer.get_slot_names():
            with suppress(KeyError):
                slots[name] = optimizer.get_slot(variable, name)
    elif optimizer._var_key(variable) in getattr(optimizer, "_index_dict", ()):  # Keras 2.11 on
        place = optimizer._index_dict[optimizer._var_key(variable)]
        names = ("m", "v") if hasattr(optimizer, "beta_2") else ("momentum", "rms")
        for name, holder in zip(names, ("_momentums", "_velocities")):
            slots[name] = (getattr(optimizer, holder, None) or {place: None})[place]
    return {name: slot for name, slot in slots.items() if slot is not None}


def _step(policy: Any, optimizer: Any) -> int | None:
    """Return a TensorFlow optimizer's step. Graph mode's Adam has only `beta2 ** (step + 1)`."""
    if hasattr(optimizer, "iterations"):
        return int(frameworks.value_of(policy, optimizer.iterations))
    for variable in optimizer.variables():
        if "beta2_power" in variable.name:
            power = frameworks.value_of(policy, variable).item()
            if power > _SMALLEST_POWER:
                return round(math.log(power) / math.log(np.float32(optimizer._beta2))) - 1
    return None


def of_tensorflow(policy: Any, tensors: Arrays) -> list[Moment]:
    """Return the moments of the optimizer that a TensorFlow Policy saves, named as `tensors`."""
    optimizer = first_attribute(policy, "_optimizer")
    if optimizer is None:
        return []
    names = {digest(array): name for name, array in tensors.items()}
    with frameworks.graph_of(policy):
        step, moments = _step(policy, optimizer), []
        for place, variable in enumerate(policy.model.variables()):
            weight = frameworks.value_of(policy, variable)
            name = names.get(digest(weight), f"variable{place}")
            for kind, slot in _slots(optimizer, variable).items():
                value = frameworks.value_of(policy, slot)
                moments.append(Moment(name, _KINDS.get(kind, kind), value, weight, step))
    return moments
