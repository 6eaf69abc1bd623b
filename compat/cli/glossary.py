"""This project's own words, defined at the end of any help text that uses them."""

from __future__ import annotations

import re
from typing import Any

from typer.core import TyperCommand, TyperGroup

#: A meaning may use the words below it, which are then defined too. docs/glossary.md has the same.
WORDS = {
    "cell": "One checkpoint, tried in one Ray release by one route.",
    "stage": "One step of trying a checkpoint, such as loading it or training on.",
    "route": (
        "How a checkpoint is tried: stock is Ray's own loader, migrated is that loader after "
        "`migrate`, and acts is compat.load_policy."
    ),
    "scenario": "A tiny training recipe that comes with this package, such as ppo-cartpole.",
    "fixture": "A folder with a checkpoint and its probe.",
    "probe": "Observations, and what an agent answered to them in the Ray that wrote it.",
    "stack": "One Ray release with the packages of its day, installed apart on first use.",
    "target": "The Ray release to write for, or to try something in.",
    "twin": "Your own network, written again in torch for today's Ray.",
}


def _define_words(formatter: Any) -> None:
    text, used = formatter.getvalue(), {}
    for word, meaning in WORDS.items():
        if re.search(rf"\b{word}s?\b", text, re.IGNORECASE):
            used[word] = meaning
            text += f" {meaning}"
    if used:
        with formatter.section("Words"):
            formatter.write_dl(sorted(used.items()))


class GlossaryCommand(TyperCommand):
    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        _define_words(formatter)
        super().format_epilog(ctx, formatter)


class GlossaryGroup(TyperGroup):
    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        _define_words(formatter)
        super().format_epilog(ctx, formatter)
