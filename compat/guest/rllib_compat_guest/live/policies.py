"""The old API: a RolloutWorker with Policies."""

from __future__ import annotations

import math
from contextlib import contextmanager
from typing import Any, Iterator, Mapping, Sequence

import numpy as np

from rllib_compat_guest.digests import digest
from rllib_compat_guest.live import frameworks, optimizers, worker_sampler
from rllib_compat_guest.live.base import (
    ALPHA,
    KL,
    TARGET_ENTROPY,
    Arrays,
    Coefficient,
    Decision,
    Moment,
    Statistics,
    TargetNetwork,
    View,
    filter_statistics,
    first_attribute,
    to_numpy,
    trial_actions,
)
from rllib_compat_guest.live.learners import LearnerView, buffer_names
from rllib_compat_guest.scripted import Script, Spaces


def _filters(worker: Any, policy_id: str) -> list[Any]:
    """Return the filters in use: the connector's if there is one, else `worker.filters`."""
    pipeline = getattr(worker.policy_map[policy_id], "agent_connectors", None)
    if pipeline is None:
        return [worker.filters[policy_id]]
    return [each.filter for each in pipeline.connectors if hasattr(each, "filter")]


def _target_model(policy: Any) -> Any:
    return first_attribute(policy, "target_model", "target_q_model")


def _q_values(model: Any, observations: Any, actions: Any) -> list[Any]:
    features, _ = model({"obs": observations, "is_training": False}, [], None)
    critics = [model.get_q_values]
    if getattr(model, "twin_q_net", None) is not None:
        critics.append(model.get_twin_q_values)
    results = [critic(features, actions) for critic in critics]
    return [it[0] if isinstance(it, tuple) else it for it in results]  # later, with a state


def custom_preprocessor(policy: Any, worker: Any, policy_id: str) -> Any:
    """The user's own preprocessor, if the policy has one."""
    if not policy.config["model"].get("custom_preprocessor"):
        return None
    connectors = getattr(getattr(policy, "agent_connectors", None), "connectors", ())
    found = [it._preprocessor for it in connectors if hasattr(it, "_preprocessor")]
    return found[0] if found else worker.preprocessors[policy_id]


def policy_tensors(policy: Any) -> Arrays:
    """Return a policy's weights by name. Eager TensorFlow's list is keyed by position."""
    weights = policy.get_weights()
    named = weights.items() if hasattr(weights, "items") else enumerate(weights)
    return {str(name): to_numpy(array) for name, array in named}


class PolicyView(View):
    api = "old"

    def policy_ids(self) -> list[str]:
        return sorted(self.runner.policy_map.keys())

    def trainable(self, policy_id: str) -> bool:
        if not hasattr(self.runner, "is_policy_to_train"):
            return policy_id in self.runner.policies_to_train
        decide = self.runner.is_policy_to_train
        return decide is None or bool(decide(policy_id, None))

    def tensors(self, policy_id: str) -> Arrays:
        return self.runner_tensors(self.runner, policy_id)

    def buffers(self, policy_id: str) -> set[str]:
        return buffer_names(self.runner.policy_map[policy_id].model)

    def moments(self, policy_id: str) -> list[Moment]:
        policy = self.runner.policy_map[policy_id]
        if frameworks.is_torch(policy.model):
            return optimizers.of_torch(getattr(policy, "_optimizers", ()), policy.model)
        return optimizers.of_tensorflow(policy, self.tensors(policy_id))

    def optimizer_kind(self, policy_id: str) -> str:
        return type(self.runner.policy_map[policy_id]._optimizers[0]).__name__

    def coefficients(self, policy_id: str) -> dict[str, Coefficient]:
        policy, found = self.runner.policy_map[policy_id], {}
        if self.adapts_kl() and hasattr(policy, "kl_coeff"):
            value = frameworks.value_of(policy, policy.kl_coeff).item()
            state = policy.get_state()
            found[KL] = Coefficient(value, isinstance(state, dict) and "current_kl_coeff" in state)
        if hasattr(policy.model, "log_alpha"):
            logarithm = frameworks.value_of(policy, policy.model.log_alpha)
            is_saved = digest(logarithm) in map(digest, self.tensors(policy_id).values())
            found[ALPHA] = Coefficient(math.exp(logarithm.item()), is_saved)
            entropy = frameworks.value_of(policy, policy.model.target_entropy).item()
            found[TARGET_ENTROPY] = Coefficient(entropy, saved=True)  # or the config settles it
        return found

    def schedule_step(self, policy_id: str) -> int:
        return int(self.runner.policy_map[policy_id].global_timestep)

    def is_custom(self, policy_id: str) -> bool:
        config = self.runner.policy_map[policy_id].config
        models = [it for it in config.values() if isinstance(it, dict)]
        return any(model.get("custom_model") for model in models)

    def spaces(self, policy_id: str, agent: Any = None) -> tuple[Any, Any]:
        policy = self.runner.policy_map[policy_id]
        seen = policy.observation_space
        own = custom_preprocessor(policy, self.runner, policy_id)
        if own is not None:
            return own._obs_space, policy.action_space
        return getattr(seen, "original_space", seen), policy.action_space

    def sample(
        self, script: Script, spaces: Mapping[Any, Spaces], policy_id: str | None = None
    ) -> list[Decision]:
        return worker_sampler.sample(self, script, spaces, policy_id)

    def values(self, episode: Sequence[Decision]) -> list[float] | None:
        found = [it.value for it in episode if it.value is not None]
        return found or None

    def critics(self, decisions: Sequence[Decision], *, target: bool = False) -> np.ndarray | None:
        import tree

        policy = self.runner.policy_map[decisions[0].policy_id]
        if not hasattr(policy.model, "get_twin_q_values"):
            return None
        model = _target_model(policy) if target else policy.model
        seen = tree.map_structure(lambda *it: np.concatenate(it), *(it.inputs for it in decisions))
        actions = trial_actions(len(decisions), policy.action_space)
        outputs = frameworks.run(policy, lambda *it: _q_values(model, *it), seen, actions)
        return np.hstack([it.reshape(len(decisions), -1) for it in outputs])

    def target(self, policy_id: str) -> TargetNetwork | None:
        policy = self.runner.policy_map[policy_id]
        if _target_model(policy) is None:
            return None
        weights = frameworks.weights_of(policy, _target_model(policy))
        if frameworks.is_torch(policy.model):  # a Policy saves one state dict, its model's
            return TargetNetwork(weights, saved=False)
        online = len(frameworks.weights_of(policy, policy.model))
        return TargetNetwork(weights, saved=len(self.tensors(policy_id)) > online)

    @contextmanager
    def holding(self, policy_id: str, weights: Arrays) -> Iterator[None]:
        policy = self.runner.policy_map[policy_id]
        with frameworks.holding(policy, policy.model, weights):
            yield

    def env_steps(self) -> int:
        plan = getattr(self.algorithm, "train_exec_impl", None)
        counters = plan.shared_metrics.get().counters if plan is not None else {}
        counters = {**vars(self.algorithm).get("_counters", {}), **counters}
        steps = counters.get("num_env_steps_sampled") or counters.get("num_steps_sampled")
        return int(steps or getattr(self.algorithm, "_timesteps_total", None) or 0)

    @staticmethod
    def runner_tensors(runner: Any, policy_id: str) -> Arrays:
        return policy_tensors(runner.policy_map[policy_id])

    @staticmethod
    def runner_filter(runner: Any, policy_id: str) -> list[Statistics]:
        return filter_statistics(_filters(runner, policy_id))


class HybridView(LearnerView, PolicyView):
    """Ray 2.6 to 2.9: a Policy samples with an RLModule, and a Learner trains it."""
