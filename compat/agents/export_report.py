"""The report of one export: what was written, what was assumed, and how it was checked."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass


@dataclass(frozen=True)
class ExportReport:
    """One exported file. `str(report)` is what the command prints."""

    source: str
    output: str
    policy_id: str
    algorithm: str | None
    written_by: str  #: the Ray release, or the range that the evidence allows
    config_source: str | None  #: the file or files that the config came from
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    assumed: tuple[str, ...]
    #: The saved settings that the options replaced, so that the file acts differently.
    overridden: tuple[str, ...]
    #: Whether the file gave a probe's recorded answers.
    verified: bool
    verification: str
    caveats: tuple[str, ...]  #: what agreeing with the probe does not show

    def as_json(self) -> dict[str, object]:
        """Return what the command prints with `--json`."""
        return json.loads(json.dumps(asdict(self)))

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        yield f"Exported {self.source}"
        yield f"      to {self.output}"
        yield f"{self.policy_id}: {self.algorithm or 'algorithm unknown'}, Ray {self.written_by}"
        if self.config_source:
            yield f"Config: {self.config_source}"
        yield f"Inputs: {', '.join(self.inputs)}"
        yield f"Outputs: {', '.join(self.outputs)}"
        yield "\nAssumed:" if self.assumed else "\nAssumed: nothing"
        yield from (f"  - {line}" for line in self.assumed)
        yield f"\n{'Verified' if self.verified else 'Not verified'}: {self.verification}"
        yield from (f"  - {line}" for line in self.caveats)
