"""Stacks for releases that are not listed, from the package index and the listed neighbours."""

from __future__ import annotations

import datetime
import json
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

from packaging.version import Version

from compat.errors import InputError, StackError
from compat.outputs import write_text
from compat.stacks import catalog
from compat.stacks.catalog import Stack, all_stacks, listed_stack, parse_version
from compat.stacks.installer import source_flags, uv
from compat.stacks.lock_files import write_locks

#: What a release needs and does not declare. Each row starts a range of releases. A later protobuf
#: refuses Ray's generated code, and a later NumPy breaks gym 0.23 or Ray itself.
_PINS = (
    ("0", ("gym<0.18", "protobuf<3.21")),
    ("1.7", ("gym==0.21.0", "protobuf<3.21")),
    ("2.0", ("gym==0.23.1", "numpy<1.24", "protobuf<3.21", "pygame")),
    ("2.3", ("protobuf<3.21", "pygame")),  # from here on Ray pins Gymnasium itself
    ("2.6", ("pygame",)),
    ("2.9", ("numpy<2",)),
    ("2.42", ()),
)
_OLDEST_PYTHON = 6


@dataclass(frozen=True)
class IndexedRelease:
    """What the package index says of one Ray release."""

    version: str
    day: datetime.date
    pythons: tuple[str, ...]


def _listing(requirement: str, minor: int) -> str:
    """The release's files for every Python, from the oldest that it supports."""
    arguments = ["pip", "compile", "-", "--no-deps", "--universal", "--format=pylock.toml"]
    arguments += [f"--python={sys.executable}", f"--python-version=3.{minor}", "--no-header"]
    arguments += source_flags(extra_indexes=False)
    try:
        return uv(arguments, f"find {requirement} on the package index", stdin=requirement)
    except StackError as error:
        if "requested Python version" not in " ".join(str(error).split()) or minor > 20:
            raise
    return _listing(requirement, minor + 1)


@cache
def look_up(requirement: str) -> IndexedRelease:
    """The newest release that meets a requirement such as `ray==2.9.*`."""
    packages = catalog.parse_toml(_listing(requirement, _OLDEST_PYTHON))["packages"]
    package = max(packages, key=lambda each: Version(each["version"]))
    wheels = package.get("wheels", [])
    minors = {int(minor) for wheel in wheels for minor in re.findall(r"-cp3(\d+)-cp3", str(wheel))}
    times = [wheel["upload-time"] for wheel in wheels if "upload-time" in wheel]
    if not times:
        raise StackError(
            f"The package index gives no date for Ray {package['version']}, so its stack cannot be "
            f"derived. Add an entry to {catalog.STACKS_FILE}."
        )
    return IndexedRelease(
        package["version"], min(times).date(), tuple(f"3.{m}" for m in sorted(minors))
    )


def newest_release() -> str:
    """The newest Ray on the user's package index."""
    return look_up("ray").version


def _by_distance(release: IndexedRelease) -> list[Stack]:
    """The listed stacks, those of the same minor release first, then the nearest in time."""
    series = Version(release.version).release[:2]
    return sorted(
        all_stacks(),
        key=lambda each: (
            Version(each.ray).release[:2] != series,
            abs(each.released - release.day),
        ),
    )


def _choose_python(release: IndexedRelease, wanted: str | None) -> str:
    if wanted is not None and wanted not in release.pythons:
        raise InputError(
            f"Ray {release.version} has no build for Python {wanted}, "
            f"only for {', '.join(release.pythons)}."
        )
    usual = [each.python for each in _by_distance(release) if each.python in release.pythons]
    return wanted or [*usual, release.pythons[-1]][0]


def derive(release: IndexedRelease, python: str | None = None) -> Stack:
    """A stack with the release's date, and with the pins of its nearest listed neighbours."""
    neighbours = _by_distance(release)
    python = _choose_python(release, python)
    same_python = [each for each in neighbours if each.python == python]
    edge = all_stacks()[0 if Version(python) < Version(neighbours[0].python) else -1]
    own = [pins for first, pins in _PINS if Version(first) <= Version(release.version)][-1]
    pins = [pin for pin in neighbours[0].pins if not re.match("gym|pygame|numpy|protobuf", pin)]
    beside_tensorflow = [it for it in neighbours[0].extras.get("tf", ()) if "tensorflow" not in it]
    return Stack(
        ray=release.version,
        released=release.day,
        python=python,
        torch=[*same_python, edge][0].torch,
        pins=(*own, *pins),
        build_pins=all_stacks()[0].build_pins if Version(release.version).major < 2 else (),
        extras={"tf": (*_tensorflow(release), *beside_tensorflow)},
        listed=False,
    )


def _tensorflow(release: IndexedRelease) -> tuple[str, ...]:
    """Return the pins of a release's TensorFlow. RLlib's models need one with Keras 2."""
    last_with_keras_2 = ("tensorflow-cpu<2.16", "tensorflow-probability<0.24")
    return last_with_keras_2 if release.day.year > 2019 else ("tensorflow<2",)


def find_stack(
    version: str, *, python: str | None = None, additions: Sequence[str] = (), tf: bool = False
) -> Stack:
    """The stack for a version, for `current`, or for `latest`.

    That is the listed stack if there is one with the wanted Python and framework, else a derived
    one. `latest` is never locked: it is the newest Ray with today's versions of everything else.
    """
    if version == "latest":
        stack = replace(derive(look_up("ray"), python), released=datetime.date.today())
        return replace(stack, additions=tuple(additions))
    found = listed_stack(version)
    if found is None or python not in (None, found.python):
        wanted = parse_version(found.ray if found else version)
        found = derive(_published(wanted), python)
    if tf and "tf" not in found.extras:
        extras = {"tf": _tensorflow(IndexedRelease(found.ray, found.released, ()))}
        found = replace(found, extras=extras, listed=False)
    return replace(found, additions=tuple(additions), listed=False) if additions else found


def _published(version: Version) -> IndexedRelease:
    try:
        return look_up(f"ray=={version}.*" if len(version.release) == 2 else f"ray=={version}")
    except StackError as error:
        listed = ", ".join(stack.ray for stack in all_stacks())
        raise InputError(f"Ray {version} is not a listed stack ({listed}). {error}") from error


def propose(version: str) -> Stack:
    """Add a release to the stacks file, with its locks. The file changes only if they resolve."""
    existing = listed_stack(version)
    if existing:
        return existing
    stack = replace(derive(_published(parse_version(version))), listed=True)
    write_locks(stack)
    fields = {"ray": stack.ray, "python": stack.python, "torch": stack.torch, "pins": stack.pins}
    fields.update({"build_pins": stack.build_pins, "extras.tf": stack.extras["tf"]})
    lines = [f"{key} = {json.dumps(value)}" for key, value in fields.items() if value]
    entry = "\n".join(["", "[[stack]]", lines[0], f"released = {stack.released}", *lines[1:], ""])
    write_text(catalog.STACKS_FILE, catalog.STACKS_FILE.read_text(encoding="utf-8") + entry)
    return stack
