"""The errors for a checkpoint that does not yield a policy model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from compat.errors import CompatError, InputError, RefusedError


class NeedsCodeError(RefusedError):
    """A step between observation and action is custom code, which only Ray can run."""

    def __init__(self, message: str, key: str | None = None) -> None:
        super().__init__(message)
        self.key = key  #: the setting that must name a function of the user's, if any must


class UnsavedWeightsError(RefusedError):
    """The release that wrote a checkpoint left some of the weights, or the filter, out of it."""


class ForeignConfigError(RefusedError):
    """The config beside a checkpoint is another trial's."""


class MisfitError(RefusedError):
    """The saved tensors do not fit the network that the config and the spaces describe."""


@dataclass(frozen=True)
class Need:
    """One thing that the user must supply, with the options that supply it."""

    what: str
    #: Any one of these gives it, the surest first. Each is as typed in a shell: "--spaces FILE".
    options: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.what}: give {' or '.join(self.options)}"


class NeedsError(CompatError):
    """An error that lists everything that the user must supply."""

    def __init__(
        self,
        path: str,
        needs: Sequence[Need],
        evidence: str = "",
        likely_spaces: Mapping[str, Any] | None = None,
    ) -> None:
        lines = [f"{path} does not tell all that is needed.", *(f"  - {need}" for need in needs)]
        super().__init__("\n".join([*lines, evidence]).strip())
        self.needs, self.evidence = tuple(needs), evidence
        #: For the policies that lack spaces: the content of a spaces file that their weights fit.
        self.likely_spaces = likely_spaces

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return InputError if isinstance(self, InputError) else RefusedError, self.args


class MissingFactsError(NeedsError, InputError):
    """The files lack a fact."""


class MissingOptionsError(NeedsError, RefusedError):
    """The facts are there, but some code or some choice must come from the user."""
