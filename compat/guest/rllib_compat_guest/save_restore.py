"""Saving and restoring an algorithm with the calls of the installed release."""

from __future__ import annotations

import copy
import os
import shutil
from pathlib import Path
from typing import Any

from rllib_compat_guest.live import View
from rllib_compat_guest.live.evolution import is_evolution
from rllib_compat_guest.releases import algorithm_class, since

_RACES = 5


def prepare_framework(framework: str) -> None:
    """Eager TensorFlow must be switched on before RLlib is imported, once for the process."""
    if framework in ("tf2", "tfe"):
        import tensorflow

        tensorflow.compat.v1.enable_eager_execution()
        if not since("1.13"):  # Ray keeps a custom model's variables in a set, and would do this
            tensorflow.compat.v1.disable_tensor_equality()  # itself if it imported TensorFlow.


def build(algorithm: str, config: dict[str, Any]) -> Any:
    """An algorithm from a live config dict, which stays untouched."""
    return algorithm_class(algorithm)(config=copy.deepcopy(config))


def save(view: View, folder: Path) -> tuple[Path, dict[str, dict[str, str]]]:
    """Save at a moment when no thread is learning. Return the path, and the weights' digests."""
    for attempt in range(20):
        view.settle()
        weights = view.fingerprint()
        target = folder / f"checkpoint{attempt or ''}"
        target.mkdir(parents=True)
        try:
            result = view.algorithm.save(str(target))
        except (IndexError, RuntimeError):  # an idle learner thread still changes the metrics
            if not view.asynchronous or attempt >= _RACES:
                raise
            continue
        if view.fingerprint() == weights:
            return Path(result if isinstance(result, str) else target), weights
    raise RuntimeError("The weights kept changing while the algorithm was being saved.")


def as_people_keep_it(algorithm: Any, saved: Path, files: Path) -> Path:
    """Move a checkpoint's folder to `files`, or into its trial's folder there. Return its place."""
    checkpoint = saved if saved.is_dir() else saved.parent
    # A plain `save()` wrote below the log folder, which for these alone has the config.
    if not since("2.0") or is_evolution(algorithm):
        files /= Path(algorithm.logdir).name
        files.mkdir(parents=True)
        for name in ("params.json", "params.pkl"):
            shutil.copyfile(Path(algorithm.logdir, name), files / name)
        files /= checkpoint.name
    shutil.move(str(checkpoint), str(files))
    return files


def restore_argument(checkpoint: Path) -> str:
    """What `save` returned: before 2.0 the state file, and later the folder.

    Given such a file's folder, later releases take the first file listed, even the metadata.
    """
    metadata = [path for path in checkpoint.glob("?*.tune_metadata") if path.stem[0] != "."]
    return os.fspath(metadata[0].with_suffix("") if metadata else checkpoint)
