"""Values that only running a script would tell, which pass through as the user's own expressions.

The config is converted with a stand-in for each, and then once more with another. Where the result
holds just those two, the expression takes their place. Any other change means that the conversion
needs the value itself. Code, and what is inside a dict of the user's own, needs no stand-in.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from gymnasium.spaces import Discrete

from compat.configs.dotted_keys import SECTIONS
from compat.configs.expressions import Call, Expression, brief, same
from compat.configs.plan import ConfigPlan, attribute
from compat.configs.report import Key
from compat.configs.result import Conversion
from compat.configs.rules import Fate, find_rule, setting_name

Place = tuple[Any, ...]
#: Two values of each kind, of which neither is any release's default.
_STAND_INS: dict[str, tuple[Any, Any]] = {
    **dict.fromkeys(("number", "signed"), (0.37, 0.41)),
    **dict.fromkeys(("size", "count"), (37, 41)),
    **dict.fromkeys(("text", "word"), ("one", "other")),
    "bool": (False, True),
    "activation": ("elu", "swish"),
    "layers": ([37], [41, 43]),
    "filters": ([[37, 3, 1]], [[41, 3, 1]]),
    "schedule": ([[0, 0.37], [37, 0.37]], [[0, 0.41], [41, 0.41]]),
    "ids": (["one"], ["other"]),
    "dict": ({"one": 1}, {"other": 1}),
    "space": (Discrete(37), Discrete(41)),
}
#: A batch must be a whole number of fragments from each env, whichever of these is unknown.
_BY_SETTING: dict[str, tuple[Any, Any]] = {
    **dict.fromkeys(("train_batch_size", "train_batch_size_per_learner"), (57657600, 115315200)),
    **dict.fromkeys(("rollout_fragment_length", "num_envs_per_env_runner"), (1, 2)),
    "num_env_runners": (0, 1),
    "n_step": (2, 3),  # A larger one would pass for the fragment's length too.
    "framework": ("tf2", "torch"),
    "policies": ({"one": (None, None, None, {})}, {"other": (None, None, None, {})}),
}
_MISSING = object()
_NEEDED = "What it becomes depends on its value, which the script does not show. Write the value."
_UNCHECKED = "Ray's own checks would pass. They need the values that only the script knows."


class _NeedsValue(Exception):
    """The result depends on a value in another way than by holding it."""


def _stand_ins(name: str) -> tuple[Any, Any] | None:
    rule = find_rule(name)
    if name in _BY_SETTING:
        return _BY_SETTING[name]
    if rule is None or rule.fate not in (Fate.KEPT, Fate.TRANSLATED):
        return None
    kinds = [it for it in rule.kinds.split("|") if it != "none"]
    if kinds[0] == "any" or ("code" in kinds and name != "policies_to_train"):
        return None
    return _STAND_INS.get(kinds[0]) or (kinds[0], kinds[min(1, len(kinds) - 1)])


def _settings(
    config: Mapping[Any, Any], place: Place = (), section: str = ""
) -> Iterator[tuple[Place, str, Any]]:
    """Each value that is a setting of its own, with its place and the setting's name."""
    for key, value in config.items():
        name = setting_name(f"{section}{key}")
        if isinstance(value, dict) and (name in SECTIONS or name == "evaluation_config"):
            yield from _settings(value, (*place, key), f"{name}." * (name in SECTIONS))
        else:
            yield (*place, key), name, value


def expressions_in(value: Any, place: Place = ()) -> Iterator[tuple[Place, Expression]]:
    """Every expression inside a value, with the keys that lead to it."""
    if isinstance(value, Expression):
        yield place, value
    elif isinstance(value, Call):
        yield from expressions_in((value.args, value.kwargs), place)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from expressions_in(item, (*place, key))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from expressions_in(item, place)


def _with(config: Mapping[Any, Any], place: Place, value: Any) -> dict[Any, Any]:
    key, *rest = place
    return {**config, key: _with(config[key], tuple(rest), value) if rest else value}


def _filled(result: Any, first: Any, second: Any, pair: tuple[Any, Any], value: Expression) -> Any:
    """`result` with the expression wherever `first` and `second` hold the two stand-ins."""
    if same(first, second):
        return result
    sides = zip((first, second), pair, strict=True)
    if all(it is _MISSING or same(it, stand_in) for it, stand_in in sides):
        return value
    if isinstance(first, Call) and isinstance(second, Call) and first.function == second.function:
        parts = (dict(enumerate(it.args)) | it.kwargs for it in (result, first, second))
        filled = _filled(next(parts), next(parts), next(parts), pair, value)
        args = tuple(filled.pop(index) for index in range(len(first.args)))
        return replace(first, args=args, kwargs=filled)
    result, first, second = ({} if it is _MISSING else it for it in (result, first, second))
    if not all(isinstance(it, dict) for it in (result, first, second)):
        raise _NeedsValue
    filled = {
        key: _filled(*(it.get(key, _MISSING) for it in (result, first, second)), pair, value)  # type: ignore[call-arg]
        for key in result | first | second
    }
    return {key: it for key, it in filled.items() if it is not _MISSING}


def _passed_through(
    plan: ConfigPlan, first: ConfigPlan, second: ConfigPlan, name: str, value: Expression
) -> ConfigPlan:
    """Raises _NeedsValue."""
    pair = _stand_ins(name)
    assert pair
    if name == "policies":
        return replace(plan, calls=_with(plan.calls, ("multi_agent", name), value))
    if first.horizon != second.horizon and first.env_factory:
        raise _NeedsValue
    calls = _filled(plan.calls, first.calls, second.calls, pair, value)
    searches = dict(plan.searches)
    for method, arguments in calls.items():  # which would refuse a sampler in place of a number
        sampled = [key for key, it in arguments.items() if it is value and value.is_search]
        searches |= {attribute(key): value for key in sampled}
        calls[method] = {key: it for key, it in arguments.items() if key not in sampled}
    return replace(plan, calls={key: it for key, it in calls.items() if it}, searches=searches)


def _is_used(keys: list[Key], place: Place, name: str) -> bool:
    """Whether the result should show a key's value. It runs on torch whatever the framework was."""
    own = [it for it in keys if f"{it.key}.".startswith(".".join(map(str, (*place, ""))))]
    return name != "framework" and any(it.fate is not Fate.NO_EFFECT for it in own)


def _reported(keys: list[Key], place: Place, value: Expression, is_needed: bool) -> list[Key]:
    """The keys, with one for the expression in place of those of its stand-in."""
    name = ".".join(map(str, place))
    own = [it for it in keys if f"{it.key}.".startswith(f"{name}.")]
    if not own:
        return keys
    key = replace(own[0], key=name, value=brief(value), default=False)
    if is_needed and not key.dropped:
        key = replace(key, fate=Fate.UNSUPPORTED, to=None, note=_NEEDED, blocks=True)
    return [key if it is own[0] else it for it in keys if it is own[0] or it not in own]


def _without_expressions(plan: ConfigPlan) -> ConfigPlan:
    """What Ray can check of a plan. Policies and their mapping go together."""
    calls = {
        method: {key: it for key, it in arguments.items() if not any(expressions_in(it))}
        for method, arguments in plan.calls.items()
        if method != "multi_agent" or not any(expressions_in(arguments))
    }
    return replace(plan, calls=calls)


def convert_with_unknowns(
    config: Mapping[Any, Any], convert: Callable[[Mapping[Any, Any]], Conversion]
) -> Conversion:
    """Convert a config that may hold expressions, by a function that converts one without."""
    if not any(expressions_in(config)):
        return convert(config)
    unknown = [
        (place, name, value, pair)
        for place, name, value in _settings(config)
        if isinstance(value, Expression) and (pair := _stand_ins(name))
    ]
    start = dict(config)
    for place, _, _, pair in unknown:
        start = _with(start, place, pair[0])
    first = convert(start)
    plan, keys, assumed = first.plan, list(first.keys), list(first.assumed)
    for place, name, value, pair in unknown:
        second = convert(_with(start, place, pair[1]))
        is_needed = len(second.blockers) != len(first.blockers)
        try:
            plan = _passed_through(plan, first.plan, second.plan, name, value)
            is_needed |= same(first.plan.calls, second.plan.calls) and _is_used(keys, place, name)
        except _NeedsValue:
            is_needed = True
        keys = _reported(keys, place, value, is_needed)
        if name == "num_gpus" and first.api == "new":
            assumed.append("`num_gpus` is at most 1. For more, set `num_learners` to it.")
    checked = _without_expressions(first.first_trial or first.plan)
    if any(name != "env_config" for _, name, _, _ in unknown):
        checked = replace(checked, calls={"api_stack": checked.calls["api_stack"]})
        assumed.append(_UNCHECKED)
    return replace(first, plan=plan, keys=tuple(keys), assumed=tuple(assumed), first_trial=checked)
