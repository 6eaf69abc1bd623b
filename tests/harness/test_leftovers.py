"""The next run clears what a killed one left, and nothing else."""

import os
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from rllib_compat_guest.owned_folders import CLAIM_SUFFIX

#: It starts a process with a home in its folder, as a worker's host does, and then waits.
OWNER = """
import subprocess, sys
from compat.scratch import process_folder
with process_folder() as folder:
    (folder / "data").write_text("x")
    sleeper = [sys.executable, "-c", "import time; time.sleep(120)"]
    subprocess.Popen(sleeper, env={"HOME": str(folder / "home"), "BADGE": sys.argv[1]})
    print(folder, flush=True)
    input()
"""


class Machine:
    """A temporary folder of the test's own, and the processes that the test started in it."""

    def __init__(self, folder, cache):
        self.folder, self.badge = folder, uuid.uuid4().hex
        self.variables = {**os.environ, "TMPDIR": str(folder), "BADGE": self.badge}
        self.variables["RLLIB_COMPAT_CACHE"] = str(cache)

    def start(self, *arguments, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        return subprocess.Popen(
            [sys.executable, *arguments], env=self.variables, **pipes, **options
        )

    def owner(self):
        process = self.start("-c", OWNER, self.badge)
        return process, Path(process.stdout.readline().strip())

    def next_run(self, checkpoints):
        fixture = checkpoints / "ray-2.4.0" / "ppo-cartpole"
        assert self.start("-m", "compat", "check", fixture, "--route", "acts").wait() == 0

    def processes(self):
        found = psutil.process_iter(["environ"])
        return [it for it in found if (it.info["environ"] or {}).get("BADGE") == self.badge]


@pytest.fixture
def machine(tmp_path):
    # A longer path would make the product fall back on /tmp itself.
    with tempfile.TemporaryDirectory(prefix="", dir="/tmp") as folder:
        yield (made := Machine(Path(folder), tmp_path / "cache"))
        for process in made.processes():
            process.kill()


def kill(process):
    process.kill()
    process.wait()


def test_it_spares_a_live_run_and_whatever_is_not_provably_ours(machine, checkpoints):
    (_, live), (first, dead), (second, replaced) = (machine.owner() for _ in range(3))
    kill(first)
    kill(second)
    replaced.rename(machine.folder / "rcmoved")
    replaced.mkdir()
    (machine.folder / "rcnew").mkdir()
    (machine.folder / f"rcnew{CLAIM_SUFFIX}").touch()
    onlooker = machine.start("-c", "input()", cwd=dead)

    machine.next_run(checkpoints)

    kept = {live.name, live.name + CLAIM_SUFFIX, replaced.name, "rcmoved"}
    assert set(os.listdir(machine.folder)) == {*kept, "rcnew", f"rcnew{CLAIM_SUFFIX}"}
    homes = {Path(it.environ()["HOME"]).parent for it in machine.processes()}
    assert {live, replaced} <= homes and dead not in homes
    assert onlooker.poll() is None


def living(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append((process, process.name()))
    return dict(found)


def test_rays_agents_and_folders_go_after_a_killed_migration(machine, checkpoints, tmp_path):
    fixture = checkpoints / "ray-2.4.0" / "ppo-cartpole"
    machine.variables["HOME"] = str(tmp_path)
    migration = machine.start("-m", "compat", "migrate", fixture, "-o", tmp_path / "out")
    agents = []
    while not agents:
        time.sleep(0.1)
        assert migration.poll() is None
        started = living(psutil.Process(migration.pid).children(recursive=True))
        agents = [process for process, name in started.items() if name.endswith("Agent")]
    agents[0].suspend()  # so that it cannot end by itself before the next run
    try:
        kill(migration)
        assert living(agents[:1]) and any(machine.folder.glob("rc-*/session_*"))

        machine.next_run(checkpoints)

        assert (living(started), os.listdir(machine.folder)) == ({}, [])
    finally:
        for process in living(started):
            process.kill()
