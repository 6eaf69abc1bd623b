"""Building the new API's objects from a plan: module specs, then the state of a live Algorithm."""

from __future__ import annotations

from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.core import COMPONENT_EVAL_ENV_RUNNER, COMPONENT_RL_MODULE
from ray.rllib.core.rl_module.apis import TargetNetworkAPI
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModuleSpec
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.utils import metrics as keys

from compat.configs.builder import evaluate
from compat.configs.expressions import Helper, same
from compat.errors import RefusedError
from compat.migration.networks.blueprint import Blueprint
from compat.migration.plan import MigrationPlan, PolicyPlan
from compat.migration.report import Ledger, Loss
from compat.migration.targets import adapters, optimizers, sandbox, weights
from compat.migration.targets import filters as live_filters
from compat.migration.training import progress
from compat.migration.twins.tensor_pairs import matched
from compat.model.tensors import Tensors, derived, is_under
from compat.reading import Filter
from compat.releases.targets import Trait, target_has

#: Keys of a module's config that the algorithm's config has too, and that its loss reads there.
_MIRRORED = ("dueling", "num_atoms", "v_min", "v_max", "twin_q")
#: A restore sends each remote runner its first state, the weights and the filter without waiting.
_RESTORE_CALLS = 3


def module_spec(config: AlgorithmConfig, policy: PolicyPlan) -> RLModuleSpec:
    """Return a policy's module spec: the converted config's, with the blueprint laid over it."""
    spec = config.rl_module_spec
    if isinstance(spec, MultiRLModuleSpec):
        spec = spec.rl_module_specs.get(policy.facts.policy.id, RLModuleSpec())
    default, blueprint = config.get_default_rl_module_spec(), policy.blueprint
    helper = blueprint.helper_catalog and evaluate(Helper(blueprint.helper_catalog))
    return RLModuleSpec(
        module_class=blueprint.module_class or default.module_class,
        catalog_class=blueprint.catalog_class or helper or default.catalog_class,
        observation_space=policy.connectors.space,
        action_space=policy.facts.action_space,
        model_config={**spec._get_model_config(), **blueprint.config},
    )


def configure(plan: MigrationPlan, config: AlgorithmConfig, ledger: Ledger) -> None:
    """Complete the converted config. Ray saves no adaptive coefficient, so those go in here."""
    specs = {name: module_spec(config, policy) for name, policy in plan.policies.items()}
    coefficients = progress.module_coefficients(plan, ledger)
    values = {
        name: coefficients[name]
        | progress.target_entropy(policy.facts)
        | adapters.settings_if_frozen(config, name)
        | {key: policy.blueprint.config[key] for key in _MIRRORED if key in policy.blueprint.config}
        for name, policy in plan.policies.items()
    }
    vars(config).update(next(iter(plan.policies.values())).scaling)
    # That runner holds the filter's state in a checkpoint.
    sandbox.change(config, {"create_local_env_runner": True})
    _make_room_for_restoring(config, ledger)
    if plan.filters and config.num_env_runners and not plan.run.hints.local:
        _account_for_remote_filters(ledger)
    if not plan.multi_agent:
        ((name, spec),) = specs.items()
        config._model_config = {**config.model_config, **spec.model_config}
        config._rl_module_spec, spec.model_config = spec, None
        vars(config).update(values[name])
        return
    _share_alike(config, specs)
    _override_sparingly(config, values)


def _share_alike(config: AlgorithmConfig, specs: dict[str, RLModuleSpec]) -> None:
    """Let equal modules share one spec, since Ray copies the whole config for each module."""
    kinds: list[tuple[RLModuleSpec, tuple[Any, ...]]] = []
    modules, policies = {}, {}
    for name, spec in specs.items():
        kind = next((it for it in kinds if _are_alike(it[0], spec)), None)
        if kind is None:
            kinds.append(kind := (spec, (None, spec.observation_space, spec.action_space, {})))
        modules[name], policies[name] = kind
    config._rl_module_spec, config.policies = MultiRLModuleSpec(rl_module_specs=modules), policies


def _are_alike(one: RLModuleSpec, other: RLModuleSpec) -> bool:
    names = ("module_class", "catalog_class", "observation_space", "action_space")
    return all(getattr(one, it) == getattr(other, it) for it in names) and same(
        one.model_config, other.model_config
    )


def _override_sparingly(config: AlgorithmConfig, values: dict[str, dict[str, Any]]) -> None:
    """Set what most modules share for all, since each override doubles the time of a build."""
    given = config.algorithm_config_overrides_per_module
    keys = {key for own in values.values() for key in own}
    usual = {key: getattr(config, key) for key in keys}
    wanted = {name: {**usual, **given.get(name, {}), **own} for name, own in values.items()}
    shared = {key: mode(own[key] for own in wanted.values()) for key in keys}
    vars(config).update(shared)
    differing = {
        name: {key: it for key, it in own.items() if key not in shared or it != shared[key]}
        for name, own in wanted.items()
    }
    config.algorithm_config_overrides_per_module = {n: own for n, own in differing.items() if own}


def _make_room_for_restoring(config: AlgorithmConfig, ledger: Ledger) -> None:
    if config.num_env_runners and config.max_requests_in_flight_per_env_runner < _RESTORE_CALLS:
        config.max_requests_in_flight_per_env_runner = _RESTORE_CALLS
        ledger.notes.append(
            f"max_requests_in_flight_per_env_runner is now {_RESTORE_CALLS}. With fewer, Ray can "
            "drop the calls that give remote runners the restored weights and filter."
        )


def _account_for_remote_filters(ledger: Ledger) -> None:
    if target_has(Trait.RUNNERS_MISS_FILTER):
        why = (
            "whenever this Ray restores a checkpoint of the new API, they sample the first "
            "iteration with an empty filter, which can undo training. To avoid that, migrate with "
            f"--api old or --local, or for Ray {Trait.RUNNERS_MISS_FILTER.value.until} or later"
        )
        ledger.lost.append(Loss("the remote runners' filter", None, why))


def load_module(module: Any, policy: PolicyPlan) -> Tensors:
    """Fill a module that has its target networks, if its algorithm uses any."""
    blueprint = matched(module, policy.facts, policy.blueprint)
    return weights.load(module, policy.facts, _with_targets(module, blueprint))


def _with_targets(module: Any, blueprint: Blueprint) -> Blueprint:
    """Add the target networks that were not saved to a blueprint, as copies of the online ones."""
    if not isinstance(module, TargetNetworkAPI):
        return blueprint
    names = {submodule: name for name, submodule in module.named_modules()}
    why = "no target network was saved, so it starts as a copy of the trained one"
    for pair in module.get_target_network_pairs():
        online, target = (names[submodule] for submodule in pair)
        if not any(is_under(name, target) for name in blueprint.parts):
            copies = {
                target + name.removeprefix(online): [derived(t.value, [t], why) for t in stack]
                for name, stack in blueprint.parts.items()
                if is_under(name, online)
            }
            blueprint = blueprint.with_parts(copies)
    return blueprint


def load(plan: MigrationPlan, algorithm: Any, ledger: Ledger) -> dict[str, Tensors]:
    """Put the snapshot's state into a new Algorithm, and return each module's tensors."""
    learner, steps = algorithm.learner_group._learner, progress.count(plan, "env_steps")
    placed = {}
    for name, policy in plan.policies.items():
        module = learner.module[name].unwrapped()
        placed[name] = load_module(module, policy)
        named = dict(learner.get_optimizers_for_module(name))
        ordered = optimizers.sac_order(policy.facts, named)
        optimizers.carry(policy.facts, placed[name], module, ordered, ledger)
    for optimizer, schedule in learner._optimizer_lr_schedules.items():
        learner._set_optimizer_lr(optimizer, schedule.update(steps))
    for runner in _runners(algorithm):
        install_filters(runner._env_to_module, plan.filters)
        runner.set_state({keys.NUM_ENV_STEPS_SAMPLED_LIFETIME: steps})
    for group in filter(None, (algorithm.env_runner_group, algorithm.eval_env_runner_group)):
        group.sync_weights(
            from_worker_or_learner_group=algorithm.learner_group, inference_only=True
        )
    _set_counters(plan, algorithm)
    return placed


def _runners(algorithm: Any) -> list[Any]:
    evaluation = algorithm.eval_env_runner_group
    return [algorithm.env_runner] + ([evaluation.local_env_runner] if evaluation else [])


def install_filters(pipeline: Any, filters: dict[Any, Filter]) -> None:
    """Give an env-to-module pipeline its statistics, by agent id or under the key None."""
    connectors = [it for it in pipeline.connectors if isinstance(it, MeanStdFilter)]
    if filters and len(connectors) != 1:
        raise RefusedError(
            f"The checkpoint has one MeanStdFilter, but the new pipeline has {len(connectors)}."
        )
    for agent, statistics in filters.items():
        connectors[0].get_state()  # It makes its filters on first use.
        live = connectors[0]._filters[agent]
        live_filters.install(statistics, live)
        live.clip = statistics.clip or np.inf


def _set_counters(plan: MigrationPlan, algorithm: Any) -> None:
    sampled, learned = (keys.ENV_RUNNER_RESULTS,), (keys.LEARNER_RESULTS, keys.ALL_MODULES)
    rows = [
        ((*sampled, keys.NUM_ENV_STEPS_SAMPLED_LIFETIME), "env_steps", True),
        ((*sampled, keys.NUM_EPISODES_LIFETIME), "episodes", False),
        ((*learned, keys.NUM_ENV_STEPS_TRAINED_LIFETIME), "env_steps_trained", True),
    ]
    if not plan.multi_agent:
        by_agent = (*sampled, keys.NUM_AGENT_STEPS_SAMPLED_LIFETIME, "default_agent")
        rows.append((by_agent, "env_steps", False))
    adapters.log_totals(
        algorithm, [(key, progress.count(plan, name), is_timed) for key, name, is_timed in rows]
    )
    algorithm._iteration = progress.count(plan, "iteration")


def save(algorithm: Any, config: AlgorithmConfig, folder: Path) -> None:
    """Save the algorithm as if it had been built from `config`."""
    group = algorithm.learner_group
    for holder in (algorithm, algorithm.env_runner, group, group._learner):
        holder.config = config.copy(copy_frozen=False)
    group.config.num_learners = 0  # It goes by this to find its learner. A restore does not.
    if algorithm.eval_env_runner_group:
        algorithm.eval_env_runner.config = config.get_evaluation_config_object()
    algorithm.save_to_path(folder)
    if algorithm.eval_env_runner_group:
        # Ray leaves this out, and the restored runner has random weights until it first evaluates.
        place = folder / COMPONENT_EVAL_ENV_RUNNER / COMPONENT_RL_MODULE
        algorithm.eval_env_runner.module.save_to_path(place)
