"""A conversion in progress: what the old run used, what the result sets, and what to say of it."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from compat.configs import default_configs
from compat.configs.default_configs import SourceRelease
from compat.configs.rules import Fate
from compat.configs.trust import Trust
from compat.reading.snapshot import ApiName

#: The API that an old run used. "hybrid" is an RLModule under a Policy.
SourceApi = Literal["old", "hybrid", "new"]


@dataclass(frozen=True)
class Observations:
    """What a checkpoint tells about its observations, and a config alone does not."""

    shape: tuple[int, ...] | None = None  #: of a raw observation, if it is one array
    flatten: bool | None = None  #: None: wherever the space needs it
    filter: bool | None = None  #: None: as `observation_filter` says
    clip: float = float("inf")


class EnvAgents(enum.Enum):
    """What the env shows of its agents, where a config has no policy but the default one."""

    UNKNOWN = enum.auto()  #: the env is not at hand, or was not asked
    ONE = enum.auto()
    LISTED = enum.auto()  #: several, in `possible_agents` and with spaces for each
    UNLISTED = enum.auto()  #: several, declared as only the old API allows


@dataclass(frozen=True)
class ConversionRequest:
    """The inputs that are the same for every draft of one conversion."""

    algorithm: str
    source_algorithm: str  #: the same, unless it was removed
    release: SourceRelease
    source_api: SourceApi
    trust: Trust
    replacements: Mapping[str, Any]  #: by setting, and already allowed
    drop: frozenset[str]
    observations: Observations | None = None
    env_factory: Any = None  #: to be run through `compat.with_env`
    env_agents: EnvAgents = EnvAgents.UNKNOWN
    trained: bool = False  #: whether a trained agent is to go on under the result


@dataclass(frozen=True)
class Verdict:
    """What became of a key, with the report's note on it."""

    fate: Fate
    to: str | None = None
    note: str = ""
    blocks: bool = False


@dataclass(eq=False)
class GivenKey:
    """One key as the input spelled it. Without a verdict of its own, it has its setting's."""

    key: str
    name: str
    value: Any
    default: bool = False
    verdict: Verdict | None = None
    dropped: bool = False


@dataclass
class Draft:
    """One config being converted: the main one, or that under evaluation or policy overrides."""

    request: ConversionRequest
    settings: dict[str, Any]  #: what the old run used
    changed: set[str] = field(default_factory=set)  #: the settings that are not at their default
    entries: list[GivenKey] = field(default_factory=list)
    api: ApiName = "new"
    out: dict[str, Any] = field(default_factory=dict)  #: what the result sets
    origins: dict[str, tuple[str, ...]] = field(default_factory=dict)
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    assumed: list[str] = field(default_factory=list)
    differences: list[str] = field(default_factory=list)

    @property
    def algorithm(self) -> str:
        return self.request.algorithm

    @property
    def today(self) -> dict[str, Any]:
        """Today's default for each setting."""
        return default_configs.todays_defaults(self.algorithm)

    @property
    def changes_api(self) -> bool:
        """Whether the old run had Policies, and the result has none."""
        return self.api == "new" and self.request.source_api != "new"

    def get(self, name: str, fallback: Any = None) -> Any:
        """What the old run used, or `fallback` if its release had no such setting."""
        return self.settings.get(name, fallback)

    def under(self, section: str) -> dict[str, Any]:
        """Return the settings in a section such as `model`, by their keys within it."""
        prefix = f"{section}."
        return {
            name.removeprefix(prefix): value
            for name, value in self.settings.items()
            if name.startswith(prefix)
        }

    def put(self, name: str, value: Any, *origins: str) -> None:
        """Set a value in the result, and record the old settings that it came from."""
        self.out[name], self.origins[name] = value, origins

    def keep(self, name: str) -> None:
        """Record that a setting is in the result unchanged."""
        self.verdicts[name] = Verdict(Fate.KEPT)

    def translate(self, name: str, to: str, note: str = "") -> None:
        """Record that a setting became the setting `to`."""
        self.verdicts[name] = Verdict(Fate.TRANSLATED, to, note)

    def ignore(self, names: str, why: str) -> None:
        """Leave out settings that have no effect. `names` is separated by spaces."""
        for name in names.split():
            self.out.pop(name, None)
            self.verdicts[name] = Verdict(Fate.NO_EFFECT, note=why)

    def refuse(self, name: str, advice: str) -> None:
        """Leave out a setting that matters. It blocks, unless it is a default that nobody chose."""
        self.out.pop(name, None)
        blocks = name in self.changed
        self.verdicts[name] = Verdict(Fate.UNSUPPORTED, note=advice, blocks=blocks)
        if not blocks:
            self.differences.append(f"The old default of `{name}` is not carried over. {advice}")
