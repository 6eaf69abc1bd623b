"""`rllib-compat inspect`: what is in a checkpoint, what blocks its restore, and what to run."""

from __future__ import annotations

from typing import Annotated

import typer

from compat.cli import options
from compat.cli.inspect_report import report


def run(
    paths: Annotated[
        list[str],
        typer.Argument(
            metavar="PATH...",
            help="A checkpoint or a file in it, a Tune folder, a zip or tar, a URI, or an .onnx.",
        ),
    ],
    as_json: options.Json = False,
    advice: Annotated[
        bool, typer.Option(help="Say whether it can act, be exported and be migrated, and how.")
    ] = True,
    algorithm: options.Algorithm = None,
    env: options.Env = None,
    spaces: options.Spaces = None,
    config: options.Config = None,
    imports: options.Imports = None,
    replacements: options.Replacements = None,
    drop: options.Drops = None,
    dict_order: options.DictOrder = None,
    from_ray: options.FromRay = None,
    check_values: Annotated[
        bool, typer.Option("--check-values", help="Look for NaN even in weights over 64 MiB.")
    ] = False,
) -> None:
    """Show what is in each checkpoint, and what you can do with it. Nothing in it is run."""
    given = {
        "algorithm": algorithm,
        "env": env,
        "spaces": spaces,
        "config": config,
        "imports": imports,
        "replacements": options.parse_replacements(replacements),
        "drop": drop,
        "dict_order": dict_order,
        "from_ray": from_ray,
    }
    raise typer.Exit(report(paths, as_json, given if advice else None, check_values=check_values))
