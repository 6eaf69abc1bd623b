"""The models, distributions and preprocessors that a config calls by a registered name."""

from __future__ import annotations

import gc
import sys
from typing import Any, Iterator, Mapping

from rllib_compat_guest.tagged import revive

#: Each key's kind in Tune's registry.
_KINDS = {
    "custom_model": "rllib_model",
    "custom_action_dist": "rllib_action_dist",
    "custom_preprocessor": "rllib_preprocessor",
}


class UnregisteredError(Exception):
    """Nothing that was imported has registered a name."""


def _names(value: Any) -> Iterator[tuple[str, str]]:
    """Each (key, name), wherever in a config it is: policies and SAC have models of their own."""
    if type(value).__name__.endswith(("Config", "PolicySpec")):
        value = vars(value)
    if isinstance(value, Mapping):
        for key, item in value.items():
            if key in _KINDS and isinstance(item, str):
                yield key, item
            elif key != "env_config":
                yield from _names(item)
    elif isinstance(value, tuple):
        for item in value:
            yield from _names(item)


def name_revived_classes() -> None:
    """Put the classes that a pickle brought from the user's script into this `__main__`.

    The first Learners saved only their module's name, and look that up when they restore.
    """
    main = sys.modules["__main__"]
    for kind in gc.get_objects():
        if issubclass(type(kind), type) and vars(kind).get("__module__") == "__main__":
            vars(main).setdefault(kind.__name__, kind)


def require_all(config: Any, replacements: Mapping[str, str]) -> None:
    """Register under each unknown name the class that `--set` gives for its key, or raise."""
    from ray.tune.registry import _global_registry

    for key, name in dict.fromkeys(_names(config)):
        if "." in name or _global_registry.contains(_KINDS[key], name):  # A dotted one is imported.
            continue
        given = [it for setting, it in replacements.items() if setting.rpartition(".")[2] == key]
        if not given:
            raise UnregisteredError(
                f"Its {key} is {name!r}, and nothing is registered under that name. Pass --import "
                f"MODULE for the code that registers it, or --set {key}=MODULE:NAME for the class."
            )
        _global_registry.register(_KINDS[key], name, revive({"$ref": given[0]}))
