"""The loop of a warm worker: start Ray once if its cells need it, then run one cell after another.

The host sends a job as one line of JSON over a socket, and gets lines back: `ready` once, then for
each job a `stage` whenever one begins, and `done`. So the host knows where a cell was if the
process dies or hangs. Standard output and error are free for Ray and for users' code.

A job names its handler as `MODULE:FUNCTION`. The handler takes `scratch`, `enter` and the job's
arguments by keyword. It returns an outcome, or returns None if every stage that it entered passed,
or raises to fail the stage that it entered last.
"""

from __future__ import annotations

import dataclasses
import faulthandler
import gc
import importlib
import inspect
import json
import os
import platform
import queue
import shutil
import signal
import socket
import sys
import threading
import traceback
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Callable

from rllib_compat_guest import isolation, runtime, save_restore, user_lines

Send = Callable[[dict], None]
_LIBRARIES = ("ray", "numpy", "gym", "gymnasium", "torch", "tensorflow", "onnxruntime")


def describe(error: BaseException) -> str:
    return user_lines.described(error)


def _versions() -> dict[str, str]:
    loaded = {name: sys.modules[name].__version__ for name in _LIBRARIES if name in sys.modules}
    return {"python": platform.python_version(), **{k: str(v) for k, v in loaded.items()}}


def _run(job: dict[str, Any], send: Send) -> dict[str, Any]:
    entered: list[str] = []

    def enter(stage: str) -> None:
        if stage not in entered:
            entered.append(stage)
        send({"stage": stage})

    paths = {name: path and Path(path) for name, path in job["paths"].items()}
    try:
        module, _, name = job["handler"].partition(":")
        handler = getattr(importlib.import_module(module), name)
        outcome = handler(enter=enter, **paths, **job["arguments"])
    except BaseException as error:  # a cell ends here, whatever its code raised
        if not entered:
            reason = f"The cell could not begin: {describe(error)}"
            return {"status": "not run", "reason": reason, "traceback": traceback.format_exc()}
        failure = {"status": "failed", "stage": entered[-1], "passed": entered[:-1]}
        return {**failure, "error": describe(error), "traceback": traceback.format_exc()}
    if outcome is not None:
        return outcome if isinstance(outcome, dict) else dataclasses.asdict(outcome)
    if not entered:
        return {"status": "not run", "reason": "The cell entered no stage."}
    return {"status": "passed", "passed": entered}


def _listen(channel: socket.socket, jobs: queue.Queue[dict[str, Any]], folder: str) -> None:
    """Pass jobs on. If the host goes away, end this process and its Ray, even in mid-cell."""
    try:
        for line in channel.makefile("rb"):
            jobs.put(json.loads(line))
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os.killpg(0, signal.SIGKILL)


def _import_rllib(framework: str) -> None:
    save_restore.prepare_framework(framework)
    importlib.import_module("ray.rllib")  # first, or it would not put TensorFlow in graph mode
    importlib.import_module("torch" if framework == "torch" else "tensorflow")
    if framework == "torch":  # its first step imports a thousand modules
        torch = sys.modules["torch"]
        torch.optim.Adam([torch.zeros(1, requires_grad=True)]).step()


def _remember_frames() -> None:
    """Cache the source of stack frames, which each new RLlib connector looks up.

    That is a tenth of a cell's time, and a place in the code always gives the same answer.
    """
    look_up = inspect.getframeinfo
    answers: dict[tuple[Any, ...], Any] = {}

    def getframeinfo(frame: Any, context: int = 1) -> Any:
        if not inspect.isframe(frame):
            return look_up(frame, context)
        place = frame.f_code.co_filename, frame.f_code, frame.f_lasti, context
        if place not in answers:
            answers[place] = look_up(frame, context)
        return answers[place]

    inspect.getframeinfo = getframeinfo


def _warm_up(setup: dict[str, Any]) -> None:
    os.chdir(setup["folder"])
    if setup["with_ray"]:
        _import_rllib(setup["framework"])
    for name in setup["imports"]:
        importlib.import_module(name)


def main() -> None:
    """Serve the socket whose descriptor is the first argument, until the host ends the process."""
    gc.disable()  # until the libraries are imported: they make a million objects, and no garbage
    _remember_frames()
    faulthandler.enable()
    sys.setswitchinterval(2e-4)  # or a learner thread and the sampling starve each other
    faulthandler.register(signal.SIGUSR1)
    channel = socket.socket(fileno=int(sys.argv[1]))
    channel.set_inheritable(False)
    jobs: queue.Queue[dict[str, Any]] = queue.Queue()
    threading.Thread(target=_listen, args=(channel, jobs, os.getcwd()), daemon=True).start()

    def send(message: dict[str, Any]) -> None:
        channel.sendall(json.dumps(message, default=str).encode() + b"\n")

    setup = jobs.get()
    with runtime.private_ray(setup["cpus"]) if setup["with_ray"] else nullcontext():
        try:
            _warm_up(setup)
        except BaseException as error:
            send({"unable": describe(error)})
            raise
        baseline = isolation.mark(with_ray=setup["with_ray"])
        gc.enable()
        baseline.restore()
        send({"ready": _versions()})
        while True:
            send({"done": _run(jobs.get(), send)})
            baseline.restore()
            send({"spent": baseline.spent})
