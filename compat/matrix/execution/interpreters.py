"""Which Python a cell runs in: the installed one, a stack, or a stack's TensorFlow variant."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from compat import stacks
from compat.errors import CompatError, InputError, StackError
from compat.matrix.cells import Cell, Target
from compat.stacks.calls import package_folder, users_folders


def installed_target() -> Target:
    try:
        return Target(importlib.metadata.version("ray"))
    except importlib.metadata.PackageNotFoundError:
        raise InputError("Ray is not installed here. Install it, or give --target.") from None


def find_target(name: str) -> Target:
    """The target for a version, for `current`, or for `latest`. Nothing is built yet."""
    ray = stacks.find_stack(name).ray
    return Target(ray, "latest" if name == "latest" else ray)


def has_tensorflow() -> bool:
    return importlib.util.find_spec("tensorflow") is not None


@dataclass(frozen=True)
class Profile:
    """What two cells must have in common to share a worker."""

    target: Target
    route: str
    framework: str
    imports: tuple[str, ...]
    cpus: int

    @classmethod
    def of(cls, cell: Cell) -> Profile:
        # The guest's own modules register nothing on import, so they need no worker to themselves.
        imports = [name for name in cell.imports if name.partition(".")[0] != "rllib_compat_guest"]
        return cls(cell.target, cell.route, cell.framework, tuple(imports), cell.demands.cpus)


@dataclass(frozen=True)
class Interpreter:
    python: str
    venv: stacks.Venv
    paths: tuple[str, ...]

    def environment(self, home: Path) -> dict[str, str]:
        return self.venv.environment(home, self.paths)


def _folders(profile: Profile) -> tuple[str, ...]:
    """Return the folders that a worker imports from, besides its environment's packages."""
    folders = users_folders()
    if profile.route != "stock" and profile.target.stack:
        folders.insert(0, package_folder())
    if profile.route == "stock" or profile.imports:
        folders.append(Path.cwd())
    return tuple(dict.fromkeys(map(str, folders)))


def find_interpreter(profile: Profile) -> Interpreter:
    """Build the profile's stack if need be. Raises a CompatError if that cannot be done."""
    target, folders = profile.target, _folders(profile)
    tensorflow = profile.framework != "torch"
    if target.stack is None and (not tensorflow or has_tensorflow()):
        inherited = os.environ.get("PYTHONPATH", "").split(os.pathsep)
        paths = dict.fromkeys([*map(os.path.abspath, filter(None, inherited)), *folders])
        return Interpreter(sys.executable, stacks.Venv(Path(sys.prefix)), tuple(paths))
    try:
        name = target.stack or target.ray
        stack = stacks.find_stack(name, additions=target.additions, tf=tensorflow)
        venv = stacks.build(stack, "tf" if tensorflow else None)
    except CompatError as error:
        if tensorflow:
            message = f"No variant of Ray {target.ray} with TensorFlow could be built. {error}"
            raise StackError(message) from error
        raise
    return Interpreter(str(venv.python), venv, folders)
