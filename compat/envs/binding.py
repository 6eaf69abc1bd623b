"""`compat.with_env`: an RLlib config that trains on a user's env, whatever its convention.

The config gets a class as its env, and nothing goes into Tune's registry. So it works on remote
runners, and a checkpoint restores in a new process with no registering first.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from compat.envs.adapters import adapter_for, needs_adapter, refuse_faults, warn_of_findings
from compat.envs.batch import Mode
from compat.envs.checks.examination import Examination, examine
from compat.envs.checks.returned_values import Budget
from compat.envs.checks.wrappers import apply_repairs
from compat.envs.context import driver_context
from compat.envs.dialect import EnvHints
from compat.envs.factories import call_factory, first_env, keyword_settings, own_copy, takes_config
from compat.envs.findings import EnvFault
from compat.envs.key_order import KeyOrder
from compat.envs.layers import close_quietly, name_of, parameters
from compat.envs.native import Native
from compat.envs.time_limits import MARK, TimeLimit, own_time_limit, source_of
from compat.envs.vector import BatchStepper, VectorAdapter
from compat.errors import InputError, RefusedError

if TYPE_CHECKING:
    from gymnasium import Space
    from ray.rllib.algorithms.algorithm_config import AlgorithmConfig

#: Of the recipe that `make_env` takes, which checkpoints store.
FORMAT = 1
SHARED_POLICY = "shared_policy"
_CONNECTORS = "_env_to_module_connector"


def make_env(recipe: Mapping[str, Any], env_config: Mapping[str, Any]) -> Any:
    """Make and adapt one env inside RLlib. Checkpoints store this name, so it never moves."""
    if recipe["format"] > FORMAT:
        raise InputError(
            f"This config's env was set up in format {recipe['format']}, and this rllib-compat "
            f"reads up to {FORMAT}. Upgrade rllib-compat."
        )
    if recipe["rows"] and not recipe["passes_num_envs"]:
        # RLlib adds this key for a vector env, and a factory need not expect it.
        env_config = _without(env_config, "num_envs")
    env = call_factory(recipe["factory"], env_config)
    env = own_copy(env) if recipe["shared"] else env
    examination = examine(env, EnvHints(**recipe["hints"]), Budget())
    key_order = KeyOrder(recipe.get("key_order", KeyOrder.SORTED))
    if recipe["rows"] and recipe["old_api"]:
        return _for_old_api(env, examination, key_order)
    refuse_faults(env, examination)
    assert examination.dialect is not None
    limit = TimeLimit(recipe["time_limit"], recipe.get("never_terminate", False))
    has_agents = examination.dialect.agents is not None
    return limit.applied_to(adapter_for(env, examination, key_order), has_agents=has_agents)


def _without(env_config: Any, key: str) -> Any:
    return {k: v for k, v in env_config.items() if k != key} if key in env_config else env_config


def _for_old_api(env: Any, examination: Examination, key_order: KeyOrder) -> Any:
    from compat.envs.old_api import OldApiVectorEnv

    refuse_faults(env, examination, staggered_ok=True)
    if isinstance(env, VectorAdapter):
        return OldApiVectorEnv(env.episodes)
    assert examination.dialect is not None and examination.plan is not None
    dialect = replace(examination.dialect, key_order=key_order)
    native = Native(apply_repairs(env, examination.inspection.repairs), dialect)
    return OldApiVectorEnv(BatchStepper(native, examination.plan))


def map_to_shared_policy(*_: Any, **__: Any) -> str:
    """Map every agent to one policy. Checkpoints store this name, so it never moves."""
    return SHARED_POLICY


def _as_class(name: str, make: Callable[[Any], Any], limit: TimeLimit) -> type:
    """Wrap a function as an env class, as RLlib needs. The class pickles without bytecode."""
    metaclass = type("EnvFactory", (type,), {"__call__": staticmethod(make), "__module__": "abc"})
    return metaclass(name, (), {"__module__": "abc", **({MARK: asdict(limit)} if limit else {})})


def _plain_maker(factory: Any) -> Callable[[Any], Any]:
    """Call the factory as RLlib does, with one argument, using the standard library alone."""
    # next() calls the factory each time, and ignores its second argument, which is a default.
    return factory if takes_config(factory) else partial(next, iter(factory, None))


@dataclass(frozen=True)
class BoundEnv:
    """An env factory that has been examined, and can be put into a config with `apply`."""

    observation_space: Any  # of one env or row; with several agents, of the first
    action_space: Any
    agent_spaces: Mapping[Any, tuple[Any, Any]] | None
    rows: int | None
    needs_package: bool  # whether the config, and so its checkpoints, need rllib-compat
    notes: list[str]
    _name: str
    _is_adapter: bool
    _recipe: Mapping[str, Any]
    _examination: Examination
    _limit: TimeLimit  # the one that was asked for, if any
    _own_limit: int | None  # that of a Gymnasium TimeLimit in the env
    _keeps_key_order: bool

    def apply(self, config: Any) -> Any:
        """A copy of the config that trains on this env."""
        config = config.copy(copy_frozen=False)
        old_api = not config.enable_env_runner_and_connector_v2
        self._require_exact(old_api)
        self._replace_env(config, old_api)
        if self.rows:
            _set_batch(config, self.rows, old_api)
        elif _vector_mode(config) == "vector_entry_point":
            config.env_runners(gym_env_vectorize_mode="sync", num_envs_per_env_runner=1)
        if self.agent_spaces and not old_api and not config.is_multi_agent:
            self._share_one_policy(config)
        return config

    def _replace_env(self, config: Any, old_api: bool) -> None:
        """Set the config's env and its evaluation's, and keep the time limit that each had."""
        old, overrides = config.env, config.evaluation_config
        limit = TimeLimit.of(old, config.env_config)
        config.environment(self._env_class(self._limit or limit, old_api))
        if not isinstance(overrides, dict):
            return
        evaluated = overrides.get("env", old)
        own = TimeLimit.of(evaluated, {**config.env_config, **(overrides.get("env_config") or {})})
        if source_of(evaluated) == source_of(old) and ("env" in overrides or own != limit):
            config.evaluation_config = overrides | {"env": self._env_class(own, old_api)}

    def _env_class(self, limit: TimeLimit, old_api: bool) -> type:
        _require_limitable(limit, self.rows, self._name)
        # Only the old API depends on the order of keys.
        key_order = KeyOrder.SPACE if old_api and not self._keeps_key_order else KeyOrder.ENV
        added = limit.beyond(self._own_limit)
        if self.needs_package or added or needs_adapter(self._examination, key_order):
            settings = {
                "old_api": old_api,
                "key_order": key_order.value,
                "time_limit": added.horizon,
                "never_terminate": added.never_terminate,
            }
            return _as_class(self._name, partial(make_env, {**self._recipe, **settings}), limit)
        return _as_class(self._name, _plain_maker(self._recipe["factory"]), limit)

    def _require_exact(self, old_api: bool) -> None:
        plan = self._examination.plan
        resets_itself = plan is not None and plan.observed and plan.mode is Mode.SAME_STEP
        for finding in self._examination.findings:
            if finding.code == "no-row-reset" and not (old_api and resets_itself):
                raise EnvFault(finding)
        waits = plan is not None and plan.mode is Mode.NEXT_STEP and plan.row_reset is None
        if old_api and waits and not self._is_adapter:
            raise RefusedError(
                f"RLlib's old API resets rows itself, and {self._name} has no way to reset "
                "one. Use the new API, or a factory that makes a single env."
            )

    def _share_one_policy(self, config: Any) -> None:
        """Give all agents one policy, as the old API did by default."""
        pair = self.observation_space, self.action_space
        if any(spaces != pair for spaces in (self.agent_spaces or {}).values()):
            raise InputError(
                f"The agents of {self._name} have different spaces, so they cannot share a policy. "
                "Call config.multi_agent(policies=..., policy_mapping_fn=...) first."
            )
        config.multi_agent(policies={SHARED_POLICY}, policy_mapping_fn=map_to_shared_policy)
        if config.policies_to_train in (["default_policy"], {"default_policy"}):
            config.policies_to_train = None
        # The rest of the config was made for one agent, too.
        for settings in (vars(config), config.evaluation_config):
            connectors = settings.get(_CONNECTORS) if isinstance(settings, dict) else None
            if connectors is not None and "multi_agent" in parameters(connectors):
                settings[_CONNECTORS] = partial(connectors, multi_agent=True)
        buffer = getattr(config, "replay_buffer_config", None) or {}
        if buffer.get("type") in ("EpisodeReplayBuffer", "PrioritizedEpisodeReplayBuffer"):
            config.replay_buffer_config = buffer | {"type": f"MultiAgent{buffer['type']}"}


def _require_limitable(limit: TimeLimit, rows: int | None, name: str) -> None:
    if limit and rows:
        raise RefusedError(
            f"The config has a time limit, which cannot be added to the batched env {name}. "
            "End the episodes in the env, and take the limit out of the config (--drop horizon)."
        )


def _vector_mode(config: Any) -> str:
    mode = config.gym_env_vectorize_mode
    return str(getattr(mode, "value", mode)).lower()


def _set_batch(config: Any, rows: int, old_api: bool) -> None:
    settings: dict[str, Any] = {"num_envs_per_env_runner": rows}
    if not old_api:
        settings["gym_env_vectorize_mode"] = "vector_entry_point"
    config.env_runners(**settings)
    if isinstance(config.evaluation_config, dict):
        overrides = _without(config.evaluation_config, "num_envs_per_worker")
        config.evaluation_config = overrides | settings


def bind_env(
    factory: Any,
    env_config: Mapping[str, Any] | None = None,
    *,
    max_episode_steps: int | None = None,
    hints: EnvHints | None = None,
    keeps_key_order: bool = False,
) -> BoundEnv:
    """Build the factory's env and run it briefly, to learn how RLlib must be set up for it.

    Args:
        factory: A function or class that makes the env, from nothing or from the env config.
        env_config: What the factory is given.
        max_episode_steps: A time limit to add. Without it, `apply` keeps that of its config.
        hints: Reset options and spaces, for an env that does not tell its own.
        keeps_key_order: Leave the keys of Dict observations in the env's order, even a wrong one.
            A trained agent has learnt that order.

    Raises:
        CompatError: If the env cannot be run, or not exactly.
    """
    env_config, hints = env_config or {}, hints or EnvHints()
    env, shared = first_env(factory, driver_context(env_config))
    env = own_copy(env) if shared else env
    try:
        examination = examine(env, hints, Budget())
    finally:
        if not shared:
            close_quietly(env)
    refuse_faults(env, examination, staggered_ok=True)
    warn_of_findings(examination)
    dialect = examination.dialect
    assert dialect is not None
    rows = dialect.rows if dialect.vector else None
    limit, own_limit = TimeLimit(max_episode_steps), own_time_limit(env)
    _require_limitable(limit, rows, name_of(env))
    spaces = dialect.observation_space, dialect.action_space
    agents = {agent: (spaces[0][agent], spaces[1][agent]) for agent in dialect.agents or ()}
    recipe = {
        "format": FORMAT,
        "factory": factory,
        "shared": shared,
        "hints": dict(vars(hints)),
        "rows": rows,
        "passes_num_envs": "num_envs" in env_config,
    }
    takes_keywords = not (shared or takes_config(factory)) and keyword_settings(factory, env_config)
    is_adapted = needs_adapter(examination, KeyOrder.ENV)
    changed = is_adapted or examination.inspection.repairs or not hints.is_empty
    needs_package = bool(changed or shared or rows or limit.beyond(own_limit) or takes_keywords)
    notes = [str(finding) for finding in examination.findings if not finding.adaptable]
    if changed:
        notes.insert(0, f"{name_of(env)} is adapted from its convention: {examination.convention}.")
    first = next(iter(agents.values()), spaces)
    return BoundEnv(
        *first,
        agents or None,
        rows,
        needs_package,
        notes,
        name_of(env),
        isinstance(env, VectorAdapter),
        recipe,
        examination,
        limit,
        own_limit,
        keeps_key_order,
    )


def with_env(
    config: AlgorithmConfig,
    factory: Callable[..., Any],
    *,
    options: Mapping[str, Any] | None = None,
    observation_space: Space | None = None,
    action_space: Space | None = None,
) -> AlgorithmConfig:
    """Return a copy of a config that trains on the factory's env, adapted if it needs to be.

    Choose the API and the policies before this call. A time limit that the config had for its
    earlier env, such as a converted `horizon`, is kept.

    Args:
        config: The AlgorithmConfig, which is not changed.
        factory: A function or class that makes the env, from nothing or from the env config.
        options: Passed to every `reset`.
        observation_space: The observation space of one env or row, for an env that declares none.
        action_space: The action space of one env or row, for an env that declares none.

    Returns:
        The new AlgorithmConfig. Nothing goes into Tune's registry, so it works on remote runners.

    Raises:
        InputError: `config` or `factory` is something else, or agents with different spaces would
            have to share a policy.
        RefusedError: The env cannot be run, or its episodes would be wrong.
    """
    if not hasattr(config, "env_runners"):
        raise InputError(
            f"Expected an AlgorithmConfig, but got {name_of(config)}. "
            "For an old config dict, call compat.convert_config first."
        )
    hints = EnvHints(dict(options or {}), observation_space, action_space)
    return bind_env(factory, config.env_config, hints=hints).apply(config)
