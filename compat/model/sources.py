"""Finding and opening the checkpoints and fixtures that a command works on."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from compat import reading
from compat.errors import InputError, RefusedError
from compat.fixtures.store import ARCHIVE, MANIFEST, PROBE, Fixture, fixture_folders
from compat.model.tensors import listing
from compat.model.trace import Trace, traces_in
from compat.reading import Ref, SavedPolicy, Snapshot, Versions
from compat.reading.formats.old_api import SPEC_FIELDS
from compat.reading.inspection.non_finite import non_finite
from rllib_compat_guest import probe


@dataclass(frozen=True)
class Job:
    """Where one checkpoint or fixture is, as plain values that can go to another process."""

    path: str
    name: str = "."  #: the way to it from what the user named, safe as a relative folder name
    is_fixture: bool = False
    address: str | None = None  #: what opens it, if `path` lacks a URI's options


@dataclass(frozen=True, eq=False)
class Opened:
    """A snapshot, with the probes and traces of its fixture if it has one."""

    snapshot: Snapshot
    probes: dict[str, probe.Probe] = field(default_factory=dict)
    spaces: Any = None  #: the content of the `--spaces` file that it was recorded with
    assumed: tuple[str, ...] = ()  #: what recording its probe had to take for granted
    traces: dict[str, Trace] = field(default_factory=dict)  #: by policy
    untraced: dict[str, str] = field(default_factory=dict)  #: by policy, why it has no trace
    #: What opens its files again, if not the snapshot's path: a fixture's archive, or a whole URI.
    address: str | None = None

    def checkpoint(self) -> reading.Checkpoint:
        """Find its files again, for what a snapshot leaves out."""
        return reading.latest(self.address or self.snapshot.path)


def find_jobs(path: str | os.PathLike[str]) -> list[Job]:
    """Find every checkpoint and fixture at or below `path`."""
    root = Path(path).expanduser()
    folders = fixture_folders(root) if os.path.isdir(root) else []
    jobs = [Job(str(it), it.relative_to(root).as_posix(), is_fixture=True) for it in folders]
    if root in folders:
        return jobs[folders.index(root) :][:1]
    try:
        found = [
            Job(it.location.path, it.location.name, False, it.address) for it in reading.find(path)
        ]
    except InputError:
        if jobs:
            return jobs
        raise
    packed = tuple(map(_as_folder, folders))
    return jobs + [it for it in found if not _as_folder(it.path).startswith(packed)]


def _as_folder(path: str | Path) -> str:
    return os.path.join(os.path.abspath(path), "")


def latest_job(path: str | os.PathLike[str]) -> Job:
    """Return the job for a checkpoint or fixture, or for the latest checkpoint in a folder."""
    folder = Path(path).expanduser()
    is_fixture = all(os.path.isfile(folder / name) for name in (MANIFEST, PROBE))
    return Job(str(folder), is_fixture=True) if is_fixture else Job(os.fspath(path))


@contextmanager
def opened(job: Job) -> Iterator[Opened]:
    """Read a job's checkpoint. A fixture's manifest adds facts, but never causes an import."""
    if not job.is_fixture:
        checkpoint = reading.latest(job.address or job.path)
        yield Opened(checkpoint.read(), address=checkpoint.address)
        return
    fixture = Fixture.open(Path(job.path))
    fixture.verify()
    try:
        probes = probe.load(fixture.folder / PROBE)
    except ValueError as error:
        raise InputError(str(error)) from error
    from compat.scratch import scratch_folder  # It needs POSIX, and plain checkpoints do not.

    with scratch_folder() as scratch:
        snapshot = reading.read(fixture.unpack(scratch) if fixture.is_packed else job.path)
        snapshot = _relabelled(snapshot, str(scratch), os.path.join(job.path, ARCHIVE))
        facts: dict[str, Any] = {
            "algorithm": snapshot.algorithm or fixture.manifest["algorithm"],
            "ray": Versions(fixture.stack, fixture.stack, inferred=False),
            "location": replace(snapshot.location, path=job.path),
        }
        if snapshot.config is None and isinstance(config := fixture.manifest.get("config"), dict):
            facts["config"] = _inert(config)
            facts["config_source"] = os.path.join(job.path, MANIFEST)
        spaces = fixture.manifest.get("spaces")
        spaces = spaces if isinstance(spaces, dict) else None
        assumed = tuple(probe.assumptions(fixture.manifest))
        untraced = fixture.manifest.get("untraced")
        untraced = untraced if isinstance(untraced, dict) else {}
        traces = traces_in(fixture)
        snapshot = replace(snapshot, **facts)
        yield Opened(snapshot, probes, spaces, assumed, traces, untraced, str(fixture.source))


def _relabelled(snapshot: Snapshot, scratch: str, archive: str) -> Snapshot:
    """Rewrite the config files' paths from the temporary folder to the fixture's archive."""
    source = snapshot.config_source and snapshot.config_source.replace(scratch, archive)
    others = {name.replace(scratch, archive): it for name, it in snapshot.other_configs.items()}
    return replace(snapshot, config_source=source, other_configs=others)


def _inert(value: Any) -> Any:
    """Convert a manifest's tagged JSON to a snapshot's values. A `$call` (a space) becomes None."""
    match value:
        case {"$ref": str(name)}:
            return Ref(*name.partition(":")[::2])
        case {"$set": list(items)}:
            return set(map(str, items))
        case {"$tuple": list(items)}:
            return tuple(map(_inert, items))
        case {"$policy_spec": dict(fields)}:
            return tuple(_inert(fields.get(name)) for name in SPEC_FIELDS)
        case {"$call": _}:
            return None
        case dict():
            return {key: _inert(item) for key, item in value.items()}
        case list():
            return list(map(_inert, value))
    return value


def choose_policy(snapshot: Snapshot, policy_id: str | None) -> str:
    """Return the id of the policy to use. None means the only one, else `default_policy`."""
    known, missing = list(snapshot.policies), snapshot.missing_policies
    if not known:
        raise RefusedError(f"{snapshot.path} holds no policy.")
    if policy_id is None and len(known) == 1 and not missing:
        return known[0]
    wanted = probe.DEFAULT_POLICY if policy_id is None else policy_id
    if wanted in known:
        return wanted
    if wanted in missing or (policy_id is None and missing):
        raise RefusedError(
            f"{snapshot.path} lists policies whose weights are missing: {', '.join(missing)}. "
            f"Fetch the whole checkpoint, or pass policy_id, one of: {', '.join(known)}."
        )
    problem = "has several policies" if policy_id is None else f"has no policy {policy_id!r}"
    raise InputError(f"{snapshot.path} {problem}. Pass policy_id, one of: {', '.join(known)}.")


def require_finite(snapshot: Snapshot, policies: Iterable[SavedPolicy]) -> None:
    """Refuse if one of these policies computes with NaN or an infinity."""
    for policy in policies:
        if names := non_finite(snapshot, policy):
            raise RefusedError(
                f"The policy {policy.id!r} of {snapshot.path} has NaN or infinite values in "
                f"{listing(names)}. Training had diverged, or the file is damaged. "
                "Use an earlier checkpoint: `rllib-compat inspect` shows which ones are sound."
            )
