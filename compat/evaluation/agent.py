"""An agent to evaluate: its policies, which of them acts for whom, and its env."""

from __future__ import annotations

import copy
import logging
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import gymnasium as gym

from compat.agents import load_policy
from compat.errors import CompatError, InputError
from compat.evaluation.environment import EnvSource
from compat.evaluation.request import EvaluationRequest
from compat.evaluation.writing_stack import WritingStack
from compat.model import sources
from compat.model.environment import Environment
from compat.model.run import Run
from compat.policy import OnnxPolicy, Policy, is_exported
from compat.scratch import scratch_folder
from compat.spaces import misfit, rescaling, shown

#: The agent of a single-agent env.
ALONE = None


@contextmanager
def _quietly() -> Iterator[None]:
    """Silence the assumptions that `load_policy` logs, since the result lists them."""
    logger = logging.getLogger("compat")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.disabled = was_disabled


class Agent:
    """A checkpoint, a fixture or an exported file."""

    def __init__(self, job: sources.Job, request: EvaluationRequest, notes: list[str]) -> None:
        """What has to be assumed on the way is added to `notes`."""
        self._notes, self._only, self._hints = notes, request.policy_id, request.hints
        self.writing_stack: WritingStack | None = None
        self._run_env: Environment | None = None
        if not is_exported(job.path):
            if request.trust:
                self.writing_stack = WritingStack(job, request)
                self._hints = self.writing_stack.hints_here(notes)
            self._hints.import_modules()
            with sources.opened(job) as opened:
                self._run_env = Environment(Run(opened, self._hints))
        #: What `load_policy` is given.
        self._address = job.address or job.path
        self._options = vars(self._hints) if self._run_env else {}
        #: By policy id, the copies that were made so far, and those that no agent has now.
        self._copies: dict[str | None, list[Policy]] = {}
        self._idle: dict[str | None, list[Policy]] = {}
        self._is_traced, self._held = False, ExitStack()

    def close(self) -> None:
        self._held.close()

    def env_source(self, beside: EnvSource | None) -> EnvSource:
        """Return how to make the env. An exported file takes `beside`, a checkpoint's, if given."""
        if self._run_env is not None:
            return EnvSource.of_run(self._run_env)
        return beside or EnvSource.of_options(self._hints)

    def begin_episode(self) -> None:
        self._idle = {name: list(copies) for name, copies in self._copies.items()}

    def policy_for(
        self, agent: Any, observations: gym.Space[Any], actions: gym.Space[Any]
    ) -> Policy:
        """Return a freshly reset policy that no other agent uses in this episode."""
        name = self._policy_id(agent)
        policy = self._idle[name].pop() if self._idle.get(name) else self._new_copy(name)
        self._require_fit(policy, observations, actions)
        policy.reset()
        return policy

    def _policy_id(self, agent: Any) -> str | None:
        if self._only or self._run_env is None:
            return self._only
        snapshot = self._run_env.run.snapshot
        known = [*snapshot.policies, *snapshot.missing_policies]
        if len(known) <= 1 or (agent is ALONE and "default_policy" in known):
            return None
        mapped = None if agent is ALONE else self._run_env.policy_of(agent)
        if mapped is None:
            who = "the env's one agent" if agent is ALONE else f"the agent {agent!r}"
            raise InputError(
                f"It is not known which of the policies {', '.join(known)} acts for {who}. Pass "
                "--policy ID to have one act for all, or --set policy_mapping_fn=MODULE:NAME with "
                "a function that needs only the agent's id."
            )
        return mapped

    def _new_copy(self, name: str | None) -> Policy:
        copies = self._copies.setdefault(name, [])
        if copies and isinstance(copies[0], OnnxPolicy):
            copies.append(copy.deepcopy(copies[0]))
        else:
            copies.append(self._load(name))
        return copies[-1]

    def _load(self, name: str | None) -> Policy:
        try:
            with _quietly():
                policy = load_policy(self._address, name, **self._options)
        except CompatError:
            if self.writing_stack is None or self._is_traced:
                raise
            self._is_traced = True
            self._address = self.writing_stack.traced(self._held.enter_context(scratch_folder()))
            self._options = {"drop": self._hints.drop}  # The recording has settled all else.
            return self._load(name)
        self._notes.extend(f"Assumed: {line}" for line in policy.assumed)
        return policy

    def _require_fit(
        self, policy: Policy, observations: gym.Space[Any], actions: gym.Space[Any]
    ) -> None:
        sides = (
            ("observation", policy.observation_space, observations),
            ("action", policy.action_space, actions),
        )
        for side, trained, found in sides:
            if found is not None and (why := misfit(trained, found)):
                raise InputError(
                    f"The policy {policy.policy_id!r} does not fit the env: its {side} space "
                    f"differs in {why}.\n  the policy's: {shown(trained)}\n"
                    f"  the env's:    {shown(found)}\n"
                    "Name the env that it was trained on with --env."
                )
        if actions is not None and rescaling(policy.action_space, actions):
            self._notes.append(
                f"The policy gives actions in {shown(policy.action_space)}, but the env takes "
                f"{shown(actions)}."
            )
