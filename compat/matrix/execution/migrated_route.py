"""What a worker calls for a cell on the migrated route."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import compat
from compat.errors import CompatError
from compat.matrix.cells import STAGES
from compat.matrix.results import CellOutcome
from rllib_compat_guest import grader, isolation, worker

Enter = Callable[[str], None]


def our_failure(error: Exception, fault: str = "migration fault") -> CellOutcome:
    """Report an error of ours at the `load` stage. `fault` is the cause unless it is a refusal."""
    from compat.model.errors import UnsavedWeightsError

    causes = {UnsavedWeightsError: "never saved", CompatError: "refused"}
    cause = next((causes[kind] for kind in causes if isinstance(error, kind)), fault)
    failure: CellOutcome = {"status": "failed", "stage": STAGES[0], "cause": cause}
    return {**failure, "error": worker.describe(error), "traceback": traceback.format_exc()}


@contextmanager
def package_hidden() -> Iterator[None]:
    """Make `compat` unimportable, as it is for someone who has only the migrated checkpoint."""
    hidden = {
        name: sys.modules[name] for name in list(sys.modules) if name.split(".")[0] == "compat"
    }
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        yield
    finally:
        sys.modules.update(hidden)


def checkpoint(
    checkpoint: Path, fixture: Path | None, scratch: Path, enter: Enter, given: Mapping[str, Any]
) -> CellOutcome | grader.Grade:
    """Migrate, undo whatever that did to the process, and let Ray's own loader restore."""
    from compat.migration.twins.twin import names_twin

    enter(STAGES[0])
    migrated = scratch / "migrated"
    # Migration gets no probe, unless it needs one to decide which layer of a twin is which.
    has_twin = any(map(names_twin, given.get("replacements") or ()))
    source = fixture if fixture and has_twin else checkpoint
    try:
        report = compat.migrate(source, migrated, **given).as_json()
    except Exception as error:
        return our_failure(error)
    isolation.restore()
    with nullcontext() if report["needs_package"] else package_hidden():
        outcome = grader.grade(migrated, fixture, scratch=scratch, enter=enter, migration=report)
    if given.get("local"):
        outcome.caveats.append("migrated with --local: no remote runners and no GPU")
    return outcome
