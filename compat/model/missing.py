"""One message for all that a checkpoint does not tell, with what its weights do show."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from compat.model.errors import MissingFactsError, Need
from compat.model.run import Run
from compat.reading import Policy

#: Parts of the names of tensors that no action depends on.
_BESIDE = ("value", "vf.", "critic", "q_net", "q_model", "qf", "target", "_old_", "/q_", "twin_q")
#: Parts of the names of the layers that come last, wherever they were saved.
_LAST = ("logits", "fc_out", "action_out", "pi.", "af.", "advantage_module")


def layer_sizes(policy: Policy) -> list[tuple[int, int]]:
    """The inputs and outputs of each layer on the way to the action, as far as names tell."""
    names = [name for name in policy.weights if not any(part in name for part in _BESIDE)]
    names.sort(key=lambda name: any(part in name for part in _LAST))
    shapes = [shape for name in names if len(shape := policy.weights[name].shape) in (2, 4)]
    if policy.framework == "torch":
        return [(shape[1], shape[0]) for shape in shapes]
    return [(shape[-2], shape[-1]) for shape in shapes]


def _has_convolutions(policy: Policy) -> bool:
    return any(np.ndim(array) == 4 for array in policy.weights.values())


def _template(policy: Policy) -> dict[str, Any]:
    """A spaces file that the weights would fit."""
    sizes = layer_sizes(policy)
    inputs, outputs = (sizes[0][0], sizes[-1][1]) if sizes else ("N", "N")
    shape = ["HEIGHT", "WIDTH", inputs] if _has_convolutions(policy) else [inputs]
    return {
        "observation_space": {"type": "Box", "shape": shape},
        "action_space": {"type": "Discrete", "n": outputs},
    }


def _shown(policy: Policy) -> str:
    sizes = layer_sizes(policy)
    if not sizes:
        return f"The weights of {policy.id!r} have no layers to go by."
    unit = "input channels" if _has_convolutions(policy) else "inputs"
    layers = ", ".join(f"{inputs}->{outputs}" for inputs, outputs in sizes[:12])
    return (
        f"The weights of {policy.id!r} show {sizes[0][0]} {unit} and {sizes[-1][1]} outputs, "
        f"through the layers {layers}."
    )


def missing_facts(
    run: Run, spaceless: list[Policy], why_no_env: str, more: tuple[Need, ...] = ()
) -> MissingFactsError:
    """The error for policies without spaces, and for whatever `more` the caller needs."""
    needs, evidence = list(more), []
    if spaceless:
        names = ", ".join(repr(policy.id) for policy in spaceless)
        what = f"the spaces of {names} ({why_no_env})"
        needs.append(Need(what, ("--env ID", "--spaces FILE", "--env MODULE:FACTORY")))
        files = {policy.id: _template(policy) for policy in spaceless}
        template = (
            {"policies": files} if len(run.snapshot.policies) > 1 else _template(spaceless[0])
        )
        evidence = [
            *map(_shown, spaceless),
            f"A spaces file to fill in: {json.dumps(template)}",
            'For a Box of actions, put {"type": "Box", "shape": [N], "low": LOW, "high": HIGH}. '
            "N is half the outputs, or all of them for DDPG, TD3, ES and ARS.",
        ]
    if run.config is None:
        evidence.append(
            "It holds no config. If you have the run's params.json, give it with --config: it may "
            "name the env, and it settles the activation, which weights do not show."
        )
    return MissingFactsError(run.snapshot.path, needs, "\n".join(evidence))
