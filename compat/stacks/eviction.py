"""Keeping the built stacks under a size, by removing those that were used longest ago.

Stacks hard-link their files from one store of packages, so a package that several have counts
once, and frees its disk when the last of them goes.
"""

from __future__ import annotations

import csv
import math
import os
import shutil
from pathlib import Path

from compat.errors import InputError
from compat.stacks import cache

LIMIT_VARIABLE = "RLLIB_COMPAT_CACHE_GB"
DEFAULT_LIMIT_GB = 20


def limit() -> float:
    """The bytes that the stacks' packages may take."""
    text = os.environ.get(LIMIT_VARIABLE) or str(DEFAULT_LIMIT_GB)
    try:
        gigabytes = float(text)
    except ValueError:
        gigabytes = math.nan
    if not gigabytes >= 0:
        raise InputError(f"{LIMIT_VARIABLE} is {text!r}. Give a number of gigabytes, such as 20.")
    return gigabytes * 1e9


def _packages(stack: Path) -> dict[int, int]:
    """Return each installed package's bytes, by an inode that all its hard links share."""
    sizes = {}
    for info in stack.glob("lib/python*/site-packages/*.dist-info"):
        try:
            with (info / "RECORD").open(encoding="utf-8") as record:
                size = sum(int(row[2] or 0) for row in csv.reader(record) if len(row) == 3)
            sizes[(info / "METADATA").stat().st_ino] = size
        except FileNotFoundError:  # Another process is building or removing it.
            continue
    return sizes


def _drop_unused_packages() -> None:
    """Remove the wheels in uv's cache that no stack links to any more."""
    with cache.if_idle(cache.packages_folder()) as is_idle:
        wheels = cache.packages_folder().glob("wheels-v*/**/*") if is_idle else ()
        for link in [it for it in wheels if it.is_symlink()]:
            if all(it.stat().st_nlink == 1 for it in link.glob("*.dist-info/METADATA")):
                files = link.resolve()
                for entry in (*link.parent.glob(f"{link.name}.*"), link):
                    entry.unlink()
                shutil.rmtree(files, ignore_errors=True)


def make_room() -> list[str]:
    """Remove idle stacks until the rest fit the limit. Return their names."""
    allowed = limit()
    stamps = cache.cache_root().glob(f"stacks/*/{cache.STAMP}")
    held = {it.parent: _packages(it.parent) for it in stamps}
    removed = []
    for stack in sorted(held, key=cache.last_use):
        shared = {number: size for sizes in held.values() for number, size in sizes.items()}
        if sum(shared.values()) <= allowed:
            break
        with cache.if_idle(stack) as is_idle:
            if is_idle:
                cache.remove(stack)
                del held[stack]
                removed.append(stack.name)
    if removed:
        _drop_unused_packages()
    return removed
