"""What `check-code` reports."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

from compat.code.edits import Edit

Kind = Literal["import", "member", "argument", "config", "result", "callback", "env", "syntax"]


@dataclass(frozen=True)
class Finding:
    """One name in a file that the target does not take as it is meant."""

    file: Path
    line: int
    column: int  #: from 1, in characters
    name: str  #: as it is written there
    breaks: (
        bool  #: it raises or is silently ignored. Otherwise it is deprecated, or changes nothing.
    )
    message: str
    kind: Kind
    since: str | None = None  #: the release that changed it
    instead: str | None = None  #: the name to write, if there is one
    cell: int | None = None  #: of a notebook, from 1
    edits: tuple[Edit, ...] = field(default=(), repr=False, compare=False)

    @property
    def place(self) -> tuple[Path, int, int, str]:
        return self.file, self.line, self.column, self.name

    def as_json(self) -> dict[str, Any]:
        plain = {it.name: getattr(self, it.name) for it in fields(self) if it.name != "edits"}
        return plain | {"file": str(self.file), "fixable": bool(self.edits)}
