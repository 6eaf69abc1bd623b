"""The `Policy` that runs a graph on onnxruntime."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np
from gymnasium import Space, spaces

from compat.errors import InputError, RefusedError
from compat.model.policy_model import ActionPart, PolicyModel, Traced
from compat.policy.base import Outputs, Policy
from compat.policy.exported_file import ExportedFile
from compat.policy.graph import build_graph
from compat.policy.graph.actions import output_steps_graph
from compat.policy.graph.memory import PREVIOUS_ACTIONS
from compat.policy.onnx_format import (
    model_file,
    output_names,
    pruned,
    tensor_name,
    with_float64_inputs,
)
from compat.policy.sampling import sampled_choices
from compat.policy.sessions import InferenceSession, start_session
from compat.policy.stored_forms import part_from_json, space_from_json
from compat.spaces import leaf_at, leaves, nested

Tensors = dict[str, np.ndarray]
#: What a run is for. Each has its own session, which computes nothing else.
Purpose = Literal["greedy", "sampling", "outputs"]


class OnnxPolicy(Policy):
    """A policy that runs an ONNX graph, built from a policy model or read from an exported file."""

    def __init__(
        self,
        graph: bytes,
        parts: Sequence[ActionPart],
        policy_id: str,
        observation_space: Space[Any],
        action_space: Space[Any],
        assumed: Iterable[str] = (),
    ) -> None:
        super().__init__(policy_id, observation_space, action_space, assumed)
        self._graph, self._parts = graph, parts
        self._leaves = [
            (tensor_name("obs", place), place, space)
            for place, space in leaves(observation_space).items()
        ]
        outputs = output_names(graph)
        next_states = [name for name in outputs if name.startswith("next_state/")]
        states = [name.removeprefix("next_") for name in next_states]
        self._action_names = [tensor_name("actions", part.place) for part in parts]
        self._fetched: dict[Purpose, list[str]] = {
            "greedy": [*self._action_names, *next_states],
            "sampling": ["dist_inputs", *next_states],
            "outputs": [name for name in ("dist_inputs", "values") if name in outputs],
        }
        self._sessions: dict[object, InferenceSession] = {}
        shapes = {it.name: it.shape[1:] for it in self._session("greedy", False).get_inputs()}
        self._reads_reward = "reward" in shapes
        #: In the order of `next_states`.
        self._state_shapes = {name: shapes[name] for name in states}
        #: Empty until the first step after a reset, which settles the number of rows.
        self._state: Tensors = {}

    @classmethod
    def of(cls, model: PolicyModel, policy_id: str, assumed: Iterable[str] = ()) -> OnnxPolicy:
        """Build the policy for a policy model."""
        both_spaces = model.observation_space, model.action_space
        return cls(build_graph(model), model.actions, policy_id, *both_spaces, assumed)

    @classmethod
    def from_file(cls, file: ExportedFile, name: str) -> OnnxPolicy:
        """Load the policy in an exported file. `name` is for messages."""
        stored = file.metadata
        try:
            observations = space_from_json(stored["observation_space"])
            actions = space_from_json(stored["action_space"])
            parts = [part_from_json(entry, actions) for entry in stored["action_parts"]]
            assumed = map(str, stored["assumed"])
            return cls(file.graph, parts, stored["policy_id"], observations, actions, assumed)
        except Exception as error:  # onnxruntime's errors share no narrower class
            cause = f"{type(error).__name__}: {str(error)[:300]}"
            raise InputError(
                f"Cannot load the policy in {name}, which is damaged. {cause}"
            ) from error

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the sessions, which cannot be pickled. A copy starts its own."""
        return vars(self) | {"_sessions": {}}

    def _act(self, observation: Any, reward: float) -> Any:
        return self._first_action(self._greedy(self._one_row(observation, reward), 1))

    def _sample(self, observation: Any, reward: float) -> Any:
        return self._first_action(self._sampled(self._one_row(observation, reward), 1))

    def _act_batch(self, observations: Any, rewards: np.ndarray, explore: bool) -> Any:
        feeds = {name: leaf_at(observations, place) for name, place, _ in self._leaves}
        if self._reads_reward:
            feeds["reward"] = rewards
        actions = (self._sampled if explore else self._greedy)(feeds, len(rewards))
        places = [part.place for part in self._parts]
        return nested(self.action_space, dict(zip(places, actions, strict=True)))

    def _outputs(self, observation: Any, reward: float) -> Outputs:
        results = self._run("outputs", self._one_row(observation, reward), 1)
        return Outputs(*(result[0] for result in results))

    def _reset(self) -> None:
        self._state = {}

    def _reset_rows(self, rows: np.ndarray) -> None:
        if not self._state:
            return
        count = self._row_count()
        if rows.dtype.kind == "b":
            if len(rows) != count:
                raise InputError(f"Expected a mask for {count} rows, but it has {len(rows)}.")
        elif ((rows < -count) | (rows >= count)).any():
            raise InputError(f"Expected rows from 0 to {count - 1}, but found {rows.tolist()}.")
        self._state = {name: state.copy() for name, state in self._state.items()}
        for state in self._state.values():
            state[rows] = 0

    def _one_row(self, observation: Any, reward: float) -> Tensors:
        feeds = {name: leaf_at(observation, place)[None] for name, place, _ in self._leaves}
        if self._reads_reward:
            feeds["reward"] = np.array([reward], np.float32)
        return feeds

    def _first_action(self, actions: list[np.ndarray]) -> Any:
        rows = {}
        for part, batch in zip(self._parts, actions, strict=True):
            # A Box holds arrays even if its shape is (), and a Discrete holds scalars.
            rows[part.place] = batch[0, ...] if type(part.space) is spaces.Box else batch[0]
        return rows[()] if () in rows else nested(self.action_space, rows)

    def _greedy(self, feeds: Tensors, count: int) -> list[np.ndarray]:
        results = self._run("greedy", feeds, count)
        if not self._state_shapes:
            return results
        actions = len(self._parts)
        self._state = dict(zip(self._state_shapes, results[actions:], strict=True))
        return results[:actions]

    def _sampled(self, feeds: Tensors, count: int) -> list[np.ndarray]:
        if isinstance(self._parts[0].distribution, Traced):
            raise RefusedError(
                f"The policy {self.policy_id!r} chooses its actions by code of its author's own, "
                "and a trace holds only the greedy ones. Leave out explore=True."
            )
        dist_inputs, *states = self._run("sampling", feeds, count)
        choices = sampled_choices(self._parts, dist_inputs, self._random)
        self._state = dict(zip(self._state_shapes, states, strict=True))
        if (previous := self._state.get(f"state/{PREVIOUS_ACTIONS}")) is not None:
            previous[:, -1] = np.concatenate(choices, axis=1)  # in place of the greedy ones
        if "steps" not in self._sessions:
            self._sessions["steps"] = start_session(model_file(output_steps_graph(self._parts)))
        feeds = {f"choice/{index}": choice for index, choice in enumerate(choices)}
        return self._sessions["steps"].run(self._action_names, feeds)

    def _run(self, purpose: Purpose, feeds: Tensors, count: int) -> list[np.ndarray]:
        # An env may give more precision than its space has, and the filter saw all of it.
        is_precise = False
        for name, _, space in self._leaves:
            is_precise |= feeds[name].dtype != space.dtype
        if is_precise:
            feeds |= {name: feeds[name].astype(np.float64) for name, _, _ in self._leaves}
        if self._state_shapes:
            feeds |= self._state_for(count)
        return self._session(purpose, is_precise).run(self._fetched[purpose], feeds)

    def _row_count(self) -> int:
        return len(next(iter(self._state.values())))

    def _state_for(self, count: int) -> Tensors:
        if not self._state:
            shapes = self._state_shapes.items()
            return {name: np.zeros((count, *shape), np.float32) for name, shape in shapes}
        if count != self._row_count():
            raise InputError(
                f"This recurrent policy is in mid-episode with a batch of {self._row_count()}, but "
                f"got a batch of {count}. Keep one row for each env, or call reset() first."
            )
        return self._state

    def _session(self, purpose: Purpose, is_precise: bool) -> InferenceSession:
        session = self._sessions.get((purpose, is_precise))
        if session is None:
            graph = pruned(self._graph, self._fetched[purpose])
            if is_precise:
                shapes = {name: space.shape or () for name, _, space in self._leaves}
                graph = with_float64_inputs(graph, shapes)
            session = self._sessions[purpose, is_precise] = start_session(model_file(graph))
        return session
