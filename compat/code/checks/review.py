"""One script's review: its findings so far, and which API each of its configs runs on."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from compat.code.edits import Edit
from compat.code.findings import Finding, Kind
from compat.code.flow.trace import Trace
from compat.code.flow.values import Config, Const, Entry, Way
from compat.code.sources import Spot
from compat.code.target import Standing, Target
from compat.configs.rules import setting_name
from compat.releases.names import State

#: "either": it depends on how the script is run, so only what fails on both is reported.
Api = Literal["old", "new", "either"]
_SWITCHES = ("enable_rl_module_and_learner", "enable_env_runner_and_connector_v2")
_CONNECTORS = ("env_to_module_connector", "module_to_env_connector", "learner_connector")
_ADAPTERS = re.compile(
    r"compat\.(envs\.)?(with_env|adapt|bind_env)|shimmy|gymnasium\.wrappers\.(EnvComp|comp)"
)
_VERBS = {
    State.ABSENT: "is gone",
    State.RAISES: "raises",
    State.RAISES_IF_SET: "raises",
    State.IGNORED: "is silently ignored",
    State.WARNS: "is deprecated",
}


@dataclass(frozen=True)
class Surroundings:
    """What a script says about the modules that it imports, which they do not say themselves."""

    apis: frozenset[Api] = frozenset()
    adapts_envs: bool = False

    def __or__(self, other: Surroundings) -> Surroundings:
        return Surroundings(self.apis | other.apis, self.adapts_envs or other.adapts_envs)


def _switches(config: Config) -> list[Entry]:
    given = (it for it in config.entries if it.way is not Way.READ)
    return [it for it in given if setting_name(str(it.key)) in _SWITCHES]


def _own_api(config: Config, target: Target) -> Api | None:
    """The API that a config chooses, or that its algorithm has by default."""
    switches = _switches(config)
    has_connectors = any(it.key in _CONNECTORS for it in config.entries)
    if not switches and has_connectors and _default_api(target, config.algorithm) == "old":
        return "either"  # It is written for the new API, so code that is not seen may switch it.
    if not switches:
        return _default_api(target, config.algorithm) if config.algorithm else None
    last, keys = switches[-1], [it.key for it in switches]
    if last.conditional or not isinstance(last.value, Const) or last.value.option:
        return "either"
    if not last.value.value:
        return "old"
    has_runners = _default_api(target, config.algorithm) == "new" or _SWITCHES[1] in keys
    return "new" if has_runners else "either"


def set_for_old_api(config: Config) -> list[Entry]:
    """What a config was given while it was on the old API, before it was moved to the new."""
    switches = _switches(config)
    values = [getattr(it.value, "value", None) for it in switches]
    last_old = max((at for at, it in enumerate(values) if it is False), default=len(values))
    moves = switches[last_old + 1 :]
    return config.entries[: config.entries.index(moves[0])] if moves else []


def _default_api(target: Target, algorithm: str | None = None) -> Api:
    return "new" if target.new_api_since(algorithm) else "old"


def surroundings_of(trace: Trace, target: Target) -> Surroundings:
    """What a script's own code says."""
    apis = frozenset(filter(None, (_own_api(it, target) for it in trace.configs)))
    if trace.has_both_apis:
        apis |= {"either"}
    paths = [it.path for it in trace.imports] + [f"{it.base}.{it.name}" for it in trace.paths]
    return Surroundings(apis, any(map(_ADAPTERS.match, paths)))


def sentence(subject: str, standing: Standing, verb: str = "") -> str:
    """What became of a name, and when."""
    if standing.arrives:
        return f"{subject} comes only with Ray {standing.arrives}."
    if not standing.since:
        return f"{subject} is in no release from Ray 0.8 on."
    return f"{subject} {verb or _VERBS[standing.state]} since Ray {standing.since}."


class Review:
    """Collects the findings in one script and in the modules that it uses."""

    def __init__(self, trace: Trace, target: Target, surroundings: Surroundings) -> None:
        self.trace, self.target, self.surroundings = trace, target, surroundings
        self.findings: list[Finding] = []

    def api(self, config: Config | None = None) -> Api:
        """The API that a config runs on, or without one, that of the code around."""
        is_open = self.trace.has_both_apis and not (config and _switches(config))
        if not is_open and (own := config and _own_api(config, self.target)):
            return own
        apis = self.surroundings.apis or {_default_api(self.target)}
        return next(iter(apis)) if len(apis) == 1 else "either"

    def new_api_since(self, config: Config | None) -> str | None:
        return self.target.new_api_since(config.algorithm if config else None)

    def on_new_api(self, config: Config | None) -> str:
        """The words for where something fails."""
        since = self.new_api_since(config)
        return f"on the new API, the default since Ray {since}" if since else "on the new API"

    def add(
        self,
        kind: Kind,
        spot: Spot,
        name: str,
        *parts: str,
        breaks: bool = True,
        since: str | None = None,
        instead: str | None = None,
        edits: Iterable[Edit] = (),
    ) -> None:
        """Report a name, unless its line is silenced or guarded."""
        cell, (line, column) = spot.cell, spot.place_of(name)
        if line in cell.silenced or line in self.trace.guarded.get(cell, ()):
            return
        edits = tuple(edits)
        if any(it.spot.start[0] in it.spot.cell.silenced - {spot.start[0]} for it in edits):
            edits = ()
        line, column = cell.stored.place(line, column) if cell.stored else (line, column + 1)
        message = " ".join(filter(None, parts))
        number = cell.stored.number if cell.stored else None
        self.findings.append(
            Finding(
                cell.source.path,
                line,
                column,
                name,
                breaks,
                message,
                kind,
                since,
                instead,
                number,
                edits,
            )
        )
