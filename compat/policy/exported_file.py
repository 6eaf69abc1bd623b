"""An exported .onnx file: a policy's graph, and JSON about it. docs/formats.md lists the keys."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from compat.errors import InputError, require_known_format
from compat.policy import onnx_format

FORMAT = 1
SUFFIX = ".onnx"
METADATA_KEY = "rllib_compat"
#: What the metadata must hold, besides the format and the digest.
_KEYS = {
    "policy_id": str,
    "observation_space": dict,
    "action_space": dict,
    "action_parts": list,
    "source": dict,
    "assumed": list,
    "overridden": list,
    "verified": bool,
    "verification": str,
    "caveats": list,
}


@dataclass(frozen=True)
class ExportedFile:
    """The graph and the metadata of an exported file."""

    graph: bytes
    metadata: Mapping[str, Any]

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> ExportedFile:
        """Read a file. Raises `InputError` if it is foreign, damaged or of a newer format."""
        file = Path(path).expanduser()
        try:
            if file.exists() and not file.is_file():
                raise InputError(f"Cannot read {path}: it is not a regular file.")
            return cls.decoded(file.read_bytes(), str(path))
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from error

    @classmethod
    def decoded(cls, content: bytes, name: str) -> ExportedFile:
        """Like `read`, from a file's content. `name` is for messages."""
        try:
            graph, entries = onnx_format.read_model_file(content)
        except ValueError as error:
            raise InputError(f"{name} is damaged, or is no ONNX file: {error}.") from error
        if METADATA_KEY not in entries:
            raise InputError(
                f"{name} is an ONNX file without the metadata key {METADATA_KEY!r}, so "
                "`rllib-compat export` did not write it. Run it with onnxruntime, or name the "
                "checkpoint that it came from."
            )
        metadata = _metadata(entries[METADATA_KEY], name)
        if metadata.get("graph_sha256") != hashlib.sha256(graph).hexdigest():
            raise InputError(
                f"The graph in {name} is not the one that was exported: the file is damaged, or "
                "another tool changed it. Export it again, or run it with onnxruntime."
            )
        return cls(graph, metadata)

    def encoded(self) -> bytes:
        """Return the bytes of the .onnx file."""
        digest = hashlib.sha256(self.graph).hexdigest()
        text = json.dumps({"format": FORMAT, **self.metadata, "graph_sha256": digest})
        return onnx_format.model_file(self.graph, {METADATA_KEY: text})


def is_exported(path: str | os.PathLike[str]) -> bool:
    """Whether a path names an exported file rather than a checkpoint, going by its suffix."""
    name = os.path.expanduser(path)
    return name.lower().endswith(SUFFIX) and not os.path.isdir(name)


def describe_file(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Return an exported file's metadata, with its `path`, `inputs` and `outputs`.

    It runs nothing. Raises `InputError` for a file that is foreign, damaged or of a newer format.
    """
    file = ExportedFile.read(path)
    try:
        inputs, outputs = onnx_format.input_names(file.graph), onnx_format.output_names(file.graph)
    except ValueError as error:
        raise InputError(f"The graph in {path} is damaged: {error}.") from error
    return {**file.metadata, "path": os.fspath(path), "inputs": inputs, "outputs": outputs}


def _metadata(text: str, name: str) -> dict[str, Any]:
    damaged = f"The metadata of {name} is damaged"
    try:
        metadata = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{damaged}: {error}.") from error
    if not isinstance(metadata, dict) or not isinstance(metadata.get("format"), int):
        raise InputError(f"{damaged}: it has no format version.")
    require_known_format(name, metadata["format"], FORMAT)
    for key, kind in _KEYS.items():
        if not isinstance(metadata.get(key), kind):
            raise InputError(f"{damaged}: {key!r} is missing, or is no {kind.__name__}.")
    return metadata
