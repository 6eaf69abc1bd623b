"""Calling a function of this package inside a stack, where another Ray is installed.

The stack's Python imports this very package, and none of the packages around it. Arguments and
results travel as pickles, over a pipe between the two processes.
"""

from __future__ import annotations

import os
import pickle
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any, TypeVar

from compat.errors import CompatError, InputError, StackError
from compat.scratch import scratch_folder
from compat.stacks.cache import GUEST, cache_root, guard, short_digest
from compat.stacks.catalog import Stack
from compat.stacks.venvs import build

Item = TypeVar("Item")
#: Takes one line about the work's progress.
Tell = Callable[[str], None]

_PACKAGE = GUEST.resolve().parents[1]
_SECONDS_TO_STOP = 30


def package_folder() -> Path:
    """A folder for a stack's path. It holds a link to this package, and nothing else."""
    folder = cache_root() / "guest" / f"package-{short_digest(str(_PACKAGE))}"
    with guard(folder):
        folder.mkdir(exist_ok=True)
        with suppress(FileExistsError):
            (folder / _PACKAGE.name).symlink_to(_PACKAGE)
    return folder


def users_folders() -> list[Path]:
    """Return the folders on `sys.path` that may hold the user's own modules."""
    prefixes = (Path(sys.prefix), Path(sys.base_prefix))
    return [
        folder
        for folder in (Path(entry).absolute() for entry in sys.path)
        if folder.is_dir()
        and not any(map(folder.is_relative_to, prefixes))
        and not {"site-packages", "dist-packages"} & set(folder.parts)
    ]


def _pickled(call: object, stack: Stack) -> bytes:
    """Pickle a call for a stack. Lambdas go as bytecode, which works only in the same Python."""
    import cloudpickle

    is_same_python = stack.python == "{}.{}".format(*sys.version_info)
    try:
        return bytes((cloudpickle if is_same_python else pickle).dumps(call))
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise InputError(
            f"An argument cannot be sent to Ray {stack.ray} on Python {stack.python}: {error}. "
            "Put it in a module, and give it as MODULE:NAME."
        ) from error


def call_in(
    stack: Stack, function: Callable[..., Iterable[Item]], *arguments: Any, tell: Tell
) -> Iterator[Item]:
    """Yield what `function(*arguments, tell)` yields in the stack, and raise what it raises.

    It runs in this working folder, with the user's own modules importable.
    """
    call = _pickled((function, arguments), stack)
    venv = build(stack)
    ours, theirs = Pipe()
    with ours, scratch_folder() as home:
        variables = venv.environment(home, [package_folder(), *users_folders()])
        variables["HOME"] = str(Path.home())  # A private Ray makes a home folder of its own.
        with theirs:
            process = subprocess.Popen(
                [str(venv.python), "-P", "-m", __name__, str(theirs.fileno())],
                env=variables,
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        try:
            ours.send_bytes(call)
            yield from _answers(ours, tell)
        except (EOFError, ConnectionError):
            raise StackError(
                f"The process for Ray {stack.ray} ended early, with status {process.wait()}."
            ) from None
        finally:
            _stop(process)


def _answers(channel: Connection, tell: Tell) -> Iterator[Any]:
    while True:
        kind, value = channel.recv()
        if kind == "end":
            return
        if kind == "error":
            raise value
        if kind == "line":
            tell(value)
        else:
            yield value


def _stop(process: subprocess.Popen[bytes]) -> None:
    """Let it clean up after itself, and then end whatever it left running."""
    try:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(_SECONDS_TO_STOP)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _serve(channel: Connection) -> None:
    """The stack's side of one call."""
    try:
        try:
            function, arguments = channel.recv()
        except (ImportError, AttributeError) as error:
            raise InputError(
                f"An argument needs code that the target's stack lacks: {error}. "
                "Add its package with --with, or give it as MODULE:NAME."
            ) from error
        for item in function(*arguments, lambda line: channel.send(("line", line))):
            channel.send(("item", item))
    except CompatError as error:
        channel.send(("error", error))
    except Exception:
        channel.send(("error", StackError(f"In the target's stack:\n{traceback.format_exc()}")))
    else:
        channel.send(("end", None))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.set_inheritable(int(sys.argv[1]), False)
    with suppress(KeyboardInterrupt, ConnectionError):
        _serve(Connection(int(sys.argv[1])))
    sys.stdout.flush()
    os._exit(0)  # Unloading torch takes a second, and all is cleaned up.
