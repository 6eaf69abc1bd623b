"""A two-node Ray cluster and an S3 server, both on loopback and both ours to stop."""

import logging
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pytest
from moto.server import ThreadedMotoServer
from pyarrow import fs

from rllib_compat_guest.runtime import private_environment, scratch_parent

#: With these, no client asks a metadata address for credentials or a region.
AWS = {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Nodes:
    """Each node is one `ray start --block`, in a session of its own, with one CPU.

    A node that joins would turn 127.0.0.1 into the machine's outer address, so they use 127.0.0.2.
    """

    def __init__(self, root):
        self.root, self.processes = root, []
        self.address = f"127.0.0.2:{free_port()}"
        quick = {"RAY_health_check_period_ms": "1000", "RAY_health_check_initial_delay_ms": "0"}
        self.variables = {**os.environ, **private_environment(root / "home"), **AWS, **quick}
        self.variables.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
        port = self.address.rpartition(":")[2]
        self.start("--head", f"--port={port}", "--include-dashboard=false", f"--temp-dir={root}")

    def start(self, *options):
        log = self.root / f"node{len(self.processes)}.log"
        command = [Path(sys.executable).with_name("ray"), "start", "--block", "--num-cpus=1"]
        command += ["--node-ip-address=127.0.0.2", f"--object-store-memory={200 * 2**20}"]
        command += ["--disable-usage-stats", *(options or [f"--address={self.address}"])]
        joining = {} if options else {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1"}
        with log.open("w") as file:
            self.processes.append(
                subprocess.Popen(
                    command,
                    env={**self.variables, "PYTHONUNBUFFERED": "1", **joining},
                    cwd=self.root,
                    stdout=file,
                    stderr=file,
                    start_new_session=True,
                )
            )
        deadline = time.monotonic() + 180
        while "block forever" not in log.read_text():
            assert self.processes[-1].poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        return self.processes[-1]

    @staticmethod
    def lose(node):
        with suppress(ProcessLookupError):
            os.killpg(node.pid, signal.SIGKILL)
        node.wait()


@pytest.fixture(scope="session")
def nodes():
    with tempfile.TemporaryDirectory(dir=scratch_parent(), ignore_cleanup_errors=True) as root:
        cluster = Nodes(Path(root))
        try:
            cluster.start()
            yield cluster
        finally:
            for node in cluster.processes:
                cluster.lose(node)


@pytest.fixture(scope="session")
def upload():
    """Copy a folder to the bucket, and return its URI."""
    os.environ.update(AWS)
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", free_port(), verbose=False)
    server.start()
    endpoint = "{}:{}".format(*server.get_host_and_port())
    system = fs.S3FileSystem(
        endpoint_override=endpoint, scheme="http", region="us-east-1", allow_bucket_creation=True
    )
    system.create_dir("agents")

    def copy(folder, name):
        for file in filter(Path.is_file, folder.rglob("*")):
            with system.open_output_stream(f"agents/{name}/{file.relative_to(folder)}") as stream:
                stream.write(file.read_bytes())
        return f"s3://agents/{name}?endpoint_override={endpoint}&scheme=http&region=us-east-1"

    yield copy
    server.stop()
