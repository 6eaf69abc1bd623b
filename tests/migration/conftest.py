import pytest

from compat.fixtures import Fixture


@pytest.fixture
def unpacked(checkpoints, tmp_path):
    """A fixture's bare checkpoint, such as "2.4.0/ppo-cartpole", with no probe beside it."""

    def unpack(name, into="old"):
        return Fixture.open(checkpoints / f"ray-{name}").unpack(tmp_path / into)

    return unpack
