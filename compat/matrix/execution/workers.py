"""One worker process, seen from the host: starting it, running a cell in it, and ending it."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import psutil

from compat.errors import StackError
from compat.matrix import causes
from compat.matrix.cells import Cell
from compat.matrix.execution.interpreters import Interpreter, Profile
from compat.matrix.results import FAILED, NOT_RUN, CellOutcome
from compat.scratch import process_folder

#: A script, so that `sys.path` begins with no folder but those that the worker was given.
_BOOTSTRAP = "import sys; del sys.path[0]; from rllib_compat_guest.worker import main; main()"
#: By route, what a worker imports before its first cell.
_WARM_IMPORTS = {"migrated": ("compat.migration.writer",), "acts": ("gymnasium",)}
_START_SECONDS = 600.0
_MEMORY_LIMIT = 4 * 2**30
_OUTPUT_BYTES = 4000


class _Lost(Exception):
    """The worker died or stopped answering."""

    def __init__(self, cause: str, message: str) -> None:
        super().__init__(message)
        self.cause = cause


class Worker:
    """A process that leads a session of its own, so that all of it can be ended.

    It has a private Ray, unless it serves the acts route.
    One thread uses it. Another stops that thread by setting `cancelled`.
    """

    def __init__(self, interpreter: Interpreter, profile: Profile, cancelled: threading.Event):
        self.profile = profile
        self.usable = True
        self._interpreter = interpreter  # It keeps its stack from being evicted.
        self._cancelled = cancelled
        self._unread = b""
        self._cleanup = contextlib.ExitStack()
        self._folder = self._cleanup.enter_context(process_folder())
        self._log = self._folder / "output.log"
        self._channel, theirs = socket.socketpair()
        self._process: subprocess.Popen[bytes] | None = None
        try:
            with theirs:
                self._launch(interpreter, theirs.fileno())
            self.versions = self._greet()
        except BaseException:
            self.close()
            raise

    def _launch(self, interpreter: Interpreter, descriptor: int) -> None:
        variables = interpreter.environment(self._folder / "home")
        (script := self._folder / "rllib_compat_worker.py").write_text(_BOOTSTRAP)
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                [interpreter.python, script, str(descriptor)],
                cwd=self._folder,
                env={**variables, "TMPDIR": str(self._folder)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[descriptor],
                start_new_session=True,
            )

    def _greet(self) -> dict[str, str]:
        profile = self.profile
        setup: dict[str, Any] = {"folder": os.getcwd(), "framework": profile.framework}
        setup["imports"] = (*_WARM_IMPORTS.get(profile.route, ()), *profile.imports)
        try:
            self._send({**setup, "cpus": profile.cpus, "with_ray": profile.route != "acts"})
            answer = self._receive(_START_SECONDS)
        except _Lost as lost:
            raise StackError(f"The worker did not start. {lost}\n{self._output(0)}") from lost
        if "unable" in answer:
            raise StackError(f"The worker did not start: {answer['unable']}")
        return dict(answer["ready"])

    def run(self, cell: Cell, paths: Mapping[str, Path | None]) -> CellOutcome:
        """Grade a cell. A crash or a time-out counts as a failure of the stage that it was in."""
        start, offset = time.monotonic(), self._log.stat().st_size
        entered: list[str] = []
        try:
            self._send({"handler": cell.handler, "paths": paths, "arguments": dict(cell.arguments)})
            while "done" not in (message := self._receive(cell.timeout)):
                if message["stage"] not in entered:
                    entered.append(message["stage"])
            outcome: CellOutcome = message["done"]
        except _Lost as lost:
            self.usable = False
            outcome = _outcome_of_loss(lost, entered)
        seconds, output = time.monotonic() - start, self._output(offset)
        self.usable = self.usable and self._is_clean()
        return {**outcome, "seconds": seconds, "output": output, "versions": self.versions}

    def _is_clean(self) -> bool:
        """Whether the worker has undone the cell, and is fit for another."""
        assert self._process is not None
        try:
            if self._receive(60)["spent"]:
                return False
            return bool(psutil.Process(self._process.pid).memory_info().rss < _MEMORY_LIMIT)
        except (_Lost, psutil.Error):
            return False

    def _send(self, message: Mapping[str, Any]) -> None:
        self._channel.settimeout(None)
        with contextlib.suppress(ConnectionError):  # the next read tells how it died
            self._channel.sendall(json.dumps(message, default=str).encode() + b"\n")

    def _receive(self, seconds: float) -> dict[str, Any]:
        assert self._process is not None
        deadline = time.monotonic() + seconds
        self._channel.settimeout(0.2)
        while b"\n" not in self._unread:
            if self._cancelled.is_set():
                raise InterruptedError
            try:
                data: bytes | None = self._channel.recv(2**16)
            except TimeoutError:
                data = None
            except ConnectionError:
                data = b""
            if data:
                self._unread += data
            elif data == b"" or self._process.poll() is not None:
                raise _Lost(causes.CRASHED, self._last_words())
            elif time.monotonic() > deadline:
                self._process.send_signal(signal.SIGUSR1)  # it logs where its threads are
                time.sleep(0.3)
                raise _Lost(causes.TIMED_OUT, f"The worker gave no answer in {seconds:g} seconds.")
        line, _, self._unread = self._unread.partition(b"\n")
        return dict(json.loads(line))

    def _last_words(self) -> str:
        assert self._process is not None
        try:
            status = self._process.wait(5)
        except subprocess.TimeoutExpired:
            return "The worker closed its connection."
        if status < 0:
            return f"The worker died of signal {-status} ({signal.strsignal(-status)})."
        return f"The worker exited with status {status}."

    def _output(self, offset: int) -> str:
        with self._log.open("rb") as log:
            log.seek(max(offset, self._log.stat().st_size - _OUTPUT_BYTES))
            return log.read().decode(errors="replace").strip()

    def close(self) -> None:
        """End the worker and every process that it started, and remove their files."""
        if self._process is not None:
            _end_session(self._process.pid)
            self._process.wait()
        self._channel.close()
        self._cleanup.close()


def _outcome_of_loss(lost: _Lost, entered: list[str]) -> CellOutcome:
    if not entered:
        return {"status": NOT_RUN, "reason": f"Before the first stage: {lost}"}
    failure: CellOutcome = {"status": FAILED, "stage": entered[-1], "passed": entered[:-1]}
    return {**failure, "cause": lost.cause, "error": str(lost)}


def _session(leader: int) -> set[psutil.Process]:
    """The live processes of a session, orphans included, and whatever they started."""
    members = set()
    for pid in psutil.pids():
        with contextlib.suppress(OSError, psutil.Error):
            if os.getsid(pid) == leader and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                members |= {psutil.Process(pid), *psutil.Process(pid).children(recursive=True)}
    return members


def _end_session(leader: int) -> None:
    deadline = time.monotonic() + 10
    while (members := _session(leader)) and time.monotonic() < deadline:
        for process in members:
            with contextlib.suppress(psutil.Error):
                process.kill()
        time.sleep(0.02)
