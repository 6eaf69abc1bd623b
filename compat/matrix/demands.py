"""The processes and GPUs that a checkpoint's config asks for, against what a worker has."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from compat.configs.rules import setting_name

USUAL_CPUS, _MOST_CPUS = 4, 16
_PROCESSES = ("num_env_runners", "evaluation_num_env_runners", "num_learners")
_GPUS = ("num_gpus", "num_gpus_per_env_runner", "num_gpus_per_learner")


@dataclass(frozen=True)
class Demands:
    """Remote processes, and whether any part wants a GPU. A worker has no GPU."""

    processes: int = 0
    gpu: bool = False

    @classmethod
    def of(cls, config: Mapping[Any, Any] | None) -> Demands:
        numbers = [
            (setting_name(str(key)), value)
            for key, value in (config or {}).items()
            if isinstance(value, int | float) and 0 < value < 10**6
        ]
        processes = sum(int(value) for name, value in numbers if name in _PROCESSES)
        return cls(processes, any(name in _GPUS for name, _ in numbers))

    @property
    def fit(self) -> bool:
        return not self.gpu and 2 * self.processes <= _MOST_CPUS

    @property
    def cpus(self) -> int:
        """The CPUs to give the private Ray. `resave` runs a second algorithm beside the first."""
        return _MOST_CPUS if self.fit and 2 * self.processes > USUAL_CPUS else USUAL_CPUS
