"""One policy on its own: Ray's network and connectors, with no env, runner or cluster."""

from __future__ import annotations

import copy
import math
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Any

import torch
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.connectors.util import create_connectors_for_policy
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import TargetNetworkAPI
from ray.rllib.env import INPUT_ENV_SINGLE_SPACES
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.models import ModelCatalog
from ray.rllib.utils.policy import local_policy_inference

from compat.errors import InputError
from compat.migration import new_api, old_api
from compat.migration.errors import naming_config
from compat.migration.observation_check import checked
from compat.migration.plan import Plan, PolicyPlan
from rllib_compat_guest.live.modules import first_row

#: How many past steps the connectors can look back on. Older ones are let go.
_HISTORY = 256


class Policy(ABC):
    """A trained policy: raw observation in, greedy action out, ready for `env.step`."""

    #: What the checkpoint did not tell or the options overrode, as in a migration's report.
    assumed: tuple[str, ...] = ()

    def __init__(self, policy: PolicyPlan) -> None:
        self.policy_id = policy.source.policy.id
        #: As the environment has them.
        self.observation_space = policy.source.observation_space
        self.action_space = policy.source.action_space

    def act(self, observation: Any, reward: float = 0.0) -> Any:
        """The action for the episode's next observation. The filter is not updated.

        `reward` is what the previous action earned. Only a network that takes it as input needs it.
        Lists may stand for arrays. An observation that is not of the space raises `InputError`, and
        leaves the recurrent state as it was.
        """
        observation = checked(observation, self.observation_space)
        reward = _finite(reward)
        try:
            with torch.no_grad():
                return self._act(observation, reward)
        except (ValueError, TypeError, RuntimeError, LookupError, AssertionError) as error:
            raise InputError(
                f"Expected an observation from {self.observation_space}, but the policy could not "
                f"use this {type(observation).__name__}: {str(error)[:300]}"
            ) from error

    @abstractmethod
    def reset(self) -> None:
        """Forget the recurrent state. Call it between episodes."""

    @abstractmethod
    def _act(self, observation: Any, reward: float) -> Any: ...


class _ModulePolicy(Policy):
    def __init__(self, plan: Plan, policy: PolicyPlan) -> None:
        super().__init__(policy)
        config = plan.conversion.config
        spec = new_api.module_spec(config, policy)
        spec.model_config = config.model_config | spec.model_config
        self._module = spec.build()
        if isinstance(self._module, TargetNetworkAPI):
            self._module.make_target_networks()
        new_api.load_module(self._module, policy)
        self._module.eval()
        spaces = {INPUT_ENV_SINGLE_SPACES: (self.observation_space, self.action_space)}
        self._before = config.build_env_to_module_connector(spaces=spaces)
        self._after = config.build_module_to_env_connector(spaces=spaces)
        new_api.install_filters(self._before, plan.filters)
        for connector in self._before.connectors:
            if isinstance(connector, MeanStdFilter):
                connector._update_stats = False
        self.reset()

    def reset(self) -> None:
        self._episode: Any = None
        self._outputs: dict[str, Any] = {}

    def _act(self, observation: Any, reward: float) -> Any:
        episode = self._continued(observation, reward)
        shared = {"vector_env_episodes_map": {episode.id_: 0}}
        context = {"rl_module": self._module, "episodes": [episode], "explore": False}
        batch = self._before(batch={}, shared_data=shared, **context)
        batch = self._module.forward_inference(batch)
        batch = self._after(batch=batch, shared_data=shared, **context)
        self._episode, self._outputs = episode, {name: first_row(it) for name, it in batch.items()}
        return self._outputs.pop(Columns.ACTIONS_FOR_ENV, self._outputs[Columns.ACTIONS])

    def _continued(self, observation: Any, reward: float) -> Any:
        episode, self._episode = self._episode, None  # A step that fails ends the episode.
        if episode is None:
            episode = SingleAgentEpisode(action_space=self.action_space)
            episode.add_env_reset(observation)
            return episode
        if len(episode) >= _HISTORY:
            episode = episode.cut(len_lookback_buffer=_HISTORY)
        action = self._outputs.pop(Columns.ACTIONS)
        episode.add_env_step(observation, action, reward, extra_model_outputs=self._outputs)
        return episode


class _ModelPolicy(Policy):
    def __init__(self, plan: Plan, policy: PolicyPlan) -> None:
        super().__init__(policy)
        config = plan.conversion.config.copy(copy_frozen=False)
        vars(config).update(old_api.merged(vars(config), policy.network.config), num_gpus=0)
        seen = self.observation_space
        if not config._disable_preprocessor_api and config.preprocessor_pref is not None:
            seen = ModelCatalog.get_preprocessor_for_space(seen, config.model).observation_space
        policy_class = config.algo_class.get_default_policy_class(config)
        self._policy = policy_class(seen, old_api.action_space(policy), config.to_dict())
        create_connectors_for_policy(self._policy, config)
        old_api.load_policy(self._policy, policy)
        self.reset()

    def reset(self) -> None:
        self._policy.agent_connectors.reset(env_id="env")

    def _act(self, observation: Any, reward: float) -> Any:
        ((action, _, _),) = local_policy_inference(
            self._policy, "env", "agent", observation, reward=reward, explore=False
        )
        return copy.deepcopy(action)  # Ray's own is read-only.


def _finite(reward: Any) -> float:
    """NaN would stay in the recurrent state for the rest of the episode."""
    with suppress(TypeError, ValueError):
        if math.isfinite(number := float(reward)):
            return number
    raise InputError(f"Expected a finite number as the reward, but found {reward!r}.")


def build(plan: Plan) -> Policy:
    """The plan's one policy."""
    (policy,) = plan.policies.values()
    with torch.random.fork_rng(devices=[]), naming_config(plan.config_source):
        built = (_ModulePolicy if plan.api == "new" else _ModelPolicy)(plan, policy)
    built.assumed = plan.assumed
    return built
