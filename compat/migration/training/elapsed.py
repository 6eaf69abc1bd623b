"""How long a run had trained when its checkpoint was saved.

From Ray 2.7 on no checkpoint holds that. Tune's log of the trial does, and so does the report of
an earlier migration.
"""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from compat.migration import report
from compat.migration.tune_script import ITERATION, SECONDS
from compat.reading import Snapshot


def elapsed_seconds(snapshot: Snapshot) -> float:
    """Return the run's `time_total_s` at this checkpoint, or zero if no file tells."""
    if seconds := snapshot.counters.get("seconds"):
        return float(seconds)
    iteration, folder = snapshot.counters.get("iteration"), snapshot.location.restore_path
    if not (iteration and folder):
        return 0.0
    found = 0.0  # A trial that was restored logs some iterations twice, and the last counts.
    for row in _results(Path(folder).resolve()):
        seconds = row.get(SECONDS) if isinstance(row, dict) else None
        if isinstance(seconds, int | float) and row.get(ITERATION) == iteration:
            found = float(seconds) if math.isfinite(seconds) else found
    return found


def _results(folder: Path) -> Iterator[Any]:
    with suppress(OSError, ValueError, LookupError, TypeError):
        yield json.loads((folder / report.FILE_NAME).read_bytes())["counters"]
        return
    with suppress(OSError), (folder.parent / "result.json").open("rb") as lines:
        for line in lines:
            with suppress(ValueError):  # A killed trial leaves half a line.
                yield json.loads(line)
