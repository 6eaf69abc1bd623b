import signal
import textwrap

import pytest

from compat.cli.main import main
from compat.code.checker import find_all, fix_all
from compat.code.project import Project
from compat.code.target import find_target


def command(capsys, *arguments, name="check-code"):
    """The exit status and the standard output of one command."""
    handler = signal.getsignal(signal.SIGTERM)
    with pytest.raises(SystemExit) as ending:
        main([name, *map(str, arguments)])
    signal.signal(signal.SIGTERM, handler)
    return ending.value.code, capsys.readouterr().out


def write(folder, code, name="train.py"):
    file = folder / name
    file.write_text(textwrap.dedent(code).lstrip("\n"), encoding="utf-8")
    return file


def findings(*files, target="current"):
    return find_all(Project(dict.fromkeys(files, True)), find_target(target))


def fixed(file, target="current"):
    project, ray = Project({file: True}), find_target(target)
    fixes = fix_all(project, ray, find_all(project, ray))
    assert not fixes.refused
    return project.content(file).decode()
