"""The `rllib-compat` command.

To add a command, write a module here with a function `run`, whose docstring is the help text, and
name the module in `COMMANDS`. Only the module of the command in use is imported. `run` imports the
library inside its body, so that `--help` stays fast.
"""

from __future__ import annotations

import io
import os
import signal
import sys
from collections.abc import Sequence

from compat.cli import verbosity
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


def _inspect_at_once(arguments: Sequence[str]) -> None:
    """Run a simple `inspect PATH...` and exit, without the start-up time of Typer."""
    paths = [word for word in arguments[1:] if word not in ("--json", "--no-advice")]
    if arguments[:1] == ["inspect"] and paths and not any(it.startswith("-") for it in paths):
        from compat.cli.inspect_report import report

        try:
            status = report(
                paths, "--json" in arguments, None if "--no-advice" in arguments else {}
            )
        except (KeyboardInterrupt, BrokenPipeError):
            os._exit(130)
        sys.exit(status)


def _parse_and_run(arguments: Sequence[str]) -> None:
    from compat.cli.parser import application

    named = {name: COMMANDS[name] for name in arguments[:1] if name in COMMANDS}
    application(named or COMMANDS)(args=arguments, prog_name="rllib-compat")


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
        _parse_and_run(arguments)
    except CompatError as error:
        emit_error(error, as_json="--json" in arguments)
        sys.exit(error.exit_status)
