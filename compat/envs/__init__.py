"""Diagnosing envs that are written in old conventions, and adapting them to Gymnasium's.

The entry points are `diagnosis.diagnose`, `adapters.adapt` and `binding.with_env`. An env is judged
by what it returns: `dialect` learns how to call it, `native` makes those calls, and `checks` runs
it and collects findings. `single`, `multi_agent`, `vector` and `old_api` are the adapters. A row is
one of the envs in a batched env.

Only `multi_agent` and `old_api` import Ray when imported.
"""

from compat.envs.adapters import adapt
from compat.envs.binding import BoundEnv, bind_env, with_env
from compat.envs.diagnosis import Diagnosis, diagnose
from compat.envs.findings import Finding

__all__ = ["BoundEnv", "Diagnosis", "Finding", "adapt", "bind_env", "diagnose", "with_env"]
