"""From conversions to a Python file that builds them with plain Ray.

Text from the input reaches the file only through `repr`, or as an escaped comment. The exception
is a script, whose own expressions are code already.
"""

from __future__ import annotations

import ast
import keyword
import math
import sys
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from packaging.version import Version

from compat.configs.builder import portable_parts, portable_source
from compat.configs.expressions import Call, Expression, Helper, Named, brief
from compat.configs.space_expression import space_expression
from compat.errors import RefusedError
from compat.releases.targets import Trait
from compat.spaces import is_space

if TYPE_CHECKING:
    from compat.configs.result import Conversion

_WIDTH = 100
_HEADER = '"""An RLlib config, converted by rllib-compat. Build it with `config.{}()`."""'
_OWN_NAMES = ("config", "stop", "experiments", "float", "set", "frozenset", "range")


def _identifier(dotted: str) -> str:
    if not all(part.isidentifier() and not keyword.iskeyword(part) for part in dotted.split(".")):
        raise RefusedError(f"Cannot write an import of {brief(dotted)}: it is no Python name.")
    return dotted


def _importable(value: Any) -> Named:
    """The name of a live class or function, if importing that name gives it back."""
    module, name = getattr(value, "__module__", None), getattr(value, "__qualname__", "")
    if module in (None, "__main__") or getattr(sys.modules.get(module), name, None) is not value:
        raise RefusedError(
            f"Cannot write {brief(value)} to a file. Put it in a module, and name it with --set."
        )
    return Named(module, name)


def _bracketed(opening: str, items: list[str], closing: str, indent: int) -> str:
    line = opening + ", ".join(items) + closing
    if "\n" not in line and indent + len(line) <= _WIDTH - 28:
        return line
    inside = "".join(textwrap.indent(f"{item},\n", "    ") for item in items)
    return f"{opening}\n{inside}{closing}"


class _Writer:
    """Writes expressions, and notes what they need imported or defined."""

    def __init__(self) -> None:
        self.helpers: set[str] = set()
        self.aliases: dict[Named, str] = {}
        self.modules: list[str] = []
        self.quoted: dict[str, None] = {}  #: statements from a script, in their order
        tree = ast.parse(portable_source())
        names = (node.id for node in ast.walk(tree) if isinstance(node, ast.Name))
        defined = (getattr(node, "name", "") for node in tree.body)
        self.taken = {*names, *defined, *_OWN_NAMES}
        #: What the helpers import. A config that names the same thing needs no alias for it.
        self.shared = {
            Named(node.module or "", each.name)
            for node in tree.body
            if isinstance(node, ast.ImportFrom)
            for each in node.names
        }

    def named(self, named: Named) -> str:
        first, dot, rest = _identifier(named.name).partition(".")
        key = Named(_identifier(named.module), first)
        if key not in self.aliases:
            alias = first
            while key not in self.shared and (alias in self.taken or alias.startswith("config_")):
                alias = f"my_{alias}"
            self.taken.add(alias)
            self.aliases[key] = alias
        return self.aliases[key] + dot + rest

    def call(self, function: str, args: Sequence[Any], kwargs: dict[str, Any], depth: int) -> str:
        items = [self.write(item, depth + 1) for item in args]
        items += [f"{_identifier(key)}={self.write(it, depth + 1)}" for key, it in kwargs.items()]
        return _bracketed(f"{function}(", items, ")", 4 * depth)

    def write(self, value: Any, depth: int = 0) -> str:
        if isinstance(value, float) and not math.isfinite(value):
            return f"float({str(float(value))!r})"
        if value is None or type(value) in (bool, int, float, complex, str, bytes):
            return repr(value)
        if isinstance(value, np.generic):
            return self.write(value.item(), depth)
        if isinstance(value, np.ndarray):
            return self.write(
                Call(Named("numpy", "array"), (value.tolist(), value.dtype.name)), depth
            )
        if isinstance(value, Call):
            return self.call(self.write(value.function), value.args, value.kwargs, depth)
        if isinstance(value, Expression):
            self.quoted.update(dict.fromkeys(value.needs))
            return value.text
        if isinstance(value, Helper):
            self.helpers.add(value.name)
            return value.name
        if isinstance(value, dict | list | tuple | set | frozenset):
            return self.collection(value, depth)
        if is_space(value):
            return self.write(space_expression(value), depth)
        return self.named(value if isinstance(value, Named) else _importable(value))

    def collection(self, value: Any, depth: int) -> str:
        if isinstance(value, dict):
            items = [f"{self.write(k)}: {self.write(it, depth + 1)}" for k, it in value.items()]
            return _bracketed("{", items, "}", 4 * depth)
        items = [self.write(item, depth + 1) for item in value]
        if isinstance(value, set | frozenset):
            return _bracketed("{", sorted(items), "}", 4 * depth) if items else "set()"
        if isinstance(value, tuple):
            return f"({items[0]},)" if len(items) == 1 else _bracketed("(", items, ")", 4 * depth)
        return _bracketed("[", items, "]", 4 * depth)

    def preamble(self) -> str:
        """The imports, then the helpers' own source."""
        parts, lines = portable_parts(self.helpers), portable_source().splitlines()
        imports = [ast.unparse(it) for it in parts if isinstance(it, ast.Import | ast.ImportFrom)]
        for named, alias in self.aliases.items():
            renamed = "" if alias == named.name else f" as {alias}"
            imports.append(f"from {named.module} import {named.name}{renamed}")
        used = {named.module for named in self.aliases}
        imports += [f"import {_identifier(it)}" for it in self.modules if it not in used]
        definitions = [
            "\n".join(lines[part.lineno - 1 : part.end_lineno])
            for part in parts
            if isinstance(part, ast.FunctionDef | ast.ClassDef)
        ]
        for statement in self.quoted:
            is_import = statement.startswith(("import ", "from "))
            (imports if is_import else definitions).append(statement)
        ordered = sorted(set(imports), key=lambda line: (line.startswith("from"), line))
        return "\n\n\n".join(["\n".join(ordered), *definitions])


def _comment(text: str) -> list[str]:
    escaped = text.encode("unicode_escape").decode("ascii")
    return textwrap.wrap(escaped, _WIDTH, initial_indent="# ", subsequent_indent="#   ")


def _remarks(conversion: Conversion) -> list[str]:
    title = f"The experiment {conversion.name!r}: " if conversion.name else ""
    remarks = [f"{title}{conversion.source_algorithm} of Ray {conversion.from_ray}."]
    if conversion.ray:
        remarks.append(f"For Ray {conversion.ray}, whose own defaults are left out.")
    if conversion.api == "old":
        remarks.append(f"On the old API. {conversion.api_reason}")
    if conversion.pinned:
        remarks.append(f"Old defaults: {', '.join(pin.setting for pin in conversion.pinned)}.")
    remarks += [f"Assumed: {line}" for line in conversion.assumed]
    remarks += [f"Differs: {line}" for line in conversion.differences]
    lost = [
        key.key for key in conversion.keys if key.dropped or key.fate in ("unsupported", "unknown")
    ]
    remarks += [f"Left out: {', '.join(lost)}."] if lost else []
    return [line for remark in remarks for line in _comment(remark)]


def _has_search(value: Any) -> bool:
    if isinstance(value, Call):
        return value.function == Named("ray.tune", "grid_search") or _has_search(
            [value.args, value.kwargs]
        )
    if isinstance(value, dict | list | tuple):
        return any(map(_has_search, value.values() if isinstance(value, dict) else value))
    return isinstance(value, Expression) and value.is_search


def _statements(writer: _Writer, conversion: Conversion, variable: str) -> list[str]:
    plan = conversion.plan
    writer.modules += plan.imports
    steps = [f"{writer.write(plan.config_class)}()"]
    steps += [writer.call(f".{method}", (), kwargs, 1) for method, kwargs in plan.calls.items()]
    lines = [
        *_remarks(conversion),
        f"{variable} = (",
        textwrap.indent("\n".join(steps), "    "),
        ")",
    ]
    if plan.env_factory is not None:
        bind, factory = (
            writer.write(Named("compat.envs", "bind_env")),
            writer.write(plan.env_factory),
        )
        options = f"max_episode_steps={plan.horizon!r}"
        if plan.keeps_key_order:
            options += ", keeps_key_order=True"
        lines += [
            "# Only this needs rllib-compat, which adapts the environment if it has to.",
            f"bound = {bind}({factory}, {variable}.env_config, {options})",
            f"{variable} = bound.apply({variable})",
        ]
    if plan.searches or _has_search(plan.calls):
        lines.append("# This is a search: run it as the `param_space` of a `tune.Tuner`.")
    return lines + [f"{variable}.{name} = {writer.write(it)}" for name, it in plan.searches.items()]


def python_file(conversions: Sequence[Conversion]) -> str:
    """The source. It defines `config` and `stop`, or for several conversions `experiments`."""
    writer = _Writer()
    if len(conversions) == 1:
        body = _statements(writer, conversions[0], "config")
        if conversions[0].stop:
            body.append(f"stop = {writer.write(dict(conversions[0].stop))}")
    else:
        body, table = [], []
        for number, it in enumerate(conversions, start=1):
            body += [*_statements(writer, it, f"config_{number}"), ""]
            stop = writer.write(dict(it.stop), 1)
            repeated = [other.name for other in conversions].count(it.name) > 1
            name = f"{it.name or 'experiment'}-{number}" if repeated or not it.name else it.name
            table.append(f"{name!r}: {{'config': config_{number}, 'stop': {stop}}}")
        body.append(_bracketed("experiments = {", table, "}", _WIDTH))
    targets = [Version(it.ray) for it in conversions if it.ray]
    header = _HEADER.format(
        "build" if any(map(Trait.EARLY_NAMES.value.covers, targets)) else "build_algo"
    )
    return f"{header}\n\n{writer.preamble()}\n\n\n" + "\n".join(body) + "\n"
