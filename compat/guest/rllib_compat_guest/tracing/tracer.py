"""Tracing each policy of a live algorithm, and gathering the answers to check it against."""

from __future__ import annotations

import json
import os
import sys
import traceback
from pathlib import Path
from typing import Any, Mapping

from rllib_compat_guest import probe, questions, replay, rollouts, user_lines
from rllib_compat_guest.live import View, frameworks
from rllib_compat_guest.live.evolution import EvolutionView
from rllib_compat_guest.live.modules import ModuleView
from rllib_compat_guest.space_descriptions import describe_space
from rllib_compat_guest.tracing import (
    OUTCOMES,
    TOOLS,
    TRIALS,
    UntraceableError,
    calls,
    preprocessors,
)
from rllib_compat_guest.tracing.feeds import Feeds


def runs_own_code(view: View, policy_id: str) -> bool:
    """Whether anything between the observation and the action is not Ray's."""
    if isinstance(view, EvolutionView):
        return False
    if view.is_custom(policy_id) or preprocessors.of_policy(view, policy_id):
        return True
    if view.api == "old":
        return bool(view.runner.policy_map[policy_id].config["model"].get("custom_action_dist"))
    parts = view.on_module(policy_id, lambda _, it: getattr(it, "modules", list)())  # type: ignore[attr-defined]
    return any(not type(it).__module__.startswith(("ray.", "torch.")) for it in parts)


def _require_known_steps(view: View, policy_id: str) -> None:
    """Refuse a step of the user's that a trace leaves out. It may seldom act, or need infos."""
    runner = view.runner
    if isinstance(view, ModuleView):
        pipelines = [runner._env_to_module, runner._module_to_env]
    else:
        policy = runner.policy_map[policy_id]
        pipelines = [getattr(policy, f"{side}_connectors", None) for side in ("agent", "action")]
        config = policy.config
        if config.get("observation_fn") or config.get("multiagent", {}).get("observation_fn"):
            raise UntraceableError("its observation_fn makes an observation from several agents'")
    for step in (it for pipeline in pipelines for it in getattr(pipeline, "connectors", ())):
        is_rays = type(step).__module__.startswith("ray.rllib.connectors.")
        if not is_rays and not hasattr(step, "preprocess"):
            raise UntraceableError(
                f"of connectors, only Ray's own and an ObservationPreprocessor are traced, and "
                f"{type(step).__name__} is neither"
            )


def _trace(view: View, recorded: probe.Probe, example: probe.Probe, file: Path) -> dict[str, Any]:
    assert recorded.answers is not None
    _require_known_steps(view, recorded.policy)
    functions = preprocessors.of_policy(view, recorded.policy)
    preprocessing = preprocessors.trace(functions, example.observations[0]) if functions else None
    call = calls.observe(view, example, has_values=recorded.answers.values is not None)
    feeds = Feeds(call)
    if frameworks.is_torch(call.networks[0]):
        from rllib_compat_guest.tracing import torch_export

        outputs, frozen = torch_export.export(call, feeds, file)
    else:
        from rllib_compat_guest.tracing import tensorflow_export

        outputs, frozen = tensorflow_export.export(call, feeds, file), []
    return {
        "file": file.name,
        "spaces": [describe_space(it) for it in view.spaces(recorded.policy, recorded.agent)],
        "preprocessing": preprocessing,
        "feeds": feeds.as_json,
        "outputs": outputs,
        "frozen": frozen,
    }


def _answered(view: View, trials: list[probe.Probe]) -> list[probe.Probe]:
    """Return the trials that the network accepts, and answers without NaN."""
    answered = []
    for trial in trials:
        try:
            found = replay.answered(view, {trial.policy: trial})[trial.policy]
        except Exception:  # A user's network may reject what its env would never show it.
            continue
        if probe.compare(found.answers, found.answers) == []:  # NaN differs from itself.
            answered.append(found)
    return answered


def trace_policies(
    view: View, probes: Mapping[str, probe.Probe], folder: Path, *, has_env: bool, every: bool
) -> None:
    """Trace the policies that run their user's code, or all of them with `every`.

    Do this last, since tracing leaves the networks unfit to train.
    """
    sys.path.append(os.environ.get(TOOLS, ""))
    chosen = {it.policy: it for it in probes.values() if every or runs_own_code(view, it.policy)}
    outcomes: dict[str, Any] = {it: {"problem": "the exporter ended the process"} for it in chosen}
    (folder / OUTCOMES).write_text(json.dumps(outcomes), encoding="utf-8")
    try:
        asked = questions.trials(view, chosen, rollouts.World(view) if chosen and has_env else None)
    except Exception:  # The env may fail in episodes that are longer than the probe's.
        asked = questions.trials(view, chosen, None)
    checks: dict[str, probe.Probe] = {}
    for number, (policy_id, recorded) in enumerate(chosen.items()):
        example, *trials = _answered(view, asked[policy_id]) or [recorded]
        checks.update({f"{policy_id} #{at}": trial for at, trial in enumerate(trials)})
        try:
            outcomes[policy_id] = _trace(view, recorded, example, folder / f"trace-{number}.onnx")
        except UntraceableError as error:
            outcomes[policy_id] = {"problem": str(error)}
        except Exception as error:
            traceback.print_exc()
            outcomes[policy_id] = {"problem": user_lines.summary(error)}
    if checks:
        probe.save(folder / TRIALS, checks)
    (folder / OUTCOMES).write_text(json.dumps(outcomes), encoding="utf-8")
