"""The result of converting one config."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from compat.configs import default_configs
from compat.configs.builder import build_config
from compat.configs.draft import SourceApi
from compat.configs.plan import ConfigPlan
from compat.configs.report import Key, Pin
from compat.configs.script import python_file
from compat.errors import InputError, RefusedError
from compat.reading.snapshot import ApiName

if TYPE_CHECKING:
    from ray.rllib.algorithms.algorithm_config import AlgorithmConfig


@dataclass(frozen=True)
class Conversion:
    """A config for today's Ray, and an account of every key of the old one."""

    algorithm: str
    source_algorithm: str  #: the same, unless it was removed
    from_ray: str  #: as stated, or the range that the keys allow
    source_api: SourceApi
    api: ApiName
    api_reason: str
    keys: tuple[Key, ...]
    pinned: tuple[Pin, ...]
    assumed: tuple[str, ...]
    differences: tuple[str, ...]  #: where it will not train as the old one did
    plan: ConfigPlan = field(repr=False)
    #: What the old run used, defaults included, under one dotted name for each setting.
    settings: Mapping[str, Any] = field(repr=False)
    policy_settings: Mapping[str, Mapping[str, Any]] = field(repr=False)
    first_trial: ConfigPlan | None = field(default=None, repr=False)  #: what Ray can check of it
    name: str | None = None  #: the experiment's
    stop: Mapping[str, Any] = field(default_factory=dict)  #: for `tune.RunConfig`
    ray: str | None = None  #: the release that it is for

    @cached_property
    def config(self) -> AlgorithmConfig:
        """The AlgorithmConfig, ready to build. With a search in it, it is Tune's `param_space`."""
        self._require_its_ray()
        return build_config(self.plan)

    def as_python(self) -> str:
        """Return the text of a Python file that defines `config` with plain Ray."""
        return python_file([self])

    def _require_its_ray(self) -> None:
        """Refuse any Ray but the one converted for, whose defaults the plan leaves out."""
        if self.ray not in (None, default_configs.installed()):
            raise InputError(
                f"This conversion is for Ray {self.ray}, and Ray {default_configs.installed()} is "
                f"installed. Write `as_python()` to a file, and import that in Ray {self.ray}."
            )

    @property
    def blockers(self) -> tuple[Key, ...]:
        """The keys without which training would change."""
        return tuple(key for key in self.keys if key.blocks)

    def for_policy(self, policy_id: str) -> Mapping[str, Any]:
        """Return `settings` with one policy's overrides applied."""
        return self.policy_settings.get(policy_id, self.settings)

    def validate(self) -> None:
        """Raise RefusedError if Ray's own checks refuse the config."""
        self._require_its_ray()
        build_config(self.first_trial or self.plan, validate=True)

    def as_json(self) -> dict[str, Any]:
        """Return the report as plain data."""
        plain = ("name", "algorithm", "source_algorithm", "from_ray", "source_api", "ray", "api")
        return {
            **{name: getattr(self, name) for name in (*plain, "api_reason")},
            "keys": [asdict(key) | {"fate": key.fate.value} for key in self.keys],
            "pinned": [asdict(pin) for pin in self.pinned],
            "assumed": list(self.assumed),
            "differences": list(self.differences),
            "stop": {key: getattr(it, "text", it) for key, it in self.stop.items()},
        }


class BlockedError(RefusedError):
    """Some keys cannot be carried over. `conversion` has the whole report, made without them."""

    def __init__(self, conversion: Conversion) -> None:
        lines = [f"  {key.key} ({key.fate}): {key.note}" for key in conversion.blockers]
        super().__init__(
            "Without these keys the config would not train as it did. Fix each, or name it in "
            "`drop` (--drop KEY):\n" + "\n".join(lines)
        )
        self.conversion = conversion

    def __reduce__(self) -> tuple[Any, ...]:
        return RefusedError, self.args
