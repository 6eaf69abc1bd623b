"""The sweep's agents: built with random weights, saved, and probed by this release's own sampler.

Usage: python -m rllib_compat_guest.untrained FOLDER

FOLDER has `agents.json`. Each agent gets a folder in it, with an `outcome` that is empty or says
why this Ray could not build it.

Only this repository's sweep uses it. It stays in the guest, which runs from a copy whose path names
nobody, since the sweep's checkpoints may be committed as fixtures.
"""

from __future__ import annotations

import json
import os
import re
import sys
import traceback
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Mapping

import numpy as np

from rllib_compat_guest import capture, live, questions, replay, rollouts, save_restore
from rllib_compat_guest.live import frameworks
from rllib_compat_guest.live.base import Arrays
from rllib_compat_guest.live.learners import LearnerView
from rllib_compat_guest.live.modules import ModuleView
from rllib_compat_guest.probe import Probe
from rllib_compat_guest.runtime import private_ray, stop_algorithm
from rllib_compat_guest.tagged import revive

_POLICY = "default_policy"
#: What training would change. A network also holds constants, such as its actions' bounds.
_LEARNED = re.compile(
    r"^(?!.*(Adam|RMSProp))(\d+$|.*(weight|bias|kernel|log_std$|_beta$|\._[wu]_|var$))"
)


def _random_weights(view: live.View, seed: int) -> Arrays:
    """Ray starts with no biases and a tiny last layer, which would hide most mistakes."""
    random, constants = np.random.RandomState(seed), view.buffers(_POLICY)
    weights = view.tensors(_POLICY)
    policy = None if isinstance(view, LearnerView) else view.runner.policy_map[_POLICY]
    if policy is not None and not frameworks.is_torch(policy.model):
        weights = frameworks.weights_of(policy, policy.model)  # by place, as they are given back
    for name, array in weights.items():
        if _LEARNED.match(name) and name not in constants and array.dtype.kind == "f":
            noise = random.normal(size=array.shape) * 0.7 / max(array.size, 4) ** 0.25
            damping = 8 if 128 in array.shape else 1  # or 128 raw bytes drown in rounding
            weights[name] = np.asarray((array / 2 + noise) / damping, array.dtype)
    return weights


def _give_to_learner(view: LearnerView, weights: Arrays) -> None:
    import torch

    tensors = {name: torch.from_numpy(array) for name, array in weights.items()}
    view.on_module(_POLICY, lambda _, module: module.load_state_dict(tensors))


def _has_tie(recorded: Probe) -> bool:
    assert recorded.answers
    actions, inputs = recorded.answers.actions, np.sort(recorded.answers.dist_inputs)
    is_choice = isinstance(actions[0], (int, np.integer)) or getattr(actions[0], "shape", 1) == ()
    if not is_choice or inputs.shape[1] < 2 or not np.ptp(inputs):  # All alike is a bug of Ray's.
        return False
    return bool((inputs[:, -1] - inputs[:, -2]).min() < 1e-6)


def _record(agent: Mapping[str, Any], folder: Path) -> None:
    algorithm = save_restore.build(agent["algorithm"], revive(agent["config"]))
    with ExitStack() as stack:
        stack.callback(stop_algorithm, algorithm)
        view = live.view(algorithm)
        if view.api != agent["api"]:
            raise RuntimeError(f"Asked for the {agent['api']} API, but Ray built the other.")
        first, weights = view.fingerprint(), _random_weights(view, agent["seed"])
        if isinstance(view, LearnerView):
            _give_to_learner(view, weights)
        if isinstance(view, ModuleView):
            view.sync_runners()
            view.runner.sample(num_timesteps=32)  # The filter gets its statistics.
        else:
            stack.enter_context(view.holding(_POLICY, weights))
            view.runner.sample()
        if view.fingerprint() == first:
            raise RuntimeError("The random weights did not reach the policy.")
        asked = questions.from_env(view, rollouts.World(view))
        saved, _ = save_restore.save(view, folder / "saved")
        taken = capture.take(view, asked, agent["framework"])
        if _has_tie(taken.probes[_POLICY]):
            raise RuntimeError("Two actions are so close that rounding decides between them.")
        difference = replay.first_difference(view, taken.probes)
        if difference:
            raise RuntimeError(f"The sampler is not greedy, or not frozen: {difference}.")
    checkpoint = save_restore.as_people_keep_it(algorithm, saved, folder / "files")
    inside = checkpoint.relative_to(folder / "files").as_posix()
    more = {"restores": _restores(agent, checkpoint, taken.probes)} if agent.get("restore") else {}
    capture.write(taken, checkpoint, folder, checkpoint=inside, **more)


def _restores(agent: Mapping[str, Any], checkpoint: Path, probes: Mapping[str, Probe]) -> bool:
    """Whether this release gets the same agent back from its checkpoint."""
    algorithm = save_restore.build(agent["algorithm"], revive(agent["config"]))
    try:
        algorithm.restore(save_restore.restore_argument(checkpoint))
        return not replay.first_difference(live.view(algorithm), probes)
    except Exception:
        return False
    finally:
        stop_algorithm(algorithm)


def main(work: Path) -> None:
    agents = json.loads((work / "agents.json").read_text(encoding="utf-8"))
    save_restore.prepare_framework(agents[0]["framework"])
    with private_ray():
        for agent in agents:
            folder, error = work / agent["name"], ""
            folder.mkdir()
            try:
                _record(agent, folder)
            except Exception:  # Many a drawn agent is more than its Ray can build.
                error = traceback.format_exc()
            (folder / "unfinished").write_text(error, encoding="utf-8")
            (folder / "unfinished").rename(folder / "outcome")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
    os._exit(0)
