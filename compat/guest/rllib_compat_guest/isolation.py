"""Putting a warm process back as it was, so that no result depends on the cell before it."""

from __future__ import annotations

import gc
import os
import random
import site
import sys
import sysconfig
import threading
from typing import Any

_TUNE_KEYS = b"TuneRegistry:"
#: Imported on first use like a user's module, but they register nothing, so they may stay.
_OURS = ("compat", "rllib_compat_guest")


class _TuneStore:
    """Tune's registry of envs, models and trainables, which lives in Ray's key-value store."""

    def __init__(self) -> None:
        import ray
        from ray.experimental import internal_kv

        self.get, self.put = internal_kv._internal_kv_get, internal_kv._internal_kv_put
        if hasattr(internal_kv, "_internal_kv_list"):
            self.keys = lambda: internal_kv._internal_kv_list(_TUNE_KEYS)
            self.delete = internal_kv._internal_kv_del
        else:
            redis = ray.worker.global_worker.redis_client
            self.keys, self.delete = lambda: redis.keys(_TUNE_KEYS + b"*"), redis.delete

    def read(self) -> dict[bytes, bytes]:
        return {key: self.get(key) for key in self.keys()}

    def write(self, entries: dict[bytes, bytes]) -> None:
        found = self.read()
        for key in found.keys() - entries.keys():
            self.delete(key)
        for key, value in entries.items():
            if found.get(key) != value:
                self.put(key, value, overwrite=True)


def _env_registries() -> dict[str, dict[str, Any]]:
    """The live tables of env ids of gym and Gymnasium, as far as those are imported."""
    tables = {}
    for library in ("gym", "gymnasium"):
        registry = getattr(sys.modules.get(f"{library}.envs.registration"), "registry", None)
        if registry is not None:
            tables[library] = registry if isinstance(registry, dict) else registry.env_specs
    return tables


def _is_installed(module: Any) -> bool:
    """Whether a module belongs to the interpreter's environment, as opposed to a user's folder."""
    file = getattr(module, "__dict__", {}).get("__file__")
    if not isinstance(file, str) or not file.endswith(".py") or not os.path.isabs(file):
        return True
    roots = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
    return file.startswith(roots)


def _stop_threads(known: set[threading.Thread]) -> None:
    """RLlib's learner threads outlive their Algorithm and spin until told to stop."""
    for thread in set(threading.enumerate()) - known:
        if hasattr(thread, "request_stop"):  # From Ray 2.54 on, `stopped` cannot be set.
            thread.request_stop()
        elif hasattr(thread, "stopped"):
            thread.stopped = True


def _reset_libraries() -> None:
    import numpy as np

    random.seed(0)
    np.random.seed(0)
    torch = sys.modules.get("torch")
    if torch is not None:
        torch.manual_seed(0)
        torch.set_default_dtype(torch.float32)
        torch.set_grad_enabled(True)
    tensorflow = sys.modules.get("tensorflow")
    if tensorflow is not None:
        tensorflow.compat.v1.reset_default_graph()
    # Some of RLlib's errors are raised only the first time that their message is logged.
    getattr(sys.modules.get("ray.util.debug"), "_logged", set()).clear()


class Baseline:
    """The state of this process at one moment. `with_ray` says whether Ray is running."""

    def __init__(self, *, with_ray: bool = True) -> None:
        self._tune = _TuneStore() if with_ray else None
        self._tune_entries = self._tune.read() if self._tune else {}
        self._env_ids = {name: dict(table) for name, table in _env_registries().items()}
        self._modules = set(sys.modules)
        self._threads = set(threading.enumerate())
        self._variables = dict(os.environ)
        self._path = list(sys.path)
        self._folder = os.getcwd()
        #: True once something happened that cannot be undone, so that the process must end.
        self.spent = False

    def restore(self) -> None:
        """Undo registrations, imports of users' modules, seeds, variables and stray threads."""
        _stop_threads(self._threads)
        self._forget_modules()
        if self._tune:
            self._tune.write(self._tune_entries)
        for name, table in _env_registries().items():
            wanted = self._env_ids.get(name)
            self.spent |= wanted is None
            if wanted is not None and dict(table) != wanted:
                for key in list(table):
                    del table[key]
                table.update(wanted)
        for name in os.environ.keys() - self._variables.keys():
            del os.environ[name]
        os.environ.update(self._variables.items() - os.environ.items())
        sys.path[:] = self._path
        os.chdir(self._folder)
        if self._tune:
            gc.collect()  # actors end when their last handle goes
        _reset_libraries()

    def _forget_modules(self) -> None:
        """Unload the user's modules, so that they register their envs again when next imported.

        So a user's module is forgotten along with what it registered. An installed package cannot
        be imported twice safely: if a new one brought envs, the process is spent.
        """
        packages = set()
        for name in set(sys.modules) - self._modules:
            package = name.partition(".")[0]
            if package in _OURS:
                continue
            if not _is_installed(sys.modules[name]):
                del sys.modules[name]
            elif package not in self._modules:
                packages.add(package)
        self._modules = set(sys.modules)
        entry_points = [
            str(spec.entry_point) + str(getattr(spec.entry_point, "__module__", ""))
            for library, table in _env_registries().items()
            for key, spec in table.items()
            if key not in self._env_ids.get(library, {}) and hasattr(spec, "entry_point")
        ]
        self.spent |= any(package in text for package in packages for text in entry_points)


_baseline: Baseline | None = None


def mark(*, with_ray: bool = True) -> Baseline:
    """Take the present state as the one to return to."""
    global _baseline
    _baseline = Baseline(with_ray=with_ray)
    gc.collect()
    gc.freeze()  # later collections skip the libraries' million objects
    return _baseline


def restore() -> None:
    """Return to the marked state. A cell may call this between two steps that must not share."""
    if _baseline is None:
        raise RuntimeError("This process is not a worker: no state was marked.")
    _baseline.restore()
