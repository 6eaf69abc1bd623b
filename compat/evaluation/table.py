"""The results as text: a table, then the comparisons, notes and errors."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterator, Sequence

from compat.evaluation.estimates import Estimate
from compat.evaluation.results import Episodes, EvaluationResult

Row = tuple[str, str, str, str, str]


def _number(value: float, estimate: Estimate, sign: str = "") -> str:
    """Format a value with enough decimals to show the interval's width."""
    scale = estimate.margin or abs(estimate.mean) / 100 or 1
    decimals = min(max(1 - math.floor(math.log10(scale)), 1), 6)
    return f"{value:{sign}.{decimals}f}"


def _interval(estimate: Estimate, sign: str = "") -> str:
    return " to ".join(_number(end, estimate, sign) for end in estimate.interval or ())


def _difference(estimate: Estimate) -> str:
    text = _number(estimate.mean, estimate, "+")
    return f"{text} ({_interval(estimate, '+')})" if estimate.margin else text


def _row(label: str, episodes: Episodes, remark: str) -> Row:
    if not episodes.played:
        return label, "failed", "", "", ""
    estimate, lengths = episodes.estimate, episodes.lengths
    length = str(lengths[0])
    if min(lengths) < max(lengths):
        length = f"{statistics.fmean(lengths):.1f} ({min(lengths)} to {max(lengths)})"
    return label, _number(estimate.mean, estimate), _interval(estimate), length, remark


def _standing(result: EvaluationResult) -> str:
    gap = result.against_best
    if gap is None:
        return "best" if result.best else ""
    if result.best and result.here.returns == result.best.here.returns:
        return "the same returns"
    return _difference(gap) + ("" if gap.excludes_zero else ", may be chance")


def _rows(result: EvaluationResult) -> Iterator[Row]:
    yield _row(result.path, result.here, _standing(result))
    for agent, returns in result.here.agent_returns.items():
        estimate = Estimate.of(returns)
        yield f"  agent {agent}", _number(estimate.mean, estimate), _interval(estimate), "", ""
    if result.there:
        yield _row(f"  in Ray {result.written_by or 'of its own'}", result.there, "")


def _table(results: Sequence[EvaluationResult]) -> Iterator[str]:
    last = "against the best" if any(result.best for result in results) else ""
    rows = [("", "mean return", "95% interval", "length", last)]
    rows += [row for result in results for row in _rows(result)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()


def _change(result: EvaluationResult) -> Iterator[str]:
    change, there = result.change, result.there
    if change is None or there is None:
        return
    place = f"Ray {result.written_by}"
    if there.env != result.here.env:
        place += f" and {there.env}"
    if result.repeats_itself:
        yield f"Each episode has the return and the length that it has in {place}."
    elif change.excludes_zero:
        yield (
            f"The return changed by {_difference(change)} from {place}. If `record` and `export` "
            "verify the policy, the env is what changed."
        )
    else:
        yield (
            f"The episodes differ from those in {place}. The return changed by "
            f"{_difference(change)}, which may be chance."
        )


def _remarks(result: EvaluationResult) -> list[str]:
    errors = [f"Failed: {error}" for error in result.errors]
    return [*errors, *_change(result), *result.notes]


def _all_remarks(results: Sequence[EvaluationResult]) -> Iterator[str]:
    """Yield the notes and errors. One that every result has is given once."""
    each = [_remarks(result) for result in results]
    shared = [line for line in each[0] if all(line in lines for lines in each)]
    yield from shared
    for result, lines in zip(results, each, strict=True):
        yield from (f"{result.path}: {line}" for line in lines if line not in shared)


def _verdicts(results: Sequence[EvaluationResult], least: float | None) -> Iterator[str]:
    has_one_env = len({result.env_key for result in results if result.here.played}) == 1
    for result in results:
        if result.best is result:
            yield f"Best{'' if has_one_env else f' in {result.here.env}'}: {result.path}"
    if least is None:
        return
    if short := [result.path for result in results if not result.reaches(least)]:
        yield f"No mean return of at least {least:g}: {', '.join(short)}"
    else:
        yield f"Every mean return is at least {least:g}."


def summary(results: Sequence[EvaluationResult], seeds: range, least: float | None) -> str:
    """Format the results. `least` is the mean return that each must reach, if there is one."""
    envs = {result.env_key: str(result.here.env) for result in results if result.here.played}
    title = f"{len(seeds)} greedy episodes, with the seeds {seeds[0]} to {seeds[-1]}"
    if len(seeds) == 1:
        title = f"One greedy episode, with the seed {seeds[0]}"
    if envs:
        title += f", in {', '.join(dict.fromkeys(envs.values()))}"
    title += "."
    if len(envs) > 1:
        title += " Only agents with the same env and env_config are compared."
    parts = [title], _table(results), _all_remarks(results), _verdicts(results, least)
    return "\n\n".join(filter(None, map("\n".join, parts)))
