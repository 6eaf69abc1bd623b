"""The learner's side of the new API, which the hybrid of Ray 2.6 to 2.9 has too."""

from __future__ import annotations

from typing import Any, Callable

from rllib_compat_guest.live.base import Arrays, Optimizer, View, to_numpy, torch_optimizer


def module_tensors(module: Any) -> Arrays:
    if hasattr(module, "state_dict"):
        return {name: to_numpy(tensor) for name, tensor in module.state_dict().items()}
    return {str(place): to_numpy(it) for place, it in enumerate(module.get_weights())}


def buffer_names(network: Any) -> set[str]:
    return {name for name, _ in network.named_buffers()} if hasattr(network, "buffers") else set()


def _optimizer(learner: Any, policy_id: str, module: Any) -> Optimizer | None:
    if not hasattr(module, "named_parameters"):
        return None
    return torch_optimizer([it for _, it in learner.get_optimizers_for_module(policy_id)], module)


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

    def optimizer(self, policy_id: str) -> Optimizer | None:
        return self.on_module(policy_id, lambda it, module: _optimizer(it, policy_id, module))
