import pytest


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch, local_ray):
    """The printed commands write into the working folder."""
    monkeypatch.chdir(tmp_path)
