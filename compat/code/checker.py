"""Checking a project's files, and fixing what can be fixed."""

from __future__ import annotations

import ast
import difflib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from compat.code.checks import Review, Surroundings, check_all
from compat.code.checks.review import surroundings_of
from compat.code.edits import Edit
from compat.code.findings import Finding
from compat.code.flow.interpreter import Interpreter
from compat.code.project import Project
from compat.code.sources import Source, parse_source, split_lines
from compat.code.target import Target

#: One fix can lay open another, but not for ever.
_MOST_ROUNDS = 6
_DICT_CALLS = ("dict", ".update", ".setdefault")


def _syntax_findings(source: Source) -> Iterator[Finding]:
    for it in source.problems:
        message = f"This cannot be read as Python, and is not checked: {it.reason.rstrip('.')}."
        yield Finding(source.path, it.line, it.column, "", True, message, "syntax", cell=it.cell)


def _edit_places(finding: Finding) -> list[tuple[object, ...]]:
    return [
        (type(it), it.spot.cell.source.path, it.spot.start, *list(vars(it).values())[1:])
        for it in finding.edits
    ]


def _merged(findings: Iterable[Finding]) -> list[Finding]:
    """One finding for each place. If two uses of a place need different fixes, it gets none."""
    merged: dict[tuple[Path, int, int, str], Finding] = {}
    for finding in findings:
        first = merged.setdefault(finding.place, finding)
        if first is not finding:
            kept = finding if finding.breaks and not first.breaks else first
            agree = set(_edit_places(first)) == set(_edit_places(finding))
            merged[finding.place] = kept if agree else replace(kept, edits=())
    return sorted(merged.values(), key=lambda it: it.place)


def _is_read_unseen(project: Project, review: Review, finding: Finding) -> bool:
    """Whether a file outside this review imports the dict that a fix changes, and names its key."""
    if finding.kind not in ("config", "result", "argument") or not _is_in_a_dict(finding):
        return False
    quoted = re.compile(rf"""['"]{re.escape(finding.name)}\\?['"]""".encode())
    others = project.with_importers([finding.file]) - review.trace.modules.keys()
    return any(quoted.search(project.content(it)) for it in others)


def _is_in_a_dict(finding: Finding) -> bool:
    """Whether a fix changes a key where it is put into a dict."""
    for edit in finding.edits:
        parent = edit.spot.parent
        is_call = isinstance(parent, ast.Call) and ast.unparse(parent.func).endswith(_DICT_CALLS)
        is_item = isinstance(parent, ast.Subscript) and isinstance(parent.ctx, ast.Store)
        if is_call or is_item or isinstance(parent, ast.Dict):
            return True
    return False


def _checked(project: Project, review: Review) -> Iterator[Finding]:
    check_all(review)
    for finding in review.findings:
        yield replace(finding, edits=()) if _is_read_unseen(project, review, finding) else finding


def find_all(project: Project, target: Target) -> list[Finding]:
    """Every finding, in the order of the files' lines."""
    findings: list[Finding] = []
    waiting: dict[Path, Review] = {}
    around: dict[Path, Surroundings] = defaultdict(Surroundings)
    for path in project.short_bystanders():
        findings += _syntax_findings(project.source(path))
    for path in project.scripts:
        source = project.source(path)
        trace = Interpreter(target, project.find_module).follow(source)
        review = Review(trace, target, surroundings_of(trace, target))
        for module, read in trace.modules.items():
            around[module] |= review.surroundings
            findings += _syntax_findings(read)
        if review.surroundings.apis:
            findings += _checked(project, review)
        else:  # whatever imports it tells which API it is for
            waiting[path] = review
    for path, review in waiting.items():
        review.surroundings = around[path]
        if not around[path].apis and "OldAPIStack" in project.source(path).text:  # Ray's own mark
            review.surroundings |= Surroundings(frozenset({"old"}))
        findings += _checked(project, review)
    return _merged(findings)


@dataclass
class Fixes:
    """What fixing a project comes to. No file has been written."""

    remaining: list[Finding]
    fixed: list[Finding] = field(default_factory=list)  #: at their places before any fix
    contents: dict[Path, bytes] = field(default_factory=dict)
    refused: dict[Path, str] = field(default_factory=dict)  #: files that are left as they are


def _rewritten(project: Project, path: Path, edits: list[Edit]) -> bytes:
    from compat.code.rewriter import NotRewritten, rewrite

    source, texts = project.source(path), {}
    for cell in source.cells:
        if own := [it for it in edits if it.spot.cell.stored == cell.stored]:
            texts[cell] = rewrite(cell, own)
    content = source.with_cells(texts)
    if source.with_cells({}) != project.content(path):
        raise NotRewritten("its encoding would change other characters")
    if len(parse_source(path, content).problems) > len(source.problems):
        raise NotRewritten("the result would not parse")
    return content


def _fix_once(project: Project, findings: list[Finding], refused: dict[Path, str]) -> bool:
    """Make the fixes of one round, and say whether there were any."""
    from compat.code.rewriter import NotRewritten

    while True:  # a fix that spans files is made in all of them or in none
        edits = defaultdict(list)
        for finding in findings:
            if not any(it.spot.cell.source.path in refused for it in finding.edits):
                for edit in finding.edits:
                    edits[edit.spot.cell.source.path].append(edit)
        contents, before = {}, len(refused)
        for path, own in edits.items():
            try:
                contents[path] = _rewritten(project, path, own)
            except NotRewritten as error:
                refused[path] = str(error)
        if len(refused) == before:
            break
    contents = {path: it for path, it in contents.items() if it != project.content(path)}
    for path, content in contents.items():
        project.change(path, content)
    return bool(contents)


def fix_all(project: Project, target: Target, findings: list[Finding]) -> Fixes:
    """Fix and check again until nothing changes, so that a second run has nothing to do."""
    fixes = Fixes(findings)
    for _ in range(_MOST_ROUNDS):
        if not _fix_once(project, fixes.remaining, fixes.refused):
            break
        fixes.remaining = find_all(project, target)
    fixes.contents = dict(project.changed)
    fixes.fixed = [it for it in findings if it.edits and it.file in fixes.contents]
    return fixes


def unified_diff(path: Path, before: bytes, after: bytes) -> str:
    """The change to a file, as `patch -p0` takes it."""
    encoding = parse_source(path, before).encoding.removesuffix("-sig")
    old, new = (split_lines(it.decode(encoding)) for it in (before, after))
    lines = difflib.unified_diff(old, new, str(path), str(path))
    return "".join(
        it if it[-1] in "\r\n" else f"{it}\n\\ No newline at end of file\n" for it in lines
    )
