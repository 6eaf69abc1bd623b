"""`python -m rllib_compat_guest.evaluate FOLDER FRAMEWORK` plays episodes in the writing stack.

It reads FOLDER/job.json, which is `record`'s with the episodes to play. As each ends it writes
`episode-N.json`. If it cannot go on, it writes `error`.
"""

from __future__ import annotations

import importlib
import json
import os
import random
import sys
import traceback
from pathlib import Path
from typing import Any

import numpy as np

from rllib_compat_guest import record, rollouts, save_restore, user_lines
from rllib_compat_guest.live import View
from rllib_compat_guest.runtime import private_ray
from rllib_compat_guest.scripted import ALONE


class NoEnvError(Exception):
    """The real env cannot be made in this stack."""


def _restored(job: dict[str, Any], checkpoint: Path) -> tuple[View, str | None]:
    """The algorithm, and the name of its env if that is not the one that the checkpoint names."""
    given = job["env"]
    if given and ":" not in given and record._env_problem({"env": given}):
        given = None  # Such as Pendulum-v1, which is later than this release.
    cls, config, problem = record._prepared({**job, "env": given}, checkpoint)
    if problem:
        raise NoEnvError(f"The env cannot be made there: {problem}")
    record._spare_optimizer_settings()
    return record._restored(checkpoint, cls, config), given


def _episode(view: View, world: rollouts.World, seed: int, job: dict[str, Any]) -> dict[str, Any]:
    random.seed(seed)
    np.random.seed(seed % 2**32)  # Old envs often draw from the global generators.
    script = rollouts._Episode(world._env, world._multi_agent, seed, job["max_steps"])
    view.sample(script, world._spaces(), job["policy"])
    return {
        "seed": seed,
        "earned": sum(script.totals.values()),
        "length": job["max_steps"] - script._steps_left,
        "is_cut": not script._ended & {ALONE, "__all__"},
        "by_agent": {str(agent): it for agent, it in script.totals.items() if agent is not ALONE},
    }


def evaluate(folder: Path) -> None:
    job = json.loads((folder / "job.json").read_text(encoding="utf-8"))
    for module in job["imports"]:
        importlib.import_module(module)
    view, env = _restored(job, folder / "files" / job["checkpoint"])
    world = rollouts.World(view)
    for number, seed in enumerate(job["seeds"]):
        partial = folder / "episode.partial"
        partial.write_text(json.dumps({"env": env, **_episode(view, world, seed, job)}))
        partial.rename(folder / f"episode-{number}.json")


def main(folder: Path, framework: str) -> None:
    try:
        save_restore.prepare_framework(framework)
        with private_ray():
            evaluate(folder)
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        (folder / "error").write_text(user_lines.summary(error, most=2000), encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
    os._exit(0)  # some releases leave learner threads that would keep the process alive
