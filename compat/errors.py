"""The errors that the library raises, and the exit status that each gives the command line."""

import re
import sys
import traceback

from rllib_compat_guest.verbosity import is_verbose

#: A message can quote a file, whose text must not steer the terminal.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class CompatError(Exception):
    """The base class of every error that this package raises on purpose.

    The message says what was expected, what was found and what to do.

    Attributes:
        exit_status: What the command exits with: 2 for wrong usage or unreadable input, and 1
            for a refusal or a stack that failed.
    """

    exit_status = 2


class InputError(CompatError):
    """Wrong usage, or input that cannot be read."""


class RefusedError(CompatError):
    """The input was understood and the answer is no: something cannot be carried over."""

    exit_status = 1


class StackError(CompatError):
    """A stack could not be locked, built or run."""

    exit_status = 1


def require_known_format(name: object, found: int, newest: int) -> None:
    """Raise `InputError` for a stored file whose format is newer than this version reads."""
    if found > newest:
        raise InputError(
            f"{name} has format {found}, and this rllib-compat reads up to {newest}. "
            "Upgrade rllib-compat."
        )


def show_if_verbose(error: BaseException) -> None:
    """Print an error's traceback under `--verbose`. Call it wherever an error is reported."""
    if is_verbose():
        lines = traceback.format_exception(type(error), error, error.__traceback__)
        print(_CONTROLS.sub("?", "".join(lines)), file=sys.stderr)
