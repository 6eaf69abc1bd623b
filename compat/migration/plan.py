"""Deciding what to build from the policy models: the API, each network, and the steps around it.

No Ray is imported here, unless the user's own code or env needs it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from compat.configs import Conversion, Observations
from compat.errors import RefusedError
from compat.migration import observations
from compat.migration.action_scaling import scaling_flags
from compat.migration.errors import STILL_ACTS, NotExactError
from compat.migration.needs import all_needs, with_successor
from compat.migration.networks.blueprint import Blueprint
from compat.migration.networks.models import CUSTOM_TENSORFLOW, model_blueprint
from compat.migration.networks.modules import by_submodule, module_blueprint
from compat.migration.observations import Connectors
from compat.migration.run_config import Converter
from compat.model import Resolved
from compat.model.config_layers import policies_in
from compat.model.connectors import INWARD
from compat.model.contradictions import env_fit
from compat.model.decoding.modules import own_classes
from compat.model.errors import NeedsError, UnsavedWeightsError
from compat.model.facts import Facts
from compat.model.hints import Hints
from compat.model.resolution import rehearse, require_usable, resolve_all
from compat.model.run import Api, Run
from compat.model.settings import Override
from compat.model.sources import Opened
from compat.model.tensors import listing
from compat.reading import Filter, Snapshot
from compat.spaces import Pair

DEFAULT_POLICY = "default_policy"
ALGORITHMS = ("PPO", "APPO", "IMPALA", "DQN", "SAC")
#: Removed algorithms whose network is that of their successor.
SAME_NETWORK = ("A2C", "A3C", "PG", "DDPPO", "APEX", "SimpleQ")


@dataclass(frozen=True, eq=False)
class PolicyPlan:
    """One policy: its decoded model, and how to build it in the installed Ray."""

    resolved: Resolved
    connectors: Connectors
    blueprint: Blueprint
    scaling: dict[str, bool]

    @property
    def facts(self) -> Facts:
        return self.resolved.facts


@dataclass(frozen=True, eq=False)
class MigrationPlan:
    """All that is decided before anything is built."""

    run: Run
    conversion: Conversion
    api: Api
    api_reason: str
    policies: dict[str, PolicyPlan]
    agents: dict[Any, str]  #: each known agent's policy; empty for a single-agent run
    filters: dict[Any, Filter]  #: the new API's, by agent or under the key None
    assumed: tuple[str, ...]
    notes: tuple[str, ...]
    needs_package: bool  #: whether the env runs through our adapter

    @property
    def snapshot(self) -> Snapshot:
        return self.run.snapshot

    @property
    def overrides(self) -> tuple[Override, ...]:
        """The options' changes that make the agent act differently."""
        return tuple(it for policy in self.policies.values() for it in policy.resolved.overrides)

    @property
    def overridden(self) -> tuple[str, ...]:
        """The names of the overridden settings."""
        return tuple(dict.fromkeys(override.name for override in self.overrides))

    @property
    def algorithm(self) -> str:
        """The algorithm of the result."""
        return self.conversion.algorithm

    @property
    def multi_agent(self) -> bool:
        """Whether there is any policy but the default one."""
        return list(self.policies) != [DEFAULT_POLICY]

    @property
    def env_spaces(self) -> dict[Any, Pair]:
        """The env's spaces by agent. A single-agent env has the one key None."""
        owners = self.agents or {None: DEFAULT_POLICY}
        facts = {agent: self.policies[name].facts for agent, name in owners.items()}
        return {agent: (it.observation_space, it.action_space) for agent, it in facts.items()}


def make_plan(opened: Opened, hints: Hints, *, only: str | None = None) -> MigrationPlan:
    """Plan a whole algorithm, or with `only` one policy that is to act and not to train."""
    return plan_run(Run(opened, hints), only)


def plan_run(run: Run, only: str | None = None) -> MigrationPlan:
    """Like `make_plan`, for a `Run`. A refusal that no option can fix comes before any request."""
    snapshot = run.snapshot
    names = [only] if only else list(snapshot.policies)
    if not names:
        raise RefusedError(f"{snapshot.path} holds no policy.")
    require_usable(run, names)
    if not only and run.algorithm is not None:
        _require_same_network(run)
    missing = None
    try:
        resolved = resolve_all(run, names)
    except NeedsError as error:
        resolved, missing = rehearse(run, names, error), error
    if resolved:  # Files beside it may have given way to the user's config, or its release be told.
        told = resolved[0].facts.run
        run = replace(run.with_snapshot(told.snapshot), supposed_release=told.supposed_release)
    is_part = snapshot.kind != "algorithm" and len(names) == 1
    alone = snapshot.policies[names[0]] if only or is_part else None
    converter = Converter(with_successor(run), alone, acting=bool(only))
    _require_portable(converter)
    if needs := all_needs(run, converter, resolved, missing):
        if resolved:
            _Planner(resolved, converter).rehearse()
        raise needs
    return _Planner(resolved, converter).plan()


def _require_same_network(run: Run) -> None:
    if run.algorithm not in (*ALGORITHMS, *SAME_NETWORK):
        raise RefusedError(
            f"The networks of {run.algorithm} have no exact counterpart that can be migrated to. "
            f"Migration covers {', '.join(ALGORITHMS)}, and with a successor named by "
            f"--algorithm, {', '.join(SAME_NETWORK)}. {STILL_ACTS}"
        )


def _require_portable(converter: Converter) -> None:
    """Refuse a custom TensorFlow network without a twin, and policies without weights."""
    run = converter.run
    for policy in converter.policies:
        is_custom = run.settings_of(policy).get("model.custom_model") or own_classes(policy)
        if is_custom and policy.framework in ("tf", "tf2") and policy.id not in converter.twins:
            raise RefusedError(CUSTOM_TENSORFLOW)
    listed = [] if converter.alone else policies_in(converter.old) or [DEFAULT_POLICY]
    if absent := [name for name in listed if name not in run.snapshot.policies]:
        raise UnsavedWeightsError(
            f"The config has the policies {listing(absent)}, whose weights are not in the "
            "checkpoint. `compat.load_policy` still gives each of the others."
        )


class _Planner:
    """Chooses the API, and plans each policy, its agents and its filters for that API."""

    def __init__(self, resolved: list[Resolved], converter: Converter) -> None:
        self.resolved, self.run, self.env = resolved, resolved[0].facts.run, resolved[0].env
        self.snapshot, self.hints = self.run.snapshot, self.run.hints
        self.probes = self.run.opened.probes
        self.converter, self.survey = converter, converter.survey
        self.multi_agent = not converter.alone and list(self.snapshot.policies) != [DEFAULT_POLICY]

    def rehearse(self) -> None:
        """Raise now any refusal that would follow once the user has given all that is asked for."""
        for resolved in self.resolved:
            for obstacle in resolved.obstacles:
                if isinstance(obstacle, UnsavedWeightsError):
                    raise obstacle
        if not any(resolved.obstacles for resolved in self.resolved):
            self._choose()

    def plan(self) -> MigrationPlan:
        for resolved in self.resolved:
            if not (self.converter.acting or self.env.is_named_by_user):
                env_fit.require_fitting_env(resolved.facts, self.env)
        api, reason, planned = self._choose()
        policies = {
            it.facts.policy.id if self.multi_agent else DEFAULT_POLICY: it for it in planned
        }
        agents = self._agents(policies, api) if self.multi_agent else {}
        filters = self._filters(policies, agents) if api is Api.NEW else {}
        self._require_saved_filters(planned, filters)
        known = self._observations(planned, filters) if api is Api.NEW else None
        conversion = self.converter.final(api.value, known)
        self._require_saved_policies()
        return MigrationPlan(
            self.run,
            conversion,
            api,
            reason,
            policies,
            agents,
            filters,
            tuple(dict.fromkeys(self._assumed(conversion))),
            notes=(*self._notes(conversion), *conversion.differences),
            needs_package=self._binds_env and self.env.seen.needs_package,
        )

    def _assumed(self, conversion: Conversion) -> Iterator[str]:
        for resolved in self.resolved:
            yield from resolved.assumed
        if self.run.config is None and not self.converter.acting:
            yield f"There is no config, so it trains with the defaults of Ray {self.run.ray}."
        yield from conversion.assumed
        if self.multi_agent and not self._mapped():
            yield "policy_mapping_fn gives saved policies. No agent was at hand to try it."

    @property
    def _binds_env(self) -> bool:
        return self.env.factory is not None and not self.converter.acting

    def _choose(self) -> tuple[Api, str, list[PolicyPlan]]:
        """Return the API, the reason for it, and each policy's plan. It is the new API if exact."""
        wanted, has_modules = self.hints.api, self.run.api is not Api.OLD
        if wanted == Api.OLD and has_modules:
            raise RefusedError("The checkpoint holds RLModules, which only the new API runs.")
        why = "it was asked for"
        if wanted != Api.OLD:
            try:
                return Api.NEW, "", [self._for_new_api(it) for it in self.resolved]
            except NotExactError as error:
                why = str(error)
            if wanted == Api.NEW or has_modules:
                way = STILL_ACTS if has_modules else "Leave out --api, and it goes to the old one."
                raise RefusedError(f"It cannot go to the new API exactly: {why}. {way}")
        if self.survey.algorithm == "DQN":
            needs = "" if wanted else f", and the new one is not exact: {why}"
            raise RefusedError(f"Today's Ray cannot build DQN on the old API{needs}. {STILL_ACTS}")
        try:
            return Api.OLD, f"{why}.", [self._for_old_api(it) for it in self.resolved]
        except NotExactError as error:
            raise RefusedError(
                f"Neither API of today's Ray can hold it exactly: {error}. {STILL_ACTS}"
            ) from None

    def _for_old_api(self, resolved: Resolved) -> PolicyPlan:
        connectors, scaling = observations.for_old_api(resolved), scaling_flags([resolved], Api.OLD)
        blueprint = self._twin(resolved, Api.OLD) or model_blueprint(resolved)
        return PolicyPlan(resolved, connectors, blueprint, scaling)

    def _twin(self, resolved: Resolved, api: Api) -> Blueprint | None:
        """Return the blueprint of the class that the user named for this policy, or None."""
        facts = resolved.facts
        if (twin := self.converter.twins.get(facts.policy.id)) is None:
            return None
        if twin.api is not api:
            raise NotExactError(f"{twin.kind.__name__} runs only on the {twin.api} API")
        dropped = dict.fromkeys(facts.policy.weights, "the twin has no place for it")
        has_probe = bool(self.probes) and not any(it.overrides for it in self.resolved)
        start = Blueprint({}, {}, dropped, is_twin=True, has_probe=has_probe)
        if api is Api.OLD:
            return replace(start, config={"model": {"custom_model": twin.kind}})
        catalog = self.converter.classes(facts.policy).get("catalog_class")
        config = self.converter.model_config(facts)
        return replace(start, config=config, module_class=twin.kind, catalog_class=catalog)

    def _for_new_api(self, resolved: Resolved) -> PolicyPlan:
        facts = resolved.facts
        if twin := self._twin(resolved, Api.NEW):
            blueprint = twin
        elif classes := self.converter.classes(facts.policy):
            parts = {tensor.sources[0]: [tensor] for tensor in facts.tensors.values()}
            blueprint = Blueprint(self.converter.model_config(facts), parts, **classes)
        elif resolved.network:
            blueprint = module_blueprint(resolved, resolved.network, self.survey.algorithm)
        elif facts.api is Api.OLD:
            raise NotExactError("a custom ModelV2 runs only on the old API")
        else:
            blueprint = Blueprint(self.converter.model_config(facts), by_submodule(facts.tensors))
        if facts.api is Api.OLD:
            self._require_new_api_can_train(facts)
        has_factory = self.survey.settings.get(INWARD) is not None
        is_own = bool(blueprint.module_class or blueprint.catalog_class)
        connectors = observations.for_new_api(resolved, has_factory=has_factory, is_own=is_own)
        blueprint = observations.reorder(blueprint, connectors.columns)
        return PolicyPlan(resolved, connectors, blueprint, scaling_flags(self.resolved, Api.NEW))

    def _require_new_api_can_train(self, facts: Facts) -> None:
        if self.survey.api == Api.OLD and self.hints.api is None:
            raise NotExactError(self.survey.api_reason.rstrip("."))
        if self.multi_agent and facts.policy.filter and self.survey.algorithm != "DQN":
            raise NotExactError("the new API keeps a filter for each agent, not for each policy")
        if self.multi_agent or self.converter.alone:
            return
        counters = self.snapshot.counters
        crowded = counters.get("agent_steps", 0) > 1.1 * counters.get("env_steps", float("inf"))
        crowded |= any(probe.agent is not None for probe in self.probes.values())
        named = bool(self.hints.env or self.hints.imports or "env" in self.hints.replacements)
        if crowded or (named and self.env.seen.spaces and None not in self.env.seen.spaces):
            raise NotExactError("only the old API gives several agents the default policy")

    def _agents(self, policies: dict[str, PolicyPlan], api: Api) -> dict[Any, str]:
        """Map agents to policies.

        The agents' real ids are needed only if each has its own filter.
        """
        if api is Api.OLD or not any(policy.connectors.normalise for policy in policies.values()):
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
        found = {agent: policies[name].connectors.filter for agent, name in owners.items()}
        if by_agent and found[None] is None:
            name = policies[DEFAULT_POLICY].facts.policy.id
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
            it.facts.policy.id
            for it in planned
            if it.connectors.normalise and not it.connectors.filter
        ]
        if lacking and not filters and "filter" not in self.hints.drop:
            raise UnsavedWeightsError(
                f"The run filtered its observations, but the checkpoint holds no "
                f"statistics for {listing(lacking)}, so it would act differently. To go on with an "
                "empty filter, pass --drop filter."
            )

    def _observations(self, planned: list[PolicyPlan], filters: dict[Any, Filter]) -> Observations:
        inputs = [policy.connectors for policy in planned]
        if len({it.normalise for it in inputs}) > 1:
            raise RefusedError("On the new API, either all policies have a filter or none has.")
        is_raw = any(it.is_raw for it in inputs)
        if is_raw and any(it.flatten for it in inputs):
            raise RefusedError(
                "On the new API, either all policies get flattened observations or none does. "
                "Name a TorchModelV2 as the twin, which goes to the old API."
            )
        needs_cast = _needs_cast(planned) and not is_raw
        clips = [it.clip for it in filters.values() if it.clip]
        if clips:
            clip = clips[0]
        elif inputs[0].normalise and not filters and planned[0].facts.api is Api.NEW:
            clip = 10.0  # The filter was not saved, and this is its default.
        else:
            clip = float("inf")
        flatten = (any(it.flatten for it in inputs) or None) if needs_cast else False
        return Observations(
            shape=None if is_raw else inputs[0].space.shape,
            flatten=flatten,
            filter=inputs[0].normalise,
            clip=clip,
        )

    def _require_saved_policies(self) -> None:
        for agent, name in self._mapped().items():
            if name not in self.snapshot.policies:
                raise RefusedError(
                    f"policy_mapping_fn gives {agent!r} the policy {name!r}, but the checkpoint "
                    f"has {listing(self.snapshot.policies)}."
                )

    def _mapped(self) -> dict[Any, str]:
        """Return the policy that the mapping function gives each known agent."""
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
            if key.dropped and self.converter.twins and key.key.endswith("custom_model"):
                continue
            if key.dropped:
                yield f"The config key {key.key} was dropped, as asked."
            elif key.fate.value == "unsupported" and not key.default:
                yield f"The config key {key.key} is not carried over. {key.note}"


def _needs_cast(planned: list[PolicyPlan]) -> bool:
    """Whether any observation must be flattened or cast to float32 for its network."""
    return any(
        it.connectors.flatten or str(it.facts.observation_space.dtype) != "float32"
        for it in planned
    )
