import os
from pathlib import Path

import pytest

from rllib_compat_guest import runtime

ROOT = Path(__file__).resolve().parent.parent

os.environ.update(runtime.SETTINGS)
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def checkpoints():
    """The committed fixtures."""
    return ROOT / "checkpoints"


@pytest.fixture(scope="session")
def samples():
    """Real files from public repositories, which are kept outside this one."""
    folder = Path(os.environ.get("RLLIB_COMPAT_SAMPLES", ROOT.parent / "shared" / "samples"))
    if not folder.is_dir():
        pytest.skip("no sample files: set RLLIB_COMPAT_SAMPLES to their folder")
    return folder


@pytest.fixture(scope="session")
def local_ray():
    """One private Ray for the whole run. Any test that builds an Algorithm needs it."""
    with runtime.private_ray():
        yield
