"""The configs in a script, as experiments for `convert-config`."""

from __future__ import annotations

import ast
from dataclasses import replace
from pathlib import Path
from typing import Any

from compat.code.checks import Review, Surroundings, check_all
from compat.code.checks.review import surroundings_of
from compat.code.flow.interpreter import Interpreter
from compat.code.flow.trace import Trace
from compat.code.flow.values import (
    Class,
    Config,
    Const,
    Either,
    Entry,
    Function,
    Items,
    Made,
    NotPlain,
    Ref,
    Table,
    Value,
    Way,
    plain,
    text_of,
)
from compat.code.project import Project
from compat.code.quoting import Quoter
from compat.code.sources import Spot, find_files
from compat.code.target import Target, find_target, minor
from compat.configs.dotted_keys import SECTIONS
from compat.configs.expressions import Expression, brief, merged, same
from compat.configs.inputs.experiments import Experiment
from compat.configs.rules import find_rule, setting_name
from compat.errors import InputError
from compat.reading import Ref as SavedName
from compat.releases.names import surveyed

_POLICY_FIELDS = ("policy_class", "observation_space", "action_space", "config")
#: Where the conversion knows Ray's own classes, and needs their names.
_BY_NAME = ("env", "type", "policy_class")
_REGISTERED = ("env", "custom_model", "custom_action_dist")
_DEEPEST = 12


def _place(spot: Spot, script: Path) -> str:
    """Where something is, as a report says it."""
    cell, line = spot.cell, spot.start[0]
    where = f"cell {cell.stored.number}, line {line}" if cell.stored else f"line {line}"
    return where if cell.source.path == script else f"{cell.source.path.name}, {where}"


class _Reader:
    """Turns one config into plain data and expressions."""

    def __init__(self, trace: Trace, script: Path, target: Target) -> None:
        self.trace, self.script, self.target = trace, script, target
        self.lines: dict[str, tuple[str, int]] = {}
        self.assumed: list[str] = []

    def entries(self, entries: list[Entry], prefix: str = "", depth: int = 0) -> dict[Any, Any]:
        found: dict[Any, Any] = {}
        for entry in entries:
            if entry.way is Way.READ and not getattr(entry.value, "entries", None):
                continue
            key = f"callbacks_{entry.key}" if entry.method and entry.key[:3] == "on_" else entry.key
            if not prefix:  # a later spelling of a setting overrides an earlier one
                for other in [it for it in found if it != key and entry.way is not Way.KEY]:
                    if setting_name(str(other)) == setting_name(str(key)):
                        del found[other]
            name, cell = f"{prefix}{key}", entry.spot.cell
            line = entry.spot.place_of(str(entry.key))[0]
            self.lines[name] = (
                str(cell.source.path),
                cell.stored.place(line, 0)[0] if cell.stored else line,
            )
            value = self.value(entry.value, name, depth + 1)
            adds = entry.way in (Way.KEYWORD, Way.READ) and key != "policies"
            found[key] = merged(found.get(key), value) if adds else value
            if entry.conditional:
                where = _place(entry.spot, self.script)
                self.assumed.append(f"The branch that sets `{name}` is taken ({where}).")
        return found

    def unread(self, owner: Table | Config) -> None:
        for spot in owner.unread:
            code = brief(Expression(ast.unparse(spot.node)))
            self.assumed.append(
                f"`{code}` ({_place(spot, self.script)}) sets nothing. Its keys cannot be read, "
                "and are not converted."
            )

    def value(self, value: Value, name: str, depth: int) -> Any:
        leaf, setting = name.rpartition(".")[2], setting_name(name)
        node = value.spot.node if value.spot else None
        if isinstance(value, Either) and not isinstance(node, ast.IfExp | ast.BoolOp):
            self.assumed.append(f"`{name}` has the value of the last branch that sets it.")
            value = value.options[-1]
        if isinstance(value, Const) and value.option:
            self.assumed.append(f"`{name}` follows from the default of {value.option}.")
        if leaf in _REGISTERED and text_of(value) in self.trace.registered:
            return self._expression(value, name, self.trace.registered[str(text_of(value))])
        if isinstance(value, Table) and depth < _DEEPEST:
            is_settings = setting in (*SECTIONS, "evaluation_config") or leaf == "config"
            if is_settings or not value.unread:
                self.unread(value)
                return self.entries(value.entries, f"{name}.", depth)
        if leaf in _BY_NAME and isinstance(value, Ref) and value.path.startswith("ray.rllib."):
            return SavedName(*value.path.rsplit(".", 1))
        is_policy = setting_name(name.rpartition(".")[0]) == "policies"
        if is_policy and (fields := self._policy_fields(value)):
            return tuple(self.value(it, f"{name}.{key}", depth + 1) for key, it in fields.items())
        try:
            return plain(value)
        except NotPlain:
            return self._made(value, name, depth)

    def _policy_fields(self, value: Value) -> dict[str, Value] | None:
        fields: dict[str, Value] = dict.fromkeys(_POLICY_FIELDS, Const(None))
        if isinstance(value, Made) and value.role == "rllib.PolicySpec":
            given = dict(zip(_POLICY_FIELDS, value.args, strict=False))
            return fields | given | {it.key: it.value for it in value.keywords.entries}
        is_tuple = isinstance(value, Items) and len(value.items) == len(fields)
        return (
            dict(zip(fields, value.items, strict=True))
            if is_tuple and isinstance(value, Items)
            else None
        )

    def _made(self, value: Value, name: str, depth: int) -> Any:
        if isinstance(value, Made) and value.role == "rllib.DefaultModelConfig":
            return self.entries(value.keywords.entries, f"{name}.", depth)
        if isinstance(value, Made) and value.role == "tune.grid_search" and value.args:
            values = self.value(value.args[0], name, depth + 1)
            if isinstance(values, list | tuple):
                return {"grid_search": list(values)}
        return self._expression(value, name)

    def _expression(self, value: Value, name: str, *also: Value) -> Expression:
        quoter = Quoter(self.target, name)
        text = quoter.text(value)
        for it in also:
            quoter.statements.append(quoter.text(it))
        if any(it.startswith(("class ", "def ", "@")) for it in quoter.statements):
            self.assumed.append("Your copied classes and functions work today. `check-code` tells.")
        if quoter.missing:
            missing = ", ".join(f"`{it}`" for it in dict.fromkeys(quoter.missing))
            self.assumed.append(f"You define {missing} in the written file, for `{name}`.")
        is_search = isinstance(value, Made) and value.path.startswith("ray.tune.")
        parameters = None
        if isinstance(value, Function) and not value.node.args.vararg:
            arguments = value.node.args
            names = [it.arg for it in arguments.args] + ["**"] * bool(arguments.kwarg)
            parameters = tuple((it, it in value.defaults) for it in names)
        return Expression(
            text, tuple(quoter.statements), is_search, parameters, self._needs_old(value)
        )

    def _needs_old(self, value: Value) -> str:
        """Why a callback or a mapping of the user's runs on the old API only."""
        if not isinstance(value, Class | Function):
            return ""
        own = value.lineage() if isinstance(value, Class) else [value]
        nodes = {it.node for it in own if isinstance(it, Class | Function)}
        trace = Trace(classes=[it for it in self.trace.classes if it.node in nodes])
        trace.members = [it for it in self.trace.members if nodes & set(it.spot.ancestors())]
        found = {}
        for api in ("old", "new"):
            review = Review(trace, self.target, Surroundings(frozenset({api})))
            check_all(review)
            found[api] = {it.name for it in review.findings if it.breaks}
        names = sorted(found["new"] - found["old"])
        return f"It uses `{names[0]}`, which only the old API has." if names else ""


def _fitting_releases(trace: Trace) -> dict[str, int]:
    """The releases in which the script has the fewest errors, with the number of its notes."""
    scores = {}
    uses_agents = any(it.path.startswith("ray.rllib.agents") for it in trace.imports)
    for target in map(Target, surveyed()):
        review = Review(trace, target, surroundings_of(trace, target))
        check_all(review)
        places = {it.place: it.breaks for it in review.findings}
        is_early = not target.since("gymnasium")
        too_new = is_early and any(it.module.startswith("gymnasium") for it in trace.imports)
        # `ray.rllib.agents` lingered for some releases, in which nobody wrote it any more.
        is_dated = uses_agents and target.can_import("ray.rllib.algorithms")
        scores[target.ray] = sum(places.values()) + too_new, len(places) + is_dated
    fewest = min(scores.values())[0]
    return {ray: notes for ray, (errors, notes) in scores.items() if errors == fewest}


def _release(config: Config, notes: dict[str, int]) -> tuple[str, str]:
    """The newest release with the fewest notes, preferring the old API, and the words for that."""
    fitting = [ray for ray, count in notes.items() if count == min(notes.values())]
    old = [ray for ray in fitting if not Target(ray).new_api_since(config.algorithm)]
    rules = (find_rule(setting_name(str(it.key))) for it in config.entries)
    shows_new = any(it and it.api == "new" for it in rules)
    chosen = fitting[-1] if shows_new or not old else old[-1]
    span = " to ".join(dict.fromkeys(map(minor, (next(iter(notes)), [*notes][-1]))))
    return chosen, (
        f"The imports and keys fit Ray {span}. What is left out has the defaults of {chosen}; "
        "--from-ray names another release."
    )


def _experiment(trace: Trace, config: Config, script: Path) -> Experiment:
    reader = _Reader(trace, script, find_target(None))
    settings, stop = reader.entries(config.entries), None
    reader.unread(config)
    if isinstance(config.stop, Table):
        stop = reader.entries(config.stop.entries, "stop.")
    elif config.stop and not isinstance(config.stop, Const):
        reader.assumed.append("You carry over `stop` yourself: it is no dict.")
    return Experiment(
        settings,
        config.name,
        config.algorithm,
        stop=stop,
        hint=script.stem,
        assumed=tuple(dict.fromkeys(reader.assumed)),
        lines=reader.lines,
    )


def _follow(script: Path) -> Trace:
    """The script may import the modules beside and below it. They are read, too."""
    project = Project(find_files([script]), around=script.absolute().parent)
    source = project.source(script)
    for problem in source.problems[: not source.cells]:
        raise InputError(f"Cannot read {script}: line {problem.line}: {problem.reason}.")
    return Interpreter(find_target(None), project.find_module, take_defaults=True).follow(source)


def read_script(script: Path, from_ray: str | None = None) -> list[Experiment]:
    """Each distinct config that a script or a notebook gives to RLlib. Nothing of it is run."""
    script = script.expanduser()
    trace, found = _follow(script), list[Experiment]()
    configs = [
        it
        for it in trace.configs
        if any(e.way is not Way.READ for e in it.entries) or (it.algorithm and not it.unread)
    ]
    fitting = {} if from_ray or not configs else _fitting_releases(trace)
    for config in configs:
        experiment = _experiment(trace, config, script)
        if any(
            it.algorithm == config.algorithm
            and same(it.config, experiment.config)
            and (it.stop or not experiment.stop)
            for it in found
        ):
            continue
        if fitting:
            ray, why = _release(config, fitting)
            experiment = replace(experiment, from_ray=ray, assumed=(why, *experiment.assumed))
        found.append(experiment)
    if not found:
        unread = [spot for it in trace.configs for spot in it.unread]
        where = f" It comes from {_place(unread[0], script)}, which is not run." if unread else ""
        raise InputError(
            f"Expected {script} to show an RLlib config: a dict for an algorithm or for Tune, or "
            f"calls on an AlgorithmConfig.{where} If a YAML or JSON file holds it, name that file."
        )
    if len(found) == 1:
        return found
    return [replace(it, name=it.name or f"config {at}") for at, it in enumerate(found, start=1)]
