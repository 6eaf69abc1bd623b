"""Whether the user asked for tracebacks and Ray's log. As a variable, it reaches every stack."""

import os

VERBOSE = "RLLIB_COMPAT_VERBOSE"


def is_verbose() -> bool:
    return os.environ.get(VERBOSE, "") not in ("", "0")
