"""The ways in which a checkpoint can fail to give a policy model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from compat.errors import InputError, RefusedError


class NeedsCodeError(RefusedError):
    """Some step between the env's observation and its action is code that only Ray can run."""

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
    """A fact that the files do not hold."""

    what: str
    options: tuple[str, ...]  #: any one of these gives it, such as "--spaces FILE"

    def __str__(self) -> str:
        return f"{self.what}: give {' or '.join(self.options)}"


class MissingFactsError(InputError):
    """All the facts that are absent, at once."""

    def __init__(self, path: str, needs: Sequence[Need], evidence: str = "") -> None:
        lines = [f"{path} does not tell all that is needed.", *(f"  - {need}" for need in needs)]
        super().__init__("\n".join([*lines, evidence]).strip())
        self.needs = tuple(needs)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return InputError, self.args
