"""The key reference in the docs, written from the rules."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import groupby

from compat.configs.algorithms import REMOVED
from compat.configs.rules import Fate, Rule, all_rules, old_spellings

_INTRODUCTION = """\
# Config keys

What [`convert-config`](configs.md) does with each key. This page is written from
`compat/configs/rules.toml` by `python -m tools.regenerate --docs-only`.

A key that is on no list here is `unknown`. The keys of `model` also apply inside SAC's
`policy_model_config` and `q_model_config`, and every key applies inside `evaluation_config` and a
policy's own config. A key that the old run's API did not read has `no effect`, whatever its list.
"""


def _code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _table(title: str, text: str, header: list[str], rows: Iterable[list[str]]) -> Iterator[str]:
    yield f"## {title}\n\n{text}\n"
    for row in (header, ["---"] * len(header), *rows):
        yield f"| {' | '.join(row)} |"
    yield ""


def _remark(rule: Rule) -> str:
    parts = [
        f"{', '.join(rule.only.split())} only." if rule.only else "",
        f"Read by the {rule.api} API." if rule.api and not rule.needs_old else "",
        f"Any value but the default needs the old API. {rule.needs_old}" if rule.needs_old else "",
        rule.note,
    ]
    return " ".join(filter(None, parts))


def _groups(fate: Fate) -> Iterator[tuple[str, Rule]]:
    rules = (rule for rule in all_rules().values() if rule.fate is fate)
    for _, group in groupby(rules, key=lambda it: (it.call, it.to, it.harmless, _remark(it))):
        members = list(group)
        yield _code(rule.name for rule in members), members[0]


def _renamed() -> Iterator[list[str]]:
    spellings: dict[str, list[str]] = {}
    for old, new in old_spellings().items():
        spellings.setdefault(new, []).append(old)
    return ([_code(olds), f"`{new}`"] for new, olds in spellings.items())


def key_reference() -> str:
    """The whole page, in Markdown."""
    lines = [
        _INTRODUCTION,
        *_table(
            "Renamed", "Each has the fate of the key that it became.", ["key", "today"], _renamed()
        ),
        *_table(
            "Translated",
            "Where the result is for the old API and that API still has the key, it is kept.",
            ["key", "becomes", "how"],
            (
                [keys, _code((it.to or "").split(", ")), _remark(it)]
                for keys, it in _groups(Fate.TRANSLATED)
            ),
        ),
        *_table(
            "Kept",
            "Only these keys, and what the translations make, are ever passed to Ray.",
            ["key", "method", "remark"],
            ([keys, f"`{it.call}()`", _remark(it)] for keys, it in _groups(Fate.KEPT)),
        ),
        *_table(
            "Unsupported",
            "With a default or empty value, these have no effect.",
            ["key", "stops the conversion", "what to do"],
            (
                [keys, "no" if it.harmless else "yes", it.note]
                for keys, it in _groups(Fate.UNSUPPORTED)
            ),
        ),
        *_table(
            "No effect",
            "Leaving these out does not change training.",
            ["key", "why"],
            ([keys, it.note] for keys, it in _groups(Fate.NO_EFFECT)),
        ),
        *_table(
            "Removed algorithms",
            "Each converts only for a successor that `--algorithm` names. The nearest is first.",
            ["algorithm", "successors", "difference"],
            ([name, ", ".join(it.successors), it.difference] for name, it in REMOVED.items()),
        ),
    ]
    return "\n".join(lines)
