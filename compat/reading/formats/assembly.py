"""From a checkpoint's files to its snapshot.

To add a format, write a function that gives `Contents`, and return it from `_reader`.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from compat.errors import InputError
from compat.reading import file_contents
from compat.reading.discovery import (
    COMPONENTS,
    CONSTRUCTOR,
    ENCODINGS,
    INFO,
    TUNE_METADATA,
    Found,
    config_files,
    enclosing,
    trial_folders,
)
from compat.reading.formats import algorithms, new_api, old_api, progress, versions
from compat.reading.formats.base import CheckpointFiles, Contents, as_dict, config_dict
from compat.reading.limits import SKIM_BYTES, Damaged
from compat.reading.snapshot import Needs, SavedPolicy, Snapshot
from compat.reading.storage.nodes import Node, naming
from compat.reading.values import Code, Instance, Ref

_NEWEST_MAJOR = 2
_VERSION = re.compile(r"\d{1,3}\.\d{1,3}", re.ASCII)


def snapshot_of(found: Found, *, skim: bool = False) -> Snapshot:
    """Read a checkpoint. A part of an algorithm's checkpoint gets the whole's config and filter."""
    if found.error:
        raise found.error
    try:
        with naming(found.state or found.folder):
            part = _read(found, skim)
            whole = enclosing(found.folder) if found.layout in ("policy", "module") else None
            return _in_context(part, whole, skim) if whole else part
    finally:
        found.folder.release()


def _in_context(part: Snapshot, found: Found, skim: bool) -> Snapshot:
    """Complete a policy or module from the checkpoint around it, without which it acts wrongly."""
    try:
        with naming(found.folder):
            whole = _read(found, skim)
    except InputError as error:
        return replace(part, notes=(*part.notes, f"The checkpoint around it is unread. {error}"))
    return replace(
        whole,
        location=part.location,
        kind=part.kind,
        policies={name: whole.policies.get(name, own) for name, own in part.policies.items()},
        missing_policies=part.missing_policies,
        needs=part.needs,
        notes=(*part.notes, f"It is a part of {whole.path}, which gave the config and filters."),
    )


def _reader(source: CheckpointFiles, found: Found) -> Callable[[CheckpointFiles, Found], Contents]:
    if found.layout != "algorithm":
        readers = {"single": old_api.read_single, "policy": old_api.read_policy}
        return readers.get(found.layout, new_api.read_module)
    if old_api.is_evolution(source.state(found.state)):
        return old_api.read_evolution
    has_components = found.folder.file(CONSTRUCTOR) or found.folder.at("learner_group")
    is_new = has_components or not {"config", "worker"} & source.state(found.state).keys()
    return new_api.read_algorithm if is_new else old_api.read_algorithm


def _read(found: Found, skim: bool) -> Snapshot:
    source = CheckpointFiles(skim=skim)
    described = None if found.layout == "single" else found.folder.file(INFO, "metadata.json")
    info = source.description(described)
    version = _version(info.get("checkpoint_version"))
    if version and int(float(version)) > _NEWEST_MAJOR:
        raise Damaged(f"its format is {version}, newer than any known. Upgrade rllib-compat")
    contents = _reader(source, found)(source, found)
    files = dict(_own_files(found))
    for name, file in files.items():
        if name.endswith(ENCODINGS):
            source.load(file)  # for what it names, and so that no damage goes unreported
    if found.folder.file(CONSTRUCTOR):
        source.missing += _lacking(files)
    needs = _needs(source, files)
    metadata = _metadata(source, found)
    if contents.config is None and found.layout != "module":
        _add_configs(_configs_beside(source, found), progress.last_result(metadata), contents)
    _add_last_metrics(progress.last_result(metadata), contents)
    stated = (info.get("ray_version"), metadata.get("ray_version"), contents.stated_ray)
    contents.stated_ray = next((text for text in stated if isinstance(text, str)), None)
    contents.format = _format(found, contents, version)
    source.notes += [f"It lacks {name}." for name in source.missing]
    snapshot = _snapshot(source, found, contents, metadata, needs)
    return replace(snapshot, values_unread=skim and _weight_bytes(snapshot) > SKIM_BYTES)


def _weight_bytes(snapshot: Snapshot) -> int:
    policies = snapshot.policies.values()
    return sum(array.nbytes for policy in policies for array in policy.weights.values())


def _snapshot(
    source: CheckpointFiles,
    found: Found,
    contents: Contents,
    metadata: dict[str, Any],
    needs: Needs,
) -> Snapshot:
    config, findings = contents.config or {}, source.findings
    policies = {name: _completed(policy, contents) for name, policy in contents.policies.items()}
    algorithm, inferred = algorithms.algorithm_of(contents, (f.name for f in trial_folders(found)))
    ray, counters = versions.ray_of(contents, findings), progress.saved_counters(contents, metadata)
    mapping = contents.worker.get("policy_mapping_fn") or _setting(config, "policy_mapping_fn")
    env = config.get("env")
    return Snapshot(
        found.location,
        contents.kind,
        contents.format or "0",
        "msgpack" if found.state and file_contents.is_msgpack(found.state.head()) else "pickle",
        ray=ray,
        stated_ray=contents.stated_ray,
        python=versions.python_of(ray, findings),
        numpy=versions.numpy_of(findings),
        algorithm=algorithm,
        algorithm_inferred=inferred,
        algorithm_class=contents.algorithm_class,
        framework=_framework(policies),
        api=contents.api,
        hybrid=contents.hybrid,
        env=env if isinstance(env, str | Ref | Code) else getattr(env, "type", None),
        config=contents.config,
        config_source=contents.config_source if contents.config is not None else None,
        other_configs=contents.other_configs,
        policies=policies,
        missing_policies=_missing_policies(contents),
        agent_filters=contents.agent_filters,
        counters=progress.counters(counters),
        saved_counters=counters,
        policy_mapping_fn=mapping if isinstance(mapping, str | Ref | Code | Instance) else None,
        also_saved=progress.unread(contents.state),
        references=tuple(findings.references),
        by_value=tuple(findings.by_value),
        notes=tuple(dict.fromkeys(source.notes)),
        needs=needs,
    )


def _setting(config: dict[str, Any], key: str) -> Any:
    """Return a multi-agent setting, which old configs keep under `multiagent`."""
    return config[key] if key in config else as_dict(config.get("multiagent")).get(key)


def _missing_policies(contents: Contents) -> tuple[str, ...]:
    listed = list(contents.listed_policies)
    configured = _setting(contents.config or {}, "policies")
    if contents.kind == "algorithm" and isinstance(configured, dict | list | tuple | set):
        listed += [name for name in configured if isinstance(name, str)]
    return tuple(sorted(set(listed) - set(contents.policies)))


def _completed(policy: SavedPolicy, contents: Contents) -> SavedPolicy:
    config = contents.config or {}
    chosen, trainable = _setting(config, "policies_to_train"), None
    if isinstance(chosen, list | tuple | set):
        trainable = policy.id in map(str, chosen) or not chosen
    elif chosen is None and contents.config is not None:
        trainable = True
    model = policy.model_config
    if policy.module_class is None:
        model = as_dict(config.get("model")) | model
    framework = algorithms.framework_of(policy, contents)
    return replace(policy, framework=framework, trainable=trainable, model_config=model)


def _own_files(found: Found) -> Iterator[tuple[str, Node]]:
    """Yield the files that RLlib wrote, by relative path. A user's own files are skipped."""
    if found.state:
        yield found.state.name, found.state
    if found.layout == "single":
        return
    for node in found.folder.children.values():
        is_module = found.layout == "module" and not node.is_file
        if is_module or node.name in (CONSTRUCTOR, INFO, *COMPONENTS):
            for file in node.walk():
                way: list[str] = []
                step = file
                while step is not found.folder and step.parent:
                    way.insert(0, step.name)
                    step = step.parent
                # An exported native model is no part of what Ray restores.
                is_export = way[0] == "policies" and way[2:3] == ["model"]
                if not is_export and not file.name.startswith("."):
                    yield "/".join(way), file


def _lacking(files: dict[str, Node]) -> Iterator[str]:
    """Yield the missing files. In format 2, each component has a state and a constructor file."""
    for folder in sorted({name.rpartition("/")[0] for name in files} - {""}):
        states = (
            f"{folder}/{stem}{end}" for stem in ("state", "module_state") for end in ENCODINGS
        )
        has_state = not files.keys().isdisjoint(states)
        has_constructor = f"{folder}/{CONSTRUCTOR}" in files
        if has_state != has_constructor:
            yield f"{folder}/{CONSTRUCTOR}" if has_state else f"the state file of {folder}"


def _needs(source: CheckpointFiles, files: dict[str, Node]) -> Needs:
    findings = source.findings
    return Needs(
        references=tuple(findings.references),
        by_value=tuple(findings.by_value),
        bytecode=versions.bytecode_of(findings),
        attributes={kind: frozenset(names) for kind, names in findings.attributes.items()},
        devices=tuple(sorted(findings.devices)),
        files=tuple(files),
        missing=tuple(source.missing),
    )


def _metadata(source: CheckpointFiles, found: Found) -> dict[str, Any]:
    stem = found.state.name.removesuffix(".agent_state") if found.state else ""
    file = found.folder.file(stem + TUNE_METADATA, TUNE_METADATA)
    if file is None and found.anchor is found.folder:
        others = [name for name in found.folder.children if name.endswith(TUNE_METADATA)]
        file = found.folder.file(*others) if len(others) == 1 else None
    try:
        return progress.tune_metadata(source.load(file)) if file else {}
    except InputError as error:
        source.notes.append(str(error))
        return {}


def _configs_beside(source: CheckpointFiles, found: Found) -> dict[str, dict[str, Any]]:
    """Read Tune's params files from the nearest folder that has any, and key them by path."""
    configs = {}
    for folder in trial_folders(found):
        for file in config_files(folder):
            load = file_contents.load_json if file.name.endswith("json") else source.load
            try:
                saved = load(file)
            except InputError as error:
                source.notes.append(str(error))
                continue
            if (config := config_dict(saved)) is not None:
                configs[file.label] = config
        if configs:
            break
    return configs


def _add_configs(
    beside: dict[str, dict[str, Any]], last_result: dict[Any, Any], contents: Contents
) -> None:
    """Use the first copy as the config, and keep the others to compare with it."""
    copies = dict(beside)
    if config := config_dict(last_result.get("config")):
        copies[f"the last result in {TUNE_METADATA}"] = config
    if copies:
        contents.config_source = next(iter(copies))
        contents.config = copies.pop(contents.config_source)
        contents.other_configs = copies


def _add_last_metrics(result: dict[Any, Any], contents: Contents) -> None:
    """Fill gaps from the last iteration's results, which Tune's metadata may hold."""
    for name, policy in contents.policies.items():
        if logged := progress.last_logged(result, name):
            contents.policies[name] = replace(policy, extra={"metrics": logged} | policy.extra)


def _version(saved: Any) -> str | None:
    """A format's version, from text or from a pickled `packaging` Version."""
    if isinstance(saved, Instance):
        parts = saved.attributes.get("_version")
        release = parts.args[1] if isinstance(parts, Instance) and parts.args[1:] else None
        saved = ".".join(map(str, release)) if isinstance(release, tuple) else None
    return saved if isinstance(saved, str) and _VERSION.fullmatch(saved) else None


def _format(found: Found, contents: Contents, stated: str | None) -> str:
    if found.layout == "single" and contents.kind == "algorithm":
        is_recent = found.folder.file(TUNE_METADATA) or "policy_config" in contents.worker
        stated_recent = (contents.stated_ray or "").startswith(("2.", "3."))
        return "0.1" if stated_recent or (is_recent and not contents.stated_ray) else "0"
    if version := stated or _version(contents.state.get("checkpoint_version")) or contents.format:
        return version
    if (
        contents.api == "new"
        and contents.algorithm_class is not None
        and "config" in contents.state
    ):
        return "1.2"
    return "2.0" if contents.api == "new" and not contents.hybrid else "1.1"


def _framework(policies: dict[str, SavedPolicy]) -> str | None:
    """Return the largest network's framework, since a scripted policy may save anything."""
    known = [policy for policy in policies.values() if policy.framework]
    return max(known, key=lambda policy: len(policy.weights)).framework if known else None
