"""Stacks: locked sets of Python, Ray, gym and torch or TensorFlow, and their virtual environments.

Start at `releases.find_stack`, which takes a Ray version, and `venvs.build`, which installs the
stack into the `cache`. `calls` and `command` run things inside one. The head of `stacks.toml` says
how to add a stack.

The noxfile imports this package before anything is installed, so it keeps to Python 3.9 and to
libraries that come with nox.
"""

from compat.stacks.cache import cache_root, clean
from compat.stacks.catalog import Stack, all_stacks, current_stack
from compat.stacks.lock_files import write_locks
from compat.stacks.releases import find_stack, newest_release, propose
from compat.stacks.venvs import Venv, build

__all__ = [
    "Stack",
    "Venv",
    "all_stacks",
    "build",
    "cache_root",
    "clean",
    "current_stack",
    "find_stack",
    "newest_release",
    "propose",
    "write_locks",
]
