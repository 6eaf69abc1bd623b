"""`--trust`: the checkpoint in the stack that wrote it, where its own Ray's sampler plays."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from compat import reading, recording
from compat.agents.traces import as_recorded, recording_request
from compat.errors import CompatError, InputError, RefusedError
from compat.evaluation.request import EvaluationRequest
from compat.evaluation.results import Episode, Episodes
from compat.fixtures import Fixture, guests
from compat.model import sources
from compat.model.hints import Hints
from compat.recording import origin, recorder
from compat.stacks import Stack, build
from compat.user_code import import_user_module

#: Seconds for one episode. The first includes the restore.
TIMEOUT = 1800


class WritingStack:
    """The parts of an evaluation that need `--trust`: they run code or follow a manifest."""

    def __init__(self, job: sources.Job, request: EvaluationRequest) -> None:
        self._job, self._request = job, request
        self._path = job.address or job.path
        self._asked = recording_request(request.hints, request.requirements)
        if job.is_fixture:
            fixture = Fixture.open(Path(job.path))
            self._asked, self._path = as_recorded(self._asked, fixture), str(fixture.source)
        #: The release that `play` tried last.
        self.ray: str | None = None

    def hints_here(self, notes: list[str]) -> Hints:
        """The options for this process, without the modules that only the old Ray can import."""
        imports = []
        for name in self._asked.imports:
            try:
                import_user_module(name)
                imports.append(name)
            except InputError as error:
                notes.append(
                    f"{name} is used only in the Ray that wrote it. Here: {error.__cause__}"
                )
        replacements = dict(self._request.hints.replacements)
        if self._job.is_fixture:
            flags = Fixture.open(Path(self._job.path)).manifest.get("migrate") or {}
            replacements = {**(flags.get("set") or {}), **replacements}
        if self._asked.env:
            replacements.pop("env", None)
        changes = {"imports": tuple(imports), "replacements": replacements, "env": self._asked.env}
        return replace(self._request.hints, **changes)  # type: ignore[arg-type]

    def traced(self, folder: Path) -> str:
        """Record a fixture with traces in `folder`, for a network whose code does not run here."""
        fixture = recording.record(self._path, folder / "traced", self._asked, lambda line: None)
        return str(fixture.folder)

    def play(self, limit: int, progress: Callable[[str, Episode], None]) -> Episodes:
        """The request's episodes, of at most `limit` steps. A failure is in the result."""
        try:
            return self._play(limit, progress)
        except CompatError as error:
            return Episodes(error=error)

    def _play(self, limit: int, progress: Callable[[str, Episode], None]) -> Episodes:
        checkpoint = reading.latest(self._path)
        with sources.opened(self._job) as opened, guests.work_folder() as work:
            snapshot, job = recorder.staged(checkpoint, opened.snapshot, self._asked, work)
            seeds = list(self._request.seeds)
            job |= {"seeds": seeds, "max_steps": limit, "policy": self._request.policy_id}
            (work / "job.json").write_text(json.dumps(job), encoding="utf-8")
            failures = []
            for version in origin.candidates(snapshot, self._asked.stack):
                stack = origin.writing_stack(snapshot, version, self._asked.requirements)
                self.ray = stack.ray
                episodes = Episodes(str(snapshot.env))
                failure = _run_guest(stack, job["framework"], work, len(seeds), episodes, progress)
                if failure is None:
                    return episodes
                failures.append(f"In Ray {stack.ray}: {failure}")
        advice = "Name the release with --from-ray, your modules with --import, and their packages "
        raise RefusedError("\n".join([*failures, f"{advice}with --with."]))


def _run_guest(
    stack: Stack,
    framework: str,
    work: Path,
    count: int,
    episodes: Episodes,
    progress: Callable[[str, Episode], None],
) -> str | None:
    """Fill `episodes` as the guest plays them. Return what went wrong, if anything did."""
    venv = build(stack, None if framework == "torch" else "tf")
    for leftover in (*work.glob("episode-*.json"), *work.glob("error")):
        leftover.unlink()
    arguments = [str(work), framework]
    with guests.running(venv, "evaluate", arguments, work, recorder.user_paths()) as guest:
        for number in range(count):
            file = work / f"episode-{number}.json"
            if mishap := guest.wait_for(file, TIMEOUT):
                error = work / "error"
                return error.read_text(encoding="utf-8") if error.exists() else mishap
            fields = json.loads(file.read_bytes())
            episodes.env = fields.pop("env") or episodes.env
            episodes.played.append(Episode(**fields))
            progress(f"Ray {stack.ray}", episodes.played[-1])
    return None
