"""The digest of Python, the installed packages and this package's own files."""

from __future__ import annotations

import importlib.metadata
import os
import sys
import sysconfig
from functools import cache
from pathlib import Path

from compat.fingerprints.digests import digest
from compat.fixtures.store import sha256

_OWN_FOLDER = Path(__file__).resolve().parents[1]
_PACKAGE_FOLDERS = {"site-packages", "dist-packages"}


def search_path() -> list[str]:
    """Where a user's module is looked for."""
    return [*sys.path, os.getcwd()]


@cache
def is_installed(file: str) -> bool:
    """Whether `software_digest` stands for this file, which is then none of the user's own."""
    path = Path(file).resolve()
    homes = (_OWN_FOLDER, Path(sysconfig.get_path("stdlib")).resolve())
    return any(map(path.is_relative_to, homes)) or not _PACKAGE_FOLDERS.isdisjoint(path.parts)


def software_digest() -> str:
    """Digest Python, this package's files, and each package's RECORD, which has its hashes."""
    # Importing Ray puts a folder of its own on the path, with packages that it bundles.
    folders = [it for it in search_path() if _PACKAGE_FOLDERS.isdisjoint(Path(it).parts[:-1])]
    packages = {
        digest(package.name, package.version, package.read_text("RECORD"))
        for package in importlib.metadata.distributions(path=folders)
    }
    own = [
        (file.relative_to(_OWN_FOLDER).as_posix(), sha256(file))
        for file in sorted(_OWN_FOLDER.rglob("*"))
        if file.is_file() and "__pycache__" not in file.parts
    ]
    return digest(sys.version, sorted(packages), own)
