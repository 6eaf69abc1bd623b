"""Optimizer moments, moved by parameter name.

torch saves them by position, and positions differ between the two APIs. A moment in the wrong
place loads without complaint and fails only in `train()`, if at all.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from compat.migration.report import Ledger, Loss
from compat.model.facts import Facts
from compat.model.tensors import Tensor, Tensors, is_constant, listing
from compat.reading import Optimizer, Slot
from compat.releases.algorithms import Family

_MOMENTS = {"Adam": {"exp_avg", "exp_avg_sq"}, "RMSprop": {"square_avg"}}
_BETA2 = float(np.float32(0.999))
#: By this step that power has underflowed, and the step has no effect on Adam any more.
_LONG_AGO = 100_000
_BUFFER = re.compile(r"(running_mean|running_var|num_batches_tracked)$")
_TARGET = re.compile(r"^(_old_|_target_|target_|(af|vf|qf)_target)")
#: Ray makes SAC's optimizers in this order on the old API, and names them so on the new.
_SAC_ROLES = ("policy", "qf", "qf_twin", "alpha")


def carry(
    facts: Facts, placed: Tensors, network: Any, optimizers: Sequence[Any], ledger: Ledger
) -> None:
    """Fill a network's optimizers from the saved ones. For SAC they come in `sac_order`."""
    policy = facts.policy.id
    saved = sac_order(facts, {it.name: it for it in facts.policy.optimizers})
    if not any(optimizer.slots for optimizer in saved):
        if facts.policy.trainable is not False:
            ledger.lost.append(Loss("optimizer", policy, "the checkpoint holds no moments"))
        return
    names = {parameter: name for name, parameter in network.named_parameters()}
    problems = []
    for old, new in _pairs(saved, optimizers):
        wanted = {p: placed.get(names.get(p, "")) for g in new.param_groups for p in g["params"]}
        problems.append(_carry_one(facts, old, new, wanted, alone=len(optimizers) == 1))
    if len(saved) != len(optimizers) and not facts.is_tensorflow:
        problems = [f"it had {len(saved)} optimizers, and has {len(optimizers)} now"]
    if why := "; ".join(dict.fromkeys(filter(None, problems))):
        ledger.lost.append(Loss("optimizer", policy, why))
    steps = [int(slot["step"]) for it in optimizers for slot in it.state.values()]
    if steps:
        ledger.carried.append(
            f"{policy}: optimizer moments of {len(steps)} parameters, at step {max(steps)}"
        )


def sac_order(facts: Facts, by_name: dict[str, Any]) -> list[Any]:
    """Return a Learner's optimizers as a list. SAC's are sorted into the old API's order."""
    if facts.family is not Family.SOFT_ACTOR:
        return list(by_name.values())

    def rank(name: str) -> int:
        ending = (place for place, role in enumerate(_SAC_ROLES) if name.endswith(role))
        return next(ending, 0)

    return [by_name[name] for name in sorted(by_name, key=rank)]


def _pairs(saved: list[Optimizer], optimizers: Sequence[Any]) -> list[tuple[Optimizer, Any]]:
    if all(slot.parameter for optimizer in saved for slot in optimizer.slots):
        return [(old, new) for old in saved for new in optimizers]
    return list(zip(saved, optimizers, strict=True)) if len(saved) == len(optimizers) else []


def _carry_one(
    facts: Facts, old: Optimizer, new: Any, wanted: dict[Any, Tensor | None], *, alone: bool
) -> str | None:
    """Copy the moments that have an exact counterpart, and return why any others were lost."""
    kind = type(new).__name__
    if any(not slot.moments.keys() >= _MOMENTS.get(kind, {kind}) for slot in old.slots):
        return f"the saved moments are not those of {kind}, which trains it now"
    if not facts.is_tensorflow:
        _copy_settings(old, new)
    if len(wanted) == 1 == old.parameter_count:  # SAC's alpha, which may lie outside the network
        for slot in old.slots:
            _set(new, next(iter(wanted)), slot, _step(old, slot), None)
        return None
    slots = _by_name(facts, old, [tensor for tensor in wanted.values() if tensor], alone=alone)
    if slots is None:
        return "the saved moments cannot be matched to the saved weights"
    merged: list[str] = []
    for parameter, tensor in wanted.items():
        found = [slots[name] for name in (tensor.sources if tensor else ()) if name in slots]
        if tensor and found and tensor.how != "derived":
            _set(new, parameter, found[0], _step(old, found[0]), tensor)
        elif tensor and found:
            merged += tensor.sources
    return f"{listing(dict.fromkeys(merged), 2)} became other parameters" if merged else None


def _by_name(
    facts: Facts, old: Optimizer, wanted: list[Tensor], *, alone: bool
) -> dict[str, Slot] | None:
    """Key the saved slots by their parameters' saved names. None if they cannot be matched."""
    if all(slot.parameter for slot in old.slots):
        return {str(slot.parameter): slot for slot in old.slots}
    weights = facts.policy.weights
    for names in _candidates(facts, wanted, alone=alone):
        if len(names) == (old.parameter_count or len(names)) and all(
            slot.index < len(names) and moment.shape == weights[names[slot.index]].shape
            for slot in old.slots
            for moment in slot.moments.values()
        ):
            return {names[slot.index]: slot for slot in old.slots}
    return None


def _candidates(facts: Facts, wanted: list[Tensor], *, alone: bool) -> list[list[str]]:
    """Return the lists of parameter names that the saved optimizer may have had, in order."""
    used = {name for tensor in wanted for name in tensor.sources}
    roots = {name.partition(".")[0] for name in used}
    names = [
        name
        for name in facts.policy.weights
        if (alone or name.partition(".")[0] in roots)
        and not (is_constant(name) or _BUFFER.search(name))
    ]
    online = [name for name in names if not _TARGET.search(name)]
    # A submodule with two names is twice in the state dict, and once among the parameters.
    once = [name for name in online if not re.match(r"(cnn|one_hot|flatten)_\d", name)]
    # Keras lists only the parameters that had a gradient, so none of an unused value branch.
    read = {
        saved for name, it in facts.tensors.items() if not _is_idle(name) for saved in it.sources
    }
    if facts.is_tensorflow:
        return [online, *([name for name in names if name in it] for it in (used, read & used))]
    return [online, names, once, [name for name in names if name in used]]


def _is_idle(name: str) -> bool:
    """Whether it is the value branch of a network inside another."""
    return "._value_branch" in name


def _copy_settings(old: Optimizer, new: Any) -> None:
    for group in new.param_groups:
        if "eps" in old.settings:
            group["eps"] = float(old.settings["eps"])
        if "betas" in old.settings and "betas" in group:
            group["betas"] = tuple(float(beta) for beta in old.settings["betas"])


def _step(old: Optimizer, slot: Slot) -> int:
    """Return a slot's step count. TensorFlow's graph mode saved only `beta2 ** (step + 1)`."""
    if slot.step is not None:
        return slot.step
    power = float(old.settings.get("beta2_power") or 0)
    return round(math.log(power, _BETA2)) - 1 if 0 < power < 1 else _LONG_AGO


def _set(optimizer: Any, parameter: Any, slot: Slot, step: int, tensor: Tensor | None) -> None:
    state = {"step": torch.tensor(float(step))}
    for name, moment in slot.moments.items():
        array = np.array(tensor.follow(moment) if tensor else moment, order="C")
        state[name] = torch.from_numpy(array).to(parameter.dtype).reshape(parameter.shape)
    optimizer.state[parameter] = state
