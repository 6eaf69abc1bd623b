"""`--verbose`, which every command takes. Without it, Ray's own messages are not shown."""

from __future__ import annotations

import logging
import os
import warnings
from typing import Any

from rllib_compat_guest.verbosity import VERBOSE, is_verbose

FLAG = "--verbose"
HELP = f"{FLAG} shows tracebacks and Ray's log."


def take_flag(arguments: list[str]) -> list[str]:
    """Apply `--verbose`, and return the other arguments. Those after `--` are left alone."""
    end = arguments.index("--") if "--" in arguments else len(arguments)
    if FLAG in arguments[:end]:
        os.environ[VERBOSE] = "1"
    if not is_verbose():
        _hide_rays_messages()
    return [word for word in arguments[:end] if word != FLAG] + arguments[end:]


def _hide_rays_messages() -> None:
    """Silence Ray's log and warnings at their source, since Ray resets levels and filters."""
    make_record, show_warning = logging.getLogRecordFactory(), warnings.showwarning

    def record(*arguments: Any, **keywords: Any) -> logging.LogRecord:
        made = make_record(*arguments, **keywords)
        if (made.name or "").partition(".")[0] == "ray":
            made.levelno = logging.NOTSET - 1  # below every handler's level
        return made

    def show(message: Any, category: type[Warning], filename: str, *more: Any) -> None:
        if "/ray/" not in filename and not category.__module__.startswith("ray."):
            show_warning(message, category, filename, *more)

    logging.setLogRecordFactory(record)
    warnings.showwarning = show  # type: ignore[assignment]
