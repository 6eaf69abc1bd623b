"""`compat.export`: a checkpoint's policy as one file that needs only onnxruntime."""

from __future__ import annotations

import os
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from compat.agents.export_report import ExportReport
from compat.agents.untraced import way_to_a_trace
from compat.errors import CompatError, InputError, RefusedError
from compat.model import Resolved, choose_policy, resolve, sources
from compat.model.errors import NeedsCodeError
from compat.model.hints import Hints
from compat.outputs import local_folder
from compat.policy import onnx_format
from compat.policy.exported_file import SUFFIX, ExportedFile, is_exported
from compat.policy.graph import build_graph
from compat.policy.stored_forms import part_as_json, space_as_json
from compat.reading import Snapshot
from rllib_compat_guest import probe


def export(
    path: str | os.PathLike[str],
    out: str | os.PathLike[str],
    policy_id: str | None = None,
    *,
    trust: bool = False,
    requirements: Sequence[str] = (),
    **given: Any,
) -> ExportReport:
    """Write one policy of a checkpoint as an ONNX file that needs only onnxruntime.

    The file is run first, and compared with the probe if there is one. It appears whole or not at
    all.

    Args:
        path: A checkpoint, a fixture, or a folder whose latest checkpoint is taken.
        out: The new file. Its name ends in `.onnx`.
        policy_id: Needed if the checkpoint has several policies.
        trust: Whether a custom network may be traced in the Ray that wrote it. That runs any code
            that the checkpoint names.
        requirements: Packages that the network's code needs there. They need `trust`.
        **given: What the checkpoint does not tell, as for `migrate`: `algorithm`, `from_ray`,
            `env`, `spaces`, `config`, `imports`, `replacements`, `drop` and `dict_order`.

    Returns:
        The report: the file's inputs and outputs, what was assumed, and how it was checked.

    Raises:
        InputError: A path or an option is wrong, a fact is missing, or `out` exists.
        RefusedError: A custom network has no trace, or the file would not act as the policy did.
        StackError: The Ray release that is needed for tracing could not be installed or run.
    """
    policy_ids = [] if policy_id is None else [policy_id]
    requirements = [requirements] if isinstance(requirements, str) else requirements
    (report,) = export_each(path, out, policy_ids, Hints.of(**given), trust, requirements)
    return report


def export_each(
    path: str | os.PathLike[str],
    out: str | os.PathLike[str],
    policy_ids: Sequence[str],
    hints: Hints,
    trust: bool = False,
    requirements: Sequence[str] = (),
    say: Callable[[str], None] = lambda progress: None,
) -> list[ExportReport]:
    """Export all of these policies or none. With several, `NAME.onnx` becomes `NAME.ID.onnx`."""
    if is_exported(path):
        raise InputError(f"Expected a checkpoint to export, but {path} is an ONNX file.")
    targets = _targets(local_folder(out), policy_ids)
    if requirements and not trust:
        raise InputError("--with adds to the stack that wrote the checkpoint, so it needs --trust.")
    reports, contents, job = [], {}, sources.latest_job(path)
    with ExitStack() as held:
        opened, given = held.enter_context(sources.opened(job)), hints
        chosen = {_chosen(opened.snapshot, name): target for name, target in targets.items()}
        if trust and any(_needs_its_stack(opened, hints, requirements, it) for it in chosen):
            from compat.agents.traces import traced

            opened = held.enter_context(traced(job, opened, hints, requirements, say))
            hints = Hints(drop=hints.drop)  # The recording has settled all else.
        for policy_id, target in chosen.items():
            contents[target], report = _checked_file(opened, hints, given, policy_id, target)
            reports.append(report)
    _publish(contents)
    return reports


def _needs_its_stack(
    opened: sources.Opened, hints: Hints, requirements: Sequence[str], policy_id: str
) -> bool:
    """Whether a policy must be traced in the Ray that wrote it.

    The user's modules are written for that Ray, so they are not tried in this one.
    """
    if policy_id in opened.traces:
        return False
    if hints.imports or requirements:
        return True
    try:
        resolve(opened, replace(hints, replacements={}), policy_id)
    except CompatError:
        return True
    return False


def _targets(out: Path, policy_ids: Sequence[str]) -> dict[str | None, Path]:
    """Return the file to write for each policy. The key None stands for the only policy."""
    if out.suffix.lower() != SUFFIX:
        raise InputError(f"Expected a file name that ends in {SUFFIX}, but got {out}.")
    targets: dict[str | None, Path] = {next(iter(policy_ids), None): out}
    if len(set(policy_ids)) > 1:
        targets = {it: out.with_stem(f"{out.stem}.{quote(it, safe='')}") for it in policy_ids}
    for target in targets.values():
        if os.path.lexists(target):
            raise _taken(target)
    return targets


def _taken(target: Path) -> InputError:
    return InputError(f"{target} already exists. Name a new file, or remove it first.")


def _chosen(snapshot: Snapshot, policy_id: str | None) -> str:
    if policy_id is None and len(snapshot.policies) > 1:
        raise InputError(
            f"{snapshot.path} has several policies, and a file holds one. Pass --policy "
            f"(policy_id in Python), one of: {', '.join(snapshot.policies)}."
        )
    return choose_policy(snapshot, policy_id)


def _checked_file(
    opened: sources.Opened, hints: Hints, given: Hints, policy_id: str, target: Path
) -> tuple[bytes, ExportReport]:
    """Build and check one policy's file, and return its content and its report.

    `given` is all of the user's options, and `hints` those that still apply after tracing.
    """
    try:
        resolved = resolve(opened, hints, policy_id)
    except NeedsCodeError as error:
        way = way_to_a_trace(opened, policy_id)
        raise RefusedError(f"Cannot export the policy {policy_id!r}. {error} {way}") from error
    graph = build_graph(resolved.model)
    probes = {name: it for name, it in opened.probes.items() if it.policy == policy_id}
    if resolved.overrides:
        probes = {}
    caveats = (*probe.caveats(probes), *opened.assumed) if probes else ()
    report = ExportReport(
        source=opened.snapshot.path,
        output=str(target),
        policy_id=policy_id,
        algorithm=resolved.algorithm,
        written_by=resolved.ray,
        config_source=resolved.config_source,
        inputs=tuple(onnx_format.input_names(graph)),
        outputs=tuple(onnx_format.output_names(graph)),
        assumed=resolved.assumed,
        overridden=tuple(map(str, resolved.overrides)),
        verified=bool(probes),
        verification=_verification(probes, is_overridden=bool(resolved.overrides)),
        caveats=(*caveats, *(resolved.trace.caveats if resolved.trace else ())),
    )
    content = ExportedFile(graph, _metadata(resolved, report, given)).encoded()
    # Only now, so that no refusal waits for the slow `import onnx`.
    from compat.agents.export_checks import require_sound

    source = f"the policy {policy_id!r} of {report.source}"
    require_sound(content, probes, source, is_traced=resolved.trace is not None)
    return content, report


def _verification(probes: Mapping[str, probe.Probe], *, is_overridden: bool) -> str:
    if probes:
        count = sum(len(it.observations) for it in probes.values())
        return (
            f"the file gives the recorded outputs and actions on the probe's {count} observations."
        )
    acts = "the file is valid ONNX and acts on samples of its observation space"
    if is_overridden:
        return f"{acts}, but an option overrode a saved setting, so no probe applies."
    return f"{acts}, but there is no probe to compare with. `rllib-compat record` makes one."


def _metadata(resolved: Resolved, report: ExportReport, hints: Hints) -> dict[str, object]:
    model = resolved.model
    return {
        "policy_id": report.policy_id,
        "observation_space": space_as_json(model.observation_space),
        "action_space": space_as_json(model.action_space),
        "action_parts": [part_as_json(part) for part in model.actions],
        "source": {
            "path": report.source,
            "algorithm": report.algorithm,
            "ray": report.written_by,
            "given": hints.as_json(),
        },
        "assumed": report.assumed,
        "overridden": report.overridden,
        "verified": report.verified,
        "verification": report.verification,
        "caveats": report.caveats,
    }


def _publish(contents: Mapping[Path, bytes]) -> None:
    """Write all of the files, or leave none."""
    written: list[Path] = []
    try:
        for target, content in contents.items():
            _write_new(target, content)
            written.append(target)
    except BaseException:
        for target in written:
            target.unlink(missing_ok=True)
        raise


def _write_new(target: Path, content: bytes) -> None:
    """Write a file atomically, and never over one that has appeared meanwhile."""
    partial = target.with_name(f".export.partial-{uuid.uuid4().hex[:8]}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(content)
        try:
            os.link(partial, target)
        except OSError:  # The name is taken, or the file system has no hard links.
            if os.path.lexists(target):
                raise _taken(target) from None
            os.rename(partial, target)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror}.") from error
    finally:
        if os.path.lexists(partial):
            partial.unlink()
