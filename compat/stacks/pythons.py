"""Finding a Python of a given minor version: installed, else through uv, else through conda."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from compat.errors import StackError
from compat.stacks.cache import cache_root, guard
from compat.stacks.installer import run_tool, uv

_REPORT = "import ssl, sys; print('%d.%d' % sys.version_info[:2]); print(sys.executable)"


def _confirmed(candidate: str | Path, version: str) -> Path | None:
    """Return the real program behind a candidate, or None unless it runs and has this version."""
    try:
        done = subprocess.run(
            [candidate, "-c", _REPORT], capture_output=True, text=True, timeout=60
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    lines = done.stdout.splitlines()
    return Path(lines[1]).resolve() if len(lines) == 2 and lines[0] == version else None


def _installed(version: str) -> Iterator[Path]:
    name = f"python{version}"
    yield Path(sys.executable)
    yield from (Path(folder, name) for folder in os.get_exec_path())
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    yield from sorted(pyenv.glob(f"versions/{version}.*/bin/python"), reverse=True)
    yield cache_root() / "pythons" / version / "bin" / "python"


def _through_uv(version: str) -> Path:
    uv(["python", "install", "--no-bin", version], f"download Python {version} with uv")
    return Path(uv(["python", "find", "--system", version], f"find Python {version}").strip())


def _through_conda(version: str) -> Path:
    tool = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if tool is None:
        raise StackError("Neither micromamba nor conda is on the PATH.")
    prefix = cache_root() / "pythons" / version
    with guard(prefix):
        if _confirmed(prefix / "bin" / "python", version) is None:
            shutil.rmtree(prefix, ignore_errors=True)
            channel = ["--override-channels", "-c", "conda-forge"]
            command = [tool, "create", "-y", "-p", str(prefix), *channel, f"python={version}"]
            run_tool(command, f"install Python {version} with {Path(tool).name}")
    return prefix / "bin" / "python"


def find_python(version: str) -> Path:
    """A working CPython such as "3.9"."""
    for candidate in _installed(version):
        found = _confirmed(candidate, version)
        if found:
            return found
    failures = []
    for provide in (_through_uv, _through_conda):
        try:
            found = _confirmed(provide(version), version)
        except StackError as error:
            failures.append(str(error))
        if found:
            return found
    raise StackError(
        f"Python {version} is needed and was not found. Get it with `pyenv install {version}` or "
        f"`uv python install {version}`, or put python{version} on the PATH.\n"
        + "\n".join(failures)
    )
