"""The models, distributions and preprocessors that a config calls by a registered name."""

from __future__ import annotations

import gc
import re
import sys
from typing import Any, Iterator, Mapping

from rllib_compat_guest.tagged import revive

#: Each key's kind in Tune's registry.
KINDS = {
    "custom_model": "rllib_model",
    "custom_action_dist": "rllib_action_dist",
    "custom_preprocessor": "rllib_preprocessor",
}


class UnregisteredError(Exception):
    """Nothing that was imported has registered a name."""


def _names(value: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[str, str, tuple[Any, ...]]]:
    """Each key, its name and the keys above it. Policies and SAC have models of their own."""
    if any(it.__name__ in ("AlgorithmConfig", "PolicySpec") for it in type(value).__mro__):
        value = vars(value)
    if isinstance(value, dict):
        for key, item in value.items():
            if key in KINDS and item and isinstance(item, str):
                yield key, item, path
            elif key not in ("env_config", "custom_model_config", "custom_options"):
                yield from _names(item, (*path, key))
    elif isinstance(value, tuple):
        for item in value:
            yield from _names(item, path)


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

    unknown = [
        (key, name, path)
        for key, name, path in _names(config)
        if "." not in name and not _global_registry.contains(KINDS[key], name)  # Ray imports those.
    ]
    for key, name, path in unknown:
        policy = path[path.index("policies") + 1] if "policies" in path else None
        is_alone = len({it for its_key, it, _ in unknown if its_key == key}) == 1
        for setting, given in replacements.items():
            named = re.fullmatch(
                rf"(?:(?:multiagent\.)?policies\.(.+?)\.)?(?:\w+\.)?{key}", setting
            )
            if named and (named[1] == policy if named[1] else is_alone):
                _global_registry.register(KINDS[key], name, revive({"$ref": given}))
    for key, name, path in unknown:
        if not _global_registry.contains(KINDS[key], name):
            policy = f"policies.{path[path.index('policies') + 1]}." if "policies" in path else ""
            raise UnregisteredError(
                f"Its {key} is {name!r}, and nothing is registered under that name. Pass --import "
                f"MODULE for the code that registers it, or --set {policy}{key}=MODULE:NAME."
            )
