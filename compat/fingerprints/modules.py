"""The digest of a user's modules, and of those of theirs that they import. None is imported."""

from __future__ import annotations

import ast
import importlib.util
import marshal
import pkgutil
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path

from compat.fingerprints.digests import Unknowable, digest
from compat.fingerprints.software import is_installed, search_path

#: A text that may name code to import later, as Gymnasium's entry points and RLlib's configs do.
_REFERENCE = re.compile(r"[A-Za-z_]\w*([.:][A-Za-z_]\w*)+")
_IMPORTERS = {"import_module", "__import__"}
_RUNNERS = {"exec_module", "load_module", "load_source", "run_module", "run_path", "addsitedir"}
_PYC_HEADER = 16

#: For each module that this process has imported: its spec, and its source when first looked at.
_first_seen: dict[str, tuple[ModuleSpec, bytes]] = {}


def find(name: str) -> ModuleSpec | None:
    """Find a module's spec. `importlib.util.find_spec` alone would run the packages above it."""
    package, _, last = name.rpartition(".")
    if package:
        outer = find(package)
        folders = list(outer.submodule_search_locations or ()) if outer else []
        return PathFinder.find_spec(last, folders)
    if name in ("", "__main__"):
        return None
    with suppress(ValueError, ImportError):
        return importlib.util.find_spec(name) or PathFinder.find_spec(name, search_path())
    return None


def named_in(text: str) -> list[str]:
    """The module that a text such as `package.module:Name` may refer to."""
    return [text.partition(":")[0]] if _REFERENCE.fullmatch(text) else []


def modules_digest(names: Iterable[str]) -> str:
    """Digest these modules and the user's modules that they import. Other names are skipped."""
    sources: dict[str, str] = {}
    given = set(names)
    waiting, seen = list(given), set()
    while waiting:
        name = waiting.pop()
        if name in seen:
            continue
        seen.add(name)
        package, _, last = name.rpartition(".")
        waiting.append(package)
        if last == "*":
            waiting += _members(package)
        spec = find(name)
        if spec is None or not spec.has_location or not spec.origin:
            continue
        is_own = not is_installed(spec.origin)
        if not is_own and name not in given:
            continue
        source = Path(spec.origin).read_bytes()
        sources[name] = digest(source)
        if is_own and spec.origin.endswith(".py"):
            _require_as_imported(name, spec.origin, source)
            is_package = spec.submodule_search_locations is not None
            waiting += _imports(source, name, name if is_package else package)
    return digest(sorted(sources.items()))


def _require_as_imported(name: str, file: str, source: bytes) -> None:
    """Raise Unknowable if a module's file changed after this process imported it."""
    spec = getattr(sys.modules.get(name), "__spec__", None)
    if spec is None:
        return
    if name not in _first_seen or _first_seen[name][0] is not spec:
        _first_seen[name] = spec, b"" if _has_other_bytecode(spec, file, source) else source
    if _first_seen[name][1] != source:
        raise Unknowable(f"the module {name} was edited after this process imported it")


def _has_other_bytecode(spec: ModuleSpec, file: str, source: bytes) -> bool:
    """Whether a module's cached bytecode shows that its file was edited since the import."""
    if sys.dont_write_bytecode or not spec.cached or type(spec.loader) is not SourceFileLoader:
        return False
    try:
        cached = marshal.loads(Path(spec.cached).read_bytes()[_PYC_HEADER:])
    except (OSError, EOFError, ValueError):
        return False
    return bool(cached != compile(source, file, "exec", dont_inherit=True))


@lru_cache(maxsize=4096)
def _imports(source: bytes, name: str, package: str) -> tuple[str, ...]:
    """Return all that a module may import, in its functions too."""
    try:
        nodes = ast.walk(ast.parse(source))
        return tuple(found for node in nodes for found in _imported_by(node, name, package))
    except (SyntaxError, ValueError) as error:
        raise Unknowable(f"the module {name} cannot be parsed") from error


def _imported_by(node: ast.AST, name: str, package: str) -> Iterator[str]:
    match node:
        case ast.Import(names=aliases):
            yield from (alias.name for alias in aliases)
        case ast.ImportFrom(module="sys", names=aliases) if "path" in (a.name for a in aliases):
            raise Unknowable(f"the module {name} changes where modules are found")
        case ast.ImportFrom(module=module, names=aliases, level=level):
            with suppress(ImportError):  # a relative import outside a package
                base = importlib.util.resolve_name("." * level + (module or ""), package)
                yield from (f"{base}.{alias.name}" for alias in aliases)
        case ast.Constant(value=str(text)):
            yield from named_in(text)
        case ast.Attribute(value=ast.Name(id="sys"), attr="path"):
            raise Unknowable(f"the module {name} changes where modules are found")
        case ast.Call(func=ast.Name(id=called) | ast.Attribute(attr=called), args=arguments):
            match arguments:
                case [ast.Constant(value=str(text))] if called in _IMPORTERS:
                    yield text
                case _ if called in _IMPORTERS | _RUNNERS or _is_exec(node):
                    raise Unknowable(f"the module {name} chooses code to load as it runs")


def _is_exec(call: ast.Call) -> bool:
    return isinstance(call.func, ast.Name) and call.func.id == "exec"


def _members(name: str) -> list[str]:
    """What `from name import *` may import."""
    spec = find(name)
    folders = list(spec.submodule_search_locations or ()) if spec else []
    return [f"{name}.{module.name}" for module in pkgutil.iter_modules(folders)]
