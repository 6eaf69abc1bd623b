"""The saved settings that the installed Ray would reject, going by its source."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from compat.reading.formats.base import as_dict
from compat.reading.inspection.installed import Installed
from compat.reading.snapshot import Snapshot

CONFIG = "ray.rllib.algorithms.algorithm_config"

_SETTER = re.compile(r"@(\w+)\.setter\n((?:.+\n)+)")
_PROPERTY = re.compile(r"@property\n(?:.+\n)*?    def (\w+)\(")
_FORBIDDEN = re.compile(r"\bif self\.(\w+) is True:\s+(?:self\._value_error|raise )")
#: Keys whose text names a registered object or a module.
_OUTSIDE = ("custom_model", "custom_action_dist", "custom_preprocessor", "callbacks_class", "type")


def _method(installed: Installed, name: str) -> str:
    return installed.block(CONFIG, "AlgorithmConfig", name)


def refused_settings(snapshot: Snapshot, installed: Installed) -> dict[str, list[str]]:
    """The refused keys, or keys with their values, under the reason for each group."""
    config = {str(key): value for key, value in (snapshot.config or {}).items()}
    # Format 2 puts the saved keys straight into the config object; format 1 sets them one by one.
    one_by_one = not snapshot.format.startswith("2")
    groups = {
        "keys that it has renamed or dropped": list(_keys(config, installed)) if one_by_one else [],
        "these values": list(_values(config, installed)),
    }
    return {reason: keys for reason, keys in groups.items() if keys}


@cache
def _refusing(body: str) -> set[str]:
    """The properties of `AlgorithmConfig` that have no setter, or one that raises."""
    setters = dict(_SETTER.findall(body))
    raising = {key for key, text in setters.items() if "error=True" in text}
    return raising | (set(_PROPERTY.findall(body)) - setters.keys())


@cache
def _forbidden(body: str) -> list[str]:
    """The settings for which `AlgorithmConfig` refuses True."""
    return _FORBIDDEN.findall(body)


def _keys(config: dict[str, Any], installed: Installed) -> Iterator[str]:
    refusing = _refusing(installed.block(CONFIG, "AlgorithmConfig"))
    special = "".join(
        _method(installed, name)
        for name in ("update_from_dict", "_translate_special_keys", "__setattr__")
    )
    evaluation = _method(installed, "evaluation").partition('"""')[0]
    for key in config:
        if key.startswith("evaluation_"):
            if evaluation and "**kwargs" not in evaluation and f" {key}" not in evaluation:
                yield key
        elif key in refusing and f'"{key}"' not in special:
            yield key


def _values(config: dict[str, Any], installed: Installed) -> Iterator[str]:
    body = installed.block(CONFIG, "AlgorithmConfig")
    yield from (f"{key}=True" for key in _forbidden(body) if config.get(key) is True)
    mode = config.get("gym_env_vectorize_mode")
    if isinstance(mode, str) and "mode.value for mode in gym.VectorizeMode" in body:
        modes = installed.block("gymnasium.envs.registration", "VectorizeMode")
        if modes and f'= "{mode}"' not in modes:
            yield f"gym_env_vectorize_mode={mode!r}"
    preprocessor = as_dict(config.get("model")).get("custom_preprocessor")
    if isinstance(preprocessor, str) and "Custom preprocessors are deprecated" in body:
        yield f"model.custom_preprocessor={preprocessor!r}"


def buffer_class_breaks(snapshot: Snapshot, installed: Installed) -> bool:
    """Whether Ray searches the buffer's type as text, after its loader made a class of it."""
    source = installed.source("ray.rllib.algorithms.algorithm") or ""
    if 'if "EpisodeReplayBuffer" in config["replay_buffer_config"]["type"]' not in source:
        return False
    buffer = as_dict((snapshot.config or {}).get("replay_buffer_config"))
    kind = buffer.get("type")
    is_class = kind is not None and (not isinstance(kind, str) or "." in kind)
    return is_class and buffer.get("no_local_replay_buffer") is not True


def outside_names(snapshot: Snapshot) -> set[str]:
    """Return "key=name" for each setting that names something outside Ray."""
    holders = [snapshot.config or {}, *(p.config for p in snapshot.policies.values())]
    holders += [
        as_dict(value) for holder in holders for k, value in holder.items() if k != "env_config"
    ]
    names = {
        f"{key}={value}"
        for holder in holders
        for key in _OUTSIDE
        if isinstance(value := holder.get(key), str)
        and value != ""
        and not value.startswith("ray.")
        and (key != "type" or "." in value)
    }
    inputs = [holder.get(key) for holder in holders for key in ("input", "input_")]
    names |= {
        f"input={it}" for it in inputs if isinstance(it, str | list | dict) and it != "sampler"
    }
    other_env = as_dict(holders[0].get("evaluation_config")).get("env")
    return names | ({f"evaluation_config.env={other_env}"} if isinstance(other_env, str) else set())
