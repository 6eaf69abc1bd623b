"""Options that several commands share, so that each is spelled and explained once."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Option

from compat.errors import InputError

Json = Annotated[bool, Option("--json", help="Print one JSON document and nothing else.")]
Trust = Annotated[
    bool, Option("--trust", help="Let Ray load the checkpoint, which runs any code that it names.")
]
Algorithm = Annotated[
    str | None,
    Option("--algorithm", metavar="NAME", help="The algorithm, or a removed one's successor."),
]
Env = Annotated[
    str | None, Option("--env", metavar="ID", help="A Gymnasium id, or MODULE:FACTORY.")
]
Spaces = Annotated[
    Path | None,
    Option("--spaces", metavar="FILE", help="The observation and action spaces, as JSON or YAML."),
]
Config = Annotated[
    Path | None,
    Option("--config", metavar="FILE", help="The config that the run was trained with."),
]
Imports = Annotated[
    list[str] | None,
    Option("--import", metavar="MODULE", help="A module of yours that may be imported."),
]
Replacements = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=MODULE:NAME", help="Your function or class for a config key."),
]
Drops = Annotated[
    list[str] | None, Option("--drop", metavar="KEY", help="A config key to leave out.")
]
Api = Annotated[
    str | None,
    Option("--api", metavar="new|old", help="Insist on one API. Default: new, if it is exact."),
]
DictOrder = Annotated[
    str | None,
    Option(
        "--dict-order",
        metavar="space|sorted|KEYS",
        help="For Dict observations: sorted, or if the env gave an OrderedDict, space or its keys.",
    ),
]
WeightMap = Annotated[
    Path | None,
    Option("--weight-map", metavar="FILE", help="Which saved layer fills which of your twin's."),
]
FromRay = Annotated[
    str | None,
    Option("--from-ray", metavar="V", help="The Ray release that wrote it, if it does not say."),
]
Local = Annotated[
    bool, Option("--local", help="Have the result ask for no remote runners and no GPU.")
]
TargetRay = Annotated[
    str | None,
    Option("--target", metavar="V", help="The Ray to write for, from 2.40 on. Default: installed."),
]
TargetRequirements = Annotated[
    list[str] | None,
    Option("--with", metavar="REQUIREMENT", help="A package to add to the target's stack."),
]
RayAddress = Annotated[
    str | None,
    Option("--ray-address", metavar="HOST:PORT", help="Send the work to this Ray cluster."),
]


def parse_replacements(pairs: list[str] | None) -> dict[str, str]:
    """Turn the values of `--set` into a mapping from config key to `MODULE:NAME`."""
    replacements = {}
    for pair in pairs or []:
        key, _, target = pair.partition("=")
        if not key or ":" not in target:
            raise InputError(f"--set takes KEY=MODULE:NAME, but got {pair!r}.")
        replacements[key] = target
    return replacements


Requirements = Annotated[
    list[str] | None,
    Option("--with", metavar="REQUIREMENT", help="A package to add to that stack."),
]
