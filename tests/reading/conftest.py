import json
import zipfile

import pytest

from compat.cli.main import main


@pytest.fixture
def unpacked(checkpoints, tmp_path):
    """Unpack a fixture, such as "2.4.0/ppo-cartpole", and give the folder."""

    def unpack(name, into="checkpoint"):
        with zipfile.ZipFile(checkpoints / f"ray-{name}" / "checkpoint.zip") as archive:
            archive.extractall(tmp_path / into)
        return tmp_path / into

    return unpack


@pytest.fixture
def inspect(capsys):
    """Run the command, and give its exit status, its output (parsed, for --json) and its errors."""

    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main(["inspect", *map(str, arguments)])
        out, err = capsys.readouterr()
        return ended.value.code, json.loads(out) if "--json" in arguments else out, err

    return run
