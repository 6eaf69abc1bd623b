"""Putting a plan's tensors into a live torch network, and listing what went where."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from compat.migration.networks.blueprint import Blueprint, fill
from compat.migration.report import Placement
from compat.model.facts import Facts
from compat.model.tensors import Tensors


def load(live: Any, facts: Facts, blueprint: Blueprint) -> Tensors:
    """Replace every tensor of a network, and return them under its names."""
    start = {name: tensor.detach().cpu().numpy() for name, tensor in live.state_dict().items()}
    placed = fill(blueprint, start, facts.policy.weights)
    arrays = {name: np.array(it.value, start[name].dtype, order="C") for name, it in placed.items()}
    live.load_state_dict({name: torch.from_numpy(it) for name, it in arrays.items()}, strict=True)
    return placed


def placements(policy_id: str, blueprint: Blueprint, placed: Tensors) -> Iterator[Placement]:
    """Yield a report row for each pair of a saved and a new tensor, and for each unpaired one."""
    for target, tensor in placed.items():
        for source in tensor.sources or (None,):
            yield Placement(policy_id, source, target, tensor.how, tensor.why)
    used = {source for tensor in placed.values() for source in tensor.sources}
    for source, why in blueprint.dropped.items():
        if source not in used:
            yield Placement(policy_id, source, None, "dropped", why)
