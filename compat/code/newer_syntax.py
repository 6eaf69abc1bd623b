"""Reading code for a later Python than ours, which LibCST parses and `ast` cannot."""

from __future__ import annotations

import re
from typing import Any

import libcst as cst


class _Older(cst.CSTTransformer):
    """Takes out the syntax of Python 3.12, and leaves every other name where it was."""

    def __init__(self) -> None:
        self.quotes: list[str] = []

    def visit_FormattedString(self, node: cst.FormattedString) -> None:
        self.quotes.append(node.quote)

    def leave_FormattedString(
        self, original_node: cst.FormattedString, updated_node: cst.FormattedString
    ) -> cst.FormattedString:
        self.quotes.pop()
        return updated_node

    def leave_SimpleString(
        self, original_node: cst.SimpleString, updated_node: cst.SimpleString
    ) -> cst.SimpleString:
        if not self.quotes:
            return updated_node
        other = "'" if '"' in self.quotes[-1] else '"'
        inside = re.sub(r"""["'\\]""", "_", updated_node.raw_value)
        return updated_node.with_changes(value=f"{updated_node.prefix}{other}{inside}{other}")

    def leave_TypeParameters(
        self, original_node: cst.TypeParameters, updated_node: cst.TypeParameters
    ) -> Any:
        return cst.RemoveFromParent()

    def leave_TypeAlias(
        self, original_node: cst.TypeAlias, updated_node: cst.TypeAlias
    ) -> cst.BaseSmallStatement:
        return cst.Assign([cst.AssignTarget(updated_node.name)], updated_node.value)


def in_older_syntax(text: str) -> str:
    """The same lines for an older parser. Raises SyntaxError if they are no Python at all."""
    try:
        return cst.parse_module(text).visit(_Older()).code
    except (cst.ParserSyntaxError, cst.CSTValidationError) as error:
        raise SyntaxError(str(error)) from None
