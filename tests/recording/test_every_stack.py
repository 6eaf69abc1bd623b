"""What needs many stacks: a user's script runs in each, and a bisection finds a real break."""

import json
import subprocess
import sys

import pytest

from compat.fixtures.guests import work_folder
from compat.stacks import all_stacks, build

ENVIRONMENTS = [(stack, extra) for stack in all_stacks() for extra in (None, *stack.extras)]
SCRIPT = """
import os, sys
from rllib_compat_guest import spelling
from rllib_compat_guest.releases import since
from rllib_compat_guest.runtime import private_ray

with private_ray():
    import ray
    from ray import tune

    config = {"env": "CartPole-v1", "framework": sys.argv[1], "train_batch_size": 200}
    config["num_env_runners" if since("2.21") else "num_workers"] = 0
    if sys.argv[1] == "tf":
        config.update(spelling.api_switches(ray.__version__, "old"))
    (trial,) = tune.run("PPO", config=config, stop={"training_iteration": 1}).trials
    print("iterations:", trial.last_result["training_iteration"], flush=True)
os._exit(0)
"""


@pytest.mark.parametrize(("stack", "extra"), ENVIRONMENTS, ids=lambda it: getattr(it, "ray", it))
def test_tune_runs_ppo_by_its_name(stack, extra):
    venv = build(stack, extra)
    with work_folder() as work:
        variables = {**venv.environment(work / "home"), "TMPDIR": str(work)}
        script = [venv.python, "-c", SCRIPT, extra or "torch"]
        options = {"capture_output": True, "text": True, "timeout": 300}
        done = subprocess.run(script, env=variables, cwd=work, **options)
    assert "iterations: 1" in done.stdout, done.stdout[-2000:] + done.stderr[-3000:]


def test_a_bisection_ends_where_ray_dropped_a_format(checkpoints):
    words = ["check", checkpoints / "ray-2.40.0" / "ppo-frozenlake", "--trust", "--target=bisect"]
    done = subprocess.run([sys.executable, "-m", "compat", *words, "--json"], capture_output=True)
    (finding,) = json.loads(done.stdout)["bisect"]
    assert (done.returncode, finding["newest"], finding["breaks_in"]) == (1, "2.40.0", "2.41.0")
