"""Running uv, with the package sources that the user gave to pip.

uv reads none of pip's settings. Passing them on is what makes it take a CPU build of torch from a
folder or an index that the user set up, and not gigabytes of CUDA libraries.
"""

from __future__ import annotations

import configparser
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from compat.errors import StackError
from compat.stacks.cache import Lease, cache_root, guard, packages_folder

TIMEOUT = 3600


def run_tool(command: Sequence[str | Path], purpose: str, *, stdin: str = "") -> str:
    """Run a program and return its output, or say which purpose failed and why."""
    try:
        done = subprocess.run(
            list(map(str, command)), input=stdin, capture_output=True, text=True, timeout=TIMEOUT
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise StackError(f"Could not {purpose}: {error}") from error
    if done.returncode:
        tail = "\n".join(done.stderr.strip().splitlines()[-15:])
        raise StackError(f"Could not {purpose}:\n{tail}")
    return done.stdout


@cache
def uv_program() -> str:
    """uv from this environment or the PATH, else a copy that pip installs into the cache."""
    beside = str(Path(sys.executable).parent)
    found = shutil.which("uv", path=beside) or shutil.which("uv")
    if found and subprocess.run([found, "--version"], capture_output=True).returncode == 0:
        return found
    folder = cache_root() / "tools" / "uv"
    with guard(folder):
        if not (folder / "bin" / "uv").exists():
            run_tool([sys.executable, "-m", "venv", "--clear", folder], "make a venv for uv")
            run_tool([folder / "bin" / "python", "-m", "pip", "install", "uv"], "install uv")
    return str(folder / "bin" / "uv")


def _pip_files() -> list[Path]:
    """pip's config files, the weakest first."""
    chosen = os.environ.get("PIP_CONFIG_FILE")
    if chosen == os.devnull:
        return []
    shared = os.environ.get("XDG_CONFIG_DIRS", "/etc/xdg").split(os.pathsep)
    own = Path(os.environ.get("XDG_CONFIG_HOME", Path.home() / ".config"))
    return [
        *(Path(folder, "pip", "pip.conf") for folder in shared),
        Path("/etc/pip.conf"),
        Path.home() / ".pip" / "pip.conf",
        own / "pip" / "pip.conf",
        Path(sys.prefix, "pip.conf"),
        *([Path(chosen)] if chosen else []),
    ]


def pip_setting(name: str) -> list[str]:
    """The values of one of pip's options, from its variable or else its config files."""
    variable = os.environ.get("PIP_" + name.upper().replace("-", "_"))
    if variable is not None:
        return variable.split()
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read(_pip_files(), encoding="utf-8")
    except configparser.Error as error:
        raise StackError(f"Cannot read pip's settings: {error}") from error
    for section in ("install", "global"):
        for spelling in (name, name.replace("-", "_")):
            if parser.has_option(section, spelling):
                return parser.get(section, spelling).split()
    return []


def source_flags(*, extra_indexes: bool) -> list[str]:
    """uv's flags for pip's sources. An index that the user gave to uv itself wins."""
    flags = [f"--find-links={place}" for place in pip_setting("find-links")]
    if not {"UV_DEFAULT_INDEX", "UV_INDEX_URL"} & set(os.environ):
        flags += [f"--default-index={url}" for url in pip_setting("index-url")]
    extras = pip_setting("extra-index-url") if extra_indexes else []
    if extras:  # pip takes the best version from any index, and so must uv here
        flags += [*(f"--index={url}" for url in extras), "--index-strategy=unsafe-best-match"]
    return flags


def uv(arguments: Sequence[str | Path], purpose: str, *, stdin: str = "") -> str:
    lease = Lease(packages_folder())
    try:
        command = [uv_program(), "--no-progress", f"--cache-dir={packages_folder()}", *arguments]
        return run_tool(command, purpose, stdin=stdin)
    finally:
        lease.end()
