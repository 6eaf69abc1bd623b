"""Watching where Python reads a tensor's value while torch traces, and whether it is an input's."""

from __future__ import annotations

import re
from contextlib import ExitStack, contextmanager
from typing import Any, Callable, Iterator, Sequence

import torch

_METHODS = (
    "__bool__ __int__ __index__ __float__ item tolist numpy equal allclose is_nonzero".split()
)
_FUNCTIONS = ("equal", "allclose", "is_nonzero")
_SIZES = re.compile(r"aten::(size|numel|dim)")
#: The size of their result depends on values. So does that of `aten::index` with a mask.
_SIZED_BY_VALUE = re.compile(r"aten::(nonzero\w*|masked_select|_?unique\w*|argwhere)")
#: Code fills these in place, which leaves no sign on the tensor's own value in the graph.
_FILLED_LATER = re.compile(r"aten::(new_)?(zeros|ones|empty|full)(_like)?")
_FINITE_TESTS = re.compile(r"aten::is(nan|inf|finite)")
_VIEWS = re.compile(r"aten::(to|view|reshape|flatten|slice|select|narrow|permute|clone|detach)")


@contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    original = vars(owner).get(name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        if original is None:
            delattr(owner, name)
        else:
            setattr(owner, name, original)


@contextmanager
def watching(watch: Callable[[list[Any], Any], Any]) -> Iterator[None]:
    """Have `watch(tensors, value)` give the value of each read, until the block ends."""

    def watched(read: Any) -> Any:
        def call(*arguments: Any, **keywords: Any) -> Any:
            return watch(list(filter(torch.is_tensor, arguments)), read(*arguments, **keywords))

        return call

    with ExitStack() as changes:
        for owner, names in ((torch.Tensor, _METHODS), (torch, _FUNCTIONS)):
            for name in names:
                changes.enter_context(_replaced(owner, name, watched(getattr(owner, name))))
        yield


@contextmanager
def following_data() -> Iterator[None]:
    """Have `tensor.data` stay in the trace, which would take it for a constant."""
    setter = torch.Tensor.data.__set__
    with _replaced(torch.Tensor, "data", property(lambda it: it.detach(), setter)):
        yield


def _is_sized_by_value(node: Any) -> bool:
    if node.kind() == "aten::index":
        indices = list(node.inputs())[1].node().inputs()
        return any(str(it.type()).startswith("Bool") or "Bool(" in str(it.node()) for it in indices)
    is_search = node.kind() == "aten::where" and len(list(node.inputs())) == 1
    return is_search or bool(_SIZED_BY_VALUE.fullmatch(node.kind()))


def _is_part_of(value: Any, inputs: set[int]) -> bool:
    while _VIEWS.fullmatch(value.node().kind()):
        value = next(value.node().inputs())
    return value.unique() in inputs


def values_of(inputs: Sequence[Any]) -> set[int]:
    """Return the ids of the inputs' traced values. Call it first, since a call can renew them."""
    return {torch._C._get_value_trace(it).unique() for it in inputs}


def may_vary(tensor: Any, given: set[int]) -> bool:
    """Whether a traced tensor's value can differ from one observation to the next."""
    pending, seen = [(torch._C._get_value_trace(tensor), False)], set()
    while pending:
        value, is_size = pending.pop()
        node, sources = value.node(), list(value.node().inputs())
        if (value.unique(), is_size) in seen:
            continue
        seen.add((value.unique(), is_size))
        if not is_size and (value.unique() in given or _FILLED_LATER.fullmatch(node.kind())):
            return True
        if _FINITE_TESTS.fullmatch(node.kind()) and _is_part_of(sources[0], given):
            continue  # A policy takes only finite observations.
        is_size = bool(_SIZES.fullmatch(node.kind())) or (is_size and not _is_sized_by_value(node))
        pending += [(source, is_size) for source in sources]
    return False
