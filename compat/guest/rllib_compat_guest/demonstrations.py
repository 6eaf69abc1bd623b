"""The data that the offline scenarios learn from: the better of some random actions, in a toy env.

A config names the file by a relative path, so that no checkpoint holds a folder of its maker's.
"""

from __future__ import annotations

import copy
import json
from pathlib import Path
from typing import Any, Dict, List, Mapping

from rllib_compat_guest.tagged import revive

#: By API. The old one reads a batch from each line, and the new one a step from each row.
FILES = {"old": "demonstrations.json", "new": "demonstrations.parquet"}
_EPISODES, _TRIALS = 16, 4

Steps = List[Dict[str, Any]]


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _episode(env: Any, number: int) -> Steps:
    env.reset(seed=number)
    steps = []
    for time in range(env.length):
        seen = env.observe()
        trials = [env.action_space.sample() for _ in range(_TRIALS)]
        action = max(trials, key=lambda trial: copy.deepcopy(env).act(trial))
        following, reward, ended = env.step(action)[:3]
        step = {"obs": seen, "actions": action, "rewards": reward, "new_obs": following}
        step.update(dones=ended, terminateds=ended, truncateds=False, eps_id=number, t=time)
        steps.append({name: _plain(value) for name, value in step.items()})
    return steps


def _write_batches(episodes: list[Steps], path: Path) -> None:
    with path.open("w", encoding="utf-8") as file:
        for steps in episodes:
            batch = {name: [step[name] for step in steps] for name in steps[0]}
            batch["prev_actions"] = batch["actions"][:1] + batch["actions"][:-1]
            batch["prev_rewards"] = [0.0, *batch["rewards"][:-1]]
            print(json.dumps({"type": "SampleBatch", **batch}), file=file)


def _write_rows(episodes: list[Steps], path: Path) -> None:
    import pandas

    table = pandas.DataFrame([step for steps in episodes for step in steps])
    table["eps_id"] = table.index.astype(str)  # Ray makes an episode of each row
    table.drop(columns=["dones", "t"]).to_parquet(path)


def are_needed(config: Mapping[str, Any]) -> bool:
    """Whether a scenario's spelled config reads them."""
    return any(config.get("input") == [name] for name in FILES.values())


def provide(config: Mapping[str, Any]) -> None:
    """Write the file that the config names into the working folder."""
    (name,) = config["input"]
    env = revive(config["env"])()
    env.action_space.seed(0)
    write = _write_batches if name == FILES["old"] else _write_rows
    write([_episode(env, number) for number in range(_EPISODES)], Path(name))
