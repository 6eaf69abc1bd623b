"""`rllib-compat clean`."""

from __future__ import annotations

from typing import Annotated

import typer

from compat.cli import options, terminal


def run(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the sizes.")] = False,
    as_json: options.Json = False,
) -> None:
    """Free the disk that built stacks take. Fixtures stay."""
    from compat import stacks

    sizes = stacks.clean(dry_run=dry_run)
    if as_json:
        terminal.emit_json({"removed": not dry_run, "bytes": sizes})
        return
    for name, size in sizes.items():
        print(f"{size / 1e9:6.2f} GB  {terminal.plain(name)}")
    verb = "In use:" if dry_run else "Removed"
    print(f"{verb} {sum(sizes.values()) / 1e9:.1f} GB in {terminal.plain(stacks.cache_root())}.")
