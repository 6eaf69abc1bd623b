"""Checking the traces that a guest left, and adding to a fixture those that pass."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from compat.errors import CompatError
from compat.fixtures.store import Additions
from compat.model import resolve, sources
from compat.model.hints import Hints
from compat.model.trace import FORMAT, PREFIX, Trace
from compat.policy import OnnxPolicy
from compat.policy.graph import build_graph
from compat.policy.replay import batch_disagreements, disagreements
from compat.recording import onnx_surgery
from compat.stacks import Venv
from compat.stacks.cache import STAMP, guard
from compat.stacks.installer import source_flags, uv
from rllib_compat_guest import probe
from rllib_compat_guest.tracing import OUTCOMES, TOOLS, TRIALS

#: The installer takes the newest onnx that the stack's protobuf and NumPy allow.
_ONNX = "onnx<=1.18.0"
#: Without its dependencies: it asks for an old protobuf, and works with any.
_TF2ONNX = "tf2onnx==1.16.1"


def with_tools(venv: Venv) -> Venv:
    """The stack, with the ONNX exporters in a folder beside its own packages."""
    folder = venv.folder / "tracing"
    with guard(folder):
        if not (folder / STAMP).exists():
            python = f"--python={venv.python}"
            frozen = uv(["pip", "freeze", python], "list the stack's packages")
            kept = re.findall(r"^(?:numpy|protobuf)==\S+", frozen, re.MULTILINE)
            install = ["pip", "install", python, f"--target={folder}", "--only-binary=:all:"]
            install += source_flags(extra_indexes=True)
            uv([*install, _ONNX, "flatbuffers", *kept], "install onnx")
            uv([*install, "--no-deps", _TF2ONNX], "install tf2onnx")
            (folder / STAMP).touch()
    return replace(venv, variables={**venv.variables, TOOLS: str(folder)})


def _problem(opened: sources.Opened, policy_id: str, checks: Mapping[str, probe.Probe]) -> str:
    """Say how the traced policy's answers differ from the sampler's, or return ""."""
    try:
        model = resolve(opened, Hints(), policy_id).model
        policy = OnnxPolicy.of(model, policy_id)
        for recorded in checks.values():
            if problems := disagreements(policy, recorded):
                return "; ".join(problems)
        space = model.observation_space
        return "; ".join(batch_disagreements(build_graph(model), space, [*checks.values()]))
    except CompatError as error:
        return str(error).rstrip(".")
    except Exception as error:  # onnxruntime's errors share no narrower class
        return f"onnxruntime cannot run it: {str(error)[:400]}"


def _checked(
    opened: sources.Opened, policy_id: str, noted: Mapping[str, Any], work: Path
) -> tuple[dict[str, Any], bytes] | str:
    """A trace's description and graph, or why there is none."""
    if "problem" in noted:
        return str(noted["problem"])
    trials = probe.load(work / TRIALS) if (work / TRIALS).exists() else {}
    checks = {name: it for name, it in (opened.probes | trials).items() if it.policy == policy_id}
    model = onnx_surgery.prefixed((work / noted["file"]).read_bytes())
    read = onnx_surgery.read_inputs(model)
    feeds = [{**it, "name": PREFIX + it["name"]} for it in noted["feeds"]]
    description = {
        "format": FORMAT,
        **{key: noted[key] for key in ("spaces", "preprocessing", "outputs")},
        "feeds": [it for it in feeds if it["name"] in read],
        "checked_on": sum(len(it.observations) for it in checks.values()),
        "caveats": [
            f"{policy_id}: the trace leaves out {line}, where Python reads a tensor's value. "
            "Given other values there, it computed the same or raised."
            for line in noted["frozen"]
        ],
    }
    problems = []
    for candidate in (model, onnx_surgery.row_by_row(model)):
        content = candidate.SerializeToString()
        traced = replace(opened, traces={policy_id: Trace.of(description, content)})
        if not (problem := _problem(traced, policy_id, checks)):
            return description, content
        problems.append(problem)
    lines = "".join(f" Python reads a tensor's value at {it}." for it in noted["frozen"])
    return (
        f"its trace does not answer as the sampler did on other observations: {problems[0]}."
        f"{lines} A trace holds no state that Python keeps between steps, and no infos"
    )


def checked_traces(work: Path, fixture: Path) -> Additions:
    """Check the traces in `work` against the probes, and return what the fixture gains."""
    files: dict[str, bytes] = {}
    fields: dict[str, dict[str, str]] = {}
    outcomes = json.loads((work / OUTCOMES).read_bytes()) if (work / OUTCOMES).exists() else {}
    if not outcomes:
        return files, fields
    with sources.opened(sources.latest_job(fixture)) as opened:
        for number, (policy_id, noted) in enumerate(outcomes.items()):
            result, stem = _checked(opened, policy_id, noted, work), f"trace-{number}"
            if isinstance(result, str):
                reason = result.replace(str(fixture), "the checkpoint")
                fields.setdefault("untraced", {})[policy_id] = reason
            else:
                description, graph = result
                files[f"{stem}.json"] = json.dumps(description).encode()
                files[f"{stem}.onnx"] = graph
                fields.setdefault("traces", {})[policy_id] = stem
    return files, fields
