"""From the paths and options that a user gave to the checkpoint cells to run."""

from __future__ import annotations

import os
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from compat.errors import InputError
from compat.fixtures import Fixture, find_fixtures
from compat.matrix.cells import DEFAULT_TIMEOUT, MIGRATING, ROUTES, Cell, CellSource, Target
from compat.matrix.demands import Demands
from compat.matrix.execution.interpreters import find_target, has_tensorflow, installed_target
from compat.model.hints import Hints
from compat.releases.targets import require_recent

if TYPE_CHECKING:
    from compat.reading import Checkpoint

STOCK_HANDLER = "rllib_compat_guest.grader:grade"
MIGRATED_HANDLER = "compat.matrix.execution.migrated_route:checkpoint"
ACTS_HANDLER = "compat.matrix.execution.acts_route:grade"
#: A user's pins of these were for the stack that wrote the checkpoint, and for no other.
_OF_THE_STACK = re.compile(
    r"(?i)(ray|numpy|gym|gymnasium|torch|tensorflow(-cpu)?|protobuf)(?![\w-])"
)
#: The keywords of `compat.migrate`, as the command line spells them.
_FLAGS = {"imports": "--import", "replacements": "--set"}


@dataclass(frozen=True)
class CheckRequest:
    """What to grade."""

    paths: Sequence[str]
    trust: bool = False
    #: Versions for the stock and the migrated route. With none, they use the installed Ray.
    targets: Sequence[str] = ()
    #: With none, the usual ones: see `_routes_of`.
    routes: Sequence[str] = ()
    #: The keyword arguments for `compat.migrate` that the user set, as JSON values.
    given: Mapping[str, Any] = field(default_factory=dict)
    timeout: float = DEFAULT_TIMEOUT
    #: Whether a variant of the target with TensorFlow may be installed.
    tensorflow: bool = True
    #: Whether the usual routes include `acts` for what migrates, too.
    always_acts: bool = False
    #: Packages to add to each target's stack.
    requirements: Sequence[str] = ()


@dataclass(frozen=True)
class CheckPlan:
    cells: list[Cell]
    #: What the user should know about what is not graded.
    notes: list[str]


@dataclass(frozen=True)
class _Subject:
    """A fixture, or a checkpoint with no probe."""

    source: CellSource
    stack: str
    scenario: str
    framework: str = "torch"
    algorithm: str | None = None
    api: str | None = None
    written_by: Mapping[str, str] = field(default_factory=dict)
    #: What its manifest asks for, which counts only with trust.
    asks: Mapping[str, Any] = field(default_factory=dict)
    requirements: tuple[str, ...] = ()
    demands: Demands = field(default_factory=Demands)
    #: Why Ray's own loader cannot be tried on it.
    obstacle: str | None = None


def _entry(fixture: Fixture, holder: Mapping[str, Any], name: str, kind: type) -> Any:
    """An optional text, or list or table of texts, in a manifest."""
    value = holder.get(name) or kind()
    items = value.values() if isinstance(value, dict) else value
    if not isinstance(value, kind) or not all(isinstance(each, str) for each in items):
        raise InputError(
            f"The manifest in {fixture.folder} needs {name!r} as a {kind.__name__} of texts."
        )
    return value


def _asks(fixture: Fixture) -> dict[str, Any]:
    """Return the options that a manifest asks for, as keywords for `compat.migrate`."""
    entry = fixture.manifest.get("migrate") or {}
    if not isinstance(entry, dict):
        raise InputError(f"The manifest in {fixture.folder} needs 'migrate' as a dict.")
    asks = {
        "imports": _entry(fixture, entry, "import", list),
        "replacements": _entry(fixture, entry, "set", dict),
        "env": _entry(fixture, entry, "env", str),
        "drop": _entry(fixture, entry, "drop", list),
    }
    return {name: value for name, value in asks.items() if value}


def _demands(fixture: Fixture) -> Demands:
    from compat import reading

    if "recorded" in fixture.manifest or not fixture.is_packed:  # our scenarios run anywhere
        with suppress(InputError):
            return Demands.of(reading.read(fixture.source).config)
    return Demands()


def _of_fixture(fixture: Fixture) -> _Subject:
    manifest = fixture.manifest
    requirements = _entry(fixture, manifest, "requirements", list)
    return _Subject(
        CellSource(str(fixture.folder)),
        fixture.stack,
        fixture.scenario,
        framework=manifest["framework"],
        algorithm=manifest["algorithm"],
        api=_entry(fixture, manifest, "api", str) or None,
        written_by=_entry(fixture, manifest, "versions", dict),
        asks=_asks(fixture),
        requirements=tuple(it for it in requirements if not _OF_THE_STACK.match(it)),
        demands=_demands(fixture),
    )


def _of_checkpoint(path: str, checkpoint: Checkpoint) -> _Subject:
    location = checkpoint.location
    local = location.restore_path
    source = CellSource(local or location.path, False, None if local else checkpoint.address)
    searched = (urlsplit(path).path or "/") if "://" in path else path
    name = Path(Path(searched).absolute().name, location.name).as_posix()
    try:
        snapshot = checkpoint.read()
    except InputError:  # each route will say what it makes of the files
        return _Subject(source, "unknown", name)
    versions = {"ray": snapshot.ray, "python": snapshot.python, "numpy": snapshot.numpy}
    is_whole = snapshot.kind == "algorithm"
    return _Subject(
        source,
        snapshot.ray.exact or "unknown",
        name,
        framework=snapshot.framework or "torch",
        algorithm=snapshot.algorithm,
        api=snapshot.api,
        written_by={library: str(version) for library, version in versions.items()},
        demands=Demands.of(snapshot.config),
        obstacle=None if is_whole else f"It holds a {snapshot.kind} alone, not an algorithm.",
    )


def _loose(path: str, fixtures: Sequence[Fixture]) -> Iterator[_Subject]:
    """The checkpoints under a path that belong to no fixture."""
    folders = {fixture.folder.resolve() for fixture in fixtures}
    if fixtures and all(
        not folders.isdisjoint(file.parents)
        for file in Path(path).resolve().rglob("*")
        if file.is_file() and file.suffix not in (".md", ".toml")
    ):
        return
    from compat import reading

    try:
        found = reading.find(path)
    except InputError:
        if fixtures:
            return
        raise
    for checkpoint in found:
        if folders.isdisjoint(Path(checkpoint.location.path).resolve().parents):
            yield _of_checkpoint(path, checkpoint)


def _subjects(paths: Sequence[str]) -> list[_Subject]:
    unique: dict[Path, _Subject] = {}
    for path in paths:
        fixtures = find_fixtures([Path(path)])
        found = [*map(_of_fixture, fixtures), *_loose(path, fixtures)]
        if not found:
            raise InputError(f"Expected a fixture or a checkpoint in {path}, but found none.")
        for subject in found:
            unique.setdefault(Path(subject.source.path).resolve(), subject)
    names = Counter((each.stack, each.scenario) for each in unique.values())
    return [
        each if names[each.stack, each.scenario] == 1 else replace(each, scenario=each.source.path)
        for each in unique.values()
    ]


def modules_named(given: Mapping[str, Any]) -> tuple[str, ...]:
    """The modules that `--import`, `--set` and `--env` name."""
    references = [*given.get("replacements", {}).values(), given.get("env") or ""]
    modules = [each.partition(":")[0] for each in references if ":" in each]
    return tuple(dict.fromkeys([*given.get("imports", ()), *modules]))


def _given(subject: _Subject, request: CheckRequest) -> dict[str, Any]:
    asks, given = subject.asks if request.trust else {}, dict(request.given)
    imports = [*asks.get("imports", ()), *given.get("imports", ())]
    replacements = {**asks.get("replacements", {}), **given.get("replacements", {})}
    if "env" in asks and "env" not in given.get("replacements", {}):
        given.setdefault("env", asks["env"])
    if "env" in given:
        replacements.pop("env", None)
    given.update(imports=list(dict.fromkeys(imports)), replacements=replacements)
    given["drop"] = [*asks.get("drop", ()), *given.get("drop", ())]
    given["local"] = given.get("local") or not subject.demands.fit
    return {name: value for name, value in given.items() if value}


def _command(subject: _Subject, request: CheckRequest, route: str, target: Target) -> str:
    path = subject.source.path
    words = ["rllib-compat", "check", f"./{path}" if path.startswith("-") else path]
    words += ["--route", route, *["--trust"] * request.trust]
    words += ["--target", target.stack] if target.stack else []
    for requirement in request.requirements:
        words += ["--with", requirement]
    for name, value in request.given.items():
        if isinstance(value, Mapping):
            value = [f"{key}={reference}" for key, reference in value.items()]
        flag = _FLAGS.get(name, f"--{name.replace('_', '-')}")
        for each in value if isinstance(value, list | tuple) else [value]:
            words += [flag] if each is True else [flag, str(each)]
    return shlex.join(words)


def tensorflow_obstacle(framework: str, target: Target, request: CheckRequest) -> str | None:
    is_at_hand = framework == "torch" or (target.stack is None and has_tensorflow())
    if is_at_hand or request.tensorflow:
        return None
    return "It needs TensorFlow, and installing a variant of the target with it was turned off."


def _cell(subject: _Subject, request: CheckRequest, route: str, target: Target) -> Cell:
    given = _given(subject, request)
    cell = Cell(
        "checkpoint",
        route,
        subject.stack,
        subject.scenario,
        target,
        MIGRATED_HANDLER,
        {"given": given},
        subject.source,
        api=subject.api,
        imports=modules_named(given),
        timeout=request.timeout,
        written_by=subject.written_by,
        command=_command(subject, request, route, target),
        demands=subject.demands,
    )
    if route == "acts":
        options = {name: value for name, value in given.items() if name != "local"}
        return replace(cell, handler=ACTS_HANDLER, arguments={"given": options}, demands=Demands())
    asked = subject.requirements if request.trust else ()
    target = replace(target, additions=tuple(dict.fromkeys([*asked, *request.requirements])))
    if route == "migrated":
        cell = replace(cell, target=target) if target.stack else cell
        return replace(cell, demands=Demands()) if given.get("local") else cell
    return replace(
        cell,
        target=target,
        handler=STOCK_HANDLER,
        arguments={"algorithm": subject.algorithm or given.get("algorithm")},
        framework=subject.framework,
        obstacle=subject.obstacle or tensorflow_obstacle(subject.framework, target, request),
    )


def _routes(request: CheckRequest) -> list[str]:
    for route in request.routes:
        if route not in ROUTES:
            raise InputError(f"A route is one of {', '.join(ROUTES)}, but got {route!r}.")
    usual = ["stock", "migrated"] if request.trust else ["migrated"]
    if request.targets:
        usual = ["stock"]
    routes = list(dict.fromkeys(request.routes)) or usual
    if "stock" in routes and not request.trust:
        raise InputError(
            "The stock route, which --target grades unless you give --route migrated, lets Ray run "
            "whatever code the checkpoint names. Add --trust if you trust it."
        )
    if request.targets and routes == ["acts"]:
        raise InputError("--target applies to the stock and migrated routes. Acting needs no Ray.")
    if request.requirements and not request.targets:
        raise InputError("--with adds a package to a target's stack, so give --target V.")
    for target in request.targets if "migrated" in routes else ():
        require_recent(target)
    return routes


def _routes_of(subject: _Subject, request: CheckRequest) -> list[str]:
    """Return one subject's routes. By default, a fixture that cannot migrate is graded on acts."""
    routes = _routes(request)
    if request.routes or "migrated" not in routes:
        return routes
    migrates = (subject.algorithm or "").upper() in MIGRATING or "algorithm" in request.given
    if subject.source.is_fixture and not migrates:
        return [route for route in routes if route != "migrated"] + ["acts"]
    return [*routes, "acts"] if request.always_acts else routes


def _notes(subjects: Sequence[_Subject], request: CheckRequest) -> Iterator[str]:
    if not request.trust:
        routes = sorted({route for each in subjects for route in _routes_of(each, request)})
        yield (
            f"Grading the {' and the '.join(routes)} route alone. The stock route runs whatever "
            "code a checkpoint names, so it needs --trust."
        )
        if count := sum(bool(each.asks) for each in subjects):
            yield (
                f"{count} of the manifests ask for imports, which are not made without --trust. "
                "Give what you allow with --import and --set."
            )
    if count := sum(not each.source.is_fixture for each in subjects):
        yield (
            f"{count} of the checkpoints have no probe, so their behaviour is not checked. To get "
            "one, run `rllib-compat record PATH -o DIR --trust`, and check DIR."
        )


def _require_modules(request: CheckRequest) -> None:
    """Check that the user's modules exist, without running them. Skipped for a target stack."""
    for module in () if request.targets else modules_named(request.given):
        package = module.partition(".")[0]
        if not package or not (find_spec(package) or PathFinder.find_spec(package, [os.getcwd()])):
            raise InputError(
                f"Cannot find the module {module!r}. "
                "It must be importable from the working folder or through PYTHONPATH."
            )


def plan(request: CheckRequest) -> CheckPlan:
    """List every cell that the request asks for. Raises InputError if a path holds nothing."""
    request = replace(
        request, given={k: v for k, v in vars(Hints.of(**request.given)).items() if v}
    )
    _require_modules(request)
    _routes(request)  # a wrong option is told before any path is read
    subjects = _subjects(request.paths)
    named = {each.ray: each for each in map(find_target, request.targets)}
    cells = [
        _cell(subject, request, route, target)
        for subject in subjects
        for route in _routes_of(subject, request)
        for target in (list(named.values()) if named and route != "acts" else [installed_target()])
    ]
    return CheckPlan(
        sorted(cells, key=lambda cell: cell.key.order), list(_notes(subjects, request))
    )
