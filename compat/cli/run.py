"""`rllib-compat run`."""

from __future__ import annotations

import sys
from typing import Annotated

from typer import Argument, Exit, Option

from compat.cli import options
from compat.cli.terminal import plain


def run(
    command: Annotated[
        list[str], Argument(metavar="-- COMMAND...", help="Such as: -- python train.py")
    ],
    version: Annotated[str, Option("--stack", metavar="V", help="The Ray release, such as 2.9.")],
    requirements: options.Requirements = None,
    python: Annotated[
        str | None, Option("--python", metavar="3.X", help="Another Python than the stack's own.")
    ] = None,
    tensorflow: Annotated[bool, Option("--tf", help="TensorFlow in place of torch.")] = False,
) -> None:
    """Run a command in the stack of a Ray release. The exit status is the command's own."""
    from compat.stacks import find_stack
    from compat.stacks.catalog import check_requirements
    from compat.stacks.command import run_command

    check_requirements(requirements or ())
    stack = find_stack(version, python=python, additions=requirements or (), tf=tensorflow)
    status = run_command(
        stack,
        command,
        extra="tf" if tensorflow else None,
        say=lambda line: print(plain(line), file=sys.stderr),
    )
    raise Exit(status)
