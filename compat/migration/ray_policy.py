"""Running a policy with custom code through Ray's network and connectors, with no env runner."""

from __future__ import annotations

import copy
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import torch
import tree
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.connectors.util import create_connectors_for_policy
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import TargetNetworkAPI, ValueFunctionAPI
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.models import ModelCatalog
from ray.rllib.utils.policy import local_policy_inference

from compat.errors import InputError
from compat.migration.errors import naming_config
from compat.migration.plan import MigrationPlan, PolicyPlan
from compat.migration.targets import adapters, new_api, old_api, sandbox
from compat.model.run import Api
from compat.model.tensors import unused
from compat.policy import Outputs, Policy
from rllib_compat_guest import user_lines

T = TypeVar("T")

#: How many past steps the connectors can look back on. Older ones are let go.
_HISTORY = 256


def ray_policy(plan: MigrationPlan) -> Policy:
    """Build the plan's one policy in the installed Ray."""
    (policy,) = plan.policies.values()
    kind = _ModulePolicy if plan.api is Api.NEW else _ModelPolicy
    with sandbox.quiet(), torch.random.fork_rng(devices=[]), naming_config(plan.run.config_source):
        return kind(plan, policy)


class _RayPolicy(Policy):
    def __init__(self, plan: MigrationPlan, policy: PolicyPlan) -> None:
        facts = policy.facts
        super().__init__(facts.policy.id, facts.observation_space, facts.action_space, plan.assumed)

    def _act(self, observation: Any, reward: float) -> Any:
        return self._guarded(self._step, observation, reward)

    def _outputs(self, observation: Any, reward: float) -> Outputs:
        return self._guarded(self._peek, observation, reward)

    def _guarded(self, call: Callable[[Any, float], T], observation: Any, reward: float) -> T:
        try:
            with torch.no_grad():
                return call(observation, reward)
        except (ValueError, TypeError, RuntimeError, LookupError, AssertionError) as error:
            if user_lines.of_error(error):
                raise InputError(f"Your network failed: {user_lines.summary(error)}") from error
            raise InputError(
                f"Expected an observation from {self.observation_space}, but the policy could not "
                f"use this {type(observation).__name__}: {str(error)[:300]}"
            ) from error

    @abstractmethod
    def _step(self, observation: Any, reward: float) -> Any:
        """Return the greedy action, and advance the episode."""

    @abstractmethod
    def _peek(self, observation: Any, reward: float) -> Outputs:
        """Return the network's outputs, without advancing the episode."""


class _ModulePolicy(_RayPolicy):
    """An RLModule between its two connector pipelines."""

    def __init__(self, plan: MigrationPlan, policy: PolicyPlan) -> None:
        super().__init__(plan, policy)
        config = plan.conversion.config.copy(copy_frozen=False)
        vars(config).update(policy.scaling)
        spec = new_api.module_spec(config, policy)
        spec.model_config = config.model_config | spec.model_config
        self._module = spec.build()
        if isinstance(self._module, TargetNetworkAPI):
            self._module.make_target_networks()
        new_api.load_module(self._module, policy)
        self._module.eval()
        spaces = self.observation_space, self.action_space
        self._before, self._after = adapters.connector_pipelines(config, spaces)
        new_api.install_filters(self._before, plan.filters)
        for connector in self._before.connectors:
            if isinstance(connector, MeanStdFilter):
                connector._update_stats = False
        self._reset()

    def _reset(self) -> None:
        self._episode: Any = None
        self._last: dict[str, Any] = {}  #: what the connectors gave for the previous step

    def _step(self, observation: Any, reward: float) -> Any:
        episode, self._episode = self._episode, None  # A step that fails ends the episode.
        episode = self._continued(episode, observation, reward)
        context = self._context(episode)
        batch = self._module.forward_inference(self._before(batch={}, **context))
        batch = self._after(batch=batch, **context)
        self._episode, self._last = episode, {name: _first_row(it) for name, it in batch.items()}
        return self._last.pop(Columns.ACTIONS_FOR_ENV, self._last[Columns.ACTIONS])

    def _peek(self, observation: Any, reward: float) -> Outputs:
        episode = self._continued(copy.deepcopy(self._episode), observation, reward)
        batch = self._before(batch={}, **self._context(episode))
        inputs = self._module.forward_inference(dict(batch)).get(Columns.ACTION_DIST_INPUTS)
        if inputs is None:
            inputs = adapters.q_values(self._module, dict(batch))
        if inputs is None:
            self._refuse("outputs")
        values = None
        if isinstance(self._module, ValueFunctionAPI):
            values = np.float32(self._module.compute_values(batch).item())
        return Outputs(inputs.numpy().reshape(-1), values)

    def _context(self, episode: Any) -> dict[str, Any]:
        return {
            "rl_module": self._module,
            "episodes": [episode],
            "explore": False,
            "shared_data": {"vector_env_episodes_map": {episode.id_: 0}},
        }

    def _continued(self, episode: Any, observation: Any, reward: float) -> Any:
        if episode is None:
            episode = SingleAgentEpisode(action_space=self.action_space)
            episode.add_env_reset(observation)
            return episode
        if len(episode) >= _HISTORY:
            episode = episode.cut(len_lookback_buffer=_HISTORY)
        extras = dict(self._last)
        action = extras.pop(Columns.ACTIONS)
        episode.add_env_step(observation, action, reward, extra_model_outputs=extras)
        return episode


def _without_curiosity(policy: PolicyPlan) -> PolicyPlan:
    """Drop the networks that Curiosity attaches to the model, which only training uses."""
    idle = [it for name, it in policy.facts.tensors.items() if name.startswith("_curiosity_")]
    dropped = policy.blueprint.dropped | unused(idle, "only exploration reads it")
    return replace(policy, blueprint=replace(policy.blueprint, dropped=dropped))


def _first_row(column: Any) -> Any:
    """Return the only env's row of a pipeline's output.

    Dict and Tuple actions are batched by leaf.
    """
    if isinstance(column, list):
        return column[0]
    return tree.map_structure(lambda leaf: leaf[0], column)


class _ModelPolicy(_RayPolicy):
    """A Policy of the old API, with its connectors."""

    def __init__(self, plan: MigrationPlan, policy: PolicyPlan) -> None:
        super().__init__(plan, policy)
        config = plan.conversion.config.copy(copy_frozen=False)
        changes = policy.blueprint.config | policy.scaling
        vars(config).update(old_api.merged(vars(config), changes), num_gpus=0)
        config.exploration_config = {"type": "StochasticSampling"}  # Greedy, any acts alike.
        seen = self.observation_space
        if not config._disable_preprocessor_api and config.preprocessor_pref is not None:
            seen = ModelCatalog.get_preprocessor_for_space(seen, config.model).observation_space
        policy_class = config.algo_class.get_default_policy_class(config)
        self._policy = policy_class(seen, old_api.action_space(policy), config.to_dict())
        create_connectors_for_policy(self._policy, config)
        old_api.load_policy(self._policy, _without_curiosity(policy))
        self._reset()

    def _reset(self) -> None:
        self._policy.agent_connectors.reset(env_id="env")

    def _step(self, observation: Any, reward: float) -> Any:
        action, _, _ = self._infer(observation, reward)
        return copy.deepcopy(action)  # Ray's own is read-only.

    def _peek(self, observation: Any, reward: float) -> Outputs:
        connectors = self._policy.agent_connectors  # They hold the episode.
        self._policy.agent_connectors = copy.deepcopy(connectors)
        try:
            _, _, extras = self._infer(observation, reward)
        finally:
            self._policy.agent_connectors = connectors
        values = extras.get(Columns.VF_PREDS)
        inputs = np.array(extras[Columns.ACTION_DIST_INPUTS])
        return Outputs(inputs, None if values is None else np.float32(values))

    def _infer(self, observation: Any, reward: float) -> Any:
        (output,) = local_policy_inference(
            self._policy, "env", "agent", observation, reward=reward, explore=False
        )
        return output
