"""`rllib-compat check-code`."""

from __future__ import annotations

import gc
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from compat.cli import options
from compat.cli.terminal import emit_json, plain
from compat.errors import InputError

if TYPE_CHECKING:
    from compat.code.checker import Fixes
    from compat.code.findings import Finding


def _line(finding: Finding) -> str:
    cell = f"cell {finding.cell}: " if finding.cell else ""
    text = (
        f"{finding.file}:{finding.line}:{finding.column}: {'error' if finding.breaks else 'note'}: "
        f"{cell}{finding.message}{' [fixable]' if finding.edits else ''}"
    )
    return plain(text).replace("\n", "\\n")


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _summary(findings: list[Finding], files: int, ray: str) -> str:
    errors = sum(it.breaks for it in findings)
    text = (
        f"{_count(errors, 'error')} and {_count(len(findings) - errors, 'note')} "
        f"in {_count(files, 'file')}, for Ray {ray}."
    )
    fixable = sum(bool(it.edits) for it in findings)
    return f"{text} --fix mends {fixable}." if fixable else text


def _write(fixes: Fixes) -> None:
    from compat.code.sources import replace_file

    try:
        for path in fixes.contents:  # a read-only file stops all, as a fix may span files
            path.open("ab").close()
        for path, content in fixes.contents.items():
            replace_file(path, content)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. --diff shows the fixes."
        ) from None


def run(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="Python files, notebooks or folders.")
    ],
    target: Annotated[
        str | None,
        typer.Option(metavar="V", help="The Ray release to check for. Default: the installed one."),
    ] = None,
    diff: Annotated[
        bool, typer.Option("--diff", help="Show the fixes that keep the meaning. Write nothing.")
    ] = False,
    fix: Annotated[bool, typer.Option("--fix", help="Make those fixes, in place.")] = False,
    as_json: options.Json = False,
) -> None:
    """List what in your source will raise, or be silently ignored. Nothing of it is run."""
    from compat.code.checker import Fixes, find_all, fix_all, unified_diff
    from compat.code.project import Project
    from compat.code.sources import find_files
    from compat.code.target import find_target

    if diff and fix:
        raise InputError("Pass --diff to see the fixes, or --fix to make them, but not both.")
    ray, files = find_target(target), find_files(it.expanduser() for it in paths)
    if not files:
        raise InputError(
            f"Expected .py or .ipynb files in {', '.join(map(str, paths))}, but found none."
        )
    gc.set_threshold(200_000)  # or a third of the time goes to scanning syntax trees in use
    project = Project(files)
    findings = find_all(project, ray)
    fixes = fix_all(project, ray, findings) if diff or fix else Fixes(findings)
    patch = "".join(
        unified_diff(it, it.read_bytes(), new) for it, new in fixes.contents.items() if diff
    )
    if fix:
        _write(fixes)
        findings = fixes.remaining
    for path, reason in fixes.refused.items():
        print(plain(f"{path} is not fixed: {reason}."), file=sys.stderr)
    if as_json:
        document = {
            "target": ray.ray,
            "files": len(files),
            "findings": [it.as_json() for it in findings],
        }
        document |= {"fixed": [it.as_json() for it in fixes.fixed]} if fix else {}
        emit_json(document | ({"diff": patch} if diff else {}))
    else:
        # With --diff, standard output is the patch and nothing else.
        stream = sys.stderr if diff else sys.stdout
        sys.stdout.write(plain(patch.replace("\r\n", "\n")) if sys.stdout.isatty() else patch)
        lines = [*map(_line, findings), _summary(findings, len(files), ray.ray)]
        if fix:
            lines.insert(-1, f"Fixed {len(fixes.fixed)} in {_count(len(fixes.contents), 'file')}.")
        print("\n".join(lines), file=stream)
    raise typer.Exit(int(any(it.breaks for it in findings)))
