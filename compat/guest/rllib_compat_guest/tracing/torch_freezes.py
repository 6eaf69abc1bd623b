"""Finding the lines at which a torch trace would freeze a branch or a number.

Where Python reads a tensor's value, as `if x.sum() > 0` and `x.numpy()` do, a trace keeps only what
came of the one example. A check on other observations misses a branch that is seldom taken. So each
such line is given another value, and the network is traced again. If the trace changes, the line
matters. If it stays the same or the code raises, the line only logs or guards.
"""

from __future__ import annotations

import traceback
from contextlib import ExitStack, contextmanager
from typing import Any, Callable, Iterator, Sequence

import numpy as np
import torch

from rllib_compat_guest import user_lines
from rllib_compat_guest.tracing import UntraceableError

_READERS = ("__bool__", "__int__", "__index__", "__float__", "item", "tolist", "numpy")
#: What these give depends on no observation that a policy takes: those are finite.
_VALUE_FREE = {f"aten::{it}" for it in ("size", "numel", "dim", "isnan", "isinf", "isfinite")}
#: How far a number is moved, each way, to cross any threshold that it is compared with.
_FAR = 10**6


def _depends_on(tensor: Any, inputs: Sequence[Any]) -> bool:
    wanted = {torch._C._get_value_trace(it).unique() for it in inputs}
    pending, seen = [torch._C._get_value_trace(tensor)], set()
    while pending:
        value = pending.pop()
        if value.unique() not in seen and value.node().kind() not in _VALUE_FREE:
            seen.add(value.unique())
            pending.extend(value.node().inputs())
    return bool(seen & wanted)


def _altered(value: Any, shift: int) -> Any:
    """Another value of the same type."""
    if isinstance(value, bool):
        return not value
    array = np.asarray(value)
    other = ~array if array.dtype == bool else array + np.array(shift).astype(array.dtype)
    return other if isinstance(value, np.ndarray) else other.tolist()


@contextmanager
def _watching(name: str, watch: Callable[[Any, Any], Any]) -> Iterator[None]:
    """Pass what one of a tensor's methods returns through `watch`."""
    original, is_own = getattr(torch.Tensor, name), name in vars(torch.Tensor)
    setattr(torch.Tensor, name, lambda self, *a, **k: watch(self, original(self, *a, **k)))
    try:
        yield
    finally:
        if is_own:
            setattr(torch.Tensor, name, original)
        else:
            delattr(torch.Tensor, name)


def _outline(graph: Any) -> list[Any]:
    """All that decides what a graph computes, without the names of its values."""
    places = {value.unique(): at for at, value in enumerate(graph.inputs())}
    outline: list[Any] = []
    for node in graph.nodes():
        constant: Any = next(node.outputs()).toIValue() if node.kind() == "prim::Constant" else None
        if torch.is_tensor(constant):
            constant = constant.tolist()
        outline.append((node.kind(), repr(constant), [places[it.unique()] for it in node.inputs()]))
        for value in node.outputs():
            places[value.unique()] = len(places)
    return [*outline, [places[it.unique()] for it in graph.outputs()]]


def _trace(
    network: Any, examples: Sequence[Any], line: str | None = None, shift: int = 0
) -> tuple[list[Any], list[str]]:
    """A trace's outline, and the lines that read a value. `line` gets altered ones."""
    lines: dict[str, None] = {}
    inputs: list[Any] = []

    def watch(tensor: Any, value: Any) -> Any:
        stack = traceback.extract_stack()
        is_validation = any("torch/distributions/" in frame.filename for frame in stack)
        here = user_lines.in_stack(stack)
        if not here or is_validation or not inputs or not _depends_on(tensor, inputs):
            return value
        lines[here] = None
        return _altered(value, shift) if here == line else value

    with ExitStack() as changes:
        changes.callback(network.register_forward_pre_hook(lambda _, it: inputs.extend(it)).remove)
        changes.callback(network.register_forward_hook(lambda *_: inputs.clear()).remove)
        for name in _READERS:
            changes.enter_context(_watching(name, watch))
        graph, _ = torch.jit._get_trace_graph(network, tuple(it.clone() for it in examples))
    torch._C._jit_pass_dce(graph)
    return _outline(graph), list(lines)


def _matters(network: Any, examples: Sequence[Any], line: str, outline: list[Any]) -> bool:
    for shift in (_FAR, -_FAR, 1):
        try:
            if _trace(network, examples, line, shift)[0] != outline:
                return True
        except IndexError:  # It chose from a list or a tensor.
            return True
        except Exception:  # The other way is the user's own `assert` or `raise`.
            continue
    return False


def require_none(network: Any, examples: Sequence[Any]) -> list[str]:
    """Raise UntraceableError if a line would be frozen. Return those where that has no effect."""
    outline, lines = _trace(network, examples)
    frozen = [line for line in lines if _matters(network, examples, line, outline)]
    if frozen:
        raise UntraceableError(
            f"at {' and at '.join(frozen)}, Python branches on a tensor's value or takes it out of "
            "torch. A trace would keep the result for one observation. Write that with tensor "
            "operations, such as torch.where"
        )
    return lines
