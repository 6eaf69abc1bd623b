"""The new API: an EnvRunner with connector pipelines around an RLModule."""

from __future__ import annotations

import copy
import inspect
from contextlib import contextmanager
from typing import Any, Iterator, Sequence

import numpy as np

from rllib_compat_guest.live.base import (
    Actor,
    Arrays,
    Statistics,
    filter_statistics,
    first_attribute,
    policy_of,
    runner_group,
    to_numpy,
)
from rllib_compat_guest.live.learners import LearnerView, module_tensors

_STEPS = "num_env_steps_sampled_lifetime"


def first_row(column: Any) -> Any:
    """One env's part of a pipeline's output, where Dict and Tuple actions are batched by leaf."""
    import tree

    return column[0] if isinstance(column, list) else tree.map_structure(lambda it: it[0], column)


def _is_multi_agent(runner: Any) -> bool:
    return hasattr(runner.module, "keys")


def _module(runner: Any, policy_id: str) -> Any:
    return runner.module[policy_id] if _is_multi_agent(runner) else runner.module


def _filter_connectors(runner: Any) -> list[Any]:
    return [each for each in runner._env_to_module.connectors if hasattr(each, "_update_stats")]


@contextmanager
def _frozen_filters(runner: Any) -> Iterator[None]:
    updating = [each for each in _filter_connectors(runner) if each._update_stats]
    for each in updating:
        each._update_stats = False
    try:
        yield
    finally:
        for each in updating:
            each._update_stats = True


def _values(module: Any, inputs: list[dict[str, Any]]) -> list[float] | None:
    """Run the critic over one episode. A recurrent one takes it as a single sequence."""
    import torch
    import tree

    compute = getattr(module, "compute_values", None) or getattr(module, "_compute_values", None)
    if compute is None:
        return None
    recurrent = "state_in" in inputs[0]
    columns = [
        {k: v for k, v in each.items() if k not in ("state_in", "seq_lens")} for each in inputs
    ]
    batch = tree.map_structure(lambda *steps: torch.cat(steps, dim=int(recurrent)), *columns)
    if recurrent:
        start = module.get_initial_state()
        batch["state_in"] = tree.map_structure(lambda it: torch.as_tensor(it)[None], start)
    with torch.no_grad():
        return [float(value) for value in to_numpy(compute(batch)).ravel()]


class _ModuleActor(Actor):
    """Keeps an episode, and runs the runner's own pipelines on it."""

    def __init__(self, view: ModuleView, policy_id: str, agent: Any) -> None:
        self.view, self.runner, self.policy_id, self.agent = view, view.runner, policy_id, agent
        self.multi_agent = _is_multi_agent(self.runner)
        self.episode = self._new_episode()
        self.shared: dict[str, Any] = {}
        self.inputs: list[dict[str, Any]] = []
        self.last: dict[str, Any] = {}

    def _new_episode(self) -> Any:
        from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
        from ray.rllib.env.single_agent_episode import SingleAgentEpisode

        observations, actions = self.view.spaces(self.policy_id, self.agent)
        if not self.multi_agent:
            return SingleAgentEpisode(observation_space=observations, action_space=actions)
        return MultiAgentEpisode(
            observation_space={self.agent: observations},
            action_space={self.agent: actions},
            agent_to_module_mapping_fn=lambda *_, **__: self.policy_id,
        )

    def _keyed(self, value: Any) -> Any:
        return {self.agent: value} if self.multi_agent else value

    def _add(self, observation: Any, reward: float) -> None:
        seen = self._keyed(copy.deepcopy(observation))
        if not self.last:
            self.episode.add_env_reset(**{"observation" + "s" * self.multi_agent: seen})
            return
        extra = {name: value for name, value in self.last.items() if not name.startswith("actions")}
        action, extra = self._keyed(self.last["actions"]), self._keyed(extra)
        self.episode.add_env_step(seen, action, self._keyed(reward), extra_model_outputs=extra)

    def _run(self, pipeline: Any, batch: Any) -> Any:
        name = "batch" if "batch" in inspect.signature(pipeline.__call__).parameters else "data"
        return pipeline(
            rl_module=self.runner.module,
            episodes=[self.episode],
            explore=False,
            shared_data=self.shared,
            **{name: batch},
        )

    def step(self, observation: Any, reward: float) -> tuple[np.ndarray, Any]:
        import torch

        self._add(observation, reward)
        with _frozen_filters(self.runner), torch.no_grad():
            batch = self._run(self.runner._env_to_module, {})
            self.inputs.append(dict(batch[self.policy_id] if self.multi_agent else batch))
            output = self.runner.module.forward_inference(batch)
            inputs = self._dist_inputs(output[self.policy_id] if self.multi_agent else output)
            to_env = self._run(self.runner._module_to_env, output)
        self.last = {
            name: rows[0][self.agent] if self.multi_agent else first_row(rows)
            for name, rows in to_env.items()
        }
        return inputs, self.last.get("actions_for_env", self.last["actions"])

    def _dist_inputs(self, output: Any) -> np.ndarray:
        module = _module(self.runner, self.policy_id)
        if "action_dist_inputs" in output:
            return to_numpy(output["action_dist_inputs"]).ravel()
        q_values = first_attribute(module, "compute_q_values", "_qf")
        if q_values is None:  # a custom module that gives actions alone
            return np.zeros(0, np.float32)
        return to_numpy(q_values(dict(self.inputs[-1]))["qf_preds"]).ravel()

    def values(self) -> Sequence[float] | None:
        inputs = self.inputs  # the runner's module has no critic, so ask the learner's
        return self.view.on_module(self.policy_id, lambda _, module: _values(module, inputs))


class ModuleView(LearnerView):
    def policy_ids(self) -> list[str]:
        keys = self.runner.module.keys() if _is_multi_agent(self.runner) else ["default_policy"]
        return sorted(keys)

    def trainable(self, policy_id: str) -> bool:
        chosen = self.algorithm.config.policies_to_train
        return chosen is None or (
            chosen(policy_id, None) if callable(chosen) else policy_id in chosen
        )

    def _agent(self, policy_id: str, agent: Any) -> Any:
        """The given agent if the env has it, else the env's first that this policy acts for."""
        agents = getattr(self.runner._env_to_module.input_action_space, "spaces", ())
        if not _is_multi_agent(self.runner):
            return None
        if agent in agents:
            return agent
        mapped = (each for each in agents if self.policy_of(each) == policy_id)
        return next(mapped, policy_id if agent is None else agent)

    def spaces(self, policy_id: str, agent: Any = None) -> tuple[Any, Any]:
        pipeline, agent = self.runner._env_to_module, self._agent(policy_id, agent)
        both = (pipeline.input_observation_space, pipeline.input_action_space)
        observations, actions = (
            space[agent] if agent is not None and agent in getattr(space, "spaces", ()) else space
            for space in both
        )
        return observations, actions

    def actor(self, policy_id: str, agent: Any = None) -> Actor:
        return _ModuleActor(self, policy_id, self._agent(policy_id, agent))

    def env_steps(self) -> int:
        metrics = self.algorithm.metrics
        counts = [metrics.peek(key, default=0) for key in (("env_runners", _STEPS), _STEPS)]
        return int(max(counts))

    def sync_runners(self) -> None:
        """Give the runners the learner's weights, which they trail while a thread learns."""
        sync = runner_group(self.algorithm).sync_weights
        known = "inference_only" in inspect.signature(sync).parameters
        options = {"inference_only": True} if known else {}
        sync(from_worker_or_learner_group=self.algorithm.learner_group, **options)

    @staticmethod
    def runner_tensors(runner: Any, policy_id: str) -> Arrays:
        """Without those that only training uses, which Ray never sends to a runner."""
        module = _module(runner, policy_id)
        unsent = tuple(f"{it}." for it in getattr(module, "get_non_inference_attributes", list)())
        return {n: it for n, it in module_tensors(module).items() if not n.startswith(unsent)}

    @staticmethod
    def runner_filter(runner: Any, policy_id: str) -> list[Statistics]:
        return filter_statistics(
            [
                each
                for connector in _filter_connectors(runner)
                for agent, each in (connector._filters or {}).items()
                if agent is None or policy_of(runner, agent) == policy_id
            ]
        )
