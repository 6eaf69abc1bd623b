"""Recognising the helpers of `portable.py` in a checkpoint that an earlier conversion led to.

Such a checkpoint holds them by value. Their saved code is never run: today's helper of the same
name takes each one's place.
"""

from __future__ import annotations

from typing import Any

from compat.configs.expressions import Call, Helper, Named
from compat.reading import Code, Instance

#: The module that the helpers claim, which cannot be imported.
MODULE = "converted_config"
#: Those that a config names directly. `observation_connectors` is rebuilt from the saved
#: connectors instead, and a helper that was made around an env or a function cannot be told whole.
_KNOWN = (
    "AdamEpsilonLearner",
    "ClipRewards",
    "clipping_each_reward",
    "replay_to_the_end",
    "to_shared_policy",
)


def saved_helper(value: Any) -> Helper | Call | None:
    """The expression that gave this saved value, if it is a helper or a partial of one."""
    if isinstance(value, Code):
        return Helper(value.name) if value.module == MODULE and value.name in _KNOWN else None
    if isinstance(value, Instance) and str(value.type) == "functools.partial":
        match value.state:
            case (Code() as code, (), dict(options), _) if _are_plain(options):
                helper = saved_helper(code)
                return helper and Call(Named("functools", "partial"), (helper,), dict(options))
    return None


def _are_plain(options: dict[Any, Any]) -> bool:
    return all(
        isinstance(name, str) and isinstance(value, int | float | None)
        for name, value in options.items()
    )
