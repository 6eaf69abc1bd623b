"""Turning a verified result into a fixture, so that it can be checked and migrated again.

The probe stays that of the release which trained the agent. The state in the manifest is new: it
describes the algorithm that was saved here.
"""

from __future__ import annotations

import platform
import shutil
from collections.abc import Mapping
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

from compat.fixtures.store import PROBE, Fixture, write_manifest_beside
from compat.migration.plan import MigrationPlan
from compat.model.hints import Hints
from compat.model.sources import Opened
from rllib_compat_guest import probe

#: What a manifest says of the agent and its probe, whichever checkpoint holds them.
_LASTING = ("scenario", "requirements", "recorded", "training")


def keep_probe(source: Opened, plan: MigrationPlan, state: Mapping[str, Any], folder: Path) -> None:
    """Add the source's probe, and a manifest with `state`, to the checkpoint in `folder`."""
    fixture = Fixture.open(Path(source.snapshot.location.path))
    probes = {name: _answerable(it, state) for name, it in source.probes.items()}
    if all(it is source.probes[name] for name, it in probes.items()):
        shutil.copyfile(fixture.folder / PROBE, folder / PROBE)
    else:
        probe.save(folder / PROBE, probes)
    versions = {name: metadata.version(name) for name in ("ray", "numpy", "gymnasium", "torch")}
    fields = {
        "stack": versions["ray"],
        "algorithm": plan.algorithm,
        "framework": "torch",
        "api": plan.api.value,
        "versions": {"python": platform.python_version(), **versions},
        "probed_in": fixture.manifest.get("probed_in", fixture.stack),
        "migrate": _code_options(plan.run.hints),
        **{name: fixture.manifest[name] for name in _LASTING if name in fixture.manifest},
    }
    write_manifest_beside(folder, fields, state)


def _answerable(recorded: probe.Probe, state: Mapping[str, Any]) -> probe.Probe:
    """Return the probe without its target network's answers, if the result cannot save that."""
    target, answers = state["policies"][recorded.policy]["target"], recorded.answers
    if answers is None or answers.targets is None or not target or target["saved"]:
        return recorded
    return replace(recorded, answers=replace(answers, targets=None))


def _code_options(hints: Hints) -> dict[str, Any]:
    """Return the options that name the user's code, which the next migration needs too."""
    named = {key: it for key, it in hints.replacements.items() if isinstance(it, str)}
    env = hints.env if isinstance(hints.env, str) else None
    return {"import": list(hints.imports), "set": named, "env": env}
