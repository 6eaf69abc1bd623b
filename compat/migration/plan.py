"""Deciding what to build from a snapshot: the API, each network, and the steps before it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from compat.configs import Conversion, Observations
from compat.configs.spaces import to_gymnasium
from compat.errors import InputError, RefusedError
from compat.migration import (
    action_scaling,
    assumptions,
    config_fit,
    connector_steps,
    env_fit,
    observations,
    overrides,
    spaces,
)
from compat.migration.converting import ALGORITHMS, Converter
from compat.model.environment import Environment
from compat.migration.errors import ForeignConfigError, NotExactError, UnsavedWeightsError
from compat.model.hints import Hints
from compat.migration.networks import new_to_new, old_to_new, old_to_old
from compat.migration.networks.architecture import mismatches
from compat.migration.networks.source import Source
from compat.model.tensors import Network, listing
from compat.migration.observations import Inputs
from compat.migration.overrides import Override
from compat.model.sources import Opened, require_finite
from compat.model.space_comparison import agreed_spaces
from compat.reading import Filter, Policy, Snapshot

DEFAULT_POLICY = "default_policy"
#: Removed algorithms whose network is that of their successor.
_SAME_NETWORK = ("A2C", "A3C", "PG", "DDPPO", "APEX", "SimpleQ")


@dataclass(frozen=True, eq=False)
class PolicyPlan:
    """One policy: what it was, and what it becomes."""

    source: Source
    inputs: Inputs
    network: Network


@dataclass(frozen=True, eq=False)
class Plan:
    """All that is decided before anything is built."""

    snapshot: Snapshot
    conversion: Conversion
    api_reason: str
    policies: dict[str, PolicyPlan]
    agents: dict[Any, str]  #: each known agent's policy; empty for a single-agent run
    filters: dict[Any, Filter]  #: the new API's, by agent or under the key None
    assumed: tuple[str, ...]
    notes: tuple[str, ...]
    needs_package: bool  #: whether the env runs through our adapter
    config_source: str | None  #: the file or files that the config came from
    overrides: tuple[Override, ...]  #: the options' changes that make the agent act differently

    @property
    def overridden(self) -> tuple[str, ...]:
        """The names of the overridden settings."""
        return tuple(dict.fromkeys(override.name for override in self.overrides))

    @property
    def algorithm(self) -> str:
        """The one that it migrates to."""
        return self.conversion.algorithm

    @property
    def api(self) -> str:
        """ "new" or "old"."""
        return self.conversion.api

    @property
    def multi_agent(self) -> bool:
        """Whether there is any policy but the default one."""
        return list(self.policies) != [DEFAULT_POLICY]

    @property
    def env_spaces(self) -> dict[Any, spaces.Pair]:
        """By agent, or under the key None."""
        owners = self.agents or {None: DEFAULT_POLICY}
        sources = {agent: self.policies[name].source for agent, name in owners.items()}
        return {agent: (it.observation_space, it.action_space) for agent, it in sources.items()}


def make_plan(opened: Opened, hints: Hints, *, only: str | None = None) -> Plan:
    """Plan a whole algorithm, or with `only` one policy that is to act and not to train."""
    hints.import_modules()
    snapshot = opened.snapshot
    require_finite(snapshot, [snapshot.policies[only]] if only else snapshot.policies.values())
    try:
        return _Planner(opened, hints, only).plan()
    except ForeignConfigError:
        if hints.config is None:
            raise
        opened = replace(opened, snapshot=config_fit.without_files_beside(snapshot))
        plan = _Planner(opened, hints, only).plan()
        if any(any(mismatches(policy.source)) for policy in plan.policies.values()):
            raise  # The given config is not a whole one.
    note = f"{snapshot.config_source} does not fit the checkpoint. The given config replaces it."
    return replace(plan, assumed=(*plan.assumed, note))


class _Planner:
    def __init__(self, opened: Opened, hints: Hints, only: str | None) -> None:
        self.opened, self.snapshot, self.probes = opened, opened.snapshot, opened.probes
        policies = self.snapshot.policies
        part = self.snapshot.kind != "algorithm" and len(policies) == 1
        alone = policies[only or next(iter(policies))] if only or part else None
        converter = Converter(self.snapshot, hints, alone, bool(only))
        self.hints, self.converter = hints, converter
        self.given_spaces = agreed_spaces(self.snapshot, hints.spaces, only)
        self.recorded_spaces = spaces.GivenSpaces.read(opened.spaces, strict=False)
        self._require_algorithm()
        self.survey = converter.survey
        self.env = Environment(converter.whole)
        self.multi_agent = not alone and list(policies) != [DEFAULT_POLICY]
        self.changes = {it.id: overrides.find_overrides(converter, it) for it in converter.policies}

    def plan(self) -> Plan:
        if config_fit.lies_beside(self.snapshot):
            config_fit.require_same_run(self.converter.whole.saved)
        self._require_same_network()
        self.converter.require_unblocked(self.survey, network_only=True)
        sources = [self._source(policy) for policy in self.converter.policies]
        doubts = [line for source in sources for line in self._require_no_contradiction(source)]
        api, reason, planned = self._choose(sources)
        policies = {
            it.source.policy.id if self.multi_agent else DEFAULT_POLICY: it for it in planned
        }
        agents = self._agents(policies, api) if self.multi_agent else {}
        filters = self._filters(policies, agents) if api == "new" else {}
        self._require_saved_filters(planned, filters)
        known = self._observations(planned, filters) if api == "new" else None
        conversion = self.converter.final(api, known)
        self._require_all_policies(conversion)
        overridden = tuple(it for source in sources for it in self._acting_overrides(source))
        assumed = (
            *assumptions.of_run(self.opened, self.converter, planned),
            *map(str, overridden),
            *overrides.without_effect(self.converter),
            *doubts,
            *conversion.assumed,
        )
        if self.multi_agent and not self._mapped():
            assumed += ("policy_mapping_fn gives saved policies. No agent was at hand to try it.",)
        return Plan(
            self.snapshot,
            conversion,
            reason,
            policies,
            agents,
            filters,
            assumed,
            notes=(*self._notes(conversion), *conversion.differences),
            needs_package=self._binds_env and self.env.seen.needs_package,
            config_source=self.converter.config_source,
            overrides=overridden,
        )

    def _require_no_contradiction(self, source: Source) -> Iterator[str]:
        """Set the config, the options and the env against one policy. Yield what stays open."""
        converter = self.converter
        if config_fit.lies_beside(self.snapshot):
            yield from config_fit.require_own_config(converter.whole.saved, source)
        if source.api == "old":
            config_fit.require_fitting_options(converter, source, self.changes[source.policy.id])
        if self.env.is_named_by_user or not converter.acting:
            yield from env_fit.require_fitting_env(source, self.env)

    def _acting_overrides(self, source: Source) -> list[Override]:
        custom = bool(self.converter.classes(source.policy))
        changes = self.changes[source.policy.id]
        return [it for it in changes if overrides.affects_acting(it, source, custom=custom)]

    @property
    def _binds_env(self) -> bool:
        return self.env.factory is not None and not self.converter.acting

    def _require_algorithm(self) -> None:
        """Ask for all that is missing at once."""
        if self.snapshot.algorithm or self.hints.algorithm or self.converter.given:
            return
        asks = ["--algorithm NAME"]
        has_spaces = all(policy.observation_space for policy in self.snapshot.policies.values())
        if not (has_spaces or self.given_spaces or self.opened.spaces or self.hints.env):
            asks.append("either --env ID or --spaces FILE")
        raise InputError(
            f"{self.snapshot.path} holds no config{'' if has_spaces else ' and no spaces'}. Give "
            f"{', and '.join(asks)}. If you have the run's params.json, give it with --config."
        )

    def _require_same_network(self) -> None:
        source, target = self.survey.source_algorithm, self.survey.algorithm
        if target not in ALGORITHMS or source not in (target, *_SAME_NETWORK):
            raise RefusedError(
                f"The networks of {source} have no exact counterpart that can be migrated to. "
                f"Migration covers {', '.join(ALGORITHMS)}, and with a successor named by "
                f"--algorithm, {', '.join(_SAME_NETWORK)}."
            )
        saved = {
            key
            for it in self.converter.policies
            for key in (*it.extra, *it.extra.get("metrics", ()))
        }
        if target in ("DQN", "SAC") and saved & {"kl_coeff", "cur_kl_coeff"}:
            raise RefusedError(f"It holds a KL coefficient, so PPO or APPO wrote it, not {target}.")

    def _source(self, policy: Policy) -> Source:
        if not policy.weights:
            raise RefusedError(f"The policy {policy.id!r} has no weights: it is not a network.")
        snapshot, policy = self.snapshot, overrides.applied(policy, self.changes[policy.id])
        api = "hybrid" if snapshot.hybrid else snapshot.api or self.survey.source_api
        settings = self.survey.for_policy(policy.id)
        release, pair = self.converter.release, self._spaces(policy)
        return Source(policy, self.survey.algorithm, api, release, settings, *pair)

    def _spaces(self, policy: Policy) -> spaces.Pair:
        if given := self.given_spaces.get(policy.id):
            return given
        if recorded := self.recorded_spaces.pair(policy.id):
            return recorded
        saved = policy.observation_space, policy.action_space
        if None not in saved:
            return to_gymnasium(saved[0]), to_gymnasium(saved[1])
        if agents := self.env.agents_of(policy.id):
            observation_space, action_space = self.env.seen.spaces[agents[0]]
            return observation_space, to_gymnasium(saved[1]) if saved[1] else action_space
        if self.snapshot.kind == "module" and policy.network_observation_space and saved[1]:
            return to_gymnasium(policy.network_observation_space), to_gymnasium(saved[1])
        why = self.env.seen.why_not or "it is not known which of the env's agents used it"
        raise InputError(
            f"The checkpoint holds no spaces for {policy.id!r}, and {why}. Give --env ID, "
            f"--env MODULE:FACTORY, or --spaces FILE with, say, {spaces.EXAMPLE}"
        )

    def _choose(self, sources: list[Source]) -> tuple[str, str, list[PolicyPlan]]:
        """The new API wherever it is exact, else the old."""
        wanted, modules = self.hints.api, sources[0].api != "old"
        if wanted == "old" and modules:
            raise RefusedError("The checkpoint holds RLModules, which only the new API runs.")
        why = "it was asked for"
        if wanted != "old":
            try:
                return "new", "", [self._for_new_api(source) for source in sources]
            except NotExactError as error:
                why = str(error).rstrip(".")
            if wanted == "new" or modules:
                advice = "" if modules else " Leave out --api, and it goes to the old one."
                raise RefusedError(f"It cannot go to the new API exactly: {why}.{advice}")
        if self.survey.algorithm == "DQN":
            needs = "" if wanted else f", and the new one is not exact: {why}"
            raise RefusedError(f"Today's Ray cannot build DQN on the old API{needs}.")
        planned = [
            PolicyPlan(it, observations.for_old_api(it), old_to_old.describe(it)) for it in sources
        ]
        return "old", f"{why}.", planned

    def _for_new_api(self, source: Source) -> PolicyPlan:
        if action_scaling.clips_what_it_cannot_unsquash(source):
            raise NotExactError("with normalize_actions on, only the old API also clips actions")
        if source.api == "old":
            network = old_to_new.describe(source)
            self._require_new_api_can_train(source)
        elif classes := self.converter.classes(source.policy):
            config = self.converter.model_config(source.policy)
            network = new_to_new.describe_custom(source, classes, config)
        else:
            network = new_to_new.describe(source)
            config_fit.require_fitting_module(
                self.converter, source, network, self.changes[source.policy.id]
            )
        if source.api == "new":
            connector_steps.require_action_steps(self.converter, source.policy)
            steps = connector_steps.observation_steps(self.converter, source.policy)
            replaced = connector_steps.has_observation_factory(self.converter)
            inputs = observations.from_connectors(source, steps, replaced)
        else:
            order = self.hints.dict_order
            example = None if order else self._example(source)
            inputs = observations.from_preprocessors(source, example, order)
        return PolicyPlan(source, inputs, observations.reorder(network, inputs.columns))

    def _require_new_api_can_train(self, source: Source) -> None:
        if self.converter.acting:
            return
        if self.survey.api == "old" and self.hints.api is None:
            raise NotExactError(self.survey.api_reason)
        if self.multi_agent and source.policy.filter and source.algorithm != "DQN":
            raise NotExactError("the new API keeps a filter for each agent, not for each policy")
        counters = self.snapshot.counters
        crowded = counters.get("agent_steps", 0) > 1.1 * counters.get("env_steps", float("inf"))
        named = bool(self.hints.env or self.hints.imports or "env" in self.hints.replacements)
        if self.multi_agent or self.converter.alone:
            return
        crowded |= any(probe.agent is not None for probe in self.probes.values())
        if crowded or (named and self.env.seen.spaces and None not in self.env.seen.spaces):
            raise NotExactError("only the old API gives several agents the default policy")

    def _example(self, source: Source) -> Any:
        """An observation as the env gave it, where that decides the order of a Dict's keys."""
        if probe := self.probes.get(source.policy.id):
            return probe.observations[0]
        if not observations.order_is_open(source.observation_space):
            return None
        agents = self.env.agents_of(source.policy.id)
        return self.env.example(agents[0]) if agents else None

    def _agents(self, policies: dict[str, PolicyPlan], api: str) -> dict[Any, str]:
        """Real agents where a filter is kept for each. Otherwise any names will do."""
        if api == "old" or not any(policy.inputs.normalise for policy in policies.values()):
            probes = [it for it in self.probes.values() if it.policy in policies]
            known = {it.agent: it.policy for it in probes if it.agent is not None}
            return known | {name: name for name in policies if name not in known.values()}
        agents = self.snapshot.agent_filters or self.env.seen.spaces
        owners = {agent: self.env.policy_of(agent) for agent in agents}
        if not owners or not all(name in policies for name in owners.values()):
            raise RefusedError(
                "The new API keeps a filter for each agent, so it must know each agent's policy. "
                "Give --env MODULE:FACTORY, and --set policy_mapping_fn=MODULE:NAME for a function "
                "that goes by the agent's id alone."
            )
        return {agent: str(name) for agent, name in owners.items()}

    def _filters(
        self, policies: dict[str, PolicyPlan], agents: dict[Any, str]
    ) -> dict[Any, Filter]:
        by_agent = self.snapshot.agent_filters
        if by_agent and agents:
            return dict(by_agent)
        owners = agents or {None: DEFAULT_POLICY}
        found = {agent: policies[name].inputs.filter for agent, name in owners.items()}
        if by_agent and found[None] is None:
            name = policies[DEFAULT_POLICY].source.policy.id
            own = [it for agent, it in by_agent.items() if self.env.policy_of(agent) == name]
            if len(own) != 1:
                raise RefusedError(
                    f"Each agent has a filter of its own: {listing(map(str, by_agent))}. Give a "
                    f"policy_mapping_fn that maps exactly one of them to {name!r}."
                )
            return {None: own[0]}
        return {agent: statistics for agent, statistics in found.items() if statistics}

    def _require_saved_filters(self, planned: list[PolicyPlan], filters: dict[Any, Filter]) -> None:
        lacking = [
            it.source.policy.id for it in planned if it.inputs.normalise and not it.inputs.filter
        ]
        if lacking and not filters and "filter" not in self.hints.drop:
            raise UnsavedWeightsError(
                f"The run filtered its observations, but the checkpoint holds no "
                f"statistics for {listing(lacking)}, so it would act differently. To go on with an "
                "empty filter, pass --drop filter."
            )

    def _observations(self, planned: list[PolicyPlan], filters: dict[Any, Filter]) -> Observations:
        inputs = [policy.inputs for policy in planned]
        if len({it.normalise for it in inputs}) > 1:
            raise RefusedError("On the new API, either all policies have a filter or none has.")
        clips = [it.clip for it in filters.values() if it.clip]
        unsaved_clip = inputs[0].normalise and not filters and planned[0].source.api == "new"
        return Observations(
            shape=inputs[0].space.shape,
            flatten=any(it.flatten for it in inputs) or None if _needs_cast(planned) else False,
            filter=inputs[0].normalise,
            clip=clips[0] if clips else 10.0 if unsaved_clip else float("inf"),
        )

    def _require_all_policies(self, conversion: Conversion) -> None:
        if self.converter.alone:
            return
        config = conversion.config
        if absent := [name for name in config.policies if name not in self.snapshot.policies]:
            raise UnsavedWeightsError(
                f"The config has the policies {listing(absent)}, whose weights are not in the "
                "checkpoint. `compat.load_policy` still gives each of the others."
            )
        if self.multi_agent and conversion.settings.get("policy_mapping_fn") is None:
            raise RefusedError(
                "The checkpoint has several policies, and does not say which agent uses which. "
                "Give that function with --set policy_mapping_fn=MODULE:NAME."
            )
        for agent, name in self._mapped().items():
            if name not in self.snapshot.policies:
                raise RefusedError(
                    f"policy_mapping_fn gives {agent!r} the policy {name!r}, but the checkpoint "
                    f"has {listing(self.snapshot.policies)}."
                )

    def _mapped(self) -> dict[Any, str]:
        """What the mapping function answers, for the agents that are known."""
        if not self.multi_agent:
            return {}
        agents = [it.agent for it in self.probes.values()] or list(self.env.seen.spaces)
        names = {agent: self.env.policy_of(agent) for agent in agents if agent is not None}
        return {agent: name for agent, name in names.items() if name is not None}

    def _notes(self, conversion: Conversion) -> Iterator[str]:
        if self._binds_env:
            yield from self.env.seen.notes
        dropped = {part for key in conversion.keys if key.dropped for part in key.key.split(".")}
        for name in self.hints.drop:
            if name != "filter" and not dropped & set(name.split(".")):
                yield f"--drop {name} names no key of this config as it is spelled."
        for key in conversion.keys:
            if key.dropped:
                yield f"The config key {key.key} was dropped, as asked."
            elif key.fate.value == "unsupported" and not key.default:
                yield f"The config key {key.key} is not carried over. {key.note}"


def _needs_cast(planned: list[PolicyPlan]) -> bool:
    """Whether any observation is not yet what a network takes: 32-bit floats, in its shape."""
    return any(
        it.inputs.flatten or str(it.source.observation_space.dtype) != "float32" for it in planned
    )
