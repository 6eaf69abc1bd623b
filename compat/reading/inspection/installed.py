"""What the installed packages define, learned from the text of their source files.

Importing Ray takes seconds, and importing what a checkpoint names would run it. Parsing Ray's
largest modules would still double the time of `inspect`, so patterns pick out the few facts needed.

The measured defaults and names in `compat.releases` cannot stand in for this. They cover neither
Gymnasium, NumPy nor the user's own packages, and the Ray that matters most here is the one that is
newer than any listed.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES, PathFinder
from pathlib import Path

from compat.reading.values import Ref

_SOURCE_BYTES = 4 * 2**20
_IMPORTS = re.compile(r"^[ \t]*(?:from \S+ )?import (\([^)]*\)|.*)", re.MULTILINE)
_OPEN_ENDED = re.compile(r"import \*|^def __getattr__|globals\(\)|sys\.modules", re.MULTILINE)
_FAILS_ON_IMPORT = re.compile(r"\n(?:raise |deprecation_warning\((?:.*\n )*?.*error=True)")


class Installed:
    """The packages on an import path: by default this Python's, with the working folder."""

    def __init__(self, path: Iterable[str] | None = None) -> None:
        self._path = [*sys.path, os.curdir] if path is None else list(path)
        self._finders = sys.meta_path if path is None else []
        self._roots: dict[str, list[Path]] = {}
        self._sources: dict[str, str | None] = {}
        # Each checkpoint of a run asks the same questions.
        self.block, self.defines = cache(self._block), cache(self._defines)
        self.python = f"{sys.version_info.major}.{sys.version_info.minor}"
        stated = re.search(r'^version = "(.+)"', self.source("ray._version") or "", re.MULTILINE)
        self.ray = stated[1] if stated else self.version("ray")

    def _root(self, package: str) -> list[Path]:
        """Where a top-level module or package lies, without its suffix."""
        if package not in self._roots:
            # Of the other finders, only those of editable installs are known to run no code.
            editable = (f for f in self._finders if f.__module__.startswith("__editable__"))
            spec = PathFinder.find_spec(package, self._path)
            spec = spec or next(filter(None, (f.find_spec(package, None) for f in editable)), None)
            if spec and spec.submodule_search_locations:
                self._roots[package] = [Path(folder) for folder in spec.submodule_search_locations]
            elif spec and spec.origin:
                self._roots[package] = [Path(spec.origin).with_name(package)]
            else:
                self._roots[package] = []
        return self._roots[package]

    def source(self, module: str) -> str | None:
        """Return a module's source, "" if it exists without any, or None if it is absent."""
        if module not in self._sources:
            parts = module.split(".")
            is_name = all(part.isidentifier() and len(part) < 200 for part in parts[:32])
            self._sources[module] = self._source(parts) if is_name and len(parts) < 32 else None
        return self._sources[module]

    def _source(self, parts: list[str]) -> str | None:
        if parts[0] in sys.stdlib_module_names:
            return ""
        for place in (root.joinpath(*parts[1:]) for root in self._root(parts[0])):
            for file in (place / "__init__.py", Path(f"{place}.py")):
                if os.path.isfile(file) and os.access(file, os.R_OK):
                    with open(file, encoding="utf-8", errors="replace") as stream:
                        return stream.read(_SOURCE_BYTES)
            compiled = (f"{place}{suffix}" for suffix in (*EXTENSION_SUFFIXES, ".pyc"))
            # An uninstall can leave a folder of caches behind, which holds no module.
            if any(map(os.path.isfile, compiled)) or any(place.glob("[!_]*")):
                return ""
        return None

    def has(self, module: str) -> bool:
        """Whether a module is there."""
        return self.source(module) is not None

    def version(self, package: str) -> str | None:
        """The version of a package whose distribution has the same name."""
        for root in self._root(package):
            for record in root.parent.glob(f"{package}-*.dist-info"):
                return record.name.removesuffix(".dist-info").partition("-")[2]
        return None

    def _defines(self, reference: Ref) -> bool | None:
        """Whether a pickle's look-up of a name would succeed. None if the text does not tell."""
        source = self.source(reference.module)
        if source is None or _FAILS_ON_IMPORT.search(source):
            return False
        name, _, member = reference.name.partition(".")
        if not name or not source:
            return True if not name else None
        if member and (body := self.block(reference.module, name)):
            return _binds(body, member.partition(".")[0]) or None
        if _binds(source, name):
            return True
        return None if _OPEN_ENDED.search(source) else False

    def _block(self, module: str, *names: str) -> str:
        """The text of a class or function, or of a method inside one. "" if there is none."""
        text = "\n" + (self.source(module) or "")
        for depth, name in enumerate(names):
            indent = "    " * depth
            starts = (text.find(f"\n{indent}{word} {name}{sign}") for word, sign in _HEADS)
            if (start := next((place for place in starts if place >= 0), None)) is None:
                return ""
            end = re.compile(rf"\n {{0,{len(indent)}}}[^\s)#]").search(text, start + 1)
            text = text[start : end.start() if end else None]
        return text

    def required_attributes(self, kind: Ref) -> set[str]:
        """Return the attributes that only `__init__` sets, which a pickle must thus supply."""
        body = self.block(kind.module, kind.name)
        if "def __setstate__" in body or "def __getattr__" in body:
            return set()
        made = re.findall(r"\n    (\w+):[^=\n]+= field\(\s*default_factory", body)
        # Only what every call sets counts, so not what stands inside an `if`.
        constructor = self.block(kind.module, kind.name, "__init__")
        assigned = re.findall(r"\n        self\.(\w+)(?::[^=\n]+)? = ", constructor)
        return {
            *made,
            *(name for name in assigned if not re.search(rf"\n    (def )?{name}\b", body)),
        }


_HEADS = (("class", "("), ("class", ":"), ("def", "("))


def _binds(source: str, name: str) -> bool:
    if not name.isidentifier() or name not in source:
        return False
    if any(f"{word} {name}{sign}" in source for word, sign in _HEADS):
        return True
    if re.search(rf"^[ \t]*{name}\s*[:=,]", source, re.MULTILINE):
        return True
    return any(re.search(rf"\b{name}\b", names) for names in _IMPORTS.findall(source))
