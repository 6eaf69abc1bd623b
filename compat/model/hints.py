"""The user's options: what a checkpoint cannot tell about itself."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from compat.errors import InputError
from compat.reading.snapshot import ApiName
from compat.user_code import import_user_module

_CHOICES = {"api": ("new", "old")}


@dataclass(frozen=True)
class Hints:
    """The command's options, and the library's keyword arguments of the same names."""

    algorithm: str | None = None
    from_ray: str | None = None  #: the release that wrote it, where the files do not say
    api: ApiName | None = None
    env: Any = None  #: a Gymnasium id, "MODULE:FACTORY", or the factory itself
    spaces: Any = None  #: a file, a dict like its content, or an (observation, action) pair
    config: Any = None  #: a file or a dict
    imports: tuple[str, ...] = ()
    #: By config key: "MODULE:NAME", or the function or class itself.
    replacements: Mapping[str, Any] = field(default_factory=dict)
    drop: tuple[str, ...] = ()
    #: How the old Ray flattened a Dict observation: "space", "sorted", or its keys as "b,a".
    dict_order: str | None = None
    local: bool = False  #: whether the result asks for no remote runners and no GPU
    weight_map: Any = None  #: for a twin: a file, or a dict like its content

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise InputError(
                    f"--{name.replace('_', '-')} takes {' or '.join(choices)}, "
                    f"but got {getattr(self, name)!r}."
                )

    @classmethod
    def of(cls, **given: Any) -> Hints:
        """Build from keyword arguments. An unknown keyword is a replacement for that config key."""
        options = {name: given.pop(name, None) for name in cls.__dataclass_fields__}
        options["replacements"] = {**(options["replacements"] or {}), **given}
        for name in ("imports", "drop"):
            options[name] = _names(options[name])
        if isinstance(options["dict_order"], list | tuple):
            options["dict_order"] = ",".join(map(str, options["dict_order"]))
        return cls(**{name: value for name, value in options.items() if value is not None})

    def import_modules(self) -> None:
        """Import what `--import` names, so that whatever it registers is known."""
        for name in self.imports:
            import_user_module(name)

    def as_json(self) -> dict[str, Any]:
        """Return the options that were given, under their command-line names."""
        options = {
            "algorithm": self.algorithm,
            "from-ray": self.from_ray,
            "api": self.api,
            "env": self.env and _shown(self.env),
            "spaces": self.spaces and _shown(self.spaces),
            "config": self.config and _shown(self.config),
            "import": list(self.imports),
            "set": {key: _shown(value) for key, value in self.replacements.items()},
            "drop": list(self.drop),
            "dict-order": self.dict_order,
            "local": self.local,
            "weight-map": self.weight_map and _shown(self.weight_map),
        }
        return {name: value for name, value in options.items() if value}


def _names(value: str | Iterable[str] | None) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else tuple(value or ())


def _shown(value: Any) -> str:
    if isinstance(value, str | os.PathLike):
        return str(value)
    if hasattr(value, "__qualname__"):
        return f"{value.__module__}:{value.__qualname__}"
    return f"a {type(value).__name__}"
