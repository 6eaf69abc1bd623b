"""The `rllib-compat` command.

To add a command, write a module here with a function `run`, whose docstring is the help text, and
name the module in `COMMANDS`. Only the module of the command in use is imported. `run` imports the
library inside its body, so that `--help` stays fast.
"""

from __future__ import annotations

import inspect
import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from compat.cli import verbosity
from compat.cli.glossary import GlossaryCommand, GlossaryGroup
from compat.cli.terminal import emit_error
from compat.errors import CompatError

COMMANDS = {
    "inspect": "inspect",
    "export": "export",
    "evaluate": "evaluate",
    "migrate": "migrate",
    "convert-config": "convert_config",
    "check": "check",
    "record": "record",
    "check-env": "check_env",
    "run": "run",
    "check-code": "check_code",
    "make": "make",
    "diff": "diff",
    "clean": "clean",
}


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


def _application(arguments: Sequence[str]) -> typer.Typer:
    app = typer.Typer(
        cls=GlossaryGroup,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(_root)
    names = [arguments[0]] if arguments and arguments[0] in COMMANDS else list(COMMANDS)
    for name in names:
        run = import_module(f"compat.cli.{COMMANDS[name]}").run
        # Left to itself, the list of commands cuts each description to one line.
        summary = inspect.cleandoc(run.__doc__).partition("\n\n")[0]
        app.command(name, cls=GlossaryCommand, short_help=summary, epilog=verbosity.HELP)(run)
    return app


def _inspect_at_once(arguments: Sequence[str]) -> None:
    """Run a simple `inspect PATH...` and exit, without the start-up time of Typer's parser."""
    paths = [word for word in arguments[1:] if word not in ("--json", "--no-advice")]
    if arguments[:1] == ["inspect"] and paths and not any(it.startswith("-") for it in paths):
        try:
            flags = "--json" in arguments, "--no-advice" not in arguments
            import_module("compat.cli.inspect").run(paths, *flags)
        except typer.Exit as ending:
            sys.exit(ending.exit_code)
        except (KeyboardInterrupt, BrokenPipeError):
            os._exit(130)
        sys.exit(0)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command and exit with its status."""
    arguments = verbosity.take_flag(list(sys.argv[1:] if arguments is None else arguments))
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if isinstance(sys.stdout, io.TextIOWrapper):  # The terminal may lack a letter of the input.
        sys.stdout.reconfigure(errors="backslashreplace")
    # A polite kill unwinds like Ctrl-C, so that workers stop and partial outputs go.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _inspect_at_once(arguments)
        _application(arguments)(args=arguments, prog_name="rllib-compat")
    except CompatError as error:
        emit_error(error, as_json="--json" in arguments)
        sys.exit(error.exit_status)
