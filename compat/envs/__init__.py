"""Environments in old conventions, in the current stack.

An env is judged by what it returns. `dialect` learns how to call it, `examination` runs it and
collects findings, `diagnosis` prints those, `adapters` picks an adapter from them, and `binding`
hands the result to RLlib. Only `multi_agent` and `old_api` import Ray when imported.
"""

from compat.envs.adapters import adapt
from compat.envs.binding import BoundEnv, bind_env, with_env
from compat.envs.diagnosis import Diagnosis, diagnose
from compat.envs.findings import Finding

__all__ = ["BoundEnv", "Diagnosis", "Finding", "adapt", "bind_env", "diagnose", "with_env"]
