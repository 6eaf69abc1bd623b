"""Errors for a JSON or YAML file that does not parse."""

from __future__ import annotations

import json

from compat.errors import InputError


def syntax_error(data: bytes, line: int, column: int, problem: str) -> InputError:
    """An error that quotes the line, so that a tab or a no-break space can be seen."""
    lines = data.decode(json.detect_encoding(data), "replace").splitlines()
    text = lines[line - 1] if line <= len(lines) else ""
    start = max(column - 40, 0)
    quoted = f" The line has {text[start : start + 80]!r}." if text.strip() else ""
    hint = " Indent it with spaces, not tabs." if text[column - 1 : column] == "\t" else ""
    return InputError(f"line {line}, column {column}: {problem}.{quoted}{hint}")


def encoding_error(data: bytes, position: int, reason: str) -> InputError:
    """An error for bytes that are no text. No other encoding is guessed."""
    line = data.count(b"\n", 0, position) + 1
    return InputError(
        f"line {line}: expected text in UTF-8 or UTF-16 ({reason}). Save it as UTF-8."
    )
