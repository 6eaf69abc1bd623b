"""One function for each call that is not the same in all targets. `Trait` says where each holds."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

from ray.rllib.utils.metrics.metrics_logger import MetricsLogger

from compat.releases.targets import Trait, target_has
from compat.spaces import Pair

#: A lifetime sum: its key, its value, and whether Ray keeps a throughput beside it.
Total = tuple[tuple[str, ...], int, bool]


def build_algorithm(config: Any) -> Any:
    """Build an Algorithm from this config object, without the copy that Ray makes by default."""
    build = config.build if target_has(Trait.EARLY_NAMES) else config.build_algo
    return build(use_copy=False)


def settings_if_frozen(config: Any, module_id: str) -> dict[str, Any]:
    """Return the overrides that a frozen module needs so that the others can train."""
    trained = config.policies_to_train
    is_frozen = trained is not None and not callable(trained) and module_id not in trained
    return {"grad_clip": None} if is_frozen and target_has(Trait.CLIPS_NO_GRADIENTS) else {}


def q_values(module: Any, batch: dict[str, Any]) -> Any | None:
    """Compute a module's Q-values, or return None if it has none."""
    name = "_qf" if target_has(Trait.EARLY_NAMES) else "compute_q_values"
    return getattr(module, name)(batch)["qf_preds"] if hasattr(module, name) else None


def connector_pipelines(config: Any, spaces: Pair) -> tuple[Any, Any]:
    """Build the env-to-module and module-to-env pipelines, without an env."""
    if target_has(Trait.CONNECTORS_NEED_ENV):
        env = SimpleNamespace(observation_space=spaces[0], action_space=spaces[1])
        given: dict[str, Any] = {"env": env}
    else:
        given = {"spaces": {"__env_single__": spaces}}
    before = config.build_env_to_module_connector(**given)
    return before, config.build_module_to_env_connector(**given)


def squares_attribute() -> str:
    """Name the attribute in which a filter keeps its sum of squared differences from the mean."""
    return "std_array" if target_has(Trait.FILTER_HAS_STD_ARRAY) else "sum_sq_diff_array"


def log_totals(algorithm: Any, totals: list[Total]) -> None:
    """Give a new algorithm its lifetime sums."""
    if target_has(Trait.LOGGER_TAKES_SUMS):
        for key, value, is_timed in totals:
            timing = {} if target_has(Trait.NO_THROUGHPUTS) else {"with_throughput": is_timed}
            algorithm.metrics.log_value(key, value, reduce="sum", **timing)
        algorithm.metrics.reduce()
        return
    # This logger only merges what others logged, so log them as a runner would.
    logger = MetricsLogger(stats_cls_lookup=algorithm.config.stats_cls_lookup)
    for key, value, is_timed in totals:
        logger.log_value(key, value, reduce="lifetime_sum", with_throughput=is_timed)
    algorithm.metrics.aggregate([logger.reduce()])
