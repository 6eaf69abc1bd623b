"""Recording what a live algorithm holds and answers, for a fixture's manifest and probe."""

from __future__ import annotations

import base64
import io
import json
import platform
import sys
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Mapping

import numpy as np

from rllib_compat_guest import probe, replay
from rllib_compat_guest.live import View
from rllib_compat_guest.manifest_state import state_of
from rllib_compat_guest.releases import since


def _as_npy(array: np.ndarray) -> bytes:
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


class SavedBytes:
    """Tells whether an array is in a checkpoint by searching its bytes, without any loader.

    Pickle, msgpack and torch all store an array as its raw bytes. RLlib's connectors store a
    filter's arrays as text: a compressed `.npy` file in base 64.
    """

    def __init__(self, checkpoint: Path) -> None:
        paths = [checkpoint] if checkpoint.is_file() else sorted(checkpoint.rglob("*"))
        self.contents = [path.read_bytes() for path in paths if path.is_file()]

    def holds(self, array: np.ndarray) -> bool:
        forms = [array.tobytes("C"), array.tobytes("F")]
        forms += [form.decode("latin-1").encode() for form in forms]  # pickle's protocol 2
        forms.append(base64.b64encode(zlib.compress(_as_npy(array))))
        return any(form in content for form in forms for content in self.contents)


@dataclass(frozen=True)
class Recording:
    """The probes and the state of a live algorithm at the moment when it was saved."""

    api: str
    versions: dict[str, str]
    state: dict[str, Any]
    probes: dict[str, probe.Probe]
    #: By (policy, part, name), to look for in the checkpoint afterwards.
    arrays: dict[tuple[str, str, str], np.ndarray]


def _versions(framework: str) -> dict[str, str]:
    names = ["ray", "numpy", "gymnasium" if since("2.3") else "gym"]
    names.append("torch" if framework == "torch" else "tensorflow")
    found = {name: str(sys.modules[name].__version__).partition("+")[0] for name in names}
    return {"python": platform.python_version(), **found}


def take(view: View, questions: Mapping[str, probe.Probe], framework: str) -> Recording:
    """Put the questions to each policy, and note its state."""
    probes = replay.answered(view, questions)
    arrays = {}
    for policy_id in view.policy_ids():
        parts = {
            "tensor": view.tensors(policy_id),
            "optimizer": {it.name: it.value for it in view.moments(policy_id)},
            "filter": {str(n): leaf.mean for n, leaf in enumerate(view.filter(policy_id))},
        }
        for part, named in parts.items():
            arrays.update({(policy_id, part, name): array for name, array in named.items()})
    return Recording(view.api, _versions(framework), state_of(view), probes, arrays)


def _unsaved(recording: Recording, checkpoint: Path) -> list[dict[str, Any]]:
    saved = SavedBytes(checkpoint)
    missing: dict[tuple[str, str], list[str]] = {}
    for (policy_id, part, name), array in recording.arrays.items():
        if not saved.holds(array):
            missing.setdefault((policy_id, part), []).append(name)
    return [{"policy": it, "what": part, "names": names} for (it, part), names in missing.items()]


def write(recording: Recording, saved: Path, folder: Path, **more: Any) -> None:
    """Write `probe.npz`, and `record.json` with the manifest's fields that this stack knows."""
    state = {**recording.state, "unsaved": _unsaved(recording, saved)}
    probe.save(folder / "probe.npz", recording.probes)
    record = {"api": recording.api, "versions": recording.versions, "state": state, **more}
    (folder / "record.json").write_text(json.dumps(record))
