"""From a checkpoint and the user's options to each policy's model. Start at `resolve`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box

from compat.errors import CompatError, RefusedError
from compat.model import assumptions, connectors, equivalence, shapes
from compat.model.config_layers import policies_in
from compat.model.contradictions import architecture, config_fit, env_fit
from compat.model.decoding import actions, inputs, models, modules, traced
from compat.model.environment import Environment
from compat.model.errors import (
    ForeignConfigError,
    MisfitError,
    MissingOptionsError,
    Need,
    NeedsCodeError,
    NeedsError,
    UnsavedWeightsError,
)
from compat.model.facts import Facts
from compat.model.hints import Hints
from compat.model.missing_facts import missing_release, missing_spaces
from compat.model.network import Network
from compat.model.policy_model import ActionPart, Inputs, Leaf, Normalization, PolicyModel
from compat.model.run import Api, Run
from compat.model.settings import Override
from compat.model.sources import Opened, require_finite
from compat.model.spaces_file import SIDES, GivenSpaces, agreed_spaces
from compat.model.tensors import listing
from compat.model.trace import Trace
from compat.model.training_state import TrainingState
from compat.reading import Filter, SavedPolicy, Space
from compat.reading.connectors import FLATTEN
from compat.reading.spaces import unwrapped
from compat.releases.algorithms import Family
from compat.spaces import Pair, is_space, to_gymnasium

T = TypeVar("T")


@dataclass(eq=False)
class Resolved:
    """One policy's facts and decoded parts. A part that is custom code is None."""

    facts: Facts
    env: Environment
    leaves: tuple[Leaf, ...] = ()
    is_filtered: bool = False  #: even if the statistics were not saved
    drops_filter: bool = False  #: whether the user gave up statistics that were never saved
    normalization: Normalization | None = None
    network: Network | None = None
    trace: Trace | None = None  #: in place of `network`, for a policy that is only to act
    actions: tuple[ActionPart, ...] | None = None
    #: Why the parts do not make a whole model. Migration may do without one.
    obstacles: list[CompatError] = field(default_factory=list)

    @property
    def model(self) -> PolicyModel:
        """The whole policy model. Raises the first obstacle, if there is one."""
        if self.obstacles:
            raise self.obstacles[0]
        network = self.trace or self.network
        assert network and self.actions
        preprocessing = self.trace.preprocessing if self.trace else None
        whole = Inputs(self.leaves, self.normalization, preprocessing)
        sent = actions.as_sent(self.facts, self.facts.action_space)
        return PolicyModel(self.facts.observation_space, sent, whole, network, self.actions)

    @property
    def acting_parts(self) -> tuple[Any, ...]:
        """The decoded parts that the actions depend on."""
        return self.leaves, self.normalization, self.network, self.actions

    @cached_property
    def training_state(self) -> TrainingState:
        if self.facts.api is Api.OLD:
            return models.decode_training_state(self.facts, self.leaves)
        return modules.decode_training_state(self.facts, self.input_shape)

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The shape of the network's input."""
        facts = self.facts
        seen, space = facts.policy.network_observation_space, facts.observation_space
        prefers_saved = facts.api is not Api.OLD or self.obstacles
        if prefers_saved and seen and seen.kind == "Box" and seen.shape:
            return seen.shape
        if len(space.shape or ()) == 3 and FLATTEN not in connectors.observation_steps(facts):
            return tuple(space.shape or ())
        return (sum(leaf.width for leaf in self.leaves),)

    @property
    def policy_id(self) -> str:
        return self.facts.policy.id

    @property
    def algorithm(self) -> str | None:
        return self.facts.run.algorithm

    @property
    def ray(self) -> str:
        return str(self.facts.run.ray)

    @property
    def config_source(self) -> str | None:
        return self.facts.run.config_source

    @property
    def overrides(self) -> tuple[Override, ...]:
        """The saved settings that the user replaced, so that the policy acts differently."""
        found = list(assumptions.overrides(self.facts, is_opaque=self.network is None))
        if self.drops_filter:
            found.append(Override(self.policy_id, "filter", "MeanStdFilter", None))
        return tuple(found)

    @property
    def assumed(self) -> tuple[str, ...]:
        """What the checkpoint did not tell or the options overrode, as sentences."""
        lines = [
            *assumptions.of_run(self.facts.run),
            *assumptions.of_policy(self.facts),
            *map(str, self.overrides),
            *assumptions.without_effect(self.facts, is_opaque=self.network is None),
        ]
        return tuple(dict.fromkeys(lines))


def resolve(opened: Opened, hints: Hints, policy_id: str) -> Resolved:
    """Decode one policy for acting. Raises NeedsCodeError if part of it is custom code."""
    return resolve_one(Run(opened, hints), policy_id)


def resolve_one(run: Run, policy_id: str) -> Resolved:
    """Like `resolve`, for a `Run`. A refusal that no option can fix comes before any request."""
    if by_trace := _resolve_traced(run, policy_id):
        return by_trace
    try:
        (resolved,) = resolve_all(run, [policy_id])
    except NeedsError as error:
        for rehearsed in rehearse(run, [policy_id], error):
            if rehearsed.obstacles:
                raise rehearsed.obstacles[0] from None
        raise
    if resolved.obstacles:
        raise resolved.obstacles[0]
    return resolved


def _resolve_traced(run: Run, policy_id: str) -> Resolved | None:
    """Resolve a policy from its trace. None if it has none, or the options replace its network.

    Its own Ray ran it as it was saved, so nothing of the user's is imported or made here.
    """
    if (trace := run.opened.traces.get(policy_id)) is None:
        return None
    policy = run.snapshot.policies[policy_id]
    facts = Facts(run, policy, run.settings_of(policy), *trace.spaces)
    if traced.is_replaced(facts):
        return None
    resolved = Resolved(facts, Environment(run), trace=trace)
    example = next(it for it in run.opened.probes.values() if it.policy == policy_id)
    resolved.leaves = traced.decode_leaves(facts, trace, example.observations[0])
    resolved.actions = traced.decode_actions(facts, trace)
    resolved.is_filtered = connectors.is_filtered(facts)
    if resolved.is_filtered and (saved := _filter(resolved)):
        resolved.normalization = inputs.decode_normalization(facts, resolved.leaves, saved)
    if resolved.obstacles:
        raise resolved.obstacles[0]
    return resolved


def rehearse(run: Run, policy_ids: Sequence[str], error: NeedsError) -> list[Resolved]:
    """Resolve the policies with spaces guessed from their weights, to find obstacles early.

    The result must never be used to act. It is empty if the guess does not fit.
    """
    if error.likely_spaces and run.hints.spaces is None:
        run = replace(run, hints=replace(run.hints, spaces={"policies": error.likely_spaces}))
    try:
        return resolve_all(run, policy_ids)
    except UnsavedWeightsError:
        raise
    except CompatError:
        return []


def resolve_all(run: Run, policy_ids: Sequence[str]) -> list[Resolved]:
    """Resolve several policies. If facts are missing, one error lists them all."""
    require_usable(run, policy_ids)
    run.hints.import_modules()
    snapshot = run.snapshot
    try:
        return _resolve_all(run, policy_ids)
    except ForeignConfigError:
        if run.hints.config is None:
            raise
        again = _resolve_all(
            run.with_snapshot(config_fit.without_files_beside(snapshot)), policy_ids
        )
        if any(any(architecture.mismatches(it.facts)) for it in again):
            raise  # The given config is not a whole one.
    again[0].facts.doubts.append(
        f"{snapshot.config_source} does not fit the checkpoint. The given config replaces it."
    )
    return again


def _resolve_all(run: Run, policy_ids: Sequence[str]) -> list[Resolved]:
    policies, env = [run.snapshot.policies[name] for name in policy_ids], Environment(run)
    if config_fit.lies_beside(run.snapshot):
        config_fit.require_same_run(run.as_saved)
    only = policy_ids[0] if len(policy_ids) == 1 else None
    given = agreed_spaces(run.snapshot, run.hints.spaces, only)
    pairs = {it.id: given.get(it.id) or _spaces(run, it, env) for it in policies}
    spaceless = [it for it in policies if pairs[it.id] is None]
    if spaceless:
        why = env.seen.why_not or "it is not known which of the env's agents used it"
        raise missing_spaces(run, spaceless, why)
    known = [(it, pair) for it in policies if (pair := pairs[it.id])]
    run = _with_release_told(run, known, env)
    resolved = []
    for policy, pair in known:
        facts = Facts(run, policy, run.settings_of(policy), *pair)
        _require_no_contradiction(facts, env)
        try:
            resolved.append(_decode(facts, env))
        except MisfitError as error:
            if run.config is not None:
                raise
            need = Need("its config, since the defaults do not fit its weights", ("--config FILE",))
            raise MissingOptionsError(run.snapshot.path, [need], str(error)) from None
    return resolved


def _with_release_told(
    run: Run, policies: Sequence[tuple[SavedPolicy, Pair]], env: Environment
) -> Run:
    """Choose a release, where several can have written the checkpoint.

    Each is tried against the weights. Raises MissingFactsError unless all that fit act alike.
    """
    if len(run.possible_releases) == 1:
        return run
    decoded: dict[str, list[Resolved]] = {}
    for ray in run.possible_releases:
        supposed = replace(run, supposed_release=ray)
        try:
            facts = (Facts(supposed, it, supposed.settings_of(it), *pair) for it, pair in policies)
            decoded[ray] = [_decode(it, env) for it in facts]
        except MisfitError:
            continue
        except RefusedError:
            decoded[ray] = []
    parts = {ray: tuple(it.acting_parts for it in each) for ray, each in decoded.items()}
    if run.config is None and parts and not any(parts.values()):
        # Some refuse it, and the others may fit once there is a config.
        parts = {ray: parts.get(ray, ((),)) for ray in run.possible_releases}
    kinds = equivalence.series_alike(parts)
    if len(kinds) > 1:
        raise missing_release(run, kinds)
    if not kinds:
        return run
    chosen = kinds[0][-1]
    facts_by_release = {ray: [it.facts for it in each] for ray, each in decoded.items()}
    doubts = list(assumptions.of_others(facts_by_release, chosen))
    others = [ray for ray in parts if not equivalence.alike(parts[ray], parts[chosen], wholly=True)]
    if others:
        doubts.append(
            f"If Ray {others[-1]} wrote it, its value or its sampled actions were not these. To "
            "settle that, give --from-ray."
        )
    return replace(run, supposed_release=chosen, doubts=tuple(doubts))


def require_usable(run: Run, policy_ids: Sequence[str]) -> None:
    """Refuse policies that no option could rescue, such as those with NaN weights or none."""
    policies = [run.snapshot.policies[name] for name in policy_ids]
    require_finite(run.snapshot, policies)
    for policy in policies:
        _require_weights(run, policy)


def _require_weights(run: Run, policy: SavedPolicy) -> None:
    if not policy.weights:
        raise RefusedError(f"The policy {policy.id!r} has no weights: it is not a network.")
    family = run.family
    if policy.layout == "flat" and family is not Family.EVOLUTION:
        raise RefusedError(
            f"{run.snapshot.path} holds its weights as one flat vector of "
            f"{policy.weights['flat'].size} numbers, without names or shapes, as Ray did "
            "before 0.8. Their order depended on that TensorFlow graph, so splitting them into "
            "layers would be a guess. Restore it in the Ray that wrote it, and export the "
            "variables by name."
        )
    kept = {*policy.extra, *policy.extra.get("metrics", ())}
    if family is not Family.ACTOR_CRITIC and kept & {"kl_coeff", "cur_kl_coeff"}:
        raise RefusedError(
            f"It holds a KL coefficient, so PPO or APPO wrote it, not {run.algorithm}."
        )


def _saved_spaces(run: Run, policy: SavedPolicy) -> Iterator[gym.Space[Any] | None]:
    """Yield the observation and the action space, from the state, the spec or the config."""
    spec = policies_in(run.config).get(policy.id)
    for side in SIDES:
        found = (getattr(policy, side), getattr(spec, side, None), run.settings.get(side))
        space = next(filter(is_space, found), None)
        space = unwrapped(space) if isinstance(space, Space) else space
        yield None if space is None else to_gymnasium(space)


def _before_rescaling(run: Run, policy: SavedPolicy, space: gym.Space[Any]) -> gym.Space[Any]:
    """Undo the rescaled space that some releases saved for Atari RAM, with unknown bounds."""
    seen = policy.network_observation_space if run.api is Api.OLD else None
    is_rescaled = seen and not seen.original and space == Box(-1, 1, inputs.ATARI_RAM)
    return Box(-np.inf, np.inf, inputs.ATARI_RAM) if is_rescaled else space


def _spaces(run: Run, policy: SavedPolicy, env: Environment) -> Pair | None:
    """Return a policy's spaces from the fixture, the checkpoint or the env, in that order."""
    if recorded := GivenSpaces.read(run.opened.spaces, strict=False).pair(policy.id):
        return recorded
    if trace := run.opened.traces.get(policy.id):
        return trace.spaces
    observations, acts = _saved_spaces(run, policy)
    if observations is not None and acts is not None:
        return _before_rescaling(run, policy, observations), acts
    if agents := env.agents_of(policy.id):
        seen = env.seen.spaces[agents[0]]
        return seen[0], seen[1] if acts is None else acts
    if run.snapshot.kind == "module" and policy.network_observation_space and acts is not None:
        return to_gymnasium(policy.network_observation_space), acts
    return None


def _require_no_contradiction(facts: Facts, env: Environment) -> None:
    if config_fit.lies_beside(facts.run.snapshot):
        facts.doubts.extend(config_fit.require_own_config(facts))
    config_fit.require_fitting_options(facts)
    if env.is_named_by_user:
        facts.doubts.extend(env_fit.require_fitting_env(facts, env))


def _decode(facts: Facts, env: Environment) -> Resolved:
    """Decode each part of a policy. A part that needs custom code is noted as an obstacle."""
    resolved = Resolved(facts, env)

    def attempt(step: Callable[[], T]) -> T | None:
        try:
            return step()
        except NeedsCodeError as error:
            resolved.obstacles.append(error)
            return None

    attempt(lambda: connectors.require_known_steps(facts))
    attempt(lambda: inputs.require_no_resizing(facts))
    sees_plain_inputs = not resolved.obstacles
    resolved.leaves = inputs.decode_leaves(facts, _example(facts, env))
    resolved.is_filtered = connectors.is_filtered(facts)
    resolved.actions = attempt(lambda: actions.decode_actions(facts))
    if facts.api is Api.OLD:
        resolved.network = attempt(lambda: models.decode_model(facts, resolved.leaves))
    else:
        resolved.network = attempt(lambda: modules.decode_module(facts, resolved.input_shape))
    if resolved.network and resolved.actions and sees_plain_inputs:
        _require_fitting(resolved, resolved.network, resolved.actions)
    if resolved.is_filtered and sees_plain_inputs and (saved := _filter(resolved)):
        leaves = resolved.leaves
        resolved.normalization = attempt(lambda: inputs.decode_normalization(facts, leaves, saved))
    return resolved


def _require_fitting(resolved: Resolved, network: Network, parts: tuple[ActionPart, ...]) -> None:
    facts = resolved.facts
    try:
        shapes.require_fitting(network, sum(leaf.width for leaf in resolved.leaves), parts)
    except MisfitError as error:
        source = facts.run.config_source
        if source:
            raise MisfitError(f"{error} The config came from {source}.") from None
        raise
    strange = architecture.strange_tensors(facts, network)
    if not strange or facts.api is not Api.OLD:
        return
    if facts.run.config is None:
        cause = "None of Ray's networks has {}, so it is of its author's own."
        remedy = "Give the run's config with --config, and the model's module with --import."
    else:
        cause = "The network that the config describes has no place for {}."
        remedy = "If it is your own, name it with --set custom_model=MODULE:NAME."
    resolved.obstacles.append(NeedsCodeError(f"{cause.format(listing(strange))} {remedy}"))


def _example(facts: Facts, env: Environment) -> Any:
    """Return a real observation, if one is needed to tell the order of a Dict's keys."""
    if probe := facts.run.opened.probes.get(facts.policy.id):
        return probe.observations[0]
    is_open = inputs.preprocesses(facts) and inputs.order_is_open(facts.observation_space)
    agents = env.agents_of(facts.policy.id) if is_open and not facts.run.hints.dict_order else []
    return env.example(agents[0]) if agents else None


def _filter(resolved: Resolved) -> Filter | None:
    """Return the policy's filter statistics, or note why it has none.

    The new API keeps them by agent.
    """
    facts = resolved.facts
    policy, by_agent = facts.policy, facts.run.snapshot.agent_filters
    if policy.filter:
        return policy.filter
    own = [it for agent, it in by_agent.items() if resolved.env.policy_of(agent) == policy.id]
    if len(own) == 1:
        return own[0]
    if by_agent:
        what = (
            f"a function that maps exactly one agent to {policy.id!r}, since each has a filter of "
            f"its own ({listing(map(str, by_agent))})"
        )
        need = Need(what, ("--set policy_mapping_fn=MODULE:NAME",))
        resolved.obstacles.append(MissingOptionsError(facts.run.snapshot.path, [need]))
    elif "filter" in facts.run.hints.drop:
        resolved.drops_filter = True
    else:
        resolved.obstacles.append(
            UnsavedWeightsError(
                "The run filtered its observations, but the checkpoint holds no statistics for "
                f"{policy.id}, so it would act differently. To go on without them, pass "
                "--drop filter."
            )
        )
    return None
