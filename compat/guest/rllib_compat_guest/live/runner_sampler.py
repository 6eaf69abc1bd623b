"""The new API's own EnvRunner, run through a script.

A copy of the live runner gets the scripted env, and episodes and metrics of its own. It shares the
live module and connectors. We only listen to what passes between those.
"""

from __future__ import annotations

import copy
from contextlib import ExitStack, suppress
from typing import Any, Mapping

import numpy as np

from rllib_compat_guest import scripted
from rllib_compat_guest.live.base import (
    Decision,
    NoCallbacks,
    first_attribute,
    row,
    swapped,
    to_numpy,
)
from rllib_compat_guest.probe import DEFAULT_POLICY

#: So many steps that the script always ends first.
_ENDLESS = 10**9
_ONE_PLAIN_ENV = {
    "env_config": {},
    "num_envs_per_env_runner": 1,
    "num_envs_per_worker": 1,
    "remote_worker_envs": False,
    "disable_env_checking": True,
}


def is_multi_agent(runner: Any) -> bool:
    return hasattr(runner.module, "keys")


def filter_connectors(runner: Any) -> list[Any]:
    return [each for each in runner._env_to_module.connectors if hasattr(each, "_update_stats")]


def _dist_inputs(module: Any, inputs: Any, outputs: Any) -> np.ndarray:
    """Return the distribution's inputs. A DQN module is asked again, for its Q-values."""
    if "action_dist_inputs" in outputs:
        return to_numpy(outputs["action_dist_inputs"]).ravel()
    q_values = first_attribute(module, "compute_q_values", "_qf")
    if q_values is None:
        return np.zeros(0, np.float32)
    return to_numpy(q_values(dict(inputs))["qf_preds"]).ravel()


def _copied(nest: Any) -> Any:
    """Copy a nest's dicts, since a masking module removes the mask from its input."""
    return {key: _copied(it) for key, it in nest.items()} if isinstance(nest, dict) else nest


class _Listener:
    """Wraps a runner's two connector pipelines, to record the module's inputs and outputs."""

    def __init__(self, runner: Any) -> None:
        self.decisions: list[Decision] = []
        self._runner = runner
        self._inputs: dict[str, Any] = {}

    def _by_module(self, batch: Any) -> dict[str, Any]:
        batches = batch if is_multi_agent(self._runner) else {DEFAULT_POLICY: batch}
        return {name: _copied(dict(columns)) for name, columns in batches.items()}

    def env_to_module(self, **keywords: Any) -> Any:
        batch = self._runner._env_to_module(**keywords)
        self._inputs = self._by_module(batch)
        return batch

    def module_to_env(self, **keywords: Any) -> Any:
        batch = keywords["batch"] if "batch" in keywords else keywords["data"]
        for policy_id, outputs in self._by_module(batch).items():
            module, agents = self._runner.module, [scripted.ALONE]
            if is_multi_agent(self._runner):
                rows = keywords["shared_data"]["memorized_map_structure"][policy_id]
                module, agents = module[policy_id], [agent for _, agent in rows]
            for index, agent in enumerate(agents):
                inputs = row(self._inputs[policy_id], index)
                dist_inputs = _dist_inputs(module, inputs, row(outputs, index))
                self.decisions.append(Decision(agent, policy_id, inputs, dist_inputs))
        return self._runner._module_to_env(**keywords)


def _config(live: Any, env: type, only: str | None) -> Any:
    config = copy.copy(live)
    settings = vars(config)
    settings.update(_ONE_PLAIN_ENV, env=env)
    settings.update({name: None for name in settings if name.startswith("callbacks_on_")})
    if "gym_env_vectorize_mode" in settings:
        settings["gym_env_vectorize_mode"] = scripted.gym().VectorizeMode.SYNC
    if only is not None:
        settings["policy_mapping_fn"] = lambda *args, **kwargs: only
    return config


def _copy(live: Any, config: Any) -> Any:
    """Copy a runner, so that sampling changes nothing in the live one."""
    runner = copy.copy(live)
    for name, value in vars(live).items():
        if isinstance(value, dict):
            setattr(runner, name, copy.copy(value))
        elif isinstance(value, list) and "episodes" in name:
            setattr(runner, name, [None])
    runner._callbacks = [] if isinstance(live._callbacks, list) else NoCallbacks()
    if hasattr(live, "metrics"):
        runner.metrics = type(live.metrics)()
    runner.config, runner.env = config, None
    runner._cached_to_module = runner._env_runner_state_server = None
    first_attribute(runner, "make_env", "_make_env")()
    runner._needs_initial_reset = True
    return runner


def sample(
    live: Any, script: scripted.Script, spaces: Mapping[Any, scripted.Spaces], only: str | None
) -> list[Decision]:
    """See `View.sample`."""
    import torch

    runner = _copy(live, _config(live.config, scripted.env_class(script, spaces), only))
    listener = _Listener(live)
    runner._env_to_module, runner._module_to_env = listener.env_to_module, listener.module_to_env
    with ExitStack() as changes, torch.no_grad(), suppress(scripted.ScriptOver):
        for connector in filter_connectors(live):
            changes.enter_context(swapped(connector, _update_stats=False))
        runner.sample(num_timesteps=_ENDLESS, explore=False)
    return listener.decisions
