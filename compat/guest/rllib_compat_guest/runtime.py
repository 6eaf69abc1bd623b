"""A private Ray: on loopback, joined to no cluster, with nothing sent off the machine.

Switching usage statistics off is not enough. Unless the home folder holds a cluster config, Ray
still asks the cloud providers' metadata addresses where it is running. So Ray's own processes get
a home folder with an empty one.
"""

from __future__ import annotations

import ctypes
import inspect
import logging
import os
import secrets
import site
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Iterator, Mapping

from rllib_compat_guest.owned_folders import owned_folder, short_parent
from rllib_compat_guest.verbosity import is_verbose

#: Ray reads some of these when it is imported, so a new process should start with them.
SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on every system: listen on loopback only
    "RAY_DISABLE_IMPORT_WARNING": "1",
    "GRPC_ENABLE_FORK_SUPPORT": "0",  # with it, gRPC 1.51 can hang as Ray starts its processes
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    "RAY_worker_niceness": "0",  # or a driver that polls for samples starves its own runners
    "RAY_memory_monitor_refresh_ms": "0",
    # On a busy machine Ray would give up on its own processes while they are still starting.
    "RAY_agent_register_timeout_ms": "300000",
    "RAY_raylet_start_wait_time_s": "300",
    "RAY_worker_register_timeout_seconds": "300",
}
#: The working folder of Ray's own processes: this process's, when it started them.
_started_in: list[Path] = []


def working_folder() -> Path:
    """Where the private Ray's tasks and actors look for a relative path."""
    return _started_in[-1] if _started_in else Path.cwd()


def private_environment(home: Path) -> dict[str, str]:
    """Variables for a process that will start a private Ray, with `home` as its home folder."""
    home.mkdir(parents=True, exist_ok=True)
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    token = home / ".ray" / "auth_token"
    if not token.exists():  # Ray would make one, and say so past all of its log settings.
        token.parent.mkdir(mode=0o700, exist_ok=True)
        token.touch(mode=0o600)
        token.write_text(secrets.token_hex(32))
    return {**SETTINGS, "HOME": str(home), "PYTHONUSERBASE": site.getuserbase()}


@contextmanager
def _variables(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in (*values, "RAY_ADDRESS")}
    os.environ.pop("RAY_ADDRESS", None)
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value


def _init_arguments(ray: Any, root: Path, num_cpus: int) -> dict[str, Any]:
    known = inspect.signature(ray.init).parameters
    arguments = {
        "num_cpus": num_cpus,
        "num_gpus": 0,
        "include_dashboard" if "include_dashboard" in known else "include_webui": False,
        "object_store_memory": 200 * 2**20,
        "log_to_driver": is_verbose(),
        "logging_level": logging.INFO if is_verbose() else logging.ERROR,
        "temp_dir" if "temp_dir" in known else "_temp_dir": str(root),
        "node_ip_address" if "node_ip_address" in known else "_node_ip_address": "127.0.0.1",
    }
    # From 2.0 on, a bare ray.init() joins a cluster that happens to run on the machine.
    if int(ray.__version__.split(".")[0]) >= 2:
        arguments["address"] = "local"
    return arguments


def _keep_to_loopback() -> None:
    """Ray reads this switch once, on import, which may have happened before `SETTINGS` applied."""
    import sys

    constants = sys.modules.get("ray._private.ray_constants")
    if constants is not None:
        constants.ENABLE_RAY_CLUSTER = False  # type: ignore[attr-defined]


def _forget_token() -> None:
    """It was kept in the private home folder. The next Ray's processes would not find it."""
    import sys

    loader = getattr(sys.modules.get("ray._raylet"), "AuthenticationTokenLoader", None)
    if loader is not None:
        loader.instance().reset_cache()


def _speed_up_connectors() -> None:
    """Each new connector inspects the stack. Under `python -m` that has frames of no file, and
    `inspect` looks through all loaded modules for each of those, every time."""
    inspect.modulesbyfile["<frozen runpy>"] = "runpy"


def scratch_parent() -> str:
    """Where Ray's files go, so that the paths of its sockets are short enough."""
    return short_parent(24)


@contextmanager
def private_ray(num_cpus: int = 4) -> Iterator[None]:
    """Run the block with a private Ray, or with the Ray that this process already has."""
    with _variables(SETTINGS):
        import ray

    _speed_up_connectors()
    if ray.is_initialized():
        yield
        return
    with owned_folder("rc-", scratch_parent()) as root:
        try:
            with _variables(private_environment(root / "home")):
                _keep_to_loopback()
                ray.init(**_init_arguments(ray, root, num_cpus))
                _started_in[:] = [Path.cwd()]
            yield
        finally:
            ray.shutdown()
            _forget_token()


def stop_algorithm(algorithm: Any) -> None:
    """Stop it, and its learner threads too, which many releases leave running."""
    learner = getattr(getattr(algorithm, "learner_group", None), "_learner", None)
    algorithm.stop()
    for owner in (algorithm, learner):
        thread = getattr(owner, "_learner_thread", None)
        if thread is not None and thread.is_alive() and "stopped" in vars(thread):
            thread.stopped = True
            # Some spin while they wait for a batch, and never look at that flag again.
            identity, signal = ctypes.c_ulong(thread.ident), ctypes.py_object(SystemExit)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(identity, signal)
