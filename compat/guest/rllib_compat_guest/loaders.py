"""Ray's own ways to load a checkpoint. Nothing here helps them along."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Mapping

from rllib_compat_guest import save_restore
from rllib_compat_guest.live import UntriedError
from rllib_compat_guest.live.base import Arrays
from rllib_compat_guest.live.learners import module_tensors
from rllib_compat_guest.live.policies import policy_tensors
from rllib_compat_guest.recipe_config import api_switches
from rllib_compat_guest.releases import installed_ray, since
from rllib_compat_guest.runtime import stop_algorithm
from rllib_compat_guest.tagged import revive

_MODULES = ("learner_group/learner/rl_module", "learner/module_state")


def _is_self_contained(checkpoint: Path) -> bool:
    """Whether a checkpoint holds its config, as it does from format 1.0 on."""
    return checkpoint.is_dir() and any(checkpoint.glob("algorithm_state.*"))


def tune_config(checkpoint: Path) -> dict[str, Any] | None:
    from ray import cloudpickle

    for folder in (checkpoint, *list(checkpoint.parents)[:2]):
        if (folder / "params.pkl").is_file():
            return dict(cloudpickle.loads((folder / "params.pkl").read_bytes()))
    return None


def _restore(algorithm: Any, checkpoint: Path) -> None:
    """Restore from the folder, or else from Ray 2.0's state file, which later Rays do not find."""
    try:
        algorithm.restore(save_restore.restore_argument(checkpoint))
    except FileNotFoundError:
        states = [it for it in checkpoint.glob("checkpoint-*") if not it.suffix]
        if len(states) != 1:
            raise
        algorithm.restore(str(states[0]))


def _build_then_restore(checkpoint: Path, manifest: Mapping[str, Any]) -> Any:
    """Build from the config and then restore, as Ray advises where `from_checkpoint` fails."""
    config = revive(manifest["config"]) if manifest.get("config") else tune_config(checkpoint)
    if config is None or not manifest.get("algorithm"):
        lacking = "config" if config is None else "algorithm's name"
        raise UntriedError(f"Ray restores this format only with the {lacking}, which is not known")
    # Such a checkpoint is of the old API, which later releases have to be asked for.
    switches = api_switches(installed_ray(), "old") if manifest.get("api") != "new" else {}
    algorithm = save_restore.build(manifest["algorithm"], {**switches, **config})
    try:
        _restore(algorithm, checkpoint)
    except BaseException:
        stop_algorithm(algorithm)
        raise
    return algorithm


def load_algorithm(checkpoint: Path, manifest: Mapping[str, Any]) -> Any:
    if not (since("2.1") and _is_self_contained(checkpoint)):
        return _build_then_restore(checkpoint, manifest)
    from ray.rllib.algorithms.algorithm import Algorithm

    return Algorithm.from_checkpoint(str(checkpoint))


def load_policies(checkpoint: Path, policy_ids: list[str]) -> dict[str, Arrays]:
    """Each policy's weights through the policy-only loader, where the format has one."""
    if since("2.1") and (checkpoint / "policies").is_dir():
        from ray.rllib.policy.policy import Policy

        saved = [it for it in policy_ids if (checkpoint / "policies" / it).is_dir()]
        loaded = {it: Policy.from_checkpoint(str(checkpoint / "policies" / it)) for it in saved}
        return {name: policy_tensors(policy) for name, policy in loaded.items()}
    for folder in (checkpoint / each for each in _MODULES if (checkpoint / each).is_dir()):
        from ray.rllib.core.rl_module.rl_module import RLModule

        return {it: module_tensors(RLModule.from_checkpoint(str(folder / it))) for it in policy_ids}
    return {}
