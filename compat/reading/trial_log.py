"""The training times in Tune's log of a trial. From Ray 2.7 on, no checkpoint holds its own."""

from __future__ import annotations

import io
import json
import math
from contextlib import suppress
from pathlib import Path

from compat.errors import InputError
from compat.reading.discovery import Found
from compat.reading.storage.nodes import naming

_FILE_NAME = "result.json"
_ITERATION, _SECONDS = "training_iteration", "time_total_s"


def seconds_by_iteration(found: Found) -> dict[int, float]:
    """Return what the log beside a checkpoint tells, which is nothing if it cannot be read."""
    times = {}  # A trial that was restored logs some iterations twice, and the last counts.
    trial = found.folder.parent
    with suppress(InputError):
        if not (log := trial and trial.file(_FILE_NAME)):
            return {}
        with naming(log), io.TextIOWrapper(log.open(), "utf-8-sig", "replace") as lines:
            for line in lines:
                # A killed trial leaves half a line.
                with suppress(ValueError, LookupError, TypeError, OverflowError):
                    row = json.loads(line)
                    if math.isfinite(row[_SECONDS]):
                        times[int(row[_ITERATION])] = float(row[_SECONDS])
    return times


def copy_times(found: Found, trial: Path) -> None:
    """Write a log with the times alone. The rest is large, and names the user's machines."""
    rows = [{_ITERATION: it, _SECONDS: time} for it, time in seconds_by_iteration(found).items()]
    if rows:
        text = "".join(f"{json.dumps(row)}\n" for row in rows)
        (trial / _FILE_NAME).write_text(text, encoding="utf-8")
