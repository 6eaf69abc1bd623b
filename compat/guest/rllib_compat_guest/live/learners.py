"""The learner's side of the new API, which the hybrid of Ray 2.6 to 2.9 has too."""

from __future__ import annotations

import math
import re
from typing import Any, Callable, Sequence

import numpy as np

from rllib_compat_guest.live import optimizers
from rllib_compat_guest.live.base import (
    ALPHA,
    KL,
    TARGET_ENTROPY,
    Arrays,
    Coefficient,
    Decision,
    Moment,
    TargetNetwork,
    View,
    to_numpy,
    trial_actions,
)

_TARGET_NAME = re.compile(r"(^|_)(target|old)(_|$)")


def module_tensors(module: Any) -> Arrays:
    if hasattr(module, "state_dict"):
        return {name: to_numpy(tensor) for name, tensor in module.state_dict().items()}
    return {str(place): to_numpy(it) for place, it in enumerate(module.get_weights())}


def buffer_names(network: Any) -> set[str]:
    return {name for name, _ in network.named_buffers()} if hasattr(network, "buffers") else set()


def _moments(learner: Any, policy_id: str, module: Any) -> list[Moment]:
    if not hasattr(module, "named_parameters"):
        return []
    return optimizers.of_torch(
        [it for _, it in learner.get_optimizers_for_module(policy_id)], module
    )


def _coefficients(learner: Any, policy_id: str, adapts_kl: bool) -> dict[str, Coefficient]:
    """Read the loss coefficients from a live Learner, since its saved state has none."""
    found = {}
    if adapts_kl and hasattr(learner, "curr_kl_coeffs_per_module"):
        value = to_numpy(learner.curr_kl_coeffs_per_module[policy_id]).item()
        found[KL] = Coefficient(value, saved=False)
    if hasattr(learner, "curr_log_alpha"):
        logarithm = to_numpy(learner.curr_log_alpha[policy_id]).item()
        found[ALPHA] = Coefficient(math.exp(logarithm), saved=False)
        found[TARGET_ENTROPY] = Coefficient(
            to_numpy(learner.target_entropy[policy_id]).item(), True
        )
    return found


def _target(module: Any) -> TargetNetwork | None:
    if not (hasattr(module, "get_target_network_pairs") and hasattr(module, "named_modules")):
        return None
    names = {id(part): name for name, part in module.named_modules()}
    weights = {}
    for online, target in module.get_target_network_pairs():
        if _TARGET_NAME.search(names[id(online)]):  # early releases list the target first
            online, target = target, online
        for name, array in module_tensors(target).items():
            weights[f"{names[id(online)]}.{name}"] = array
    return TargetNetwork(weights, saved=True)


def _critics(module: Any, observations: list[Any], space: Any, prefix: str) -> np.ndarray | None:
    import torch
    import tree

    if not hasattr(module, "_qf_forward_train_helper"):
        return None
    count = len(observations)
    batch = {"obs": tree.map_structure(lambda *rows: torch.cat(rows), *observations)}
    actions = trial_actions(count, space)
    if actions is not None:
        batch["actions"] = torch.from_numpy(actions)
    outputs = []
    for name in ("qf", "qf_twin") if module.twin_q else ("qf",):
        encoder, head = getattr(module, f"{prefix}{name}_encoder"), getattr(module, prefix + name)
        with torch.no_grad():
            outputs.append(to_numpy(module._qf_forward_train_helper(dict(batch), encoder, head)))
    return np.hstack([it.reshape(count, -1) for it in outputs])


class LearnerView(View):
    """A view whose weights and optimizers are in a Learner."""

    api = "new"

    def on_module(self, policy_id: str, read: Callable[[Any, Any], Any]) -> Any:
        """Call `read(learner, module)` where the first learner lives."""

        def call(learner: Any) -> Any:
            return read(learner, learner.module[policy_id].unwrapped())

        group = self.algorithm.learner_group
        if group.is_local:
            return call(group._learner)
        return next(iter(group.foreach_learner(call))).get()

    def tensors(self, policy_id: str) -> Arrays:
        return self.on_module(policy_id, lambda _, module: module_tensors(module))

    def buffers(self, policy_id: str) -> set[str]:
        return self.on_module(policy_id, lambda _, module: buffer_names(module))

    def moments(self, policy_id: str) -> list[Moment]:
        return self.on_module(policy_id, lambda it, module: _moments(it, policy_id, module))

    def stray_moments(self, policy_id: str) -> list[np.ndarray]:
        def read(learner: Any, _: Any) -> list[np.ndarray]:
            return optimizers.strays([it for _, it in learner.get_optimizers_for_module(policy_id)])

        return self.on_module(policy_id, read)

    def optimizer_kind(self, policy_id: str) -> str:
        def read(learner: Any, _: Any) -> str:
            return type(learner.get_optimizers_for_module(policy_id)[0][1]).__name__

        return self.on_module(policy_id, read)

    def coefficients(self, policy_id: str) -> dict[str, Coefficient]:
        adapts_kl = self.adapts_kl()
        return self.on_module(policy_id, lambda it, _: _coefficients(it, policy_id, adapts_kl))

    def is_custom(self, policy_id: str) -> bool:
        home = self.on_module(policy_id, lambda _, module: type(module).__module__)
        return not home.startswith("ray.rllib.algorithms.")

    def target(self, policy_id: str) -> TargetNetwork | None:
        return self.on_module(policy_id, lambda _, module: _target(module))

    def critics(self, decisions: Sequence[Decision], *, target: bool = False) -> np.ndarray | None:
        if not self.off_policy:
            return None
        first, prefix = decisions[0], "target_" if target else ""
        seen, space = (
            [it.inputs["obs"] for it in decisions],
            self.spaces(first.policy_id, first.agent)[1],
        )
        return self.on_module(first.policy_id, lambda _, it: _critics(it, seen, space, prefix))
