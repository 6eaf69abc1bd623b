"""`compat.convert_config`, which takes scripts too. `configs` alone cannot read those."""

from __future__ import annotations

import os
from functools import wraps
from pathlib import Path
from typing import Any

from compat import configs
from compat.configs.inputs.experiments import Experiment
from compat.configs.interface import only_experiment


def _is_script(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and (
        os.fspath(source).lower().endswith((".py", ".ipynb"))
    )


def read_experiments(source: Path | str, from_ray: str | None = None) -> list[Experiment]:
    """The experiments in a script, a notebook, a config file or a checkpoint."""
    if not _is_script(source):
        return configs.read_experiments(source)
    from compat.code.script_configs import read_script

    return read_script(Path(source), from_ray)


@wraps(configs.convert_config, assigned=("__doc__",))
def convert_config(old: Any, **options: Any) -> configs.Conversion:
    if _is_script(old):
        found = read_experiments(old, options.get("from_ray"))
        old = only_experiment(found, options.get("experiment"))
    return configs.convert_config(old, **options)
