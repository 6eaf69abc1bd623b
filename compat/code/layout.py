"""Adding and removing the items of a call or a dict, so that no comment is lost."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import libcst as cst

_NONE = cst.SimpleWhitespace("")
TIGHT = cst.AssignEqual(_NONE, _NONE)
#: The white space before the first item, or after one. Comments are part of it.
Gap = cst.BaseParenthesizableWhitespace


def _comments(gap: Gap) -> list[cst.EmptyLine]:
    if not isinstance(gap, cst.ParenthesizedWhitespace):
        return []
    own = cst.EmptyLine(gap.indent, gap.last_line, gap.first_line.comment)
    return [it for it in (own, *gap.empty_lines) if it.comment]


def _joined(before: Gap, after: Gap, is_last: bool) -> Gap:
    """One gap for the two around an item that goes."""
    if not isinstance(before, cst.ParenthesizedWhitespace):
        return after if is_last or _comments(after) else before
    if not isinstance(after, cst.ParenthesizedWhitespace):
        return after if is_last and not _comments(before) else before
    kept = [it.with_changes(whitespace=before.last_line) for it in _comments(after)]
    return after.with_changes(
        first_line=before.first_line, empty_lines=[*before.empty_lines, *kept]
    )


def _without(items: Sequence[Any], gaps: list[Gap], gone: Sequence[int]) -> list[Any]:
    """The other items. `gaps` has one more than there are items, and is changed to match."""
    kept = list(items)
    for index in sorted(gone, reverse=True):
        is_last = index == len(kept) - 1
        gaps[index : index + 2] = [_joined(gaps[index], gaps[index + 1], is_last)]
        removed = kept.pop(index)
        if is_last and kept and not isinstance(removed.comma, cst.Comma):
            kept[-1] = kept[-1].with_changes(comma=cst.MaybeSentinel.DEFAULT)
    if not kept and not _comments(gaps[0]):
        gaps[0] = _NONE
    return kept


def _followed_by(argument: cst.Arg, gap: Gap) -> cst.Arg:
    if isinstance(argument.comma, cst.Comma):
        return argument.with_changes(comma=argument.comma.with_changes(whitespace_after=gap))
    return argument.with_changes(whitespace_after_arg=gap)


def _gaps(call: cst.Call) -> list[Gap]:
    after = [getattr(it.comma, "whitespace_after", it.whitespace_after_arg) for it in call.args]
    return [call.whitespace_before_args, *after]


def without_arguments(call: cst.Call, gone: Sequence[int]) -> cst.Call:
    """The call without the arguments at these positions."""
    if not gone:
        return call
    gaps = _gaps(call)
    kept = _without(call.args, gaps, gone)
    arguments = [_followed_by(it, gap) for it, gap in zip(kept, gaps[1:], strict=True)]
    return call.with_changes(args=arguments, whitespace_before_args=gaps[0])


def with_argument(call: cst.Call, argument: cst.Arg) -> cst.Call:
    """The call with a keyword before its other keywords."""
    first = next((at for at, it in enumerate(call.args) if it.keyword), len(call.args))
    return call.with_changes(args=[*call.args[:first], argument, *call.args[first:]])


def without_elements(table: cst.Dict, gone: Sequence[int]) -> cst.Dict:
    """The dict without the entries at these positions."""
    if not gone:
        return table
    inner = [getattr(it.comma, "whitespace_after", _NONE) for it in table.elements[:-1]]
    gaps = [table.lbrace.whitespace_after, *inner, table.rbrace.whitespace_before]
    kept = _without(table.elements, gaps, gone)
    for index, gap in enumerate([*gaps[1:-1], _NONE][: len(kept)]):
        if isinstance(kept[index].comma, cst.Comma):
            comma = kept[index].comma.with_changes(whitespace_after=gap)
            kept[index] = kept[index].with_changes(comma=comma)
    return table.with_changes(
        elements=kept,
        lbrace=cst.LeftCurlyBrace(gaps[0]),
        rbrace=cst.RightCurlyBrace(gaps[-1] if kept else _NONE),
    )
