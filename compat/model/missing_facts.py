"""The errors that ask for missing spaces or a missing release, with what the weights show."""

from __future__ import annotations

import json
from typing import Any

from compat.model.errors import MissingFactsError, Need
from compat.model.run import Run
from compat.reading import SavedPolicy
from compat.reading.inspection import networks
from compat.releases.algorithms import Family


def _template(run: Run, policy: SavedPolicy, *, is_filled: bool = False) -> dict[str, Any]:
    """Return a spaces file that fits the weights, with placeholders, or guesses if `is_filled`."""
    height, width, count = (84, 84, 2) if is_filled else ("HEIGHT", "WIDTH", "N")
    sizes = networks.layer_sizes(policy, with_critics=False)
    shape = [networks.input_count(policy) or count]
    if sizes and networks.has_convolutions(policy):
        shape = [height, width, sizes[0][0]]
    outputs = sizes[-1][1] if sizes else count
    actions: dict[str, Any] = {"type": "Discrete", "n": outputs}
    if run.family is Family.DETERMINISTIC_ACTOR:
        low, high = (-1, 1) if is_filled else ("LOW", "HIGH")
        actions = {"type": "Box", "shape": [outputs], "low": low, "high": high}
    return {"observation_space": {"type": "Box", "shape": shape}, "action_space": actions}


def _shown(policy: SavedPolicy) -> str:
    sizes = networks.layer_sizes(policy, with_critics=False)
    if not sizes:
        return f"The weights of {policy.id!r} have no layers to go by."
    layers = ", ".join(f"{inputs}->{outputs}" for inputs, outputs in sizes[:12])
    if networks.has_convolutions(policy):
        taken = f"{sizes[0][0]} input channels"
    elif count := networks.input_count(policy):
        taken = f"{count} inputs"
    else:
        return f"The weights of {policy.id!r} have the layers {layers}."
    return (
        f"The weights of {policy.id!r} show {taken} and {sizes[-1][1]} outputs, "
        f"through the layers {layers}."
    )


def missing_spaces(run: Run, spaceless: list[SavedPolicy], why_no_env: str) -> MissingFactsError:
    """Return the error for policies whose spaces neither the files nor an env gave."""
    names = ", ".join(repr(policy.id) for policy in spaceless)
    what = f"the spaces of {names} ({why_no_env})"
    need = Need(what, ("--spaces FILE", "--env ID", "--env MODULE:FACTORY"))
    files = {policy.id: _template(run, policy) for policy in spaceless}
    template = {"policies": files} if len(run.snapshot.policies) > 1 else files[spaceless[0].id]
    evidence = [*map(_shown, spaceless), f"A spaces file to fill in: {json.dumps(template)}"]
    if run.family not in (Family.Q_LEARNING, Family.PLAIN_Q, Family.DETERMINISTIC_ACTOR):
        evidence.append(
            'For a Box of actions, put {"type": "Box", "shape": [N], "low": LOW, "high": HIGH}. '
            "N is half the outputs, or all of them for ES and ARS."
        )
    if run.config is None:
        evidence.append(
            "It holds no config. If you have the run's params.json, give it with --config: it may "
            "name the env, and it settles the activation, which weights do not show."
        )
    needs = [need]
    if run.config is None and run.family is Family.EVOLUTION:
        what = "its layers' sizes, which one flat vector does not show, unless they are the default"
        needs.append(Need(what, ("--config FILE",)))
    likely = {it.id: _template(run, it, is_filled=True) for it in spaceless}
    return MissingFactsError(run.snapshot.path, needs, "\n".join(evidence), likely)


def missing_release(run: Run, series: list[list[str]]) -> MissingFactsError:
    """Return the error for a checkpoint that acts differently in each group of releases."""
    spans = [it[0] if len(it) == 1 else f"{it[0]} to {it[-1]}" for it in series]
    need = Need("the Ray that wrote it, which decides how it acts", ("--from-ray VERSION",))
    evidence = (
        f"It acts in one way if that was Ray {spans[0]}, and in another if it was "
        f"{' or '.join(spans[1:])}. The run's .tune_metadata file or its requirements may tell."
    )
    return MissingFactsError(run.snapshot.path, [need], evidence)
