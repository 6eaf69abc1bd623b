"""`grid_search` values, which stay a search.

The config is converted with the first value of each search, and then once for each other value.
The one setting that changes with it becomes the search in the result.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from compat.configs.conversion import Conversion
from compat.configs.convert import Options, convert_one, make_plan
from compat.configs.draft import Draft
from compat.configs.expressions import Call, Named, brief, same
from compat.configs.plan import attribute
from compat.configs.report import Key
from compat.configs.rules import Fate
from compat.errors import InputError

Place = tuple[Any, ...]
_GRID_SEARCH = Named("ray.tune", "grid_search")
_MAX_VALUES = 1000


def find_searches(value: Any, place: Place = ()) -> Iterator[tuple[Place, list[Any]]]:
    """Where each search is, and its values."""
    if isinstance(value, dict) and set(value) == {"grid_search"} and place:
        values = value["grid_search"]
        if not isinstance(values, list | tuple | range) or not values:
            key = ".".join(map(str, place))
            raise InputError(f"Expected a list of values in {key}, but found {brief(values)}.")
        yield place, list(values)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from find_searches(item, (*place, key))
    elif type(value) in (list, tuple):
        for index, item in enumerate(value):
            yield from find_searches(item, (*place, index))


def _with(container: Any, place: Place, value: Any) -> Any:
    if not place:
        return value
    if isinstance(container, list | tuple):
        items = list(container)
        items[place[0]] = _with(items[place[0]], place[1:], value)
        return items
    return {**container, place[0]: _with(container.get(place[0]), place[1:], value)}


def first_values(config: Mapping[Any, Any]) -> dict[Any, Any]:
    """The config of a search's first trial."""
    result = dict(config)
    for place, values in find_searches(result):
        result = _with(result, place, values[0])
    return result


def _varying(values: list[Any], place: Place = ()) -> Iterator[tuple[Place, list[Any]]]:
    """The innermost places at which some results differ."""
    if all(same(value, values[0]) for value in values):
        return
    if all(isinstance(value, dict) for value in values):
        keys = dict.fromkeys(key for value in values for key in value)
        if not place or all(len(value) == len(keys) for value in values):
            for key in keys:
                yield from _varying([value.get(key) for value in values], (*place, key))
            return
    yield place, values


def _whole(draft: Draft, names: set[str]) -> dict[str, Any]:
    return {name: draft.out.get(name, draft.today.get(name)) for name in sorted(names)}


def _account(keys: list[Key], place: Place, values: list[Any], problem: str) -> list[Key]:
    """The keys with what is to say of one search."""
    name = ".".join(map(str, place))

    def updated(key: Key) -> Key:
        if not (f"{key.key}.".startswith(f"{name}.") or name.startswith(f"{key.key}.")):
            return key
        key = replace(key, value=f"grid_search({brief(values, 47)})", default=False)
        if key.blocks or key.dropped:
            return key
        if problem:
            return replace(key, fate=Fate.UNSUPPORTED, to=None, note=problem, blocks=True)
        return replace(key, note=f"Still a search over {len(values)} values. {key.note}".strip())

    return [updated(key) for key in keys]


def _problem(trials: list[Conversion], first: Conversion, found: list[Place], taken: Any) -> str:
    known = {key.key for key in first.blockers}
    for trial in trials:
        for key in trial.blockers:
            if key.key not in known:
                return f"With one of its values, `{key.key}` is {key.fate}. {key.note}"
    if first.plan.env_factory and len({trial.plan.horizon for trial in trials}) > 1:
        return "With an env factory, the time limit cannot be searched. Convert each on its own."
    settings = ", ".join(".".join(map(str, place)) for place in found)
    if len(found) > 1 or any(it[: len(p)] == p[: len(it)] for it in found for p in taken):
        return f"Its values change {settings}, which one search cannot. Convert each on its own."
    return ""


def convert_searching(config: Mapping[Any, Any], options: Options) -> Conversion:
    """Convert a config, with or without searches."""
    searches, start = list(find_searches(dict(config))), first_values(config)
    if sum(len(values) for _, values in searches) > _MAX_VALUES:
        raise InputError(f"Expected searches over at most {_MAX_VALUES} values in all.")
    first, main = convert_one(start, options)
    if not searches:
        return first
    trials = [
        [convert_one(_with(start, at, it), options) for it in values] for at, values in searches
    ]
    old = [trial for each in trials for trial, _ in each if trial.api == "old"]
    if old and options.api is None and len(old) < sum(map(len, trials)):
        on_old = convert_searching(config, replace(options, api="old"))
        return replace(on_old, api_reason=old[0].api_reason)
    keys, results = list(first.keys), dict[Place, Call]()
    for (place, values), each in zip(searches, trials, strict=True):
        names = {name for _, draft in each for name in draft.out}
        found = dict(_varying([_whole(draft, names) for _, draft in each]))
        problem = _problem([trial for trial, _ in each], first, list(found), results)
        keys = _account(keys, place, values, problem)
        if not problem:
            results |= {at: Call(_GRID_SEARCH, (outcomes,)) for at, outcomes in found.items()}
    everything = [trial for each in trials for trial, _ in each]
    return replace(
        first,
        keys=tuple(keys),
        plan=_searching_plan(main, results),
        first_trial=first.plan,
        assumed=tuple(dict.fromkeys(line for it in everything for line in it.assumed)),
        differences=tuple(dict.fromkeys(line for it in everything for line in it.differences)),
    )


def _searching_plan(main: Draft, results: Mapping[Place, Call]) -> Any:
    out, attributes = dict(main.out), {}
    for place, search in results.items():
        if len(place) == 1 and "." not in place[0]:
            attributes[attribute(place[0])] = search
            out.pop(place[0], None)
        else:
            out = _with(out, place, search)
    return replace(make_plan(main, out), searches=attributes)
