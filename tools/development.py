"""The environment that the nox sessions run in: the current stack, this checkout and its tools."""

from __future__ import annotations

from pathlib import Path

from compat.outputs import write_text
from compat.stacks.catalog import Stack, current_stack, parse_toml
from compat.stacks.lock_files import lock_file, resolve
from compat.stacks.venvs import Venv, install

#: What the checkout needs beyond the current stack's lock.
TOOLS_LOCK = "dev-requirements.txt"


def _pins(path: Path) -> list[str]:
    return [line for line in path.read_text(encoding="utf-8").splitlines() if line[:1].isalnum()]


def _requirements(checkout: Path) -> list[str]:
    project = parse_toml((checkout / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    return [*project["dependencies"], *project["optional-dependencies"]["dev"]]


def lock_tools(checkout: Path) -> Path:
    """Resolve `pyproject.toml` on top of the current stack's lock."""
    stack = current_stack()
    fixed = _pins(lock_file(stack))
    pins = [pin for pin in resolve(stack, [*fixed, *_requirements(checkout)]) if pin not in fixed]
    header = "# What development needs on top of the current stack. Written by `nox -s lock`."
    write_text(checkout / TOOLS_LOCK, "\n".join([header, *pins, ""]))
    return checkout / TOOLS_LOCK


def development_env(checkout: Path, stack: Stack | None = None) -> Venv:
    """The environment under `.nox`, in the current stack with locked tools or in another."""
    tools = _pins(checkout / TOOLS_LOCK) if stack is None else _requirements(checkout)
    folder = checkout / ".nox" / ("dev" if stack is None else stack.name)
    stack = stack or current_stack()
    requirements = [*_pins(lock_file(stack)), *tools, f"-e {checkout.as_uri()}"]
    project = (checkout / "pyproject.toml").read_text(encoding="utf-8")
    # As comments, so that a new entry point or dependency rebuilds the environment.
    return install(stack, folder, [*requirements, *(f"# {it}" for it in project.splitlines())])
