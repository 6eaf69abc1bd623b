"""Functions that RLlib calls: the methods of callbacks, and the policy mapping."""

from __future__ import annotations

import ast

from compat.code import replacements
from compat.code.checks.review import Review, sentence
from compat.code.checks.settings import Setting, settings_in
from compat.code.edits import Edit, LoosenParameters, Rename
from compat.code.flow.values import Function, Table, options
from compat.code.roles import CALLBACKS, role_of
from compat.code.sources import Spot
from compat.code.target import Standing
from compat.releases.names import ANY_KEYWORD, BASE_CONFIG, ITSELF, State, names_of

_NEW_API_ONLY = {"env_runner", "env", "rl_module", "metrics_logger", "prev_episode_chunks"}


def _uses(function: Function, name: str) -> list[ast.Name]:
    return [it for it in ast.walk(function.node) if isinstance(it, ast.Name) and it.id == name]


def _is_called_by_position(review: Review, method: Function) -> bool:
    """Whether the user's own code calls a method of this name with positional arguments."""
    cells = (cell for source in review.trace.modules.values() for cell in source.cells)
    return any(
        isinstance(it, ast.Call) and it.args and getattr(it.func, "attr", "") == method.name
        for cell in cells
        for it in ast.walk(cell.tree)
    )


def _loosened(function: Function, spot: Spot, **changes: object) -> list[Edit]:
    if not function.node.args.kwarg and _uses(function, "kwargs"):
        return []
    return [LoosenParameters(spot, **changes)]  # type: ignore[arg-type]


def _check_old_parameter(review: Review, method: Function, spot: Spot, parameter: ast.arg) -> bool:
    """One that the new API does not pass. Say whether it is required, though never used."""
    name, uses = parameter.arg, _uses(method, parameter.arg)
    new = replacements.table("callback_parameters")[name]
    is_for_both = any(
        it.arg in _NEW_API_ONLY for it in ast.walk(method.node) if isinstance(it, ast.arg)
    )
    is_opened = any(isinstance(spot.at(it).parent, ast.Attribute | ast.Subscript) for it in uses)
    if name in method.defaults and (is_for_both or not is_opened):
        return False
    if not is_opened and all(_is_passed_up(spot.at(it)) for it in uses):
        return True
    _report_parameter(review, spot.at(parameter), name, f"Use `{new}`.", [])
    return False


def _is_passed_up(use: Spot) -> bool:
    call = next((it for it in use.ancestors() if isinstance(it, ast.Call)), None)
    return call is not None and ast.unparse(call.func).startswith("super(")


def _report_parameter(
    review: Review, spot: Spot, name: str, advice: str, edits: list[Edit]
) -> None:
    text = f"`{name}` is not passed {review.on_new_api(None)}."
    since = review.new_api_since(None)
    review.add("callback", spot, name, text, advice, since=since, edits=edits)


def _check_gone_parameter(review: Review, method: Function, spot: Spot, found: Standing) -> None:
    assert isinstance(spot.node, ast.arg)
    name, edits = spot.node.arg, []
    is_trainer = name == "trainer" and not _uses(method, "algorithm")
    if is_trainer:
        places = [spot.node, *_uses(method, name)]
        places += [
            it
            for it in ast.walk(method.node)
            if isinstance(it, ast.keyword) and it.arg == name and _is_passed_up(spot.at(it))
        ]
        edits = [Rename(spot.at(it), "algorithm") for it in places]
    review.add(
        "callback",
        spot,
        name,
        sentence(f"The parameter `{name}`", found, "is not passed"),
        "Write `algorithm`." if name == "trainer" else "Leave it out.",
        since=found.since,
        instead="algorithm" if name == "trainer" else None,
        edits=edits,
    )


def _is_needed(method: Function, name: str, found: Standing) -> bool:
    """Whether a parameter that the base class does not name must be passed all the same."""
    if name == "env_index":  # some releases pass it without naming it
        return False
    return name not in method.defaults or bool(found.since and _uses(method, name))


def _check_signature(review: Review, name: str, method: Function, spot: Spot) -> None:
    target, api, owner = review.target, review.api(), f"{CALLBACKS}.{name}()"
    arguments, old_only = method.node.args, replacements.table("callback_parameters")
    parameters, unused = [*arguments.args[1:], *arguments.kwonlyargs], []
    for parameter in parameters:
        found = target.name(owner, parameter.arg) or Standing(State.ABSENT)
        if parameter.arg in old_only and api == "new":
            unused += [parameter] * _check_old_parameter(review, method, spot, parameter)
        elif not found.state.works and _is_needed(method, parameter.arg, found):
            _check_gone_parameter(review, method, spot.at(parameter), found)
    edits = _loosened(method, spot, optional=tuple(it.arg for it in unused), by_keyword=True)
    if unused and _is_called_by_position(review, method):
        edits = []
    for parameter in unused:
        _report_parameter(review, spot.at(parameter), parameter.arg, "Make it optional.", edits)
    passed = {it for it in names_of(owner) if target.has(owner, it)} - {ITSELF, ANY_KEYWORD}
    passed -= {"new": set(old_only), "old": _NEW_API_ONLY}.get(api, {*old_only, *_NEW_API_ONLY})
    missing = sorted(passed - {it.arg for it in parameters})
    if missing and not arguments.kwarg:
        history = names_of(owner)[missing[0]]
        since = target.standing(history.replace(State.PRESENT, State.WARNS)).since
        text = f"`{name}` raises, as it does not take `{missing[0]}`, passed since Ray {since}."
        review.add("callback", spot, name, text, "Add `**kwargs`.", since=since, edits=edits)


def _check_method(review: Review, name: str, method: Function, spot: Spot) -> None:
    found = review.target.name(CALLBACKS, name)
    advice = replacements.member_advice(CALLBACKS, name)
    if found is None:
        return
    if found.state is State.OLD_API and review.api() == "new":
        text = f"`{name}` is never called {review.on_new_api(None)}."
        review.add("callback", spot, name, text, advice, since=review.new_api_since(None))
    elif not found.state.works:
        text = sentence(f"`{name}`", found, "is never called")
        review.add("callback", spot, name, text, advice, since=found.since)
    else:
        _check_signature(review, name, method, spot)


def _check_mapping(review: Review, setting: Setting, function: Function, spot: Spot) -> None:
    """Ray passes the agent and the episode, and on the old API `worker=` too."""
    arguments, api = function.node.args, review.api(setting.config)
    names = [it.arg for it in arguments.args[bool(function.receiver) :]]
    named = [it.arg for it in arguments.kwonlyargs]
    required = [it for it in (*names, *named) if it not in function.defaults]
    since: str | None
    strict = review.target.since("mapping_gets_episode")
    if len(names) == 1 and not arguments.vararg and strict:
        edits = (
            _loosened(function, spot, added=("episode",)) if not _uses(function, "episode") else []
        )
        text = f"The mapping function gets the episode too since Ray {strict}, and so raises."
        advice, since = "Write `(agent_id, episode, **kwargs)`.", strict
    elif strict and api == "old" and not arguments.kwarg and "worker" not in (*names, *named):
        edits = _loosened(function, spot)
        text = f"The mapping function gets `worker=` on the old API since Ray {strict}, and raises."
        advice, since = "Add `**kwargs`.", strict
    elif len(required) > 2 and api == "new":
        is_used = any(_uses(function, it) for it in required[2:])
        edits = [] if is_used else _loosened(function, spot, optional=tuple(required[2:]))
        text = f"The mapping function gets no `{required[2]}` {review.on_new_api(setting.config)}."
        advice, since = "Make it optional.", review.new_api_since(setting.config)
    else:
        return
    name = setting.entry.key
    review.add("callback", setting.entry.spot, name, text, advice, since=since, edits=edits)


def check(review: Review) -> None:
    for kind in review.trace.classes:
        if CALLBACKS in map(role_of, kind.imported_bases()):
            for name, method in kind.attributes.items():
                if isinstance(method, Function) and method.spot and name.startswith("on_"):
                    _check_method(review, name, method, method.spot)
    for config in review.trace.configs:
        for setting in settings_in(config, config.entries):
            for value in options(setting.entry.value):
                is_mapping = setting.name == "policy_mapping_fn"
                if is_mapping and isinstance(value, Function) and value.spot:
                    _check_mapping(review, setting, value, value.spot)
                if setting.name == "callbacks_class" and isinstance(value, Table):
                    _check_dict_of_callbacks(review, setting)


def _check_dict_of_callbacks(review: Review, setting: Setting) -> None:
    found = review.target.name(CALLBACKS, "legacy_callbacks")
    if found and not found.state.works and review.target.has(BASE_CONFIG, ITSELF):
        text = f"A dict of callbacks raises since Ray {found.since}."
        advice = "Derive a class from `RLlibCallback`."
        entry = setting.entry
        review.add("callback", entry.spot, entry.key, text, advice, since=found.since)
