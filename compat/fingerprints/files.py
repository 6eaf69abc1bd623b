"""Digests of a checkpoint or a fixture, with every file around it that a reader may consult."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from compat import reading
from compat.fingerprints.digests import digest
from compat.fixtures.store import Fixture, sha256
from compat.reading import limits
from compat.reading.discovery import TUNE_METADATA, Found, config_files, enclosing, trial_folders
from compat.reading.storage.paths import Node, naming


def fixture_digest(folder: Path) -> str:
    return digest([(file.name, sha256(file)) for file in Fixture.open(folder).files])


def checkpoint_digest(path: str) -> str:
    """Digest the checkpoint that `read` takes from a path, an archive or a URI."""
    found = reading.latest(path)._found
    if found.error:
        raise found.error
    whole = enclosing(found.folder) or found
    try:
        own = [
            (os.path.relpath(file.label, whole.folder.label), _bytes_digest(file))
            for file in _own_files(whole)
        ]
        # The name of a trial's folder can be all that tells the algorithm.
        trials = [
            (folder.name, [(file.name, _bytes_digest(file)) for file in config_files(folder)])
            for folder in (*trial_folders(found), *trial_folders(whole))
        ]
    finally:
        found.folder.release()
    return digest(found.state and found.state.name, own, trials)


def _own_files(found: Found) -> Iterator[Node]:
    """Yield the checkpoint's own files. A one-file checkpoint may share its folder with others."""
    if found.layout != "single" or found.state is None:
        yield from found.folder.walk(limits.FOLDER_DEPTH)
        return
    stem = found.state.name.removesuffix(".agent_state")
    is_alone = found.anchor is found.folder
    for name, node in found.folder.children.items():
        is_metadata = name == TUNE_METADATA or (is_alone and name.endswith(TUNE_METADATA))
        if node.is_file and (name == stem or name.startswith(f"{stem}.") or is_metadata):
            yield node


def _bytes_digest(file: Node) -> str:
    hashed = hashlib.sha256()
    with naming(file), file.open() as stream:
        while chunk := stream.read(limits.MIB):
            hashed.update(chunk)
    return hashed.hexdigest()
