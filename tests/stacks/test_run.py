"""`rllib-compat run`, as a whole process in real stacks."""

import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from compat.stacks import home

PLAIN_INIT = """
import json, os, ray
import psutil  # Ray brings its own.
ray.init(num_cpus=1)

@ray.remote
def seen():
    return os.path.exists(os.path.expanduser("~/ray_bootstrap_config.yaml")), dict(os.environ)

has_config, variables = ray.get(seen.remote())
listening = [
    connection.laddr.ip
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)]
    for connection in process.connections("tcp")
    if connection.status == "LISTEN"
]
print(json.dumps([has_config, variables["RAY_USAGE_STATS_ENABLED"], listening]))
"""
COUNT_SIGNALS = """
import signal, sys, time
got = []
signal.signal({0}, lambda *_: got.append(1))
print("ready", flush=True)
while not got:
    time.sleep(0.05)
time.sleep(0.5)
sys.exit(40 + len(got))
"""


def line(*command, options=("--stack", "2.9")):
    return [sys.executable, "-m", "compat", "run", *options, "--", *command]


def run(*command, options=("--stack", "2.9"), **settings):
    return subprocess.run(
        line(*command, options=options), text=True, capture_output=True, **settings
    )


def test_the_command_gets_the_stack_and_keeps_its_arguments_input_and_modules(tmp_path):
    (tmp_path / "mine.py").write_text("")
    code = (
        "import sys, mine, importlib.metadata as m; "
        "print(m.version('ray'), sys.argv[1:], input()); sys.exit(7)"
    )
    variables = {**os.environ, "PYTHONPATH": str(tmp_path)}
    done = run("python", "-c", code, "--json", "--", "a b", input="typed", env=variables)
    assert (done.returncode, done.stdout) == (7, "2.9.3 ['--json', '--', 'a b'] typed\n")


def test_a_plain_init_is_private():
    # Nothing listens at this address, so the script fails if it goes there.
    variables = {**os.environ, "RAY_ADDRESS": "127.0.0.1:1", "RAY_USAGE_STATS_ENABLED": "1"}
    done = run("python", "-c", PLAIN_INIT, env=variables, timeout=200)
    assert done.returncode == 0, done.stderr
    has_config, statistics, listening = json.loads(done.stdout.splitlines()[-1])
    assert (has_config, statistics) == (True, "0")
    assert listening
    assert {address.removeprefix("::ffff:") for address in listening} <= {"127.0.0.1", "::1"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_reaches_the_command_and_is_waited_for(number):
    command = line("python", "-c", COUNT_SIGNALS.format(int(number)))
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(number)
        assert process.wait(60) == 41


def test_ctrl_c_reaches_the_command_once():
    ours, theirs = pty.openpty()
    command = ["setsid", "--ctty", *line("python", "-c", COUNT_SIGNALS.format(2))]
    with subprocess.Popen(command, stdin=theirs, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        os.write(ours, b"\x03")
        assert process.wait(60) == 41
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        (["sh", "-c", "kill -KILL $$"], 137, ""),
        (["no-such-program"], 127, "There is no command 'no-such-program'"),
        ([__file__], 126, "`python SCRIPT`"),
        ([sys.executable], 2, "is not the Python of ray-2.9.3"),
        ([str(Path(sys.executable).with_name("pytest"))], 2, "would run in another Python"),
    ],
)
def test_other_endings(command, status, message):
    done = run(*command)
    assert done.returncode == status
    assert message in done.stderr


def test_a_flag_is_no_requirement():
    done = run("python", options=("--stack", "2.9", "--with=-r x"))
    assert done.returncode == 2
    assert "--with takes a requirement" in done.stderr


@pytest.fixture
def real_home(tmp_path, monkeypatch):
    (real := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(real))
    monkeypatch.setenv("RLLIB_COMPAT_CACHE", str(tmp_path / "cache"))
    return real


def test_the_home_folder_shows_the_users_files_and_loses_none(real_home):
    (real_home / ".licence").write_text("key")
    (real_home / "ray_bootstrap_config.yaml").write_text("theirs")
    with home.mirrored_home(pytest.fail) as mirror:
        assert (mirror / ".licence").read_text() == "key"
        (mirror / "ray_bootstrap_config.yaml").write_text("{}")
        (mirror / "ray_results").mkdir()
        with home.mirrored_home(pytest.fail):
            pass
        assert not (real_home / "ray_results").exists()  # The first command is still at work.
        (mirror / "ray_results" / "trial").write_text("result")
    assert (real_home / "ray_results" / "trial").read_text() == "result"
    assert (mirror / "ray_results" / "trial").read_text() == "result"
    assert (real_home / "ray_bootstrap_config.yaml").read_text() == "theirs"


def test_a_folder_that_both_sides_made_is_kept_twice(real_home):
    said = []
    with home.mirrored_home(said.append) as mirror:
        for side in (mirror, real_home):
            (side / "results").mkdir()
            (side / "results" / "from").write_text(side.name)
    assert (real_home / "results" / "from").read_text() == real_home.name
    assert (mirror / "results" / "from").read_text() == mirror.name
    assert str(mirror / "results") in said[0]
