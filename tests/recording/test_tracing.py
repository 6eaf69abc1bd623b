"""A user's script with many kinds of custom network, run in old releases and traced there."""

import re
import subprocess
from pathlib import Path

import pytest

import compat
from compat import stacks
from compat.policy.replay import disagreements
from rllib_compat_guest import probe
from tests.recording.test_unlisted import command
from tests.tracing import loners, zoo


@pytest.mark.parametrize(
    ("ray", "framework", "api"),
    [
        ("0.8.7", "torch", "old"),
        ("0.8.7", "tf", "old"),
        ("1.2", "tf2", "old"),
        ("1.13", "torch", "old"),
        ("2.2", "tf", "old"),
        ("2.9", "tf2", "old"),
        ("2.9", "torch", "old"),
        ("2.61", "torch", "new"),
    ],
)
def test_each_network_is_traced_or_its_line_is_named(tmp_path, monkeypatch, ray, framework, api):
    venv = stacks.build(stacks.find_stack(ray), None if framework == "torch" else "tf")
    script = [venv.python, zoo.__file__, framework, api, tmp_path]
    subprocess.run(script, env=venv.environment(tmp_path / "home"), check=True)
    monkeypatch.chdir(Path(zoo.__file__).parent)
    fixture, flags = tmp_path / "fixture", ["--stack", ray, "--algorithm=PPO", "--import=zoo"]
    recorded = command("record", tmp_path / "checkpoint", "-o", fixture, "--trust", *flags)

    probes = probe.load(fixture / "probe.npz")
    assert set(recorded["untraced"]) == probes.keys() & zoo.UNTRACEABLE
    for name, reason in recorded["untraced"].items():
        assert re.search(rf"zoo.py, line \d+ .*# {name}`", reason)
    assert set(recorded["traced"]) == probes.keys() - zoo.UNTRACEABLE
    for name in recorded["traced"]:
        assert compat.export(fixture, tmp_path / f"{name}.onnx", name).verified
        assert disagreements(compat.load_policy(tmp_path / f"{name}.onnx"), probes[name]) == []


@pytest.mark.parametrize(("kind", "ray"), loners.KINDS.items())
def test_export_traces_with_trust_and_says_so_without(tmp_path, kind, ray):
    venv = stacks.build(stacks.find_stack(ray))
    script = [venv.python, loners.__file__, kind, tmp_path]
    subprocess.run(script, env=venv.environment(tmp_path / "home"), check=True)
    checkpoint, file = tmp_path / "checkpoint", tmp_path / "agent.onnx"
    with pytest.raises(compat.CompatError, match="export --trust"):
        compat.export(checkpoint, file)
    assert command("export", checkpoint, "-o", file, "--trust")["verified"]
