"""The new API: an EnvRunner with connector pipelines around an RLModule."""

from __future__ import annotations

import inspect
from contextlib import contextmanager, suppress
from typing import Any, Iterator, Mapping, Sequence

from rllib_compat_guest.live import frameworks, runner_sampler
from rllib_compat_guest.live.base import (
    Arrays,
    Decision,
    Statistics,
    filter_statistics,
    first_attribute,
    policy_of,
    runner_group,
    to_numpy,
)
from rllib_compat_guest.live.learners import LearnerView, module_tensors
from rllib_compat_guest.live.runner_sampler import filter_connectors, is_multi_agent
from rllib_compat_guest.releases import since
from rllib_compat_guest.scripted import Script, Spaces

_STEPS = "num_env_steps_sampled_lifetime"


def _module(runner: Any, policy_id: str) -> Any:
    return runner.module[policy_id] if is_multi_agent(runner) else runner.module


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
    with torch.no_grad(), frameworks.evaluating(module):
        return [float(value) for value in to_numpy(compute(batch)).ravel()]


class ModuleView(LearnerView):
    def policy_ids(self) -> list[str]:
        keys = self.runner.module.keys() if is_multi_agent(self.runner) else ["default_policy"]
        return sorted(keys)

    def trainable(self, policy_id: str) -> bool:
        chosen = self.algorithm.config.policies_to_train
        return chosen is None or (
            chosen(policy_id, None) if callable(chosen) else policy_id in chosen
        )

    def agent_for(self, policy_id: str, agent: Any) -> Any:
        """The given agent if the env has it, else the env's first that this policy acts for."""
        agents = getattr(self.runner._env_to_module.input_action_space, "spaces", ())
        if not is_multi_agent(self.runner):
            return None
        for name in (agent, policy_id):
            if name in agents:
                return name
        with suppress(Exception):  # the user's function may need a running episode
            return next(each for each in agents if self.policy_of(each) == policy_id)
        return policy_id if agent is None else agent

    def spaces(self, policy_id: str, agent: Any = None) -> tuple[Any, Any]:
        pipeline, agent = self.runner._env_to_module, self.agent_for(policy_id, agent)
        both = (pipeline.input_observation_space, pipeline.input_action_space)
        observations, actions = (
            space[agent] if agent is not None and agent in getattr(space, "spaces", ()) else space
            for space in both
        )
        return observations, actions

    def agent_spaces(self) -> dict[Any, Spaces]:
        pipeline = self.runner._env_to_module
        actions = pipeline.input_action_space.spaces
        return {
            agent: (pipeline.input_observation_space[agent], actions[agent]) for agent in actions
        }

    def sample(
        self, script: Script, spaces: Mapping[Any, Spaces], policy_id: str | None = None
    ) -> list[Decision]:
        return runner_sampler.sample(self.runner, script, spaces, policy_id)

    def values(self, episode: Sequence[Decision]) -> list[float] | None:
        inputs = [it.inputs for it in episode]  # the runner's module has no critic
        try:
            return self.on_module(episode[0].policy_id, lambda _, module: _values(module, inputs))
        except LookupError:  # A centralised critic reads columns that only training has.
            if self.is_custom(episode[0].policy_id):
                return None
            raise

    @contextmanager
    def holding(self, policy_id: str, weights: Arrays) -> Iterator[None]:
        with frameworks.holding(None, _module(self.runner, policy_id), weights):
            yield

    def schedule_step(self, policy_id: str) -> int:
        if not since("2.20"):
            return int(self.runner.global_num_env_steps_sampled)
        count = first_attribute(self.runner, _STEPS)
        return int(self.runner.metrics.peek(_STEPS, default=0) if count is None else count)

    def env_steps(self) -> int:
        if not since("2.20"):
            return int(self.algorithm._counters["num_env_steps_sampled"])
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
        """Return a runner's weights. Ray never sends it those that only training uses."""
        module = _module(runner, policy_id)
        unsent = tuple(f"{it}." for it in getattr(module, "get_non_inference_attributes", list)())
        return {n: it for n, it in module_tensors(module).items() if not n.startswith(unsent)}

    @staticmethod
    def runner_filter(runner: Any, policy_id: str) -> list[Statistics]:
        return filter_statistics(
            [
                each
                for connector in filter_connectors(runner)
                for agent, each in (connector._filters or {}).items()
                if agent is None or policy_of(runner, agent) == policy_id
            ]
        )
