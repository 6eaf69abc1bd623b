"""Building a stack's virtual environment, and the variables that its processes run with."""

from __future__ import annotations

import datetime
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from compat.stacks import eviction
from compat.stacks.cache import (
    STAMP,
    Lease,
    bytecode_variables,
    cache_root,
    guard,
    guest_folder,
    short_digest,
)
from compat.stacks.catalog import Stack
from compat.stacks.installer import run_tool, source_flags, uv
from compat.stacks.lock_files import UNPARSABLE, build_flags, lock_file
from compat.stacks.pythons import find_python
from rllib_compat_guest.runtime import private_environment

#: Variables that would lead a guest to another environment's packages or to a running cluster.
#: Ray gives many of its own to a task, and a private Ray below that task must have none of them.
_FOREIGN = ("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV", "RAY_")
#: From then on `torch.load` refuses NumPy arrays. A Ray from before must not be blamed for that,
#: where its stack has a later torch.
_TORCH_2_6 = datetime.date(2025, 1, 29)
_QUIET_AND_SMALL = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "CUDA_VISIBLE_DEVICES": "",
    "TF_CPP_MIN_LOG_LEVEL": "2",
    "SDL_VIDEODRIVER": "dummy",
    "PYTHONHASHSEED": "0",
    "PYTHONUNBUFFERED": "1",
}


@dataclass(frozen=True)
class Venv:
    """A built environment."""

    folder: Path
    #: What its processes need beyond the usual variables.
    variables: Mapping[str, str] = field(default_factory=dict)
    #: A stack is not evicted while its Venv lives, so keep that for as long as its processes run.
    lease: Lease | None = field(default=None, compare=False, repr=False)

    @property
    def python(self) -> Path:
        return self.folder / "bin" / "python"

    def environment(self, home: Path, paths: Sequence[str | Path] = ()) -> dict[str, str]:
        """Variables for a guest process with `home` as its home folder, and `paths` importable."""
        inherited = {name: it for name, it in os.environ.items() if not name.startswith(_FOREIGN)}
        return {
            **inherited,
            **_QUIET_AND_SMALL,
            **bytecode_variables(),
            **self.variables,
            **private_environment(home),
            "PATH": os.pathsep.join([str(self.python.parent), *os.get_exec_path()]),
            "PYTHONPATH": os.pathsep.join(map(str, [guest_folder(), *paths])),
        }


def _install_with_old_pip(stack: Stack, venv: Venv, pin: str, scratch: Path) -> None:
    tools = scratch / "tools"
    command = ["pip", "install", f"--python={venv.python}", f"--target={tools}", "pip<24.1"]
    uv([*command, *stack.build_pins, *source_flags(extra_indexes=True)], "install an old pip")
    pip = ["env", f"PYTHONPATH={tools}", str(venv.python), "-m", "pip"]
    run_tool([*pip, "install", "--no-deps", "--no-build-isolation", pin], f"install {pin}")


def install(stack: Stack, folder: Path, requirements: Sequence[str]) -> Venv:
    """Make `folder` an environment with the stack's Python and these requirements, unless it is.

    An environment cannot be moved, so it is built in place, and a stamp is written last.
    """
    venv, stamp_file = Venv(folder), folder / STAMP
    stamp = short_digest(stack.python, *requirements)
    with guard(folder), tempfile.TemporaryDirectory() as scratch:
        if stamp_file.exists() and stamp_file.read_text() == stamp and venv.python.exists():
            return venv
        python = find_python(stack.python)
        shutil.rmtree(folder, ignore_errors=True)
        uv(["venv", "--no-project", f"--python={python}", folder], f"create {folder}")
        flags = [*source_flags(extra_indexes=True), *build_flags(stack, Path(scratch))]
        flags.append("--link-mode=hardlink")
        lines = "\n".join(line for line in requirements if line != UNPARSABLE)
        command = ["pip", "install", f"--python={venv.python}", *flags, "-r", "-"]
        uv(command, f"install {stack.name}", stdin=lines)
        if UNPARSABLE in requirements:
            _install_with_old_pip(stack, venv, UNPARSABLE, Path(scratch))
        stamp_file.write_text(stamp)
    return venv


def lock_digest(stack: Stack, extra: str | None = None) -> str:
    """Return a digest that changes whenever the environment would."""
    return short_digest(stack.python, lock_file(stack, extra).read_text(encoding="utf-8"))


def build(stack: Stack, extra: str | None = None) -> Venv:
    """The stack's environment, built on first use. Each lock has a folder of its own."""
    folder = cache_root() / "stacks" / f"{stack.label(extra)}-{lock_digest(stack, extra)}"
    lease, is_new = Lease(folder), not (folder / STAMP).exists()
    eviction.limit()  # A bad one is better named before the work.
    install(stack, folder, lock_file(stack, extra).read_text(encoding="utf-8").splitlines())
    if is_new:
        eviction.make_room()
    is_older = stack.released < _TORCH_2_6
    return Venv(folder, {"TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"} if is_older else {}, lease)
