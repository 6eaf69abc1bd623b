"""YAML as people write it for RLlib. Importing it is slow, so only a YAML file does."""

from __future__ import annotations

import re
from collections.abc import Hashable
from typing import Any

import yaml

from compat import reading
from compat.configs.expressions import brief
from compat.errors import InputError

_TAG = "tag:yaml.org,2002:"


class _Loader(yaml.SafeLoader):
    """With Python's `None` and `1e-4`, and no key twice."""

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if isinstance(key, yaml.ScalarNode) and key.tag != f"{_TAG}merge":
                if key.value in seen:
                    problem = f"the key {brief(key.value)} is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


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


def parse_yaml(text: str) -> list[Any]:
    """The documents in a text."""
    try:
        return [it for it in yaml.load_all(text, _Loader) if it is not None]
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        place = f"line {mark.line + 1}, column {mark.column + 1}: " if mark else ""
        raise InputError(f"{place}{error.problem or error.context}.") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise InputError(f"line {line}: expected text, but found a control character.") from None
