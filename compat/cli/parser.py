"""Typer's parser and help for the commands."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from importlib import import_module
from typing import Annotated

import typer

from compat.cli import verbosity
from compat.cli.glossary import GlossaryCommand, GlossaryGroup


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"rllib-compat {version('rllib-compat')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Check, read and migrate Ray RLlib checkpoints across Ray releases."""


def application(commands: Mapping[str, str]) -> typer.Typer:
    """Build the parser, from the name of each command's module."""
    app = typer.Typer(
        cls=GlossaryGroup,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(_root)
    for name, module in commands.items():
        run = import_module(f"compat.cli.{module}").run
        # Left to itself, the list of commands cuts each description to one line.
        summary = inspect.cleandoc(run.__doc__).partition("\n\n")[0]
        app.command(name, cls=GlossaryCommand, short_help=summary, epilog=verbosity.HELP)(run)
    return app
