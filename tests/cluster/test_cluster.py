"""`--ray-address`, run as a user runs it. The checkpoints are copies of real ones."""

import json
import pickle
import shutil
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from dataclasses import dataclass

import psutil
import pytest

import compat
from compat.fixtures import Fixture
from compat.migration import Report
from rllib_compat_guest import probe


@dataclass
class Run:
    status: int
    document: dict
    errors: str
    peak_bytes: int


def drive(nodes, *arguments, on_progress=lambda line: None):
    command = [sys.executable, "-m", "compat", *map(str, arguments), "--json"]
    command += ["--ray-address", nodes.address]
    with tempfile.TemporaryFile() as output:
        options = {"stdout": output, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env=nodes.variables, **options) as driver:
            sizes, ended = [0], threading.Event()

            def watch():
                with suppress(psutil.Error):
                    while not ended.wait(0.1):
                        sizes.append(psutil.Process(driver.pid).memory_info().rss)

            threading.Thread(target=watch, daemon=True).start()
            errors = ""
            for line in driver.stderr:
                errors += line
                on_progress(line)
            ended.set()
        output.seek(0)
        return Run(driver.returncode, json.loads(output.read() or "{}"), errors, max(sizes))


def experiment(checkpoints, folder, count):
    """A trial of Ray 1.8, whose config lies above its checkpoints, under a name to escape."""
    trial = folder / "PPO_lr=0.1, seed 7"
    first = Fixture.open(checkpoints / "ray-1.8.0" / "ppo-frozenlake").unpack(trial)
    for number in range(100, 100 + count - 1):
        shutil.copytree(first, first.with_name(f"checkpoint_{number:06}"))
    return folder


def workers_below(node):
    children = psutil.Process(node.pid).children(recursive=True)
    with suppress(psutil.Error):
        return [it for it in children if "rllib_compat_worker" in " ".join(it.cmdline())]
    return []


def test_check_outlives_a_node_and_grades_every_checkpoint(nodes, upload, checkpoints, tmp_path):
    uri = upload(experiment(checkpoints, tmp_path / "runs", 60), "lost-node")
    victim, busy = nodes.processes[-1], []

    def lose_the_node(line):
        if line.startswith("[1/"):
            busy.extend(workers_below(victim))
            nodes.lose(victim)

    run = drive(nodes, "check", uri, "-o", tmp_path / "out", on_progress=lose_the_node)
    nodes.start()
    assert busy, "the node was lost while it had no work"
    assert not psutil.wait_procs(busy, timeout=30)[1]
    cells = run.document["cells"]
    assert len({cell["path"] for cell in cells}) == len(cells) == 60
    assert {tuple(cell["passed"]) for cell in cells} == {("load", "weights", "resume", "resave")}
    assert all(cell["path"].startswith("s3://agents/lost-node/PPO_lr=0.1, seed") for cell in cells)
    assert run.status == 0, run.errors


def test_the_drivers_memory_is_flat_from_20_checkpoints_to_200(
    nodes, upload, checkpoints, tmp_path
):
    peaks = {}
    for count in (20, 200):
        uri = upload(experiment(checkpoints, tmp_path / f"runs{count}", count), f"many{count}")
        run = drive(nodes, "migrate", uri, "-o", tmp_path / f"out{count}")
        assert run.status == 0, run.errors
        assert len(run.document["checkpoints"]) == count
        assert len(list((tmp_path / f"out{count}").rglob("migration.json"))) == count
        peaks[count] = run.peak_bytes
    print(f"The driver's peak memory: { ({n: f'{it / 1e6:.0f} MB' for n, it in peaks.items()}) }")
    assert peaks[200] < 1.15 * peaks[20]


def test_local_files_travel_with_the_task(nodes, checkpoints, tmp_path):
    agents = tmp_path / "agents"
    for name in ("ray-2.4.0/ppo-pendulum-filter", "ray-0.8.7/ppo-lstm"):
        shutil.copytree(checkpoints / name, agents / name)
    cut = Fixture.open(checkpoints / "ray-2.9.3" / "ppo-cartpole").unpack(agents / "cut")
    (cut / "algorithm_state.pkl").write_bytes(b"\x80\x05")
    run = drive(nodes, "migrate", agents, "-o", tmp_path / "out")
    errors = {it["name"]: it["error"] for it in run.document["checkpoints"]}
    assert f"{cut}/algorithm_state.pkl" in errors.pop("cut")
    assert (run.status, set(errors.values())) == (1, {None})

    name = "ray-2.4.0/ppo-pendulum-filter"
    report = Report.load(tmp_path / "out" / name)
    assert (report.source, report.verified) == (str(agents / name), True)
    recorded = probe.load(agents / name / "probe.npz")["default_policy"]
    action = compat.load_policy(tmp_path / "out" / name).act(recorded.observations[0])
    assert action == pytest.approx(recorded.answers.actions[0], rel=1e-4, abs=1e-5)

    run = drive(nodes, "check", agents / name, "--trust")
    cells = {it["route"]: (it["status"], it["path"]) for it in run.document["cells"]}
    path = str(agents / name)
    assert cells == {"stock": ("failed", path), "migrated": ("passed", path)}


def test_a_second_run_migrates_only_what_changed_behind_the_uri(
    nodes, upload, checkpoints, tmp_path
):
    runs = experiment(checkpoints, tmp_path / "runs", 2)

    def fates(*options):
        run = drive(nodes, "migrate", upload(runs, "again"), "-o", tmp_path / "out", *options)
        assert run.status == 0, run.errors
        return [it["earlier"] for it in run.document["checkpoints"]]

    assert fates() == [None, None]
    max(runs.rglob("*.tune_metadata")).write_bytes(pickle.dumps({"iteration": 77}))
    assert fates() == ["kept", "replaced"]
    assert compat.read(tmp_path / "out").counters["iteration"] == 77


def test_one_checkpoint_becomes_the_output_folder_itself(nodes, checkpoints, tmp_path):
    arguments = "migrate", checkpoints / "ray-1.8.0" / "ppo-frozenlake", "-o", tmp_path / "out"
    assert drive(nodes, *arguments).document["output"] == Report.load(tmp_path / "out").output
    assert "already exists" in drive(nodes, *arguments).errors


def test_the_cluster_is_still_there_afterwards(nodes):
    assert nodes.processes[0].poll() is None
