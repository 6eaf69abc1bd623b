"""YAML as people write it for RLlib. Importing it is slow, so only a YAML file does."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from compat import reading
from compat.configs.expressions import brief
from compat.configs.inputs.size_limits import MAX_DEPTH, MAX_VALUES, too_large
from compat.configs.inputs.syntax_errors import encoding_error, syntax_error
from compat.errors import InputError

_TAG = "tag:yaml.org,2002:"


@dataclass(frozen=True)
class RepeatedKey:
    """A key that one mapping gives twice. The later value counts, as it did for Ray."""

    path: tuple[str, ...]  #: the keys that lead to it, and the key itself
    earlier_line: int
    line: int

    def __str__(self) -> str:
        return (
            f"The key {brief(self.path[-1])} is given twice, on lines {self.earlier_line} and "
            f"{self.line}."
        )


#: A document's value, and the keys that it repeats.
Document = tuple[Any, tuple[RepeatedKey, ...]]


class _Loader(yaml.CSafeLoader):
    """A safe loader that also reads `None` and `1e-4` as Python does, and leaves dates as text."""


def _by_name(loader: _Loader, suffix: str, node: Any) -> reading.Ref:
    module, _, name = suffix.rpartition(".")
    return reading.Ref(module, name)


_Loader.add_implicit_resolver(f"{_TAG}null", re.compile(r"^None$"), ["N"])
_Loader.add_implicit_resolver(
    f"{_TAG}float", re.compile(r"^[-+]?(\d[\d_]*\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
)
_Loader.add_constructor(f"{_TAG}timestamp", _Loader.yaml_constructors[f"{_TAG}str"])
_Loader.add_constructor(f"{_TAG}python/tuple", _Loader.yaml_constructors[f"{_TAG}seq"])
_Loader.add_multi_constructor(f"{_TAG}python/name:", _by_name)


def parse_yaml(data: bytes) -> list[Document]:
    """The documents in a file that are not empty. Raises InputError, with the line."""
    try:
        _check_size(data)
        documents = list(_documents(data))
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        line, column = (mark.line + 1, mark.column + 1) if mark else (1, 1)
        raise syntax_error(data, line, column, str(error.problem or error.context)) from None
    except yaml.reader.ReaderError as error:
        raise encoding_error(data, error.position, error.reason) from None
    return [(value, repeated) for value, repeated in documents if value is not None]


def _check_size(data: bytes) -> None:
    """Count the values as they are parsed, with aliases written out, before any is built."""
    count = 0
    sizes: dict[str | None, int] = {}  # by anchor
    unclosed: list[tuple[str | None, int]] = []  # each container's anchor, and the count before it
    for event in yaml.parse(data, _Loader):
        if isinstance(event, yaml.ScalarEvent):
            count += 1
        elif isinstance(event, yaml.AliasEvent):
            contains_itself = any(anchor == event.anchor for anchor, _ in unclosed)
            count += 2 * MAX_VALUES if contains_itself else sizes.get(event.anchor, 1)
        elif isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, count))
            count += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = unclosed.pop()
            sizes[anchor] = count - before
        # Here a key counts as well as its value.
        if count > 2 * MAX_VALUES or len(unclosed) > MAX_DEPTH:
            assert event.start_mark is not None
            raise too_large(f"line {event.start_mark.line + 1}")


def _documents(data: bytes) -> Iterator[Document]:
    loader = _Loader(data)
    while loader.check_node():
        node = loader.get_node()
        repeated = tuple(_repeated_keys(node, ()))  # first, since building merges `<<` in
        try:
            yield loader.construct_document(node), repeated
        except (LookupError, AttributeError) as error:  # as PyYAML fails on `!!bool maybe`
            raise InputError(f"a value does not fit its tag: {brief(str(error))}.") from None


def _repeated_keys(node: yaml.Node | None, path: tuple[str, ...]) -> Iterator[RepeatedKey]:
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            yield from _repeated_keys(item, path)
    elif isinstance(node, yaml.MappingNode):
        lines: dict[tuple[str, str], int] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                continue
            line, identity = key.start_mark.line + 1, (key.tag, key.value)
            if identity in lines and key.tag != f"{_TAG}merge":
                yield RepeatedKey((*path, key.value), lines[identity], line)
            lines[identity] = line
            yield from _repeated_keys(value, (*path, key.value))
