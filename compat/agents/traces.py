"""`export --trust`: recording a checkpoint in the stack that wrote it, to get its traces."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from compat.errors import InputError
from compat.fixtures.store import ARCHIVE, Fixture
from compat.model import sources
from compat.model.hints import Hints
from compat.recording import RecordRequest, record


def recording_request(hints: Hints, requirements: Sequence[str]) -> RecordRequest:
    """Turn the options into a request to `record`. It takes only names and files, not objects."""
    by_name = {"env": hints.env, **hints.replacements}
    live = [key for key, it in by_name.items() if not isinstance(it, str | None)]
    files = {"spaces": hints.spaces, "config": hints.config}
    live += [key for key, it in files.items() if not isinstance(it, str | os.PathLike | None)]
    if live:
        raise InputError(
            f"With trust=True the agent runs in another Python, so {' and '.join(live)} must be "
            'given as text: a class or function as "MODULE:NAME", and spaces or a config as a file.'
        )
    if hints.dict_order not in (None, "space"):
        raise InputError(
            "With --trust, the old Ray takes the order of the keys from the env, and without one "
            "from the space. Leave out --dict-order, and give --env or --import for the env."
        )
    return RecordRequest(
        stack=hints.from_ray,
        requirements=tuple(requirements),
        imports=hints.imports,
        replacements=hints.replacements,
        drop=hints.drop,
        algorithm=hints.algorithm,
        env=hints.env,
        spaces=hints.spaces and Path(hints.spaces),
        config=hints.config and Path(hints.config),
        traces_all=True,
    )


def as_recorded(request: RecordRequest, fixture: Fixture) -> RecordRequest:
    """Complete a request from a fixture's manifest. Call it only under `--trust`."""
    flags = fixture.manifest.get("migrate") or {}
    return replace(
        request,
        stack=request.stack or fixture.stack,
        requirements=request.requirements or tuple(fixture.manifest.get("requirements") or ()),
        imports=request.imports or tuple(flags.get("import") or ()),
        replacements={**(flags.get("set") or {}), **request.replacements},
        algorithm=request.algorithm or fixture.manifest["algorithm"],
        env=request.env or flags.get("env"),
    )


@contextmanager
def traced(
    job: sources.Job,
    source: sources.Opened,
    hints: Hints,
    requirements: Sequence[str],
    say: Callable[[str], None],
) -> Iterator[sources.Opened]:
    """Yield the source with a trace of each policy that can have one. This runs the user's code."""
    request, path = recording_request(hints, requirements), job.path
    if job.is_fixture:
        request = as_recorded(request, Fixture.open(Path(path)))
        path = os.path.join(path, ARCHIVE)
    with tempfile.TemporaryDirectory(prefix="rllib-compat-") as scratch:
        fixture = record(path, Path(scratch, "traced"), request, say)
        with sources.opened(sources.Job(str(fixture.folder), is_fixture=True)) as new:
            own = source.snapshot
            where = new.snapshot.config_source and (own.config_source or "the given config")
            snapshot = replace(new.snapshot, location=own.location, config_source=where)
            # A fixture's own probe may know more: it can be of the agent before it was saved.
            yield replace(new, snapshot=snapshot, probes=new.probes | source.probes)
