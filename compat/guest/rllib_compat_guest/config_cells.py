"""Grading an old config dict: it must load, build, have its effect, and train.

Ray accepts many old keys and ignores them, so `values` looks for each setting on the algorithm that
was built. To check another setting, add a row to `_SETTINGS`.

Only this repository's suite uses it. It stays in the guest, since `compat.matrix.causes` tells a
failed check of ours from an error of Ray's by a traceback that ends there.
"""

from __future__ import annotations

import copy
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Callable, Dict, Iterator, Sequence

from rllib_compat_guest import live, questions, replay
from rllib_compat_guest.live.base import first_attribute, policy_of
from rllib_compat_guest.releases import algorithm_class
from rllib_compat_guest.runtime import stop_algorithm
from rllib_compat_guest.tagged import revive

Config = Dict[str, Any]
Enter = Callable[[str], None]

#: A setting's names, newest first. The dict may use any, and an AlgorithmConfig has the first that
#: its release knows.
_SETTINGS = (
    ("gamma",),
    ("lambda_", "lambda"),
    ("num_epochs", "num_sgd_iter"),
    ("minibatch_size", "sgd_minibatch_size"),
    ("total_train_batch_size", "train_batch_size"),
    ("train_batch_size_per_learner",),
    ("num_env_runners", "num_rollout_workers", "num_workers"),
    ("num_envs_per_env_runner", "num_envs_per_worker"),
    ("evaluation_num_env_runners", "evaluation_num_workers"),
    ("num_steps_sampled_before_learning_starts", "learning_starts"),
    ("min_sample_timesteps_per_iteration", "timesteps_per_iteration"),
    ("target_network_update_freq",),
    ("dueling",),
    ("explore",),
    ("env_config",),
    ("lr",),
)
#: How a release spells "not set" for a key that it has deprecated.
_UNSET = (None, -1)
_MODELS = ("model", "_model_config", "_model_config_dict", "policy_model", "policy_model_config")
_WIDTHS = ("fcnet_hiddens", "head_fcnet_hiddens", "lstm_cell_size", "attention_dim", "conv_filters")
_MAX_ITERATIONS = 10


def to_first_policy(agent_id: Any, episode: Any, worker: Any, **kwargs: Any) -> str:
    """A mapping function with the signature of Ray 1.5 to 2.39, for the classic cases."""
    return "first"


def _wanted(old: Config) -> Iterator[tuple[str, Sequence[str], Any]]:
    """Each setting of the dict: its key there, all its names, and its value."""
    for names in _SETTINGS:
        for key in names:
            is_unused = key == "lr" and "optimization" in old  # old SAC has three rates in there
            if old.get(key) not in _UNSET and not is_unused:
                yield key, names, old[key]


def _arrived(config: Any, names: Sequence[str]) -> Any:
    found = first_attribute(config, *names)
    return config.actor_lr if found is None and names == ("lr",) else found


def _setting_problems(old: Config, config: Any, prefix: str = "") -> Iterator[str]:
    for key, names, value in _wanted(old):
        found = _arrived(config, names)
        if found != value:
            yield f"{prefix}{key} is {value!r}, but the algorithm has {found!r}"
    capacity = (old.get("replay_buffer_config") or {}).get("capacity", old.get("buffer_size"))
    if capacity not in _UNSET and config.replay_buffer_config["capacity"] != capacity:
        yield f"the buffer should hold {capacity}, not {config.replay_buffer_config['capacity']}"


def _evaluation_problems(old: Config, algorithm: Any) -> Iterator[str]:
    """Overrides must reach evaluation, and must not reach training."""
    overrides = old.get("evaluation_config") or {}
    if not overrides or not old.get("evaluation_interval"):
        return
    yield from _setting_problems(overrides, algorithm.evaluation_config, "evaluation_config.")
    default = type(algorithm).get_default_config()
    for key, names, _ in _wanted(overrides):
        if key not in old and _arrived(algorithm.config, names) != _arrived(default, names):
            yield f"evaluation_config.{key} leaked into training"


def _policy_problems(old: Config, view: live.View) -> Iterator[str]:
    keys = {**old, **(old.get("multiagent") or {})}
    policies = sorted(keys.get("policies") or ["default_policy"])
    if view.policy_ids() != policies:
        yield f"policies are {policies}, but the algorithm has {view.policy_ids()}"
    if policies == ["default_policy"]:
        return
    trained = list(filter(view.trainable, view.policy_ids()))
    if trained != sorted(keys.get("policies_to_train") or policies):
        yield f"policies_to_train is {keys['policies_to_train']}, but {trained} would train"
    for agent in old["env"]({}).possible_agents:
        wanted = policy_of(SimpleNamespace(policy_mapping_fn=keys["policy_mapping_fn"]), agent)
        if view.policy_of(agent) != wanted:
            yield f"{agent} should map to {wanted}, not to {view.policy_of(agent)}"


def _network_problems(old: Config, view: live.View, widths: Sequence[int]) -> Iterator[str]:
    """`widths` are those of the network that the dict's own release built, where that is known."""
    import tree

    models = [old[name] for name in _MODELS if isinstance(old.get(name), dict)]
    named = tree.flatten([old.get("hiddens"), *(m.get(key) for m in models for key in _WIDTHS)])
    for policy in view.policy_ids():
        built = {size for tensor in view.tensors(policy).values() for size in tensor.shape}
        if lacking := (set(named) & set(widths)) - built:
            yield f"{policy} has no layer of width {', '.join(map(str, sorted(lacking)))}"
        if old.get("observation_filter") == "MeanStdFilter" and not _has_filter(view, policy):
            yield f"observation_filter is MeanStdFilter, but {policy} has no filter"


def _has_filter(view: live.View, policy: str) -> bool:
    replay.run(view, {policy: questions.from_space(view, policy)})  # it is made on first use
    return bool(view.filter(policy))


def _train(view: live.View) -> None:
    start = view.fingerprint()
    for _ in range(_MAX_ITERATIONS):
        view.algorithm.train()
        view.settle()
        if view.fingerprint() != start:
            return
    raise AssertionError(f"No weight moved in {_MAX_ITERATIONS} iterations.")


def grade_built(old: Config, config: Any, widths: Sequence[int], enter: Enter) -> None:
    """The stages after `load`, for the AlgorithmConfig that was made of the dict `old`."""
    enter("build")
    algorithm = config.algo_class(config=config)
    try:
        enter("values")
        view = live.view(algorithm)
        problems = [
            *_setting_problems(old, algorithm.config),
            *_evaluation_problems(old, algorithm),
            *_policy_problems(old, view),
            *_network_problems(old, view, widths),
        ]
        if problems:
            raise AssertionError("; ".join(problems))
        enter("train")
        _train(view)
    finally:
        stop_algorithm(algorithm)


def stock(config: Config, algorithm: str, widths: list[int], scratch: Path, enter: Enter) -> None:
    """The stock route: Ray's own `from_dict`."""
    old = revive(config)
    config_class = type(algorithm_class(algorithm).get_default_config())
    enter("load")
    grade_built(old, config_class.from_dict(copy.deepcopy(old)), widths, enter)
