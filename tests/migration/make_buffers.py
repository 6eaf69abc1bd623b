"""Writes a SAC checkpoint with its replay buffer, and the samples as the live buffer had them.

    rllib-compat run --stack V -- python tests/migration/make_buffers.py

The buffer is prioritized, and has wrapped around.
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import ray

from rllib_compat_guest import recipe_config, save_restore, scenarios
from rllib_compat_guest.runtime import private_ray

CAPACITY = 40


def main(folder):
    recipes = scenarios.recipes(ray.__version__, tensorflow=False)
    config = recipe_config.spell(next(it for it in recipes if it.name == "sac-pendulum"))
    config.update(store_buffer_in_checkpoints=True, n_step=2)
    if "buffer_size" in config:
        config.update(buffer_size=CAPACITY, prioritized_replay=True)
    else:
        config["replay_buffer_config"]["capacity"] = CAPACITY
    algorithm = save_restore.build("SAC", config)
    algorithm.train()
    saved = algorithm.save(str(folder / "saved"))
    saved = Path(saved) if isinstance(saved, str) else folder / "saved"
    save_restore.as_people_keep_it(algorithm, saved, folder / "files")
    buffer = algorithm.local_replay_buffer.replay_buffers["default_policy"]
    assert 0 < buffer._next_idx < len(buffer._storage) == CAPACITY
    order = [*range(buffer._next_idx, CAPACITY), *range(buffer._next_idx)]
    live = {
        name: np.concatenate([buffer._storage[index][name] for index in order])
        for name in ("obs", "new_obs", "actions", "rewards")
    }
    live["weights"] = [buffer._it_sum[index] for index in order]
    name = str(Path(__file__).with_name("buffers") / f"ray-{ray.__version__}")
    np.savez(f"{name}.npz", **live)
    shutil.make_archive(name, "zip", folder / "files")


if __name__ == "__main__":
    with private_ray(), tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
