"""Reading config files and checkpoints, running nothing that they hold. Imports no Ray."""

from __future__ import annotations

import codecs
import json
import re
from pathlib import Path
from typing import Any

from compat import reading
from compat.configs.draft import Observations
from compat.configs.experiments import Experiment, experiments_in
from compat.configs.expressions import brief
from compat.configs.flattening import as_dict
from compat.errors import InputError
from compat.reading.connectors import FILTER, FLATTEN, chosen_steps

MAX_BYTES = 5 * 2**20
_MAX_VALUES, _MAX_DEPTH = 200_000, 50
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


def check_size(value: Any) -> None:
    """Refuse a config that contains itself, or that YAML's aliases have blown up."""
    pending, count = [(value, "the config", 0)], 0
    while pending:
        item, place, depth = pending.pop()
        count += 1
        if depth > _MAX_DEPTH or count > _MAX_VALUES:
            raise InputError(
                f"Expected at most {_MAX_VALUES} values, nested at most {_MAX_DEPTH} deep, but "
                f"there are more at {place[:80]}. Does the config contain itself?"
            )
        if isinstance(item, dict):
            start = f"{place[:80]}." if depth else ""
            pending += [(inner, f"{start}{key}", depth + 1) for key, inner in item.items()]
        elif isinstance(item, list | tuple):
            pending += [(inner, place, depth + 1) for inner in item]


def _decode(data: bytes) -> str:
    encoding = next((name for mark, name in _BOMS if data.startswith(mark)), None)
    if encoding is None and b"\0" in data[:2]:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    try:
        text = data.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        if encoding or b"\0" in data:
            raise InputError(f"byte {error.start}: expected text in UTF-8 or UTF-16.") from None
        text = data.decode("cp1252", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n").lstrip("\ufeff").rstrip("\x1a\0")


def _no_key_twice(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in pairs:
        if key in result:
            raise InputError(f"the key {brief(key)} is given twice.")
        result[key] = value
    return result


def _parse(text: str, suffix: str) -> list[Any]:
    """The documents in a file. A file named as JSON must be JSON, or a Python dict."""
    if suffix not in (".yaml", ".yml"):
        try:
            return [json.loads(text, object_pairs_hook=_no_key_twice)]
        except json.JSONDecodeError as error:
            if suffix == ".json":
                raise InputError(
                    f"line {error.lineno}, column {error.colno}: {error.msg}."
                ) from None
    from compat.configs.yaml_dialect import parse_yaml

    return parse_yaml(text)


def parse_file(data: bytes) -> Any:
    """The one value in a JSON or YAML file, in any common encoding. No key may come twice."""
    documents = _parse(_decode(data).replace("\t", " "), "")
    if len(documents) != 1:
        raise InputError(f"expected one document, but found {len(documents)}.")
    return documents[0]


def _from_text(data: bytes, path: Path) -> list[Experiment]:
    try:
        documents = _parse(_decode(data), path.suffix.lower())
    except RecursionError:
        raise InputError("its values are nested too deeply.") from None
    except ValueError as error:
        raise InputError(f"a value cannot be read: {brief(str(error), 120)}.") from None
    if not documents or documents == [{}]:
        raise InputError("expected a config, but the file is empty.")
    found = []
    for document in documents:
        if not isinstance(document, dict):
            raise InputError(f"line 1: expected keys and values, but found {brief(document)}.")
        check_size(document)
        found += experiments_in(document, _hint(path))
    return found


def _hint(path: Path) -> str:
    """Tune names a trial's folder after its algorithm."""
    return f"{path.stem} {path.absolute().parent.name.partition('_')[0]}"


def _from_checkpoint(path: Path | str) -> Experiment:
    snapshot = reading.read(path)
    if snapshot.config is None:
        raise InputError(f"The checkpoint {snapshot.path} holds no config, and has none beside it.")
    check_size(snapshot.config)
    filters = [policy.filter for policy in snapshot.policies.values() if policy.filter]
    own = set()
    for policy in snapshot.policies.values():
        own.update(chosen_steps(policy.observation_connectors, policy.connector_modules))
    known = None
    if snapshot.api == "new" and not snapshot.hybrid and own and own <= {FLATTEN, FILTER}:
        clip = (filters[0].clip if filters else None) or 10.0
        known = Observations(flatten=FLATTEN in own, filter=FILTER in own, clip=clip)
    ray = snapshot.ray
    return Experiment(
        snapshot.config,
        algorithm=snapshot.algorithm,
        from_ray=ray.exact if not ray.inferred else None,
        observations=known,
    )


def _from_pickle(path: Path) -> Experiment:
    config = as_dict(reading.load_pickle(path))
    if config is None:
        raise InputError(f"Expected {path} to hold a config dict, but it holds something else.")
    check_size(config)
    return Experiment(config, hint=_hint(path))


def read_experiments(source: Path | str) -> list[Experiment]:
    """The experiments in a YAML, JSON or pickle file, or the config of a checkpoint."""
    path = Path(source).expanduser()
    if "://" in str(source) or path.is_dir() or path.name == "rllib_checkpoint.json":
        return [_from_checkpoint(path.parent if path.is_file() else source)]
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if path.suffix.lower() == ".py":
        raise InputError(f"{path} is a program, and is not run. Pass its dict to convert_config().")
    if data.startswith((b"\x80", b"PK\x03\x04", b"\x1f\x8b")) or data[257:262] == b"ustar":
        is_config = data[:1] == b"\x80" and not re.match(r"checkpoint|.*state\b", path.name)
        return [_from_pickle(path) if is_config and path.suffix else _from_checkpoint(path)]
    if len(data) > MAX_BYTES:
        raise InputError(
            f"Expected a config of at most {MAX_BYTES >> 20} MB, but {path} is larger."
        )
    try:
        return _from_text(data, path)
    except InputError as error:
        raise InputError(f"Cannot read {path}: {error}") from None


def read_config_file(path: Path | str) -> Experiment:
    """The one config in a file, for `--config`."""
    found = read_experiments(path)
    if len(found) != 1:
        raise InputError(f"Expected one experiment in {path}, but found {len(found)}.")
    return found[0]
