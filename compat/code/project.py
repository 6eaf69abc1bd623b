"""The files that are checked together, and that may import each other."""

from __future__ import annotations

import os
import re
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path

from compat.code.sources import Source, Unreadable, parse_source

#: A file with none of these words cannot use Ray or gym by itself.
_MAY_MATTER = re.compile(rb"\b(?:ray|gym|gymnasium)\b")
_KEPT_PARSED = 200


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

    def may_matter(self, path: Path) -> bool:
        """Whether a file is worth parsing. One that cannot be read is, so that it is reported."""
        try:
            data = self.content(path)
        except OSError:
            return True
        is_near = b"ray" in data or b"gym" in data or data.startswith((b"\xff\xfe", b"\xfe\xff"))
        return self.files[path] or (is_near and bool(_MAY_MATTER.search(data.replace(b"\0", b""))))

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
