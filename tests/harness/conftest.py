import pytest

from compat.cli.main import main
from compat.stacks import current_stack


@pytest.fixture(scope="session")
def current(checkpoints):
    """The current stack's fixtures."""
    return checkpoints / current_stack().name


@pytest.fixture
def command(capsys):
    """Run `rllib-compat` in this process, and return its status, output and errors."""

    def run(*arguments):
        with pytest.raises(SystemExit) as ending:
            main([str(each) for each in arguments])
        return ending.value.code, *capsys.readouterr()

    return run
