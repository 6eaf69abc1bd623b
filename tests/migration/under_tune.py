"""Run the program in a file with Ray alone, and print the results of the trial that it trained."""

import importlib.util
import json
import runpy
import sys
from pathlib import Path

from rllib_compat_guest.runtime import private_ray

assert importlib.util.find_spec("compat") is None
with private_ray():
    (trial,) = runpy.run_path(sys.argv[1], run_name="__main__")["analysis"].trials
rows = list(map(json.loads, Path(trial.path, "result.json").read_text().splitlines()))
keys = ("training_iteration", "num_env_steps_sampled_lifetime", "time_total_s", "time_this_iter_s")
results = [{key: row[key] for key in keys} for row in rows]
Path(sys.argv[2]).write_text(json.dumps({"results": results, "checkpoint": trial.checkpoint.path}))
