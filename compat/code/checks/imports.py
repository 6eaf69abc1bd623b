"""Modules, classes and functions of Ray's that moved or went."""

from __future__ import annotations

import ast
from collections import Counter
from itertools import groupby

from compat.code import replacements
from compat.code.checks.moves import Move, algorithm_class, move_of
from compat.code.checks.review import Review, sentence
from compat.code.edits import ITSELF, Edit, Reimport, Rename, Replace, name_for
from compat.code.flow.ray_api import defaults_algorithm
from compat.code.flow.trace import ImportUse, PathUse
from compat.code.target import Standing, Target, is_in_known_package, is_module
from compat.configs.algorithms import REMOVED, known_name
from compat.releases.names import State


def removal_advice(algorithm: str | None) -> str:
    """What to say of an algorithm that RLlib no longer has."""
    if algorithm not in REMOVED:
        return ""
    successor = REMOVED[algorithm].successors[0]
    return f"The nearest is {successor}: `convert-config --algorithm {successor}` converts for it."


def _advice(target: Target, path: str) -> str:
    found = target.path(path)
    if found and found.arrives:
        return ""
    is_gone = not target.can_import(path) or found is None
    if path.startswith(("ray.rllib.agents.", "ray.rllib.algorithms.", "ray.rllib.contrib.")):
        for part in reversed(path.split(".")[3:]):
            name = known_name(part)
            if name in REMOVED and name and not algorithm_class(target, name):
                return removal_advice(name)
    return replacements.path_advice(path) or "Nothing has taken its place." * is_gone


def _module_trouble(target: Target, module: str) -> Standing | None:
    """Why a module cannot be imported, or warns."""
    found = target.path(module)
    if found is None:
        above = _module_trouble(target, module.rpartition(".")[0]) if "." in module else None
        if above and not above.state.works:
            return above
        return Standing(State.ABSENT) if is_in_known_package(module) else None
    if found.state.works and not target.can_import(module):
        return _module_trouble(target, module.rpartition(".")[0])
    return None if found.state is State.PRESENT else found


def _name_trouble(target: Target, path: str) -> Standing | None:
    found = target.path(path)
    return None if found is None or found.state is State.PRESENT else found


def _defaults_class(target: Target, path: str) -> str | None:
    """The config class that stands for a `DEFAULT_CONFIG`."""
    algorithm = defaults_algorithm(path) if path.endswith("DEFAULT_CONFIG") else None
    return algorithm_class(target, algorithm, "Config") if algorithm else None


def _where(move: Move) -> str:
    return f"Write `{move.path}`." if move.is_sure else f"There is a `{move.path}`."


def _check_name(review: Review, use: ImportUse, module_trouble: Standing | None) -> None:
    target, name = review.target, str(use.name)
    trouble = _name_trouble(target, use.path) or module_trouble
    if not trouble:
        return
    move, edits = move_of(target, use.path), []
    advice = _where(move) if move else _advice(target, use.path)
    if move and move.is_sure:
        edits = [Reimport(use.statement, name, move.path)]
    elif config_class := _defaults_class(target, use.path):
        class_name = config_class.rpartition(".")[2]
        advice = f"Write `{class_name}().to_dict()`."
        if name_for(config_class, use.statement, use.scope):
            edits = [Reimport(use.statement, name, config_class, f"{class_name}().to_dict()")]
    review.add(
        "import",
        use.statement.at(use.alias),
        name,
        sentence(f"`{name}` of `{use.module}`", trouble),
        advice,
        breaks=not trouble.state.works and use.statement not in review.trace.optional,
        since=trouble.since,
        instead=move.path if move else None,
        edits=edits,
    )


def _loses_a_name(review: Review, star: ImportUse) -> bool:
    """Whether the code uses a name that `import *` would no longer bring from the new module."""
    move = move_of(review.target, star.module)
    for use in review.trace.paths:
        if move and use.base == star.module and isinstance(use.spot.node, ast.Name):
            found = review.target.path(f"{move.path}.{use.name}")
            if not found or not found.state.works:
                return True
    return False


def _check_statement(review: Review, uses: list[ImportUse]) -> None:
    """One module of an import statement, with the names that it takes from it."""
    target, first = review.target, uses[0]
    trouble, carried = _module_trouble(target, first.module), {}
    move = move_of(target, first.module) if trouble else None
    for use in (it for it in uses if it.name):
        own = move_of(target, use.path) if trouble else None
        is_unknown = target.path(use.path) is None
        if move and (is_unknown or own == Move(f"{move.path}.{use.name}")):
            carried[str(use.name)] = f"{move.path}.{use.name}"
        elif own and own.is_sure and own.path.endswith(f".{use.name}") and not move:
            carried[str(use.name)] = own.path
        elif not is_unknown:
            _check_name(review, use, trouble)
    if not trouble:
        return
    if move and not first.name:
        carried[first.module] = move.path
    homes = [move.path] if move else sorted({it.rpartition(".")[0] for it in carried.values()})
    edits: list[Edit] = [Reimport(first.statement, *it) for it in carried.items()]
    if move and not edits:  # each name has its own finding, whose fix mends this one too
        own_findings = review.findings[-len(uses) :]
        edits = [edit for it in own_findings for edit in it.edits if edit.spot == first.statement]
    if first.name == "*" and _loses_a_name(review, first):
        edits = []
    review.add(
        "import",
        first.statement if first.name else first.statement.at(first.alias),
        first.module,
        sentence(f"`{first.module}`", trouble),
        f"Write `{'` and `'.join(homes)}`." if homes else _advice(target, first.module),
        breaks=not trouble.state.works and first.statement not in review.trace.optional,
        since=trouble.since,
        instead=homes[0] if homes else None,
        edits=edits,
    )


def _respelled(use: PathUse, base: str, path: str, code: str = ITSELF) -> list[Edit]:
    """Write `path` where an attribute of the module `base` stands."""
    module, _, name = path.rpartition(".")
    rest: list[Edit] = [] if code == ITSELF else [Replace(use.spot, code)]
    if module == base:
        return [Rename(use.spot, name), *rest]
    written = name_for(path, use.spot, use.scope)
    return [Replace(use.spot, code.replace(ITSELF, name)), *written[1]] if written else []


def _check_attribute(review: Review, use: PathUse, is_shared: bool) -> None:
    """`is_shared`: it is a dict that is changed in one place and read in another."""
    target, path, base = review.target, f"{use.base}.{use.name}", use.base
    trouble = _name_trouble(target, path)
    if _module_trouble(target, base):
        moved = move_of(target, base)
        if not moved:
            return  # its import says all there is
        base = moved.path
    move = move_of(target, path) if trouble else None
    if not trouble or (move and move.path == f"{base}.{use.name}"):
        return
    advice = _where(move) if move else _advice(target, path)
    edits = _respelled(use, base, move.path) if move and move.is_sure else []
    if config_class := _defaults_class(target, path):
        advice = f"Write `{config_class.rpartition('.')[2]}().to_dict()`."
        if not is_shared:
            edits = _respelled(use, base, config_class, f"{ITSELF}().to_dict()")
    if isinstance(use.spot.node, ast.Name):  # from `import *`, which may not bring the new one
        edits = []
    review.add(
        "import",
        use.spot,
        use.name,
        sentence(f"`{use.name}` of `{use.base}`", trouble),
        advice,
        breaks=not trouble.state.works,
        since=trouble.since,
        instead=move.path if move else None,
        edits=edits,
    )


def check(review: Review) -> None:
    imports = [it for it in review.trace.imports if it.module.partition(".")[0] == "ray"]
    for _, uses in groupby(imports, lambda it: (it.statement, it.module)):
        _check_statement(review, list({it.alias: it for it in uses}.values()))
    paths = [it for it in review.trace.paths if is_module(it.base)]
    places = Counter(
        (base, name) for base, name, _ in {(it.base, it.name, it.spot) for it in paths}
    )
    changed = {(it.base, it.name) for it in paths if getattr(it.value, "entries", None)}
    for use in paths:
        key = use.base, use.name
        _check_attribute(review, use, places[key] > 1 and key in changed)
