"""The old API: a RolloutWorker with Policies.

`compute_single_action` skips the filter in many releases, so the actors here take the steps of a
rollout themselves: preprocessor, filter, policy, then unsquashing or clipping.
"""

from __future__ import annotations

import copy
import re
from typing import Any, Sequence

import numpy as np

from rllib_compat_guest.live.base import (
    Actor,
    Arrays,
    Optimizer,
    Statistics,
    View,
    filter_statistics,
    to_numpy,
    torch_optimizer,
)
from rllib_compat_guest.live.learners import LearnerView, buffer_names
from rllib_compat_guest.releases import since

_TF_STEP = re.compile(r"(^|/)iter(ation)?s?(:0)?$")


def _connectors(policy: Any, side: str) -> list[Any] | None:
    pipeline = getattr(policy, f"{side}_connectors", None)
    return None if pipeline is None else list(pipeline.connectors)


def _filters(worker: Any, policy_id: str) -> list[Any]:
    """With connectors, rollouts use the connector's filter, whatever `worker.filters` holds."""
    connectors = _connectors(worker.policy_map[policy_id], "agent")
    if connectors is None:
        return [worker.filters[policy_id]]
    return [each.filter for each in connectors if hasattr(each, "filter")]


def _preprocessors(worker: Any, policy_id: str) -> list[Any]:
    connectors = _connectors(worker.policy_map[policy_id], "agent")
    if connectors is None:
        return [each for each in [worker.preprocessors.get(policy_id)] if each is not None]
    return [each._preprocessor for each in connectors if hasattr(each, "_preprocessor")]


def _for_the_env(policy: Any, action: Any) -> Any:
    from ray.rllib.utils.spaces import space_utils

    space = space_utils.get_base_struct_from_space(policy.action_space)
    unsquash, clip = policy.config.get("normalize_actions"), policy.config.get("clip_actions")
    if not since("1.5"):
        return _for_a_wrapped_env(action, policy.action_space, unsquash, clip)
    connectors = _connectors(policy, "action")
    if connectors is not None:
        names = [type(each).__name__ for each in connectors]
        unsquash, clip = "NormalizeActionsConnector" in names, "ClipActionsConnector" in names
    if unsquash:
        return space_utils.unsquash_action(action, space)
    return space_utils.clip_action(action, space) if clip else action


def _for_a_wrapped_env(action: Any, space: Any, unsquash: bool, clip: bool) -> Any:
    """Before 1.5 the sampler clipped, and then a wrapper around the env stretched [-1, 1]."""
    if not hasattr(space, "low"):
        return action
    if clip:
        action = np.clip(action, space.low, space.high)
    if unsquash:
        stretched = space.low + (action + 1.0) * 0.5 * (space.high - space.low)
        action = np.clip(stretched, space.low, space.high)
    return action


def _batched(value: Any) -> Any:
    import tree

    return tree.map_structure(lambda leaf: np.asarray(leaf)[None], value)


def _first_row(batch: Any) -> Any:
    import tree

    return tree.map_structure(lambda leaf: to_numpy(leaf)[0], batch)


class _Column:
    """An input that looks back: one earlier step, or for attention a window of them."""

    def __init__(self, policy: Any, name: str, start: Any) -> None:
        requirement = getattr(policy, "view_requirements", {}).get(name)
        reach = getattr(requirement, "shift_from", None)
        self.windowed = reach is not None
        self.value = np.stack([start] * -reach) if reach is not None else start

    def push(self, value: Any) -> None:
        self.value = np.concatenate([self.value[1:], [value]]) if self.windowed else value


def _initial_state(policy: Any) -> list[np.ndarray]:
    given = [to_numpy(each) for each in policy.get_initial_state()]
    memories = [
        np.zeros(requirement.space.shape, np.float32)
        for name, requirement in getattr(policy, "view_requirements", {}).items()
        if name.startswith("state_in_") and getattr(requirement, "shift_from", None) is not None
    ]
    return memories or given


class _WorkerActor(Actor):
    """The steps before and after the network."""

    def __init__(self, worker: Any, policy_id: str) -> None:
        self.worker, self.policy_id = worker, policy_id
        self.policy = worker.policy_map[policy_id]
        self.seen: list[Any] = []

    def prepared(self, observation: Any) -> Any:
        observation = copy.deepcopy(observation)
        for preprocessor in _preprocessors(self.worker, self.policy_id):
            observation = preprocessor.transform(observation)
        for each in _filters(self.worker, self.policy_id):
            observation = each(observation, update=False)
        return _batched(observation)

    def values(self) -> Sequence[float] | None:
        return (
            None if self.seen[0] is None else [float(to_numpy(it).ravel()[0]) for it in self.seen]
        )


class _PolicyActor(_WorkerActor):
    def __init__(self, worker: Any, policy_id: str, has_values: bool) -> None:
        from ray.rllib.utils.spaces.space_utils import flatten_to_single_ndarray

        super().__init__(worker, policy_id)
        self.has_values = has_values
        self.flatten = flatten_to_single_ndarray
        idle = np.zeros_like(self.flatten(self.policy.action_space.sample()))
        self.action = _Column(self.policy, "prev_actions", idle)
        self.reward = _Column(self.policy, "prev_rewards", np.float32(0))
        self.memory = [
            _Column(self.policy, f"state_in_{place}", start)
            for place, start in enumerate(_initial_state(self.policy))
        ]

    def step(self, observation: Any, reward: float) -> tuple[np.ndarray, Any]:
        self.reward.push(np.float32(reward))
        timestep = getattr(self.policy, "global_timestep", None)
        actions, state, extra = self._compute(self.prepared(observation))
        if timestep is not None:  # exploration schedules read it
            self.policy.global_timestep = timestep
        action = _first_row(actions)
        self.action.push(self.flatten(action))
        for column, batch in zip(self.memory, state):
            column.push(to_numpy(batch).reshape(column.value.shape[column.windowed :]))
        self.seen.append(self._value(extra))
        return to_numpy(extra["action_dist_inputs"])[0], _for_the_env(self.policy, action)

    def _compute(self, observations: Any) -> Any:
        states = [_batched(column.value) for column in self.memory]
        action, reward = _batched(self.action.value), _batched(self.reward.value)
        if any(kind.__name__ == "EagerTFPolicyV2" for kind in type(self.policy).__mro__):
            # Its `compute_actions` garbles recurrent state. Rollouts do not go through it.
            from ray.rllib.policy.sample_batch import SampleBatch

            columns = {f"state_in_{place}": state for place, state in enumerate(states)}
            batch = SampleBatch(
                {"obs": observations, **columns, "prev_actions": action, "prev_rewards": reward}
            )
            return self.policy.compute_actions_from_input_dict(batch, explore=False)
        return self.policy.compute_actions(
            observations,
            state_batches=states,
            prev_action_batch=action,
            prev_reward_batch=reward,
            explore=False,
        )

    def _value(self, extra: dict[str, Any]) -> Any:
        if "vf_preds" in extra or not self.has_values:
            return extra.get("vf_preds")
        is_torch = hasattr(self.policy.model, "state_dict")
        return self.policy.model.value_function() if is_torch else None


class _HybridActor(_WorkerActor):
    def __init__(self, worker: Any, policy_id: str) -> None:
        super().__init__(worker, policy_id)
        self.module = self.policy.model
        self.memory = _batched(self.module.get_initial_state() or {})

    def step(self, observation: Any, reward: float) -> tuple[np.ndarray, Any]:
        import torch
        from ray.rllib.utils.torch_utils import convert_to_torch_tensor

        batch = {"obs": self.prepared(observation)}
        if self.memory:
            batch = {"obs": _batched(batch["obs"]), "state_in": self.memory}
        with torch.no_grad():
            output = self.module.forward_exploration(convert_to_torch_tensor(batch))
        if self.memory:
            self.memory = output["state_out"]
        inputs = output["action_dist_inputs"].reshape(1, -1)
        distribution = self.module.get_inference_action_dist_cls().from_logits(inputs)
        action = _first_row(distribution.to_deterministic().sample())
        self.seen.append(output["vf_preds"] if "vf_preds" in output else None)  # noqa: SIM401
        return to_numpy(inputs)[0], _for_the_env(self.policy, action)


def policy_tensors(policy: Any) -> Arrays:
    """Eager TensorFlow gives a list, whose places serve as names."""
    weights = policy.get_weights()
    named = weights.items() if hasattr(weights, "items") else enumerate(weights)
    return {str(name): to_numpy(array) for name, array in named}


def _tensorflow_optimizer(policy: Any) -> Optimizer | None:
    holder = getattr(policy, "_optimizer_variables", None)
    if holder is not None:
        variables = holder.get_weights()
    elif callable(getattr(getattr(policy, "_optimizer", None), "variables", None)):
        listed = policy._optimizer.variables() if policy.config["framework"] != "tf" else []
        variables = {f"{place}/{it.name}": it.numpy() for place, it in enumerate(listed)}
    else:
        return None
    steps = [int(value) for name, value in variables.items() if _TF_STEP.search(name)]
    moments = {name: np.array(value) for name, value in variables.items() if np.ndim(value)}
    return Optimizer(max(steps, default=None), moments) if moments else None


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

    def optimizer(self, policy_id: str) -> Optimizer | None:
        policy = self.runner.policy_map[policy_id]
        if not hasattr(policy.model, "state_dict"):
            return _tensorflow_optimizer(policy)
        return torch_optimizer(getattr(policy, "_optimizers", ()), policy.model)

    def spaces(self, policy_id: str, agent: Any = None) -> tuple[Any, Any]:
        policy = self.runner.policy_map[policy_id]
        seen = policy.observation_space
        return getattr(seen, "original_space", seen), policy.action_space

    def actor(self, policy_id: str, agent: Any = None) -> Actor:
        return _PolicyActor(self.runner, policy_id, has_values=not self.off_policy)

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

    def actor(self, policy_id: str, agent: Any = None) -> Actor:
        return _HybridActor(self.runner, policy_id)
