"""The errors that the library raises, and the exit status that each gives the command line."""


class CompatError(Exception):
    """Base class. The message says what was expected, what was found and what to do."""

    exit_status = 2


class InputError(CompatError):
    """Wrong usage, or input that cannot be read."""


class RefusedError(CompatError):
    """The input was understood and the answer is no: something cannot be carried over."""

    exit_status = 1


class StackError(CompatError):
    """A stack could not be locked, built or run."""

    exit_status = 1
