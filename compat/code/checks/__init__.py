"""Holding a trace against the target release. Each module has one `check`, for one kind of name."""

from compat.code.checks import arguments, callbacks, envs, imports, members, results, settings
from compat.code.checks.review import Review, Surroundings

__all__ = ["Review", "Surroundings", "check_all"]


def check_all(review: Review) -> None:
    """Add every finding to the review."""
    for module in (imports, members, arguments, settings, results, callbacks, envs):
        module.check(review)
