"""`gym`, envs in its old convention, and ids that Gymnasium has retired."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from compat.code.checks.review import Review, sentence
from compat.code.edits import Reimport
from compat.code.flow.ray_api import ENV
from compat.code.flow.trace import ImportUse
from compat.code.flow.values import Class, Function, Items, Made, Table, Value, options, text_of
from compat.code.sources import Source
from compat.releases.names import ENV_IDS, names_of

_ENV_CLASS = re.compile(
    r"gym(nasium)?\.(core\.)?(Env|\w*Wrapper)|gym(nasium)?\.(envs|wrappers)\..*|ray\.rllib\.(.*\.)?MultiAgentEnv"
)
#: What Gymnasium has under the same name and with the same meaning.
_ALIKE = re.compile(r"gym(\.spaces(\..*)?|\.(core\.)?Env|\.core)?")
_ADAPT = "`compat.with_env` runs it unchanged, and `check-env` tests it."


def _returned(node: ast.AST) -> Iterator[ast.expr]:
    """What a function returns, apart from the functions inside it."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Return) and child.value:
            yield child.value
        elif not isinstance(child, ast.FunctionDef | ast.Lambda | ast.ClassDef):
            yield from _returned(child)


def _width(value: Value) -> int | None:
    """How many values a result unpacks to. A dict or an array counts as one."""
    if isinstance(value, Items):
        return len(value.items) if value.complete else None
    is_array = isinstance(value, Made) and value.path.startswith("numpy.")
    return 1 if is_array or isinstance(value, Table) else None


def _widths(review: Review, method: Value | None) -> set[int | None]:
    """How many values each `return` gives, as far as it shows."""
    if not isinstance(method, Function):
        return set()
    seen = [set(map(_width, options(it))) for it in review.trace.returned.get(method.node, ())]
    if seen:
        return {it.pop() if len(it) == 1 else None for it in seen}
    return {
        len(it.elts)
        if isinstance(it, ast.Tuple | ast.List)
        and not any(isinstance(e, ast.Starred) for e in it.elts)
        else None
        for it in _returned(method.node)
    }


def _takes_seed(method: Function) -> bool:
    arguments = method.node.args
    names = {it.arg for it in (*arguments.args, *arguments.kwonlyargs)}
    return arguments.kwarg is not None or {"seed", "options"} <= names


def _check_class(review: Review, kind: Class, since: str) -> bool:
    """Say whether the class is seen to follow Gymnasium's convention."""
    step, reset = (kind.attributes.get(name) for name in ("step", "reset"))
    if isinstance(step, Function) and step.spot and 4 in _widths(review, step):
        text = f"`step` returns four values, and since Ray {since} it takes five."
        advice = f"Return `obs, reward, terminated, truncated, info`, or: {_ADAPT}"
        review.add("env", step.spot, "step", text, advice, since=since)
    if isinstance(reset, Function) and reset.spot and not _takes_seed(reset):
        text = f"`reset` is called with `seed` and `options` since Ray {since}."
        advice = "Take both as keywords, and return `obs, info`."
        review.add("env", reset.spot, "reset", text, advice, since=since)
        return False
    if isinstance(reset, Function) and reset.spot and _widths(review, reset) - {2, None}:
        text = f"`reset` returns only the observation, and since Ray {since} it takes a pair."
        review.add("env", reset.spot, "reset", text, "Return `obs, info`.", since=since)
        return False
    return _widths(review, step) <= {5}


def _check_gym_import(review: Review, uses: list[ImportUse], since: str, is_safe: bool) -> None:
    first = uses[0]
    has_both = any(
        it.module.startswith("gymnasium")
        for it in review.trace.imports
        if it.statement.cell.source is first.statement.cell.source
    )
    edits = []
    if is_safe and (first.name or first.alias.asname or first.module == "gym"):
        edits = [
            Reimport(it.statement, it.name or it.module, "gymnasium" + it.path.removeprefix("gym"))
            for it in uses
        ]
    review.add(
        "env",
        first.statement if first.name else first.statement.at(first.alias),
        first.module,
        f"RLlib takes Gymnasium's envs and spaces since Ray {since}, and no longer installs `gym`.",
        "Write `gymnasium`." if is_safe else "Write `gymnasium`, and follow its convention.",
        breaks=not has_both and first.statement not in review.trace.optional,
        since=since,
        instead="gymnasium",
        edits=edits,
    )


def _check_gym(review: Review, since: str) -> None:
    trace, unsafe = review.trace, set[Source]()
    given = [it.value for config in trace.configs for it in config.entries if it.key == "env"]
    for kind in trace.classes:
        if kind in given or any(map(_ENV_CLASS.fullmatch, kind.imported_bases())):
            is_current = _check_class(review, kind, since)
        else:  # it may be an env all the same, or only the simulator inside one
            is_current = 4 not in _widths(review, kind.attributes.get("step"))
        if not is_current and kind.spot:
            unsafe.add(kind.spot.cell.source)
    for spot in trace.old_steps:
        text = f"`step` returns five values in Gymnasium, which RLlib uses since Ray {since}."
        advice = "Unpack `obs, reward, terminated, truncated, info`, and from `reset` `obs, info`."
        review.add(
            "env", spot.at(getattr(spot.node, "func", spot.node)), "step", text, advice, since=since
        )
    for use in trace.members:
        if use.role == ENV and use.name == "seed":
            text = f"Gymnasium, which RLlib uses since Ray {since}, has no `seed`."
            review.add("env", use.spot, "seed", text, "Call `reset(seed=...)`.", since=since)
    imports = [it for it in trace.imports if it.module.partition(".")[0] == "gym"]
    used = [(it.statement, it.path) for it in imports]
    used += [
        (it.spot, f"{it.base}.{it.name}")
        for it in trace.paths
        if it.base.partition(".")[0] == "gym"
    ]
    unsafe |= {spot.cell.source for spot, path in used if not _ALIKE.fullmatch(path)}
    for key in dict.fromkeys((it.statement, it.module) for it in imports):
        uses = [it for it in imports if (it.statement, it.module) == key]
        _check_gym_import(review, uses, since, key[0].cell.source not in unsafe)


def _check_ids(review: Review) -> None:
    trace, target = review.trace, review.target
    given = [it.value for config in trace.configs for it in config.entries if it.key == "env"]
    given += [it.args[0] for it in trace.calls if it.owner.endswith(".make") and it.args]
    for value in (option for it in given for option in options(it)):
        name = text_of(value)
        found = target.name(ENV_IDS, name) if name else None
        if not (name and found and found.since and value.spot) or found.state.works:
            continue
        if re.search(rf"register\w*\(\s*(\w+=)?.{re.escape(name)}", value.spot.cell.text):
            continue
        stem = name.rpartition("-")[0]
        newer = [
            it for it in names_of(ENV_IDS) if it.startswith(f"{stem}-") and target.has(ENV_IDS, it)
        ]
        review.add(
            "env",
            value.spot,
            name,
            sentence(f"The env {name}", found, "is gone from the library that RLlib uses"),
            f"Its successor {max(newer)} may differ in details." if newer else "",
            since=found.since,
            instead=max(newer, default=None),
        )


def check(review: Review) -> None:
    if review.surroundings.adapts_envs:
        return
    if since := review.target.since("gymnasium"):
        _check_gym(review, since)
    _check_ids(review)
