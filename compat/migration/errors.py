"""Errors for a network that cannot be migrated, and context managers that explain failures."""

from collections.abc import Iterator
from contextlib import contextmanager

from compat.errors import CompatError, RefusedError
from compat.model.errors import MisfitError
from rllib_compat_guest import user_lines

STILL_ACTS = (
    "To make it act without Ray, use `rllib-compat export` or `compat.load_policy`. A custom "
    "network needs `export --trust`."
)


class NotExactError(RefusedError):
    """One API has no exact counterpart of a network. The other API may have one."""


@contextmanager
def naming_config(source: str | None) -> Iterator[None]:
    """Add the config's source to any error that the block raises while it fills a network."""
    try:
        yield
    except MisfitError as error:
        if source is None:
            raise
        raise MisfitError(f"{error} The config came from {source}.") from error
    except Exception as error:
        if source is not None:
            error.add_note(f"The config came from {source}.")
        raise


@contextmanager
def explained(path: str, advice: str = STILL_ACTS) -> Iterator[None]:
    """Turn any exception from Ray or the user's code in the block into a `RefusedError`."""
    try:
        yield
    except CompatError:
        raise
    except Exception as error:
        cause = user_lines.summary(error)
        if user_lines.of_error(error):
            raise RefusedError(
                f"Your code failed in the installed Ray: {cause}\n{advice}".strip()
            ) from error
        cause = "\n".join([cause, *getattr(error, "__notes__", ()), advice]).strip()
        raise RefusedError(f"{path} could not be rebuilt in the installed Ray. {cause}") from error
