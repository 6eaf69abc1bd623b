"""Finding the lines at which a torch trace would freeze a branch or a number.

Where Python reads a tensor's value, as `if x.sum() > 0` and `x.numpy()` do, a trace keeps only what
came of the one example. A check on other observations misses a branch that is seldom taken. So each
such line is given another value, and the network is traced again. If the trace changes, the line
matters. If it stays the same or the code raises, the line only logs or guards.
"""

from __future__ import annotations

import sys
import traceback
from collections import Counter
from contextlib import ExitStack
from functools import partial
from typing import Any, Callable, Dict, Iterator, Sequence, Tuple

import numpy as np
import torch

from rllib_compat_guest import user_lines
from rllib_compat_guest.tracing import UntraceableError, torch_reads

#: A line, and how many values it had read before.
Read = Tuple[str, int]
#: For each read, the ways in which its value can be altered.
Reads = Dict[Read, Sequence[Callable[[Any], Any]]]

#: How far a number is moved, each way, to cross any threshold that it is compared with.
_FAR = 10**6
#: How many reads of one line are tried, and how many are altered at once for nested branches.
_PER_LINE, _DEPTH = 4, 4
#: Reading a tensor adds these to a trace. They change no number.
_IDLE = ("aten::resolve_conj", "aten::resolve_neg", "aten::alias")


def _numbers_in_callers() -> list[float]:
    """Those that the code which reads a value may compare it with."""
    frame: Any = sys._getframe()
    while frame.f_back and user_lines.is_foreign(frame.f_code.co_filename):
        frame = frame.f_back
    return [it for it in frame.f_code.co_consts if type(it) in (int, float)]


def _alterations(value: Any) -> Iterator[Callable[[Any], Any]]:
    """Yield functions that each turn a value into another of the same type."""
    if np.asarray(value).dtype == bool:
        yield lambda it: ~it if isinstance(it, np.ndarray) else np.logical_not(it).tolist()
        return

    def moved(kept: int, added: float) -> Callable[[Any], Any]:
        def alter(it: Any) -> Any:
            array = np.asarray(it)
            other = array * kept + np.array(added).astype(array.dtype)
            return other if isinstance(it, np.ndarray) else other.tolist()

        return alter

    yield from (moved(1, shift) for shift in (_FAR, -_FAR, 1))
    yield from (moved(0, number) for number in _numbers_in_callers())


def _outline(graph: Any) -> list[Any]:
    """All that decides what a graph computes, without the names of its values."""
    places: dict[int, Any] = {value.unique(): at for at, value in enumerate(graph.inputs())}
    outline: list[Any] = []
    for node in graph.nodes():
        if node.kind() in _IDLE:
            places[node.output().unique()] = places[next(node.inputs()).unique()]
            continue
        constant: Any = next(node.outputs()).toIValue() if node.kind() == "prim::Constant" else None
        if torch.is_tensor(constant):
            constant = constant.tolist()
        outline.append((node.kind(), repr(constant), [places[it.unique()] for it in node.inputs()]))
        for value in node.outputs():
            places[value.unique()] = (len(outline), value.offset())
    return [*outline, [places[it.unique()] for it in graph.outputs()]]


def _trace(network: Any, examples: Sequence[Any], altered: dict[Read, Any]) -> tuple[Any, Reads]:
    """A trace's outline, and the reads of values that may vary. Those in `altered` get others."""
    reads: Reads = {}
    counts: Counter[str] = Counter()
    inputs: set[int] = set()

    def begin(_: Any, tensors: Sequence[Any]) -> None:
        inputs.update(torch_reads.values_of(tensors))

    def watch(tensors: list[Any], value: Any) -> Any:
        stack = traceback.extract_stack()
        is_validation = any("torch/distributions/" in frame.filename for frame in stack)
        line = user_lines.in_stack(stack)
        if not line or is_validation or not inputs:
            return value
        if not any(torch_reads.may_vary(it, inputs) for it in tensors):
            return value
        read = (line, counts[line])
        counts[line] += 1
        if read[1] < _PER_LINE:
            reads[read] = list(_alterations(value))
        return altered[read](value) if read in altered else value

    with ExitStack() as changes:
        changes.callback(network.register_forward_pre_hook(begin).remove)
        changes.callback(network.register_forward_hook(lambda *_: inputs.clear()).remove)
        changes.enter_context(torch_reads.watching(watch))
        graph, _ = torch.jit._get_trace_graph(network, tuple(it.clone() for it in examples))
    torch._C._jit_pass_dce(graph)
    return _outline(graph), reads


def _changes(trace: Any, outline: Any, altered: dict[Read, Any], known: Reads) -> bool:
    """Whether these values, or others in the branches that they open, give another trace."""
    try:
        other, reads = trace(altered)
    except IndexError:  # It chose from a list or a tensor.
        return True
    except Exception:  # The other way is the user's own `assert` or `raise`.
        return False
    opened = [(read, alter) for read in reads.keys() - known.keys() for alter in reads[read]]
    if other != outline or (opened and len(altered) == _DEPTH):
        return True
    known = {**known, **reads}
    return any(_changes(trace, outline, {**altered, read: it}, known) for read, it in opened)


def require_none(network: Any, examples: Sequence[Any]) -> list[str]:
    """Raise UntraceableError if a line would be frozen. Return those where that has no effect."""
    trace = partial(_trace, network, examples)
    outline, reads = trace({})
    frozen: list[str] = []
    for read, alterations in reads.items():
        tries = (_changes(trace, outline, {read: alter}, reads) for alter in alterations)
        if read[0] not in frozen and any(tries):
            frozen.append(read[0])
    if frozen:
        raise UntraceableError(
            f"at {' and at '.join(frozen)}, Python branches on a tensor's value or takes it out of "
            "torch. A trace would keep the result for one observation. Write that with tensor "
            "operations, such as torch.where"
        )
    return list(dict.fromkeys(line for line, _ in reads))
