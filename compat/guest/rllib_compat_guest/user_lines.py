"""Finding the line of the user's own code in a traceback or a call stack."""

from __future__ import annotations

import linecache
import os
import re
import sysconfig
import traceback
from typing import Iterable

_GUEST = os.path.dirname(os.path.abspath(__file__))
#: The package that holds the guest, where it is not a copy under the cache.
_OURS = os.path.dirname(os.path.dirname(_GUEST)) if "compat/guest/" in _GUEST else _GUEST
_INSTALLED = re.compile(r"/(site|dist)-packages/")
#: Packages that only carry out what the user's code asks. Ray's examples stand in for such code.
_LIBRARIES = re.compile(
    r"-packages/(ray/(?!rllib/examples/)|(torch|tensorflow(_\w+)?|(tf_)?keras|tf2onnx|onnx|numpy"
    r"|scipy|gym|gymnasium|tree|cloudpickle|typer|click|_pytest|pluggy|google)/)"
)


def is_foreign(file: str) -> bool:
    """Whether a file is Python's, a library's or ours. A notebook's cell is the user's."""
    if file.startswith(os.path.join(_GUEST, "custom")):  # The scenarios' networks play a user's.
        return False
    if _INSTALLED.search(file) and not file.startswith(_OURS + os.sep):
        return bool(_LIBRARIES.search(file))
    homes = (_OURS + os.sep, sysconfig.get_path("stdlib") + os.sep)
    return file.startswith((*homes, "<frozen", "<__array")) or file.endswith((".pyx", ".pxi"))


def _shown(file: str, number: int | None, text: str | None) -> str:
    place = f"{file.replace(_GUEST, os.path.basename(_GUEST))}, line {number}"
    return f"{place} (`{text.strip()}`)" if text and text.strip() else place


def _text(frame: traceback.FrameSummary) -> str | None:
    """The line's code, unless its file has changed since a checkpoint saved the function."""
    above = linecache.getlines(frame.filename)[: frame.lineno]
    definition = re.compile(rf"\s*def {re.escape(frame.name)}\(")
    for start in (at for at, line in enumerate(above) if definition.match(line)):
        depth = len(above[start]) - len(above[start].lstrip())
        inside = [it for it in above[start + 1 :] if it.strip() and it.lstrip()[0] not in "#)"]
        if all(it[: depth + 1].isspace() for it in inside):
            return frame.line
    return frame.line if frame.name.startswith("<") else None  # a module, a lambda or the like


def in_stack(frames: Iterable[traceback.FrameSummary]) -> str | None:
    """The innermost frame of the user's, as "FILE, line N (`CODE`)". None if there is none."""
    own = [frame for frame in frames if not is_foreign(frame.filename)]
    own = [frame for frame in own if not _INSTALLED.search(frame.filename)] or own
    return _shown(own[-1].filename, own[-1].lineno, _text(own[-1])) if own else None


def of_error(error: BaseException) -> str | None:
    """Like `in_stack`, for where an error or one of its causes was raised.

    Frames above the place that catches it are not in its traceback, so a caller is never blamed.
    """
    if isinstance(error, SyntaxError) and error.filename and not is_foreign(error.filename):
        return _shown(error.filename, error.lineno, error.text)
    cause = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    own = in_stack(traceback.extract_tb(error.__traceback__))
    return own or (cause and of_error(cause)) or None


def summary(error: BaseException, most: int = 600) -> str:
    """An error's type and message, after the user's line if it came from one."""
    message = f"{type(error).__name__}: {str(error).strip()[:most]}"
    line = of_error(error)
    return f"{line} raised {message}" if line else message


def described(error: BaseException) -> str:
    """Like `summary`, whole and with the error's type first, by which a cell's cause is told."""
    line = of_error(error)
    return f"{type(error).__name__}: {error}" + (f"\nRaised by {line}" if line else "")
