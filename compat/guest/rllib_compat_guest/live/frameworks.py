"""Reading, running and briefly replacing a network's weights, in torch and both TensorFlow modes.

`policy` is the old API's Policy that owns the network. Only TensorFlow's graph mode needs it.
"""

from __future__ import annotations

from contextlib import contextmanager, nullcontext
from typing import Any, Callable, ContextManager, Iterator

import numpy as np

from rllib_compat_guest.live.base import Arrays, to_numpy


def is_torch(network: Any) -> bool:
    return hasattr(network, "state_dict")


def _session(policy: Any) -> Any:
    """TensorFlow's session in graph mode, and else None."""
    return getattr(policy, "_sess", None)


def has_session(policy: Any) -> bool:
    """Whether it runs in TensorFlow's graph mode."""
    return _session(policy) is not None


def graph_of(policy: Any) -> ContextManager[Any]:
    """Make the policy's graph the default one, if it has one."""
    return nullcontext() if _session(policy) is None else _session(policy).graph.as_default()


def value_of(policy: Any, variable: Any) -> np.ndarray:
    """The present value of a number, a tensor or a variable."""
    if _session(policy) is not None and hasattr(variable, "graph"):
        return np.array(_session(policy).run(variable))
    return to_numpy(variable)


def weights_of(policy: Any, network: Any) -> Arrays:
    """Return a network's weights: by name in torch, and by position in TensorFlow."""
    if is_torch(network):
        return {name: to_numpy(tensor) for name, tensor in network.state_dict().items()}
    return {str(place): value_of(policy, it) for place, it in enumerate(network.variables())}


def _load(policy: Any, network: Any, weights: Arrays) -> None:
    if is_torch(network):
        import torch

        network.load_state_dict({name: torch.from_numpy(it) for name, it in weights.items()})
        return
    for variable, value in zip(network.variables(), weights.values()):
        if _session(policy) is None:
            variable.assign(value)
        else:
            variable.load(value, _session(policy))


@contextmanager
def holding(policy: Any, network: Any, weights: Arrays) -> Iterator[None]:
    """Swap these weights into a network, as far as it has them, until the block ends."""
    own = weights_of(policy, network)
    _load(policy, network, {name: weights.get(name, array) for name, array in own.items()})
    try:
        yield
    finally:
        _load(policy, network, own)


@contextmanager
def evaluating(network: Any) -> Iterator[None]:
    """Switch off a torch network's dropout and the like, until the block ends."""
    modes = {part: part.training for part in network.modules()}
    network.eval()
    try:
        yield
    finally:
        for part, mode in modes.items():
            part.training = mode


def run(policy: Any, function: Callable[..., Any], *arguments: Any) -> list[np.ndarray]:
    """Call a function from tensors to a list of tensors, on arrays. None stays None."""
    import tree

    def call(convert: Callable[[Any], Any]) -> Any:
        def floats(leaf: Any) -> Any:
            return None if leaf is None else convert(np.array(leaf, np.float32))

        return function(*tree.map_structure(floats, arguments))

    if is_torch(policy.model):
        import torch

        with torch.no_grad():
            return [to_numpy(it) for it in call(torch.from_numpy)]
    import tensorflow

    if _session(policy) is None:
        return [to_numpy(it) for it in call(tensorflow.constant)]
    with graph_of(policy):
        return list(_session(policy).run(call(tensorflow.constant)))
