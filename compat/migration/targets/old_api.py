"""Building the old API's objects from a plan: policy specs, then the state of a live Algorithm."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gymnasium.spaces import Discrete, Space
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.connectors.agent.synced_filter import SyncedFilterAgentConnector
from ray.rllib.policy.policy import PolicySpec
from ray.rllib.utils import metrics as keys
from ray.rllib.utils.spaces.space_utils import flatten_space

from compat.migration.plan import MigrationPlan, PolicyPlan
from compat.migration.report import Ledger, Loss
from compat.migration.targets import filters as live_filters
from compat.migration.targets import optimizers, weights
from compat.migration.training import progress
from compat.migration.twins.tensor_pairs import matched
from compat.model.tensors import Tensors

_ALGORITHM_ONLY = (
    "Restore it with Algorithm.from_checkpoint. With Discrete actions, Ray's "
    "Policy.from_checkpoint fails on any LSTM that takes the previous action."
)
_COPIED_TARGET = "it was not saved, so it starts as a copy of the trained one"


def merged(settings: Mapping[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Return the changes, with each nested dict completed from `settings`."""
    return {
        key: {**settings[key], **value} if isinstance(value, dict) and key in settings else value
        for key, value in changes.items()
    }


def own_settings(config: AlgorithmConfig, name: str) -> dict[str, Any]:
    """Return the converted config's overrides for one policy."""
    spec = config.policies.get(name) if isinstance(config.policies, dict) else None
    own = spec.config if isinstance(spec, PolicySpec) else spec and spec[3]
    return dict(own or {})


def action_space(policy: PolicyPlan) -> Space[Any]:
    """Return the action space with Python ints as sizes. NumPy's break `lstm_use_prev_action`."""
    space = copy.deepcopy(policy.facts.action_space)
    for leaf in flatten_space(space):
        if isinstance(leaf, Discrete):
            vars(leaf)["n"] = int(leaf.n)
    return space


def configure(plan: MigrationPlan, config: AlgorithmConfig, ledger: Ledger) -> None:
    """Complete the converted config with what the weights and the saved coefficients settle."""
    changes = {
        name: policy.blueprint.config | policy.scaling | progress.coefficients(policy.facts, ledger)
        for name, policy in plan.policies.items()
    }
    if not plan.multi_agent:
        vars(config).update(merged(vars(config), *changes.values()))
        if config.model.get("lstm_use_prev_action"):
            ledger.notes.append(_ALGORITHM_ONLY)
            config.policies = {
                name: PolicySpec(action_space=action_space(it))
                for name, it in plan.policies.items()
            }
        return
    specs = {}
    for name, policy in plan.policies.items():
        own = own_settings(config, name)
        spaces = policy.facts.observation_space, action_space(policy)
        specs[name] = PolicySpec(None, *spaces, own | merged(own, changes[name]))
    config.policies = specs


def load_policy(live: Any, policy: PolicyPlan) -> Tensors:
    """Fill a Policy's model and its filter."""
    if policy.connectors.filter:
        (connector,) = live.agent_connectors[SyncedFilterAgentConnector]
        live_filters.install(policy.connectors.filter, connector.filter)
    blueprint = matched(live.model, policy.facts, policy.blueprint)
    return weights.load(live.model, policy.facts, blueprint)


def load(plan: MigrationPlan, algorithm: Any, ledger: Ledger) -> dict[str, Tensors]:
    """Put the snapshot's state into a new Algorithm, and return each model's tensors."""
    placed, steps = {}, progress.count(plan, "env_steps")
    for name, policy in plan.policies.items():
        live, extra = algorithm.get_policy(name), policy.facts.policy.extra
        placed[name] = load_policy(live, policy)
        optimizers.carry(policy.facts, placed[name], live.model, live._optimizers, ledger)
        live.on_global_var_update({"timestep": int(extra.get("global_timestep") or steps)})
        live.num_grad_updates = extra.get("num_grad_updates") or 0
        if plan.algorithm == "APPO":
            ledger.lost.append(Loss("target network", name, _COPIED_TARGET))
    trained = progress.count(plan, "env_steps_trained")
    algorithm._counters.update(
        {
            keys.NUM_ENV_STEPS_SAMPLED: steps,
            keys.NUM_AGENT_STEPS_SAMPLED: progress.agent_steps(plan),
            keys.NUM_ENV_STEPS_TRAINED: trained,
            keys.NUM_AGENT_STEPS_TRAINED: trained,
        }
    )
    counters = plan.snapshot.saved_counters
    kept = [key for key in progress.OLD_API_COUNTERS if key in counters]
    algorithm._counters.update({key: int(counters[key]) for key in kept})
    algorithm._iteration = progress.count(plan, "iteration")
    return placed


def save(algorithm: Any, config: AlgorithmConfig, folder: Path) -> None:
    """Save the algorithm as if it had been built from `config`."""
    for name, live in algorithm.env_runner.policy_map.items():
        own = config.copy(copy_frozen=False).update_from_dict(own_settings(config, name))
        # A model may have completed its own dict, as with the default convolutions.
        live.config = live.config | own.to_dict() | {"model": live.config["model"]}
    if algorithm.eval_env_runner_group:
        mapping = config.get_evaluation_config_object().policy_mapping_fn
        algorithm.eval_env_runner.set_policy_mapping_fn(mapping)
    algorithm.config = config
    folder.mkdir(exist_ok=True)
    algorithm.save_checkpoint(str(folder))
