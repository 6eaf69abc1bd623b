"""Whether a checkpoint can act, be exported and be migrated, and the command that does each.

Each answer comes from the step that the command itself takes first, so the two cannot disagree.
"""

from __future__ import annotations

import itertools
import os
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from compat.agents.untraced import way_to_a_trace
from compat.errors import CompatError
from compat.migration import supported_ray
from compat.migration.plan import plan_run
from compat.model.errors import Need, NeedsCodeError, NeedsError
from compat.model.hints import Hints
from compat.model.resolution import resolve_one
from compat.model.run import Run
from compat.model.sources import Opened

#: The keyword argument for each option that may be given several times.
_LISTS = {"--import": "imports", "--drop": "drop"}
_FOR_TRACING = (
    "Add --import for a module that registers your model or env, and --with for packages."
)


@dataclass(frozen=True)
class Prospect:
    """Whether one command would succeed, and what the user must add for that."""

    refusal: str | None = None  #: why no option would make it work
    needs: tuple[Need, ...] = ()
    evidence: str = ""  #: what helps to meet the needs

    def as_json(self, command: str) -> dict[str, Any]:
        return {
            "possible": self.refusal is None,
            "command": None if self.refusal else command,
            "needs": [{"what": it.what, "options": list(it.options)} for it in self.needs],
            "reason": self.refusal or self.evidence or None,
        }

    @property
    def options(self) -> list[list[str]]:
        """The first option that meets each need, as a flag and its value."""
        return [shlex.split(it) for it in dict.fromkeys(need.options[0] for need in self.needs)]


@dataclass(frozen=True)
class Advice:
    """Whether a checkpoint can act, be exported and be migrated. The first two are by policy."""

    act: Mapping[str, Prospect]
    export: Mapping[str, Prospect]
    migrate: Prospect
    names_policy: bool  #: whether a command must say which policy it means
    given: list[list[str]]  #: the user's own options, each as a flag and its value

    def as_json(self, path: str, home: str | None = None) -> dict[str, Any]:
        """Return each answer with a command for the checkpoint at `path`, in the folder `home`."""
        source = os.path.join(os.curdir, path) if path.startswith("-") else path
        actors, act = _together(self.act)
        exported, export = _together(self.export)
        policies = [["--policy", name] for name in exported if self.names_policy]
        home = home or path
        file, folder = _free_name(home, "agent", ".onnx"), _free_name(home, "migrated", "")
        return {
            "act": act.as_json(
                _call(path, actors[:1] if self.names_policy else [], self.given + act.options)
            ),
            "export": export.as_json(
                _command("export", source, file, policies + self.given + export.options)
            ),
            "migrate": self.migrate.as_json(
                _command("migrate", source, folder, self.given + self.migrate.options)
            ),
        }


def advise(opened: Opened, hints: Hints) -> Advice:
    """Run the planning step of each command, and report how it ends. Nothing is built."""
    run, snapshot = Run(opened, hints, is_inspected=True), opened.snapshot
    act, export = {}, {}
    for name in snapshot.policies:
        act[name], export[name] = _of_policy(run, name)
    names_policy = len(snapshot.policies) > 1 or bool(snapshot.missing_policies)
    migrate = _in_ray(lambda: plan_run(run), "Migration")
    return Advice(act, export, migrate, names_policy, list(_as_options(hints)))


def _as_options(hints: Hints) -> Iterator[list[str]]:
    """Yield the user's options as pairs of a flag and its value."""
    for name, values in hints.as_json().items():
        if isinstance(values, dict):
            values = [f"{key}={target}" for key, target in values.items()]
        elif isinstance(values, str):
            values = [values]
        for value in values:
            yield [f"--{name}", value]


def _of_policy(run: Run, name: str) -> tuple[Prospect, Prospect]:
    """Return the prospects of acting with one policy, and of exporting it."""
    try:
        resolve_one(run, name)
    except NeedsCodeError as error:
        act = _in_ray(lambda: plan_run(run, only=name), supported_ray.OWN_CODE)
        way = way_to_a_trace(run.opened, name)
        if act.refusal:
            act = Prospect(f"{act.refusal} {way}")
        if name in run.opened.untraced or run.snapshot.kind != "algorithm":
            return act, Prospect(f"{error} {way}")
        need = Need(f"a trace, made by running its code in its own Ray ({error})", ("--trust",))
        return act, Prospect(None, (need,), _FOR_TRACING)
    except Exception as error:
        return _prospect(error), _prospect(error)
    return Prospect(), Prospect()


def _in_ray(plan: Callable[[], object], subject: str) -> Prospect:
    """Return the prospect of a plan that the installed Ray would have to build."""
    try:
        plan()
        prospect = Prospect()
    except Exception as error:
        prospect = _prospect(error)
    if prospect.refusal is None:
        try:
            supported_ray.require_supported_ray(subject)
        except CompatError as error:
            return Prospect(str(error))
    return prospect


def _prospect(error: Exception) -> Prospect:
    """Turn any error into a prospect, so that even a bug of ours does not end `inspect`."""
    if isinstance(error, NeedsError):
        return Prospect(None, error.needs, error.evidence)
    if isinstance(error, CompatError):
        return Prospect(str(error))
    return Prospect(f"Its contents are not understood. {type(error).__name__}: {error}")


def _together(prospects: Mapping[str, Prospect]) -> tuple[list[str], Prospect]:
    """Return the policies for which a command is possible, and one prospect for them all."""
    able = {name: it for name, it in prospects.items() if it.refusal is None}
    if not able:
        return [], next(iter(prospects.values()), Prospect("It holds no policy."))
    needs = dict.fromkeys(need for it in able.values() for need in it.needs)
    lines = [it.evidence for it in able.values() if it.evidence]
    lines += [f"Not {name!r}: {it.refusal}" for name, it in prospects.items() if it.refusal]
    return list(able), Prospect(None, tuple(needs), "\n".join(dict.fromkeys(lines)))


def _command(verb: str, path: str, out: str, options: Iterable[list[str]]) -> str:
    return shlex.join(["rllib-compat", verb, path, "-o", out, *itertools.chain(*options)])


def _call(path: str, policies: list[str], options: Iterable[list[str]]) -> str:
    """Format the `load_policy` call that has these command-line options."""
    keywords: dict[str, Any] = {}
    for flag, value in options:
        if flag in _LISTS:
            keywords.setdefault(_LISTS[flag], []).append(value)
        elif flag == "--set":
            key, _, target = value.rpartition("=")
            keywords.setdefault("replacements", {})[key] = target
        else:
            keywords[flag.removeprefix("--").replace("-", "_")] = value
    arguments = [*map(repr, [path, *policies]), *(f"{k}={it!r}" for k, it in keywords.items())]
    return f"compat.load_policy({', '.join(arguments)})"


def _free_name(source: str, stem: str, suffix: str) -> str:
    """Return an unused name in the working folder, or beside the source if we are inside it."""
    here, checkpoint = Path.cwd(), Path(os.path.abspath(source))
    folder = checkpoint.parent if here.is_relative_to(checkpoint) else Path()
    stems = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    names = (folder / f"{it}{suffix}" for it in stems)
    return str(next(it for it in names if not _is_taken(it)))


def _is_taken(name: Path) -> bool:
    """Whether a name is in use, also as `NAME.POLICY.onnx` from an export of several policies."""
    return os.path.lexists(name) or any(name.parent.glob(f"{name.stem}.*{name.suffix or '.'}"))
