"""An exported file as its users get it: in an environment that has only onnxruntime."""

import os
import subprocess
import sys
from importlib.metadata import version

import numpy as np
import pytest

import compat
from compat.stacks.installer import source_flags, uv
from compat.stacks.venvs import Venv

#: Replays a probe, knowing only what docs/formats.md says of the two files.
REPLAY = """
import importlib.util, json, sys
import numpy as np
import onnxruntime

for name in ("compat", "gymnasium", "onnx", "ray", "torch"):
    assert importlib.util.find_spec(name) is None, name

session = onnxruntime.InferenceSession(sys.argv[1])
metadata = json.loads(session.get_modelmeta().custom_metadata_map["rllib_compat"])
prefix = metadata["policy_id"] + "/"
probe = {k.removeprefix(prefix): v for k, v in np.load(sys.argv[2]).items()}
names, rows = [it.name for it in session.get_outputs()], []
for step, is_first in enumerate(probe["obs_starts"]):
    feeds = {}
    for it in session.get_inputs():
        if it.name == "reward":
            feeds[it.name] = probe["obs_rewards"][step : step + 1].astype(np.float32)
        elif not it.name.startswith("state/"):
            feeds[it.name] = probe[it.name][step : step + 1]
        elif is_first:
            feeds[it.name] = np.zeros([1, *it.shape[1:]], np.float32)
        else:
            feeds[it.name] = rows[-1]["next_" + it.name]
    rows.append(dict(zip(names, session.run(names, feeds))))
np.savez(sys.argv[3], **{name: np.concatenate([row[name] for row in rows]) for name in names})
"""


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    venv = Venv(tmp_path_factory.mktemp("onnxruntime") / "venv")
    uv(["venv", "--no-project", f"--python={sys.executable}", venv.folder], "make a venv")
    options = [f"--python={venv.python}", *source_flags(extra_indexes=True)]
    uv(["pip", "install", *options, f"onnxruntime=={version('onnxruntime')}"], "install it")
    return venv.python


@pytest.mark.parametrize(
    "name",
    [
        "checkpoints/ray-1.13.0/ppo-pendulum-filter",
        "checkpoints/ray-2.2.0/td3-valves-tf2",
        "checkpoints/ray-2.7.2/r2d2-cartpole",
        "checkpoints/ray-2.9.3/ppo-attention-tune",
        "checkpoints/ray-2.61.0/ppo-dict",
        "checkpoints/ray-2.61.0/ppo-image",
        "tests/migration/fixtures/ray-1.13.0/lstm-previous-old-torch",
    ],
)
def test_it_answers_as_the_release_that_trained_it(python, checkpoints, tmp_path, name):
    fixture, file, answers = checkpoints.parent / name, tmp_path / "a.onnx", tmp_path / "a.npz"
    compat.export(fixture, file)
    command = [python, "-I", "-c", REPLAY, file, fixture / "probe.npz", answers]
    variables = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

    found, recorded = np.load(answers), np.load(fixture / "probe.npz")
    outputs = ["actions", "dist_inputs"]
    if "default_policy/values" in recorded:
        outputs.append("values")
    for output in outputs:
        expected = recorded[f"default_policy/{output}"]
        assert found[output].shape == expected.shape
        np.testing.assert_allclose(found[output], expected, rtol=1e-4, atol=1e-5, err_msg=output)
