"""What DQN and SAC need beyond their weights to go on learning: replay buffer and targets."""

from __future__ import annotations

from typing import Any

from gymnasium.spaces import Box

from compat.configs.builder import evaluate
from compat.configs.expressions import Helper
from compat.errors import InputError, RefusedError
from compat.migration.plan import MigrationPlan
from compat.migration.report import Ledger, Loss
from compat.migration.training import progress
from compat.model.run import Api
from compat.reading.replay_buffer import Samples, read_replay_buffer

_WARM_UP = "num_steps_sampled_before_learning_starts"
#: The settings that went into a sample as it was stored.
_IN_SAMPLES = ("n_step", "gamma", "clip_rewards")


def configure(plan: MigrationPlan, config: Any, ledger: Ledger) -> Samples | None:
    """Complete the config, and return the replay buffer's samples if they can come along."""
    if plan.algorithm not in ("DQN", "SAC"):
        return None
    samples = None
    try:
        samples = _samples(plan, config)
        policy = next(iter(plan.policies))
        ledger.carried.append(f"{policy}: replay buffer, with {len(samples)} transitions")
    except (InputError, RefusedError) as error:
        _restart_warm_up(plan, config, str(error).rstrip("."), ledger)
    if plan.api is Api.OLD:
        _copy_critics_to_targets(plan, config, ledger)
    return samples


def _samples(plan: MigrationPlan, config: Any) -> Samples:
    """Read the saved replay buffer. Raises an error that says why, if it cannot be carried over."""
    if "replay buffer" not in plan.snapshot.also_saved:
        raise RefusedError("it was not saved")
    if obstacle := _obstacle(plan, config):
        raise RefusedError(f"it is in the checkpoint, but {obstacle}")
    ((name, policy),) = plan.policies.items()
    samples = read_replay_buffer(plan.run.opened.checkpoint()).get(name)
    if samples is None:
        raise RefusedError("it was empty")
    if samples.columns["obs"].shape[1:] != policy.facts.observation_space.shape:
        raise RefusedError("its observations were saved in another shape than the env's")
    return samples


def _obstacle(plan: MigrationPlan, config: Any) -> str | None:
    """Say why the saved samples do not suit the result, or return None if they do."""
    facts = next(iter(plan.policies.values())).facts
    changed = [it.name for it in facts.settings.changed_by_user() if it.name in _IN_SAMPLES]
    postprocess = getattr(config.callbacks_class, "on_postprocess_trajectory", None)
    if plan.api is Api.NEW:
        return "Ray's new API restores none"
    if not config.store_buffer_in_checkpoints:
        return "store_buffer_in_checkpoints is off"
    if plan.multi_agent or not isinstance(facts.observation_space, Box):
        return "only that of a single agent with Box observations is migrated"
    if changed := [*changed, *plan.overridden]:
        return f"its samples were made under another {changed[0]}"
    if not getattr(postprocess, "__module__", "").startswith("ray."):
        return "your callbacks may add columns to a sample, which are not migrated"
    return None


def _restart_warm_up(plan: MigrationPlan, config: Any, why: str, ledger: Ledger) -> None:
    """Delay learning by a new warm-up, since the step count goes on but the buffer is empty."""
    by_agent = config.count_steps_by == "agent_steps"
    steps = progress.agent_steps(plan) if by_agent else progress.count(plan, "env_steps")
    warm_up = getattr(config, _WARM_UP)
    setattr(config, _WARM_UP, steps + warm_up)
    why += f". Learning goes on after {warm_up} new steps: {_WARM_UP} is now {steps + warm_up}"
    ledger.lost.append(Loss("replay buffer", None, why))


def _copy_critics_to_targets(plan: MigrationPlan, config: Any, ledger: Ledger) -> None:
    """Add callbacks that sync SAC's target networks, which the old API restores as random."""
    why = "Ray's old API neither saves nor restores it. "
    if isinstance(config.callbacks_class, type):
        config.callbacks_class = evaluate(Helper("with_copied_targets"))(config.callbacks_class)
        why += (
            "The result's callbacks copy the trained critics to it before the first update after "
            "any restore. They are saved by value, so restore with this version of Python"
        )
    else:
        why += "After any restore, call update_target(tau=1.0) on the policy, or it will unlearn"
    ledger.lost += [Loss("target network", name, why) for name in plan.policies]
