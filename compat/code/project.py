"""The files that are checked together, and that may import each other."""

from __future__ import annotations

import os
import re
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from compat.code.sources import Source, Unreadable, parse_source

#: A file with none of these words cannot use Ray or gym by itself.
_MAY_MATTER = re.compile(rb"\b(?:ray|gym|gymnasium)\b")
#: An import statement, in a script or in a notebook's JSON. It may also match a comment.
_IMPORT = re.compile(rb"(?:from +(\.*)([\w.]*) +)?import +(\([^)]*|[\w., *]+)")
#: Up to this many bytes a file costs next to nothing to parse, whether it can matter or not.
_SHORT = 8_000
_KEPT_PARSED = 200


def search_folders(importer: Path, level: int) -> list[Path]:
    """Where an import with this many leading dots may lead: beside the importer, or above."""
    folders = list(importer.absolute().parents)
    return folders[level - 1 : level] if level else folders[:5]


class Project:
    """Reads and parses each file when it is first needed."""

    def __init__(self, files: Mapping[Path, bool], around: Path | None = None) -> None:
        #: A folder whose modules may be imported as well.
        self.around = around
        #: Each file, with whether the user named it.
        self.files = files
        #: Content that stands in for a file's own, while fixes are tried out.
        self.changed: dict[Path, bytes] = {}
        self._sources: OrderedDict[Path, Source] = OrderedDict()
        self._modules: dict[str, Path] = {}
        self._packages: set[str] = set()
        for file in (it for it in files if it.suffix == ".py"):
            folder, name = os.path.split(os.path.abspath(file))
            self._modules[folder if name == "__init__.py" else os.path.join(folder, file.stem)] = (
                file
            )
            self._packages.update((folder, os.path.dirname(folder)))

    def content(self, path: Path) -> bytes:
        """Raises OSError."""
        return self.changed.get(path) or path.read_bytes()

    def change(self, path: Path, content: bytes) -> None:
        self.changed[path] = content
        self._sources.pop(path, None)

    def _is_of_interest(self, path: Path) -> bool:
        """By itself. One that cannot be read is, so that it is reported."""
        try:
            data = self.content(path)
        except OSError:
            return True
        is_near = b"ray" in data or b"gym" in data or data.startswith((b"\xff\xfe", b"\xfe\xff"))
        return self.files[path] or (is_near and bool(_MAY_MATTER.search(data.replace(b"\0", b""))))

    def _imports(self, path: Path) -> Iterator[Path]:
        """The project's files that one imports, going by its text alone."""
        data = self.content(path)
        for found in re.finditer(rb"import ", data):
            line = data.rfind(b"\n", 0, found.start()) + 1
            statement = _IMPORT.search(data, max(line, found.start() - 200), found.end() + 2000)
            if not statement:
                continue
            dots, module, names = (it.decode("latin-1") for it in statement.groups(b""))
            for name in (*re.findall(r"[\w.]+", names), ""):
                parts = [it for it in f"{module}.{name}".split(".") if it]
                if parts and parts[-1] in self._last_names:
                    folders = search_folders(path, len(dots))
                    places = (os.path.join(folder, *parts) for folder in folders)
                    yield from (self._modules[it] for it in places if it in self._modules)

    @cached_property
    def _last_names(self) -> set[str]:
        return set(map(os.path.basename, self._modules))

    @cached_property
    def _importers(self) -> dict[Path, set[Path]]:
        importers = defaultdict(set)
        for path in self.files:
            with suppress(OSError):
                for imported in self._imports(path):
                    importers[imported].add(path)
        return importers

    def with_importers(self, paths: Iterable[Path]) -> set[Path]:
        """These files, and all that import them, directly or not."""
        found = set(paths)
        waiting = list(found)
        while waiting:
            new = self._importers.get(waiting.pop(), set()) - found
            found |= new
            waiting += new
        return found

    @cached_property
    def scripts(self) -> list[Path]:
        """The files that can reach Ray or gym, by themselves or through another."""
        found = self.with_importers(filter(self._is_of_interest, self.files))
        return [it for it in self.files if it in found]

    def short_bystanders(self) -> list[Path]:
        """The short ones among the other files."""
        others = self.files.keys() - set(self.scripts)
        return [it for it in others if len(self.content(it)) <= _SHORT]

    def source(self, path: Path) -> Source:
        if path not in self._sources:
            try:
                self._sources[path] = parse_source(path, self.content(path))
            except OSError as error:
                self._sources[path] = Source(path, problems=[Unreadable(str(error.strerror))])
            if len(self._sources) > _KEPT_PARSED:
                self._sources.popitem(last=False)
        self._sources.move_to_end(path)
        return self._sources[path]

    def find_module(self, path: Path) -> Source | None:
        """The module or package at a path that has no suffix."""
        name = os.path.abspath(path)
        if name in self._modules:
            return self.source(self._modules[name])
        if self.around and Path(name).is_relative_to(self.around):
            for file in (Path(name, "__init__.py"), Path(f"{name}.py")):
                if file.is_file():
                    return self.source(file)
        return Source(Path(name, "__init__.py")) if name in self._packages else None
