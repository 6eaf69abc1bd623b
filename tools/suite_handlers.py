"""What a worker calls for the config and env cells of `suite_cells`."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import compat
from compat.matrix.cells import STAGES
from compat.matrix.execution.migrated_route import Enter, our_failure
from rllib_compat_guest import config_cells, tagged

#: What makes a release's default dict quick to train, for whichever of these keys it sets.
_SMALL = {
    **dict.fromkeys(("num_workers", "num_rollout_workers", "num_env_runners", "num_gpus"), 0),
    **dict.fromkeys(("min_iter_time_s", "min_time_s_per_reporting", "min_time_s_per_iteration"), 0),
    **dict.fromkeys(("timesteps_per_iteration", "min_sample_timesteps_per_reporting"), 32),
    **dict.fromkeys(("learning_starts", "num_steps_sampled_before_learning_starts"), 24),
    **dict.fromkeys(("sgd_minibatch_size", "minibatch_size"), 50),
    **dict.fromkeys(("num_sgd_iter", "num_epochs"), 1),
    **dict.fromkeys(("buffer_size", "capacity"), 1000),
    "min_sample_timesteps_per_iteration": 32,
    "num_learners": 0,
    **dict.fromkeys(("train_batch_size", "train_batch_size_per_learner"), 100),
    "_train_batch_size_per_learner": 100,
    "rollout_fragment_length": 50,
    "log_sys_usage": False,
}


def _convert_and_grade(
    old: dict[str, Any], algorithm: str, from_ray: str | None, widths: list[int], enter: Enter
) -> Any:
    try:
        conversion = compat.convert_config(
            copy.deepcopy(old), algorithm=algorithm, from_ray=from_ray
        )
        converted = conversion.config
    except Exception as error:
        return our_failure(error)
    return config_cells.grade_built(old, converted, widths, enter)


def config(
    config: dict[str, Any],
    algorithm: str,
    from_ray: str | None,
    widths: list[int],
    scratch: Path,
    enter: Enter,
) -> Any:
    old = tagged.revive(config)
    enter(STAGES[0])
    return _convert_and_grade(old, algorithm, from_ray, widths, enter)


def _shrunk(config: Mapping[str, Any]) -> dict[str, Any]:
    """Only a positive number is a setting: the rest mean `auto`, or that the key is deprecated."""
    small: dict[str, Any] = {
        k: v for k, v in _SMALL.items() if isinstance(config.get(k), int | float) and config[k] > 0
    }
    if isinstance(config.get("replay_buffer_config"), dict):
        small["replay_buffer_config"] = _shrunk(config["replay_buffer_config"])
        warm_ups = ("learning_starts", "num_steps_sampled_before_learning_starts")
        # Ray 1.13 and 2.0 left the warm-up to the buffer's own default.
        if "capacity" in config["replay_buffer_config"] and not small.keys() & warm_ups:
            small["replay_buffer_config"]["learning_starts"] = _SMALL["learning_starts"]
    if "vtrace" in config:  # IMPALA and APPO train on whole batches
        config = {key: value for key, value in config.items() if key != "minibatch_size"}
        small.pop("minibatch_size", None)
    return {**config, **small}


def defaults(algorithm: str, from_ray: str, scratch: Path, enter: Enter) -> Any:
    """A release's whole default dict must convert as it is. A smaller copy is then trained."""
    from compat.configs import default_dicts

    task = "Pendulum-v1" if algorithm == "SAC" else "CartPole-v1"
    old = {**default_dicts(from_ray)[algorithm], "env": task}
    enter(STAGES[0])
    try:
        compat.convert_config(copy.deepcopy(old), algorithm=algorithm, from_ray=from_ray)
    except Exception as error:
        return our_failure(error)
    widths = list(old["model"]["fcnet_hiddens"])
    return _convert_and_grade(_shrunk(old), algorithm, from_ray, widths, enter)


def env(name: str, route: str, scratch: Path, enter: Enter) -> None:
    from tools.env_proof.cases import run_case

    run_case(name, route, enter)
