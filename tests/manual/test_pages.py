"""What the README and the pages show must work, from the root of a checkout.

Each page's `sh` and `python` blocks run in order, in a folder of its own. A command ends with
status 0, unless its comment says `exits 1`. The README's `console` blocks run too, and must print
the lines that they show. A nox session or a link must exist.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def command_of(line):
    program, *arguments = shlex.split(line, comments=True)
    return [Path(sys.executable).with_name(program), *arguments]


def steps(page):
    """Each command to run, with the status that it must end with."""
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.S | re.M):
        if language == "python":
            yield [sys.executable, "-c", block], 0
        for line in block.splitlines() if language == "sh" else ():
            if line.startswith("rllib-compat "):
                yield command_of(line), int("exits 1" in line)


@pytest.fixture
def run(tmp_path):
    """Runs a command in a folder that looks like a checkout's root, and returns what it printed."""
    for name in ("checkpoints", "examples"):
        (tmp_path / name).symlink_to(ROOT / name)
    variables = {name: it for name, it in os.environ.items() if name != "PYTHONPATH"}

    def run(command, status=0):
        done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert done.returncode == status, f"{command}\n{done.stdout[-2000:]}{done.stderr[-2000:]}"
        assert "Traceback" not in done.stderr
        return done.stdout

    return run


@pytest.mark.parametrize("page", [it for it in PAGES if any(steps(it))], ids=lambda page: page.name)
def test_its_commands_and_its_python_work(page, run):
    for command, status in steps(page):
        run(command, status)


def test_the_readme_shows_real_output(run):
    blocks = re.findall(r"^```console\n\$ (.*?)^```", README.read_text(), re.S | re.M)
    assert blocks
    for line, *shown in map(str.splitlines, blocks):
        printed = run(command_of(line)).splitlines()
        assert [it for it in shown if it not in ("...", *printed)] == [], printed


def test_the_readme_lists_every_page():
    table = README.read_text().partition("## Manual")[2]
    assert set(re.findall(r"\(docs/([\w-]+\.md)\)", table)) == {it.name for it in PAGES[1:]}


@each_page
def test_its_nox_sessions_exist(page):
    sessions = re.findall(r"@nox\.session.*\ndef (\w+)", (ROOT / "noxfile.py").read_text())
    assert set(re.findall(r"nox -s (\w+)", page.read_text())) <= set(sessions)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@each_page
def test_its_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_ci_runs_the_readmes_test_command():
    (line,) = re.findall(r"^python3 .*nox -s tests$", README.read_text(), re.M)
    assert line in (ROOT / ".ci" / "run").read_text()
