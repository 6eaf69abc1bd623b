"""The fingerprint of one piece of work: a digest for each kind of input."""

from __future__ import annotations

import importlib
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from compat.configs import read_config_file
from compat.errors import InputError
from compat.fingerprints import files
from compat.fingerprints.digests import Unknowable
from compat.fingerprints.modules import find, modules_digest
from compat.fingerprints.software import software_digest
from compat.fingerprints.values import Values
from compat.fixtures.store import sha256

_IN_WORDS = {
    "source": "the checkpoint",
    "options": "the options",
    "modules": "your modules",
    "software": "the installed software",
}


@dataclass(frozen=True)
class Fingerprint:
    """The digests of a job's inputs. They are None if one has none, and then match nothing."""

    digests: dict[str, str] | None
    why_none: str = ""

    def matches(self, earlier: Mapping[str, str] | None) -> bool:
        """Whether a result that was kept under these digests is still current."""
        return self.digests is not None and self.digests == earlier

    def difference(self, earlier: Mapping[str, str] | None) -> str:
        """Why it does not match, as a clause."""
        if self.digests is None:
            return f"its inputs cannot be compared ({self.why_none})"
        if earlier is None:
            return "the last run could not pin down its inputs"
        changed = [_IN_WORDS[kind] for kind, it in self.digests.items() if earlier.get(kind) != it]
        return f"{' and '.join(changed) or 'its inputs'} changed"


class Fingerprinter:
    """Takes the fingerprints of one run. Only the software is looked at just once."""

    def __init__(self) -> None:
        self._software = software_digest()

    def take(
        self,
        path: str | None,
        *,
        is_fixture: bool,
        given: Mapping[str, Any],
        imports: Iterable[str] = (),
        more: Any = None,
    ) -> Fingerprint:
        """The fingerprint of work on the checkpoint or fixture at `path`, if there is one.

        `given` is the keywords of `compat.migrate`, `imports` any other modules that the work may
        import, and `more` any other value that it depends on. Modules that a text in
        `given` or `more` names count too.
        """
        importlib.invalidate_caches()
        values = Values()
        try:
            options = values.digest([_with_contents(given), more])
            modules = modules_digest([*_named_modules(given), *imports, *values.modules])
            source = _source_digest(path, is_fixture=is_fixture)
        except (Unknowable, InputError, OSError, RecursionError) as error:
            return Fingerprint(None, str(error).rstrip("."))
        return Fingerprint(
            {"source": source, "options": options, "modules": modules, "software": self._software}
        )


def _source_digest(path: str | None, *, is_fixture: bool) -> str:
    if path is None:
        return ""
    return files.fixture_digest(Path(path)) if is_fixture else files.checkpoint_digest(path)


def _with_contents(given: Mapping[str, Any]) -> dict[str, Any]:
    """The options, with each file's content in place of its name."""
    options = dict(sorted(given.items()))
    for name in ("spaces", "weight_map"):
        if isinstance(file := given.get(name), str | os.PathLike):
            options[name] = _regular_file_digest(Path(file).expanduser())
    if isinstance(config := given.get("config"), str | os.PathLike):
        options["config"] = _config_content(os.fspath(config))
    return options


def _regular_file_digest(path: Path) -> str:
    if not path.is_file():  # Reading a pipe would leave nothing for the work itself.
        raise Unknowable(f"{path} is not a regular file")
    return sha256(path)


def _config_content(source: str) -> list[Any]:
    """Return what `--config` stands for. It may be a checkpoint whose config lies beside it."""
    path = Path(source).expanduser()
    is_file = "://" not in source and not path.is_dir()
    return [is_file and _regular_file_digest(path), read_config_file(source).config]


def _named_modules(given: Mapping[str, Any]) -> list[str]:
    """The modules that `--import`, `--set` and `--env` name, each of which must be found."""
    names = list(given.get("imports") or ())
    for reference in [given.get("env"), *(given.get("replacements") or {}).values()]:
        if isinstance(reference, str) and ":" in reference:
            names.append(reference.partition(":")[0])
    for name in names:
        if find(name) is None:
            raise Unknowable(f"the source of the module {name} was not found")
    return names
