"""What a manifest records of a live algorithm: fingerprints of its arrays, and its numbers."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any, Sequence

import numpy as np

from rllib_compat_guest.digests import bag, digest, paired
from rllib_compat_guest.live import View
from rllib_compat_guest.live.base import Moment
from rllib_compat_guest.live.optimizers import LOG_ALPHA


def fingerprint(moment: Moment) -> str:
    """Fingerprint a moment with its kind and its parameter, so that any mix-up shows.

    The weight is left out for alpha, which may come back through its exponential, rounded.
    """
    weight = np.zeros_like(moment.value) if moment.parameter == LOG_ALPHA else moment.weight
    return f"{moment.kind}:{paired(weight, moment.value)}"


def last_step(moments: Sequence[Moment]) -> int | None:
    return max((it.step for it in moments if it.step is not None), default=None)


def _optimizer(moments: Sequence[Moment]) -> dict[str, Any] | None:
    if not moments:
        return None
    return {
        "step": last_step(moments),
        "moments": {it.name: bag(it.value) for it in moments},
        "paired": {it.name: [fingerprint(it), it.step] for it in moments},
    }


def _policy(view: View, policy_id: str) -> dict[str, Any]:
    buffers = view.buffers(policy_id)
    tensors: dict[str, dict[str, Any]] = {}
    for name, array in view.tensors(policy_id).items():
        marks = {"digest": digest(array), "bag": bag(array)}
        tensors[name] = {"shape": list(array.shape), "dtype": array.dtype.name, **marks}
        if name in buffers:
            tensors[name]["buffer"] = True
    leaves = {
        str(place): {"count": it.count, "mean": it.mean.tolist(), "variance": it.variance.tolist()}
        for place, it in enumerate(view.filter(policy_id))
    }
    target = view.target(policy_id)
    return {
        "trainable": view.trainable(policy_id),
        "tensors": tensors,
        "filter": leaves or None,
        "optimizer": _optimizer(view.moments(policy_id)),
        "coefficients": {name: asdict(it) for name, it in view.coefficients(policy_id).items()},
        "target": target and {"saved": target.saved},
        "schedule_step": view.schedule_step(policy_id),
    }


def state_of(view: View) -> dict[str, Any]:
    """Return a manifest's `state`, not yet marked with which arrays the checkpoint holds."""
    policies = {policy_id: _policy(view, policy_id) for policy_id in view.policy_ids()}
    return {"counters": view.counters(), "policies": policies, "unsaved": []}
