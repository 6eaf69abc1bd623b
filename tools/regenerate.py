"""Remake the generated files: each stack's defaults, and the key reference in the docs.

Usage: python -m tools.regenerate [--stack V]... [--docs-only]
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from compat.errors import CompatError, StackError
from compat.outputs import write_text
from compat.releases.measured import FOLDER
from compat.stacks import Stack, all_stacks, build, find_stack
from tools.key_reference import key_reference

REFERENCE = Path(__file__).parents[1] / "docs" / "config-keys.md"


def dump_defaults(stack: Stack) -> dict[str, Any]:
    """Ask the stack's own Ray for its defaults, in one process."""
    venv = build(stack)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "defaults.json"
        done = subprocess.run(
            [venv.python, "-m", "rllib_compat_guest.defaults", file],
            env=venv.environment(Path(folder) / "home"),
            cwd=folder,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise StackError(f"Ray {stack.ray} gave no defaults:\n{done.stderr[-2000:]}")
        return json.loads(file.read_text(encoding="utf-8"))


def _one_key_a_line(value: Any, levels: int, indent: str = "") -> str:
    """JSON in which a moved default is a one-line diff."""
    if not levels or not isinstance(value, dict) or not value:
        return json.dumps(value, sort_keys=True)
    lines = [
        f"{indent} {json.dumps(key)}: "
        + _one_key_a_line(item, levels - (2 if key == "shared" else 1), indent + " ")
        for key, item in sorted(value.items())
    ]
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def main() -> int:
    """Carry on past a stack that fails, and exit 1 if one did."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stack", action="append", default=[], metavar="V")
    parser.add_argument("--docs-only", action="store_true", help="ask no stack")
    arguments = parser.parse_args()
    stacks = [find_stack(version) for version in arguments.stack] or all_stacks()
    failed = False
    for stack in [] if arguments.docs_only else stacks:
        try:
            defaults = dump_defaults(stack)
        except CompatError as error:
            print(f"error: {error}", file=sys.stderr)
            failed = True
            continue
        write_text(FOLDER / f"{stack.name}.json", _one_key_a_line(defaults, 3) + "\n")
        print(f"{stack.name}: {', '.join(defaults['algorithms'])}", flush=True)
    write_text(REFERENCE, key_reference())
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
