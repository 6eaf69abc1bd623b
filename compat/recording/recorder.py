"""Copying the checkpoint, running the guest on it, and writing the fixture."""

from __future__ import annotations

import json
import os
import subprocess
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.npyio import NpzFile

from compat import reading
from compat.configs import read_config_file
from compat.errors import InputError, RefusedError, StackError
from compat.fixtures import Fixture, guests
from compat.fixtures.store import write_fixture
from compat.model import spaces_file
from compat.model.sources import require_finite
from compat.outputs import require_vacant
from compat.recording import origin, traces
from compat.recording.config_json import describe_space, tagged_config
from compat.releases.algorithms import FAMILIES
from compat.spaces import to_gymnasium
from compat.stacks import Stack, build
from compat.stacks.catalog import check_requirements
from rllib_compat_guest import given_observations, registrations
from rllib_compat_guest.tracing import OUTCOMES

#: Seconds for loading the checkpoint twice and answering the probe.
TIMEOUT = 1800
_SINGLE_FILE_FORMATS = ("0", "0.1")
_TUNE_NAMES = {name.upper(): name for name in FAMILIES}


@dataclass(frozen=True)
class RecordRequest:
    """What the user adds to a checkpoint."""

    stack: str | None = None
    requirements: tuple[str, ...] = ()
    imports: tuple[str, ...] = ()
    replacements: Mapping[str, str] = field(default_factory=dict)
    drop: tuple[str, ...] = ()
    algorithm: str | None = None
    env: str | None = None
    spaces: Path | None = None
    config: Path | None = None
    observations: Path | None = None
    #: Whether to trace Ray's own networks too, and not only the user's.
    traces_all: bool = False


def _holds_its_config(snapshot: reading.Snapshot) -> bool:
    """Whether Ray restores it with no config given. ES and ARS never saved theirs."""
    is_flat = any(policy.layout == "flat" for policy in snapshot.policies.values())
    return snapshot.format not in _SINGLE_FILE_FORMATS and not is_flat


def _for_the_old_config(snapshot: reading.Snapshot, request: RecordRequest) -> dict[str, str]:
    """Return the `--set` values that go into the config. Registered or pickled networks stay."""
    model = (snapshot.config or {}).get("model") or {}
    kept = [key for key in registrations.KINDS if _is_self_contained(model.get(key))]
    return {
        key: it
        for key, it in request.replacements.items()
        if not key.endswith(("module_class", *kept)) and "policies." not in key
    }


def _is_self_contained(value: object) -> bool:
    return isinstance(value, reading.Code) or (isinstance(value, str) and "<" not in value)


def _config(snapshot: reading.Snapshot, request: RecordRequest) -> dict[str, Any] | None:
    """The config to build from, for a format that holds none. None if the guest finds its own."""
    if _holds_its_config(snapshot):
        return None
    replacements = _for_the_old_config(snapshot, request)
    if request.config:
        return tagged_config(read_config_file(request.config).config, replacements)
    if (snapshot.config_source or "").endswith("params.pkl") and not replacements:
        return None
    if snapshot.config is None and not (request.env or request.spaces):
        raise InputError(
            f"{snapshot.path} holds no config. Pass --config FILE, or --env if the defaults fit."
        )
    # Releases before 0.8.6 know no such key, and have TensorFlow as their default.
    start = {"framework": snapshot.framework} if snapshot.framework in ("torch", "tf2") else {}
    config = snapshot.config or {**start, "env": None}
    return tagged_config({"num_workers": 0, **config}, replacements)


def _spaces(snapshot: reading.Snapshot, request: RecordRequest) -> dict[str, Any] | None:
    given, result = spaces_file.agreed_spaces(snapshot, request.spaces), {}
    for name, policy in snapshot.policies.items():
        pair = given.get(name)
        if pair is None and policy.observation_space and policy.action_space:
            pair = to_gymnasium(policy.observation_space), to_gymnasium(policy.action_space)
        if pair is None:
            return None
        result[name] = [describe_space(space) for space in pair]
    return result


def user_paths() -> list[Path]:
    listed = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    return [Path.cwd(), *(Path(each).resolve() for each in listed)]


def _run_guest(stack: Stack, framework: str, work: Path) -> str | None:
    """Run the guest's `record` program in a stack, and return its error, if any."""
    venv = build(stack, None if framework == "torch" else "tf")
    with suppress(StackError):  # Offline, the probe is still made. A trace says what it lacked.
        venv = traces.with_tools(venv)
    (work / "error").unlink(missing_ok=True)
    with guests.running(venv, "record", [str(work), framework], work, user_paths()) as guest:
        try:
            guest.process.wait(TIMEOUT)
        except subprocess.TimeoutExpired:
            return f"No result after {TIMEOUT} s."
    if (work / "misfit").exists():
        raise InputError((work / "misfit").read_text(encoding="utf-8"))
    if (work / "error").exists():
        return (work / "error").read_text(encoding="utf-8")
    if not (work / OUTCOMES).exists():
        return f"{guest.last_words()}\nThe process ended with {guest.process.returncode}."
    return None


def _job(snapshot: reading.Snapshot, request: RecordRequest, inside: Path) -> dict[str, Any]:
    algorithm = (request.algorithm or snapshot.algorithm or "").upper()
    if not algorithm:
        raise InputError(f"{snapshot.path} does not tell its algorithm. Pass --algorithm NAME.")
    env = snapshot.env
    return {
        "checkpoint": inside.as_posix(),
        "algorithm": _TUNE_NAMES.get(algorithm, algorithm),
        "framework": snapshot.framework or "torch",
        "config": _config(snapshot, request),
        "imports": list(request.imports),
        "replacements": dict(request.replacements),
        "traces_all": request.traces_all,
        "env": request.env or request.replacements.get("env"),
        "env_class": f"{env.module}:{env.name}" if isinstance(env, reading.Ref) else None,
        "spaces": _spaces(snapshot, request),
    }


def _assumed(snapshot: reading.Snapshot, request: RecordRequest, version: str) -> Iterator[str]:
    if snapshot.config is None and not request.config:
        yield "The run had the default config, with its activation. Weights do not show that."
    if snapshot.ray.inferred and not request.stack:
        yield f"Ray {version} wrote it. The evidence allows {snapshot.ray}."


def _fields(
    job: dict[str, Any], snapshot: reading.Snapshot, request: RecordRequest
) -> dict[str, Any]:
    flags = {"import": job["imports"], "set": dict(request.replacements), "env": request.env}
    flags["drop"] = list(request.drop)
    config = job["config"]
    if config is not None and job["env"]:
        config = {**config, "env": {"$ref": job["env"]} if ":" in job["env"] else job["env"]}
    return {
        "algorithm": job["algorithm"],
        "framework": job["framework"],
        "env": job["env"] or (snapshot.env and str(snapshot.env)),
        "config": config,
        "requirements": list(request.requirements),
        "spaces": request.spaces and spaces_file.load(request.spaces),
        "migrate": flags,
    }


def _with_framework(snapshot: reading.Snapshot, request: RecordRequest) -> reading.Snapshot:
    """Take the framework from `--config` for ES and ARS, whose flat vector does not show it."""
    if snapshot.framework or any(it.layout != "flat" for it in snapshot.policies.values()):
        return snapshot
    framework = request.config and read_config_file(request.config).config.get("framework")
    if not framework:
        raise InputError(
            f"{snapshot.path} does not tell its framework. Pass --config FILE, with `framework`."
        )
    return replace(snapshot, framework=str(framework))


def _check(snapshot: reading.Snapshot, request: RecordRequest) -> None:
    if snapshot.kind != "algorithm" or snapshot.encoding != "pickle":
        raise InputError(
            f"{snapshot.path} is a {snapshot.encoding} {snapshot.kind} checkpoint. Recording "
            "restores a whole algorithm, so it needs the folder that `Algorithm.save` wrote."
        )
    require_finite(snapshot, snapshot.policies.values())
    if request.config and _holds_its_config(snapshot):
        raise InputError(f"{snapshot.path} is restored with its own config, so leave out --config.")
    check_requirements(request.requirements)


def _copy_observations(path: Path, copy: Path) -> None:
    """Write the arrays again, so that a bad file is refused before any stack is built."""
    try:
        with path.expanduser().open("rb") as file:
            arrays: dict[str, Any] = dict(NpzFile(file, allow_pickle=False))
        np.savez(copy, **arrays)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"Cannot read {path}: {error}. --observations takes an .npz file of numbers, such as "
            "numpy.savez(FILE, **{'default_policy/obs': rows}) writes."
        ) from error


def staged(
    checkpoint: reading.Checkpoint, snapshot: reading.Snapshot, request: RecordRequest, work: Path
) -> tuple[reading.Snapshot, dict[str, Any]]:
    """Copy a checkpoint to `work`. Return its snapshot, and a guest's job for restoring it."""
    snapshot = _with_framework(snapshot, request)
    _check(snapshot, request)
    (files := work / "files").mkdir()
    inside = reading.copy_into(checkpoint, files).relative_to(files)
    return snapshot, _job(snapshot, request, inside)


def record(path: str, out: Path, request: RecordRequest, say: Callable[[str], None]) -> Fixture:
    """Write a fixture of the checkpoint at `path` to `out`. This runs the checkpoint's code."""
    require_vacant(out)
    checkpoint = reading.latest(path)
    failures = []
    with guests.work_folder() as work:
        snapshot, job = staged(checkpoint, checkpoint.read(), request, work)
        if request.observations:
            _copy_observations(request.observations, work / given_observations.FILE)
        for version in origin.candidates(snapshot, request.stack):
            job["assumed"] = list(_assumed(snapshot, request, version))
            (work / "job.json").write_text(json.dumps(job), encoding="utf-8")
            try:
                stack = origin.writing_stack(snapshot, version, request.requirements)
                say(f"Loading it in Ray {stack.ray} on Python {stack.python}.")
                error = _run_guest(stack, job["framework"], work)
            except StackError as failure:
                error = str(failure)
            if error is None:
                fields = {"stack": stack.ray, "scenario": out.resolve().name}
                fields.update(_fields(job, snapshot, request))
                return write_fixture(work, out, fields, replace=False, add=traces.checked_traces)
            failures.append(f"In Ray {version}:\n{error}")
    raise RefusedError(
        f"Could not record {snapshot.path}.\n" + "\n".join(failures) + "\n"
        "Name the release with --stack, your modules with --import and their packages with --with."
    )
