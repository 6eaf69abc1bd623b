"""What a migration takes for granted, because the checkpoint does not say."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from compat.configs.flattening import flatten
from compat.migration.converting import Converter
from compat.model.sources import Opened

if TYPE_CHECKING:
    from compat.migration.plan import PolicyPlan


def of_run(opened: Opened, converter: Converter, planned: Sequence[PolicyPlan]) -> Iterator[str]:
    """Each assumption, as a sentence."""
    snapshot, release, chosen = opened.snapshot, converter.release, converter.hints.algorithm
    yield from opened.assumed
    if snapshot.algorithm_inferred and not chosen:
        yield f"The algorithm is {snapshot.algorithm}, going by the config and the weights."
    elif chosen and not snapshot.algorithm:
        yield f"The algorithm is {chosen}, as given. The checkpoint does not say."
    if not snapshot.ray.exact and release:
        yield f"Ray {release} wrote it. The evidence allows {snapshot.ray}."
    if converter.given is None:
        yield f"There is no config, so training's settings are the defaults of Ray {release}."
    for policy in planned:
        lines = _of_policy(policy, converter)
        yield from (f"{policy.source.policy.id}: {line}" for line in lines)


def _of_policy(policy: PolicyPlan, converter: Converter) -> Iterator[str]:
    source = policy.source
    yield from policy.inputs.assumed
    if converter.snapshot.config is None:
        stated = {key.rpartition(".")[2] for key in flatten(converter.given or {})}
        yield from _defaults_used(policy, stated)
    if converter.snapshot.kind == "module" and converter.snapshot.config is None:
        yield (
            "Observations go to the network as they are. A module holds no connectors, so if the "
            "run had a filter, this acts differently: use the whole checkpoint."
        )
    if source.is_tensorflow and source.layers("lstm") and source.has("TensorFlow 1 possible"):
        yield "The LSTM ran on TensorFlow 2. On TensorFlow 1 its gates differed."


def _defaults_used(policy: PolicyPlan, stated: set[str]) -> Iterator[str]:
    """What decides the actions, and neither the weights show nor the user stated."""
    config, source = policy.network.config, policy.source
    config = config.get("model") or config.get("policy_model_config") or config
    for key in () if source.policy.model_config else ("fcnet_activation", "conv_activation"):
        if key in config and key not in stated:
            yield f"The activation is {config[key]}, the default. Weights do not show it."
    if config.get("num_atoms", 1) > 1 and not source.policy.model_config and "v_min" not in stated:
        yield f"The atoms span {config['v_min']} to {config['v_max']}, the default."
    keys = [key for key in ("normalize_actions", "clip_actions") if key not in stated]
    if keys and "Box" in str(source.action_space):
        scaling = ", ".join(f"{key}={source.settings.get(key)}" for key in keys)
        yield f"Actions are scaled by the defaults: {scaling}."
