"""What an `except` clause is for, as far as its syntax shows."""

from __future__ import annotations

import ast
import re

ANY_ERROR = {"Exception", "BaseException"}
IMPORT_ERRORS = {"ImportError", "ModuleNotFoundError"}
PROBE_ERRORS = {"AttributeError", "KeyError", "TypeError", "ValueError", "DeprecationWarning"}
_ONLY_REPORTS = re.compile(r"print|traceback\.|log|warn|sys\.exit|exit|ray\.shutdown")
_STAND_IN = re.compile(r"None|True|False|-?[\d.e]+|-?float\(.*\)|-?\w+\.(nan|inf)|'.*'|\[]|{}")


def caught_by(handler: ast.ExceptHandler) -> set[str]:
    """The names of the errors that a handler takes."""
    if handler.type is None:
        return ANY_ERROR
    return {it.id for it in ast.walk(handler.type) if isinstance(it, ast.Name)}


def _gives_up(handler: ast.ExceptHandler) -> bool:
    last = handler.body[-1]
    return isinstance(last, ast.Raise) or bool(re.match(r"(sys\.)?exit\(", ast.unparse(last)))


def _jobs(body: list[ast.stmt]) -> set[str]:
    """What statements do: the names that they work out, and the objects that they give to."""
    jobs = set[str]()
    for node in (it for statement in body for it in ast.walk(statement)):
        if isinstance(node, ast.Assign | ast.Return) and node.value and _looks_up(node.value):
            jobs.update(["return"] if isinstance(node, ast.Return) else map(_root, node.targets))
        if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
            jobs.add(_root(node))
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            arguments = [*node.value.args, *node.value.keywords]
            is_report = _ONLY_REPORTS.match(ast.unparse(node))
            if arguments and (not is_report or any(map(_reads_item, arguments))):
                jobs.add(_root(node.value))
    return jobs


def _root(node: ast.AST) -> str:
    return re.split(r"\W", ast.unparse(node))[0]


def _reads_item(node: ast.AST) -> bool:
    return any(isinstance(it, ast.Subscript) for it in ast.walk(node))


def _looks_up(value: ast.expr) -> bool:
    """Whether a value is more than a stand-in such as `None`, `float("nan")` or `np.nan`."""
    return not _STAND_IN.fullmatch(ast.unparse(value))


def falls_back(handler: ast.ExceptHandler) -> bool:
    """Whether a handler goes on in some way, and does not just tell of the error."""
    simple = ast.Pass | ast.Continue | ast.Break
    return not _gives_up(handler) and any(
        not isinstance(it, simple) and not _ONLY_REPORTS.match(ast.unparse(it))
        for it in handler.body
    )


def does_the_same_job(handler: ast.ExceptHandler, tried: list[ast.stmt]) -> bool:
    """Whether a handler does in another way what the statements under its `try` were to do."""
    return not _gives_up(handler) and bool(_jobs(tried) & _jobs(handler.body))
