"""Reading config files and checkpoints, running nothing that they hold. Imports no Ray."""

from __future__ import annotations

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from compat import reading
from compat.configs.dotted_keys import as_dict
from compat.configs.draft import Observations
from compat.configs.expressions import brief
from compat.configs.inputs.experiments import Experiment, experiments_in
from compat.configs.inputs.size_limits import MAX_BYTES, check_size
from compat.configs.inputs.syntax_errors import encoding_error, syntax_error
from compat.errors import InputError
from compat.git_lfs import refuse_pointer
from compat.reading.connectors import FILTER, FLATTEN, chosen_steps

if TYPE_CHECKING:
    from compat.configs.inputs.yaml_dialect import Document, RepeatedKey


def _no_key_twice(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in pairs:
        if key in result:
            raise InputError(f"the key {brief(key)} is given twice.")
        result[key] = value
    return result


def _parse(data: bytes, suffix: str) -> list[Document]:
    """Parse a file's documents. With neither suffix, it is tried as JSON and then as YAML."""
    try:
        if suffix not in (".yaml", ".yml"):
            try:
                return [(json.loads(data, object_pairs_hook=_no_key_twice), ())]
            except json.JSONDecodeError as error:
                if suffix == ".json":
                    raise syntax_error(data, error.lineno, error.colno, error.msg) from None
        from compat.configs.inputs.yaml_dialect import parse_yaml

        return parse_yaml(data)
    except UnicodeDecodeError as error:
        raise encoding_error(data, error.start, error.reason) from None
    except RecursionError:
        raise InputError("its values are nested too deeply.") from None
    except ValueError as error:
        raise InputError(f"a value cannot be read: {brief(str(error), 120)}.") from None


def parse_file(data: bytes) -> Any:
    """Parse a JSON or YAML file of our own, which must have one document and no repeated key."""
    documents = _parse(data, "")
    if len(documents) != 1:
        raise InputError(f"expected one document, but found {len(documents)}.")
    ((value, repeated),) = documents
    if repeated:
        raise InputError(str(repeated[0]))
    return value


def _from_text(data: bytes, path: Path) -> list[Experiment]:
    documents = _parse(data, path.suffix.lower()) if data.strip() else []
    if [document for document, _ in documents] in ([], [{}]):
        raise InputError("expected a config, but the file is empty.")
    found = []
    for document, repeated in documents:
        if not isinstance(document, dict):
            raise InputError(f"line 1: expected keys and values, but found {brief(document)}.")
        check_size(document)
        found += [_noting(repeated, it) for it in experiments_in(document, _hint(path))]
    return found


def _noting(repeated: tuple[RepeatedKey, ...], experiment: Experiment) -> Experiment:
    """Return the experiment with an assumption for each key that it gives twice."""
    own = (key for key in repeated if experiment.name in (None, key.path[0]))
    notes = dict.fromkeys(f"{key} The later one counts, as it did in Ray." for key in own)
    return replace(experiment, assumed=(*experiment.assumed, *notes))


def _hint(path: Path) -> str:
    """Return the words of a path that may name the algorithm, as a trial's folder does."""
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
        raise InputError(
            f"{path} is a program, and is not run. `rllib-compat convert-config` reads its config."
        )
    if data.startswith((b"\x80", b"PK\x03\x04", b"\x1f\x8b")) or data[257:262] == b"ustar":
        is_config = data[:1] == b"\x80" and not re.match(r"checkpoint|.*state\b", path.name)
        return [_from_pickle(path) if is_config and path.suffix else _from_checkpoint(path)]
    if len(data) > MAX_BYTES:
        raise InputError(
            f"Expected a config of at most {MAX_BYTES >> 20} MB, but {path} is larger."
        )
    refuse_pointer(path, data)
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
