"""`grid_search` values, which stay a search.

The config is converted with the first value of each search, and then once for each other value.
The one setting that changes with it becomes the search in the result. Those further conversions
leave out most of `env_config` and of the policies, so that time grows only with the searches.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from compat.configs.converter import Options, convert_one, make_plan
from compat.configs.dotted_keys import SECTIONS
from compat.configs.draft import Draft
from compat.configs.expressions import Call, Named, brief, same
from compat.configs.plan import ConfigPlan, attribute
from compat.configs.report import Key
from compat.configs.result import Conversion
from compat.configs.rules import Fate, find_rule, setting_name
from compat.configs.translate.replay import INIT_HOOK, TO_THE_END
from compat.errors import InputError

Place = tuple[Any, ...]
_GRID_SEARCH = Named("ray.tune", "grid_search")
_MAX_VALUES = 2000
#: How many entries stand for the others. One would make a run with many policies single-agent.
_SAMPLE = 3
_BY_POLICY = ("policies", "algorithm_config_overrides_per_module")

Trials = list[tuple[Conversion, Draft]]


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


def first_values(config: Mapping[Any, Any]) -> dict[Any, Any]:
    """The config of a search's first trial."""
    return _with_all(dict(config), {at: values[0] for at, values in find_searches(dict(config))})


def _with_all(container: Any, values: Mapping[Place, Any]) -> Any:
    """A copy with a value at each of these places. Each dict or list is copied once."""
    if () in values:
        return values[()]
    by_key: dict[Any, dict[Place, Any]] = defaultdict(dict)
    for (key, *rest), value in values.items():
        by_key[key][tuple(rest)] = value
    changed: Any = list(container) if isinstance(container, list | tuple) else dict(container)
    for key, inner in by_key.items():
        old = changed.get(key) if isinstance(changed, dict) else changed[key]
        changed[key] = _with_all(old, inner)
    return changed


def _thinned(value: Any, place: Place, name: str = "", *, is_users: bool = False) -> Any:
    """Shrink a config to a few entries in each dict whose keys are the user's own.

    Those are such as `env_config` and `policies`. The way to `place` is kept.
    """
    if not isinstance(value, dict):
        return value
    rule = find_rule(name)
    is_users = is_users or (rule is not None and rule.kinds == "dict")
    keys = [*islice(value, _SAMPLE), *place[:1]] if is_users or name in _BY_POLICY else value
    start = f"{name}." if name in SECTIONS else ""
    thinned = {}
    for key in keys:
        rest = place[1:] if place[:1] == (key,) else ()
        if name in _BY_POLICY:
            thinned[key] = value[key]
        else:
            thinned[key] = _thinned(
                value[key], rest, setting_name(f"{start}{key}"), is_users=is_users
            )
    return thinned


def _varying(values: list[Any], place: Place = ()) -> Iterator[tuple[Place, list[Any]]]:
    """Yield the innermost places at which the results differ, with the values there."""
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


def _changes(trials: Trials) -> dict[Place, list[Any]]:
    """Each place in the result that differs between trials, with its value in each."""
    names = {name for _, draft in trials for name in draft.out}
    return dict(_varying([_whole(draft, names) for _, draft in trials]))


def _agrees(main: Draft, changes: Mapping[Place, list[Any]]) -> bool:
    """Whether the first trial of a thinned config has, where it matters, the whole one's result."""
    for (name, *rest), outcomes in changes.items():
        value = main.out.get(name, main.today.get(name))
        for key in rest:
            value = value.get(key) if isinstance(value, dict) else None
        if not same(value, outcomes[0]):
            return False
    return True


def _starts(name: str) -> list[str]:
    """`a`, `a.b` and `a.b.c` for `a.b.c`."""
    parts = name.split(".")
    return [".".join(parts[:end]) for end in range(1, len(parts) + 1)]


class _Searches:
    """Works through one config's searches. `first` and `main` are of its first trial."""

    def __init__(self, config: dict[Any, Any], options: Options) -> None:
        self._config = config
        self.first, self.main = convert_one(config, options)
        # A thinned config may lack the key for which the whole needs the old API.
        self._options = replace(options, api="old") if self.first.api == "old" else options
        self.keys = list(self.first.keys)
        self.results: dict[Place, Call] = {}
        self.assumed = dict.fromkeys(self.first.assumed)
        self.differences = dict.fromkeys(self.first.differences)
        self._blocked = {key.key for key in self.first.blockers}
        self._around_results: set[Place] = set()
        self._by_name: dict[str, list[int]] = defaultdict(list)  # positions in `keys`
        self._inside: dict[str, list[int]] = defaultdict(list)
        for position, key in enumerate(self.keys):
            self._by_name[key.key].append(position)
            for start in _starts(key.key)[:-1]:
                self._inside[start].append(position)

    def add(self, place: Place, values: list[Any]) -> Conversion | None:
        """Convert one search. If one of its trials alone needs the old API, return that trial."""
        name, problem = ".".join(map(str, place)), ""
        if name not in self._blocked:
            trials = self._trials(_thinned(self._config, place), place, values)
            changes = _changes(trials)
            if not (self._problem(trials, changes) or _agrees(self.main, changes)):
                trials = self._trials(self._config, place, values)
                changes = _changes(trials)
            for trial, _ in trials:
                if trial.api == "old" and self.first.api != "old":
                    return trial
                self.assumed.update(dict.fromkeys(trial.assumed))
                self.differences.update(dict.fromkeys(trial.differences))
            problem = self._problem(trials, changes)
            for at, outcomes in () if problem else changes.items():
                self.results[at] = Call(_GRID_SEARCH, (outcomes,))
                self._around_results.update(at[:end] for end in range(len(at)))
        around = [position for start in _starts(name) for position in self._by_name[start]]
        for position in around + self._inside[name]:
            self.keys[position] = _as_search(self.keys[position], values, problem)
        return None

    def _trials(self, config: dict[Any, Any], place: Place, values: list[Any]) -> Trials:
        trials = [convert_one(_with_all(config, {place: it}), self._options) for it in values]
        drafts = [self.main, *(draft for _, draft in trials)]
        if any(same(draft.out.get(INIT_HOOK), TO_THE_END) for draft in drafts):
            for draft in drafts:  # One trial needs it, and it does the others no harm.
                draft.out[INIT_HOOK] = draft.out.get(INIT_HOOK) or TO_THE_END
        return trials

    def _problem(self, trials: Trials, changes: Mapping[Place, Any]) -> str:
        for trial, _ in trials:
            for key in trial.blockers:
                if key.key not in self._blocked:
                    return f"With one of its values, `{key.key}` is {key.fate}. {key.note}"
        if self.first.plan.env_factory and len({it.plan.horizon for it, _ in trials}) > 1:
            return (
                "With an env factory, the time limit cannot be searched. Convert each on its own."
            )
        if len(changes) > 1 or any(map(self._is_taken, changes)):
            settings = ", ".join(".".join(map(str, place)) for place in changes)
            return (
                f"Its values change {settings}, which one search cannot. Convert each on its own."
            )
        return ""

    def _is_taken(self, place: Place) -> bool:
        """Whether an earlier search is at this place of the result, around it, or inside it."""
        starts = (place[: end + 1] for end in range(len(place)))
        return place in self._around_results or any(start in self.results for start in starts)


def _as_search(key: Key, values: list[Any], problem: str) -> Key:
    """Return a key's report with a note on its search."""
    key = replace(key, value=f"grid_search({brief(values, 47)})", default=False)
    if key.blocks or key.dropped:
        return key
    if problem:
        return replace(key, fate=Fate.UNSUPPORTED, to=None, note=problem, blocks=True)
    return replace(key, note=f"Still a search over {len(values)} values. {key.note}".strip())


def convert_searching(config: Mapping[Any, Any], options: Options) -> Conversion:
    """Convert a config, with or without searches."""
    found = list(find_searches(dict(config)))
    if sum(len(values) for _, values in found) > _MAX_VALUES:
        raise InputError(f"Expected searches over at most {_MAX_VALUES} values in all.")
    if not found:
        return convert_one(config, options)[0]
    searches = _Searches(first_values(config), options)
    for place, values in found:
        if on_old := searches.add(place, values):
            conversion = convert_searching(config, replace(options, api="old"))
            return replace(conversion, api_reason=on_old.api_reason)
    return replace(
        searches.first,
        keys=tuple(searches.keys),
        plan=_searching_plan(searches.main, searches.results),
        first_trial=searches.first.plan,
        assumed=tuple(searches.assumed),
        differences=tuple(searches.differences),
    )


def _searching_plan(main: Draft, results: Mapping[Place, Call]) -> ConfigPlan:
    out, attributes, nested = dict(main.out), {}, {}
    for place, search in results.items():
        if len(place) == 1 and "." not in place[0]:
            attributes[attribute(place[0])] = search
            out.pop(place[0], None)
        else:
            nested[place] = search
    return replace(make_plan(main, _with_all(out, nested)), searches=attributes)
