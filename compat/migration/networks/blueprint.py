"""A blueprint says how to build a policy's network in Ray, and `fill` assigns its tensors."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from compat.model.errors import MisfitError
from compat.model.facts import Facts
from compat.model.tensors import Tensor, Tensors, derived, is_constant, is_under, listing, unused

#: A `log_std_clip_param` that never clips. Infinity would turn to NaN in a target network's update.
NO_CLIP = 2.0**40

#: By submodule or by full name: the tensors that fill it, in the order of its state dict.
Parts = dict[str, list[Tensor]]


@dataclass(frozen=True, eq=False)
class Blueprint:
    """How to build one policy's network in the installed Ray, and what to put in it."""

    #: The new API's model config, or the old API's config keys, where the weights settle them.
    config: dict[str, Any]
    parts: Parts
    dropped: dict[str, str] = field(default_factory=dict)  #: saved name: why it has no place
    #: A pattern for the target's tensors that have no effect on any output. They become zero.
    spare: str | None = None
    #: The target's tensors that were never saved, and that the config gives their values.
    from_config: tuple[str, ...] = ()
    module_class: type | None = None
    catalog_class: type | None = None
    #: The name of a catalog in `configs/portable.py`, which the result then holds by value.
    helper_catalog: str | None = None
    #: Whether the class is a twin, whose parts are found once it is built, and a probe judges them.
    is_twin: bool = False
    has_probe: bool = False

    def with_parts(self, parts: Mapping[str, list[Tensor]]) -> Blueprint:
        """Return a copy with these parts added or replaced."""
        return replace(self, parts={**self.parts, **parts})


def idle_tensors(facts: Facts) -> dict[str, str]:
    """Return the value branches as entries for `Blueprint.dropped`. Any that is placed stays."""
    idle = [tensor for name, tensor in facts.tensors.items() if "_value_branch" in name]
    return unused(idle, "a value branch that no output used")


def fill(
    blueprint: Blueprint, state: Mapping[str, np.ndarray], saved_names: Iterable[str]
) -> Tensors:
    """Give every key of a new network's `state` its tensor, or refuse.

    Ray's own `set_state` passes over missing and unexpected keys. This leaves none of either.
    """
    queues = {prefix: list(stack) for prefix, stack in blueprint.parts.items()}
    placed: Tensors = {}
    missing = []
    for name, start in state.items():
        tensor = _next_for(name, start, queues, blueprint)
        if tensor is None:
            missing.append(name)
        else:
            placed[name] = _fitted(tensor, name, start)
    used = {source for tensor in placed.values() for source in tensor.sources}
    homeless = [name for name in saved_names if name not in used and name not in blueprint.dropped]
    if missing or homeless:
        raise MisfitError(_misfit(missing, homeless))
    return placed


def _next_for(
    name: str, start: np.ndarray, queues: dict[str, list[Tensor]], blueprint: Blueprint
) -> Tensor | None:
    if (is_constant(name) or name in blueprint.from_config) and name not in queues:
        return derived(start, [], "a value that the config settles")
    owner = max((prefix for prefix in queues if is_under(name, prefix)), key=len, default=None)
    if owner is not None and queues[owner]:
        return queues[owner].pop(0)
    if blueprint.spare and re.search(blueprint.spare, name):
        return derived(np.zeros_like(start), [], "no output depends on it, so it is zero")
    return None


def _fitted(tensor: Tensor, name: str, start: np.ndarray) -> Tensor:
    if tensor.value.shape != start.shape:
        raise MisfitError(
            f"The saved {listing(tensor.sources)} gives shape {tensor.value.shape}, but the "
            f"network's {name} has shape {start.shape}. The spaces or the config are not those "
            "that it was trained with: give the right ones with --spaces, --env or --config."
        )
    return tensor


def _misfit(missing: list[str], homeless: list[str]) -> str:
    sentences = ["The saved weights do not fit the network that the config describes."]
    if missing:
        sentences.append(f"Nothing was saved for {listing(missing)}.")
    if homeless:
        sentences.append(f"There is no place for {listing(homeless)}.")
    sentences.append(
        "If the network is your own, name it with --import or --set custom_model=MODULE:NAME "
        "(module_class on the new API)."
    )
    return " ".join(sentences)
