"""The keys of results: those that are read, and those that Tune is to stop on or rank by."""

from __future__ import annotations

import ast

from compat.code.checks import keys
from compat.code.checks.review import Review
from compat.code.edits import ITSELF, Edit, Rename, Replace, is_written_key
from compat.code.flow.trace import ResultRead
from compat.code.flow.values import Config, Entry
from compat.code.sources import Spot
from compat.releases.results import RUNNERS, Change, change_of, flat_change, nested_since

#: Too common to be taken for RLlib's, in a dict that only its name says is a result.
_COMMON = ("info", "counters", "custom_metrics")


def _add(
    review: Review,
    spot: Spot,
    key: str,
    change: Change,
    config: Config | None,
    edits: list[Edit],
    effect: str = "",
) -> None:
    since: str | None = nested_since()
    where = f"since Ray {since}"
    if change.is_api_change:
        since, where = review.new_api_since(config), review.on_new_api(config)
    new = "/".join(change.new) or None
    written = new if len(change.new) == 1 else "".join(f'["{it}"]' for it in change.new)
    advice = f"Write `{written}`." if new else change.advice
    text = f"`{key}` is not in the results {where}{effect}."
    review.add("result", spot, key, text, advice, since=since, instead=new, edits=edits)


def _words(nodes: list[ast.AST], apart: ast.AST) -> set[str]:
    words = set()
    for node in (it for top in nodes for it in ast.walk(top) if it is not apart):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            words.update(node.value.split("/"))
        elif isinstance(node, ast.Name):  # such as Ray's own ENV_RUNNER_RESULTS
            words.add(node.id.lower().replace("env_runner_results", RUNNERS))
    return words


def _has_fallback(read: ResultRead, change: Change) -> bool:
    """Whether the code around a look-up tries today's key as well."""
    around: list[ast.AST] = []
    is_soft = not isinstance(read.lookup.node, ast.Subscript)
    for node in (read.lookup.node, *read.lookup.ancestors()):
        is_test = isinstance(node, ast.If | ast.IfExp) and any(
            isinstance(it, ast.In | ast.NotIn | ast.Is | ast.IsNot) for it in ast.walk(node.test)
        )
        is_chain = is_soft and isinstance(node, ast.BoolOp | ast.Call | ast.Assign)
        if is_test or is_chain:
            around.append(node)
        if is_soft and isinstance(node, ast.For):
            around.append(node.iter)
        if is_soft and isinstance(node, ast.Assign):
            body = getattr(read.lookup.cell.parents[node], "body", [])
            around += body[body.index(node) + 1 :][:1] if node in body else []
    needed = {part for it in change.new for part in it.split("/")}
    return bool(needed) and needed <= _words(around, read.spot.node)


def _read_edits(read: ResultRead, new: tuple[str, ...]) -> list[Edit]:
    lookup, key = read.lookup.node, read.spot
    if read.result.is_guess or key.parent is not lookup or not is_written_key(key):
        return []
    if len(new) == 1:
        return [Rename(key, new[0])]
    line, column = key.end
    quote = key.cell.lines[line - 1][column - 1 : column]
    if isinstance(lookup, ast.Subscript):
        receiver, code = lookup.value, f"{ITSELF}[{quote}{new[0]}{quote}]"
    elif isinstance(lookup, ast.Call) and isinstance(lookup.func, ast.Attribute):
        # No braces, which would end the field of an f-string.
        receiver, code = lookup.func.value, f"{ITSELF}.get({quote}{new[0]}{quote}, dict())"
        if not any(isinstance(it, ast.JoinedStr) for it in key.ancestors()):
            code = code.replace("dict()", "{}")
    elif isinstance(lookup, ast.Compare):
        receiver, code = lookup.comparators[0], f"{ITSELF}.get({quote}{new[0]}{quote}, ())"
    else:
        return []
    is_simple = isinstance(receiver, ast.Name | ast.Attribute | ast.Subscript | ast.Call)
    if not is_simple or quote not in ("'", '"'):
        return []
    return [Replace(read.lookup.at(receiver), code), Rename(key, new[1])]


def _check_read(review: Review, read: ResultRead) -> None:
    result, api = read.result, review.api(read.result.config)
    is_reported = read.key in review.trace.reported and not result.is_algorithms
    if is_reported or read.key in review.trace.own_metrics:
        return
    if result.is_guess and read.key in _COMMON:
        return
    if (result.is_flat or "/" in read.key) and not result.path:
        change = flat_change(api, read.key)
    else:
        change = change_of(api, result.path, read.key)
    if change and not _has_fallback(read, change):
        edits = _read_edits(read, change.new) if change.new else []
        _add(review, read.spot, read.key, change, result.config, edits)


def _metric_edits(review: Review, entry: Entry, new: str) -> list[Edit]:
    parent = entry.spot.parent
    if isinstance(parent, ast.List | ast.Tuple):
        parent = entry.spot.cell.parents[parent]
    is_option = isinstance(parent, ast.keyword) and parent.arg == "default"
    if isinstance(entry.spot.node, ast.Constant) and isinstance(parent, ast.keyword | ast.Call):
        is_own = any(use.spot.node in entry.spot.ancestors() for use in review.trace.calls)
        return [Rename(entry.spot, new)] if is_own and not is_option else []
    taken = [getattr(it, "value", None) for it in getattr(parent, "keys", ())]
    return [] if new in taken else keys.respelled(review, entry, new, is_setting=False)


def check(review: Review) -> None:
    trace = review.trace
    if not trace.uses_rllib or not review.target.is_at_least(nested_since()):
        return
    for read in trace.reads:
        _check_read(review, read)
    config = trace.configs[0] if len(trace.configs) == 1 else None
    for entry in trace.metrics:
        if isinstance(entry.key, str) and entry.key not in trace.own_metrics | trace.reported:
            metric = entry.key.removeprefix("min-")
            if change := flat_change(review.api(config), metric):
                new = entry.key.removesuffix(metric) + "".join(change.new)
                edits = _metric_edits(review, entry, new) if change.new else []
                effect = ", so Tune never sees it"
                _add(review, entry.spot, entry.key, change, config, edits, effect)
