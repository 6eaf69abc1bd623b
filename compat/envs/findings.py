"""What can be wrong with an env: as a finding to list, or as an error that ends a run."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from compat.errors import RefusedError, show_if_verbose
from rllib_compat_guest import user_lines

#: The kinds of fault. docs/environments.md explains each.
Code = Literal[
    "async",
    "both-flags",
    "convention",
    "dtype",
    "factory",
    "final-observation",
    "key-order",
    "lockstep",
    "nan",
    "nan-reward",
    "no-row-reset",
    "outside-space",
    "raises",
    "reset",
    "reset-mode",
    "row-reset",
    "seed",
    "shape",
    "shared-instance",
    "spaces",
    "step",
    "types",
    "wrapped-twice",
    "wrapper",
]

_LONGEST_MESSAGE = 160
_ADAPT = "compat.with_env and compat.adapt convert an old env without it"
#: Names that an old env's error may hold, with what removed each and what to do.
_REMOVED = {
    "apply_api_compatibility": f"Gymnasium 1.0 removed it. Leave it out: {_ADAPT}",
    "EnvCompatibility": f"Gymnasium 1.0 removed it. Leave it out: {_ADAPT}",
    "StepAPICompatibility": f"Gymnasium 1.0 removed it. Leave it out: {_ADAPT}",
    "new_step_api": f"gym 0.26 removed it. Leave it out: {_ADAPT}",
    "'autoreset'": "Gymnasium 1.0 removed it from make(). Leave it out: RLlib resets the env",
}


@dataclass(frozen=True)
class Finding:
    """One fault. `adaptable` says that `adapt` mends it; `layer` is the class at fault."""

    code: Code
    problem: str
    fix: str
    adaptable: bool = False
    layer: str = ""

    def __str__(self) -> str:
        where = f"{self.layer}: " if self.layer else ""
        return f"{where}{self.problem} Fix: {self.fix}"


class EnvFault(RefusedError):
    """The env cannot be run, or cannot be run exactly."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding)
        self.finding = finding
        self.reset: str | None = None  # the structure that reset returned, if it got that far


class EnvWarning(UserWarning):
    """The env runs, but something about it is wrong or inexact, and no adapter can mend that."""


def summarise(error: BaseException) -> str:
    """An error on one short line. Messages about observations often hold whole arrays."""
    message = " ".join(str(error).split())
    if len(message) > _LONGEST_MESSAGE:
        message = message[:_LONGEST_MESSAGE] + " ..."
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


@contextmanager
def running(what: str, fix: str = "Mend that error in the env.") -> Iterator[None]:
    """Turn whatever the user's code raises into a fault that names the call."""
    try:
        yield
    except EnvFault:
        raise
    except (Exception, SystemExit) as error:
        problem = f"{what} raised {summarise(error).rstrip('.')}."
        if line := user_lines.of_error(error):
            problem += f" That is at {line}."
        show_if_verbose(error)
        for name, advice in _REMOVED.items():
            if isinstance(error, TypeError | AttributeError | ImportError) and name in str(error):
                fix = f"It uses {name}. {advice}."
        raise EnvFault(Finding("raises", problem, fix)) from error
