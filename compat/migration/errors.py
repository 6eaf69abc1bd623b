"""The ways in which a network can fail to move."""

from collections.abc import Iterator
from contextlib import contextmanager

from compat.errors import CompatError, RefusedError


class NotExactError(RefusedError):
    """One API has no exact counterpart of a network. The other API may have."""


class UnsavedWeightsError(RefusedError):
    """The release that wrote a checkpoint left some of the weights, or the filter, out of it."""


@contextmanager
def explained(path: str) -> Iterator[None]:
    """Where a migration ends: whatever Ray or the user's own code raised becomes a refusal."""
    try:
        yield
    except CompatError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {str(error).strip()[:600]}"
        raise RefusedError(f"{path} could not be rebuilt in the installed Ray. {cause}") from error
