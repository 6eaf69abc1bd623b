"""The report of one migration: what was carried, assumed and lost, and how it was checked."""

from __future__ import annotations

import json
import shlex
import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from compat.errors import InputError, require_known_format
from compat.migration.tune_script import tune_script
from compat.reading.snapshot import ApiName

FORMAT = 3
#: The first format of each field that the very first lacked.
_SINCE = {"config_source": 2, "overridden": 2, "counters": 3}
FILE_NAME = "migration.json"


@dataclass(frozen=True)
class Placement:
    """What became of one saved tensor, or where one of the new network's came from."""

    policy: str
    source: str | None
    target: str | None
    how: Literal["copied", "transposed", "derived", "dropped"]
    why: str = ""


@dataclass(frozen=True)
class Loss:
    """State that the migrated checkpoint does not have."""

    what: str
    policy: str | None
    why: str


@dataclass
class Ledger:
    """What a running migration has carried, lost and noted so far. It becomes the report."""

    carried: list[str] = field(default_factory=list)
    lost: list[Loss] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    tensors: list[Placement] = field(default_factory=list)


@dataclass(frozen=True)
class Report:
    """One finished migration. `str(report)` is what the command prints."""

    source: str
    output: str
    written_by: str  #: the Ray release, or the range that the evidence allows
    framework: str | None
    ray: str  #: the release that wrote the result
    algorithm: str
    api: ApiName
    api_reason: str
    given: dict[str, Any]
    #: Whether the reloaded result gave a probe's recorded answers. It is never written otherwise.
    verified: bool
    verification: str
    carried: tuple[str, ...] = ()
    assumed: tuple[str, ...] = ()
    lost: tuple[Loss, ...] = ()
    notes: tuple[str, ...] = ()
    tensors: tuple[Placement, ...] = ()
    #: Whether restoring needs this package, which is so only for an env that runs in our adapter.
    needs_package: bool = False
    config_source: str | None = None  #: the file or files that the config came from
    #: The saved settings that the options replaced, so that the result acts differently.
    overridden: tuple[str, ...] = ()
    #: Where training goes on from, by the keys of Tune's results.
    counters: dict[str, float] = field(default_factory=dict)
    format: int = FORMAT  #: a report that was loaded keeps its own

    def as_json(self) -> dict[str, Any]:
        """Return the content of `migration.json`."""
        fields = {"format": self.format, **json.loads(json.dumps(asdict(self)))}
        return {name: it for name, it in fields.items() if _SINCE.get(name, 1) <= self.format}

    def save(self, folder: Path) -> None:
        """Write `migration.json` into a folder."""
        text = json.dumps(self.as_json(), indent=2)
        (folder / FILE_NAME).write_text(text + "\n", encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Report:
        """Read the report in a migrated checkpoint's folder. Raises `InputError` if it cannot."""
        path = folder / FILE_NAME
        try:
            fields = json.loads(path.read_text(encoding="utf-8"))
            require_known_format(path, fields["format"], FORMAT)
            fields |= {name: tuple(fields[name]) for name in ("carried", "assumed", "notes")}
            fields["overridden"] = tuple(fields.get("overridden", ()))
            fields["lost"] = tuple(Loss(**entry) for entry in fields["lost"])
            fields["tensors"] = tuple(Placement(**entry) for entry in fields["tensors"])
            return cls(**fields)
        except (OSError, ValueError, TypeError, KeyError, AttributeError) as error:
            raise InputError(f"Cannot read the migration report {path}: {error}") from error

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        yield f"Migrated {self.source}"
        yield f"      to {self.output}"
        origin = f"Ray {self.written_by}, {self.framework or 'framework unknown'}"
        yield f"{self.algorithm}: {origin} -> Ray {self.ray}, torch, {self.api} API"
        if self.api_reason:
            yield f"Why the {self.api} API: {self.api_reason}"
        if self.config_source:
            yield f"Config: {self.config_source}"
        if self.given:
            yield f"Given: {shlex.join(_options(self.given))}"
        sections = {
            "Carried": [*self._weights(), *self.carried],
            "Assumed": self.assumed,
            "Lost": [_loss(loss) for loss in self.lost],
            "Tensors not copied as they were": list(self._changed()),
            "Notes": self.notes,
        }
        for title, lines in sections.items():
            if lines or title in ("Assumed", "Lost"):
                yield f"\n{title}:" if lines else f"\n{title}: nothing"
                yield from (f"  - {line}" for line in lines)
        yield f"\n{'Verified' if self.verified else 'Not verified'}: {self.verification}"
        if self.counters:
            yield "\nTo train on under Tune:\n"
            yield textwrap.indent(tune_script(self), "    ")

    def _weights(self) -> Iterator[str]:
        placed = {(it.policy, it.source) for it in self.tensors if it.source and it.target}
        for policy, count in sorted(Counter(policy for policy, _ in placed).items()):
            yield f"{policy}: {count} saved tensors"

    def _changed(self) -> Iterator[str]:
        groups: dict[tuple[str, str, str], set[str | None]] = {}
        for it in self.tensors:
            if it.how != "copied":
                groups.setdefault((it.policy, it.how, it.why), set()).add(it.target or it.source)
        for (policy, how, why), names in groups.items():
            yield f"{policy}: {len(names)} {how} ({why})"


def _loss(loss: Loss) -> str:
    owner = f"{loss.policy}: " if loss.policy else ""
    return f"{owner}{loss.what}: {loss.why}"


def _options(given: dict[str, Any]) -> Iterator[str]:
    """Yield the given options as the words of a command line."""
    for name, values in given.items():
        if isinstance(values, dict):
            values = [f"{key}={target}" for key, target in values.items()]
        elif not isinstance(values, list):
            values = [values]
        for value in values:
            yield f"--{name}"
            if value is not True:
                yield value
