"""Running a user's own command in a stack, so that any Ray that it starts is a private one."""

from __future__ import annotations

import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from packaging.version import Version

from compat.errors import InputError
from compat.stacks.cache import bytecode_variables, guest_folder
from compat.stacks.catalog import Stack
from compat.stacks.home import mirrored_home
from compat.stacks.venvs import Venv, build
from rllib_compat_guest.runtime import private_environment, scratch_parent

#: Variables that would lead the command to another environment's packages, or to a cluster.
_FOREIGN = ("PYTHONHOME", "VIRTUAL_ENV", "RAY_ADDRESS")
_FORWARDED = {
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
}
#: The first lines of a script that names its Python by a path, as pip and uv write them.
_FIXED_PYTHON = re.compile(rb"(#! ?|#!/bin/sh\n'''exec' ['\"]?)/\S*python")


class NoSuchCommandError(InputError):
    """The command was not found. The exit status is a shell's for that."""

    exit_status = 127


class NotRunnableError(InputError):
    """The command cannot be executed. The exit status is a shell's for that."""

    exit_status = 126


def _variables(stack: Stack, venv: Venv, home: Path, scratch: str) -> dict[str, str]:
    """Return the command's environment, which keeps the user's threads, GPUs and PYTHONPATH."""
    inherited = {name: value for name, value in os.environ.items() if name not in _FOREIGN}
    modules = [inherited.get("PYTHONPATH"), str(guest_folder())]
    variables = {
        "RAY_TMPDIR": scratch,
        **inherited,
        **bytecode_variables(),
        **venv.variables,
        **private_environment(home),
        "PATH": os.pathsep.join([str(venv.python.parent), *os.get_exec_path()]),
        "PYTHONPATH": os.pathsep.join(filter(None, modules)),
    }
    # From 2.0 on, a bare ray.init() joins a cluster that happens to run on the machine.
    if Version(stack.ray).major >= 2:
        variables["RAY_ADDRESS"] = "local"
    return variables


def _require_in_stack(name: str, stack: Stack, venv: Venv, path: str) -> None:
    """Refuse a program, such as a `pytest` from the PATH, that would run in another Python."""
    found = shutil.which(name, path=path)
    if found is None or Path(found).parent == venv.python.parent:
        return
    if re.fullmatch(r"python[\d.]*", Path(found).name):
        raise InputError(
            f"{found} is not the Python of {stack.name}, which is {stack.python}. Write `python`, "
            "and choose another version with --python."
        )
    if not os.access(found, os.R_OK):
        return
    with open(found, "rb") as program:
        if _FIXED_PYTHON.match(program.read(1024)):
            raise InputError(
                f"{found} would run in another Python than that of {stack.name}. Add its package "
                "to the stack with --with, or start a script of yours with `python SCRIPT`."
            )


def _start(command: Sequence[str], variables: Mapping[str, str]) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(
            command,
            env=variables,
            preexec_fn=lambda: signal.pthread_sigmask(signal.SIG_SETMASK, ()),
        )
    except FileNotFoundError as error:
        raise NoSuchCommandError(
            f"There is no command {command[0]!r} in the stack or on the PATH. Start a script with "
            "`python SCRIPT`, or add the package that has the command with --with."
        ) from error
    except OSError as error:
        raise NotRunnableError(
            f"Cannot run {command[0]!r}: {error.strerror}. Start a script with `python SCRIPT`."
        ) from error


def _supervise(command: Sequence[str], variables: Mapping[str, str]) -> int:
    """Run the command to its end, and pass on to it each signal that is sent to this process."""
    awaited = {*_FORWARDED, signal.SIGCHLD}
    before = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    try:
        process = _start(command, variables)
        while process.poll() is None:
            received = signal.sigtimedwait(awaited, 1)
            # The terminal's signals have no sender, and reach the command by themselves. A second
            # Ctrl-C would make Tune skip its last checkpoint.
            if received and received.si_signo in _FORWARDED and received.si_pid:
                process.send_signal(received.si_signo)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
    return process.returncode if process.returncode >= 0 else 128 - process.returncode


def run_command(
    stack: Stack, command: Sequence[str], *, extra: str | None = None, say: Callable[[str], None]
) -> int:
    """Run a command with the stack's programs first on the PATH, and return its exit status.

    That is 128 plus the signal's number if a signal ended it, as in a shell.
    """
    venv = build(stack, extra)
    scratch = tempfile.mkdtemp(prefix="rc", dir=scratch_parent())
    try:
        with mirrored_home(say) as home:
            variables = _variables(stack, venv, home, scratch)
            _require_in_stack(command[0], stack, venv, variables["PATH"])
            return _supervise(command, variables)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
