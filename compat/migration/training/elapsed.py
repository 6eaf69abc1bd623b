"""How long a run had trained when its checkpoint was saved.

From Ray 2.7 on no checkpoint holds that. Tune's log of the trial does, and so does the report of
an earlier migration.
"""

from __future__ import annotations

import json
from contextlib import suppress
from pathlib import Path

from compat.migration import report
from compat.migration.tune_script import ITERATION, SECONDS
from compat.model.sources import Opened


def elapsed_seconds(opened: Opened) -> float:
    """Return the run's `time_total_s` at this checkpoint, or zero if no file tells."""
    counters, folder = opened.snapshot.counters, opened.snapshot.location.restore_path
    if seconds := counters.get("seconds"):
        return float(seconds)
    iteration = int(counters.get("iteration", 0))
    if not iteration:
        return 0.0
    if folder:
        with suppress(OSError, ValueError, LookupError, TypeError):
            reported = json.loads(Path(folder, report.FILE_NAME).read_bytes())["counters"]
            if reported[ITERATION] == iteration:
                return float(reported[SECONDS])
    return opened.checkpoint().logged_seconds().get(iteration, 0.0)
