"""What the target does with a config key, and when a key can be respelled or left out."""

from __future__ import annotations

import ast
from functools import cache

from compat.code.checks.review import Review
from compat.code.edits import Edit, Remove, Rename, is_written_key
from compat.code.flow.values import Config, Entry, Way
from compat.code.roles import config_role
from compat.code.target import Standing, Target
from compat.configs import default_configs
from compat.configs.algorithms import CURRENT
from compat.configs.dotted_keys import SECTIONS, is_unset
from compat.configs.rules import Fate, find_rule, old_spellings, setting_name
from compat.releases.names import ITSELF, KEY_ALIASES, State, names_of, surveyed

_BEST_FIRST = "+owtix-"


def algorithms_for(target: Target, config: Config | None) -> tuple[str, ...]:
    """The config's own algorithm. If that is unknown or gone, any might be meant."""
    own = config.algorithm if config else None
    has_class = target.has(config_role(own), ITSELF) and target.has(KEY_ALIASES, "lambda")
    if own and (has_class or own in default_configs.algorithms_of(target.ray)):
        return (own,)
    return CURRENT


def is_open(target: Target, config: Config) -> bool:
    """Whether a config may have keys that no algorithm of the target's has."""
    return config.is_custom or config.algorithm not in default_configs.algorithms_of(target.ray)


def _best(found: list[Standing | None]) -> Standing | None:
    return min(filter(None, found), key=lambda it: _BEST_FIRST.index(it.state), default=None)


def config_standing(
    target: Target, config: Config | None, method: str, name: str
) -> Standing | None:
    """A keyword of a config's method, or with no method, one of its attributes."""
    call = f".{method}()" if method else ""
    owners = [config_role(it) + call for it in algorithms_for(target, config)]
    return _best([target.name(owner, name) for owner in owners])


def _measured(ray: str, algorithm: str, key: str) -> State:
    if algorithm not in default_configs.algorithms_of(ray):
        return State.ABSENT
    defaults = default_configs.flat_defaults(ray, algorithm)
    if key in defaults:  # a release that marked a key as retired still read it, and warned
        return State.WARNS if is_unset(defaults[key]) else State.PRESENT
    is_section = setting_name(key) in SECTIONS and any(it.startswith(f"{key}.") for it in defaults)
    return State.PRESENT if is_section else State.ABSENT


@cache
def _key_history(algorithm: str, key: str, in_dict: bool) -> str:
    """A key's states. A dict was held to the defaults, and later sets a config's attributes."""
    members, aliases = names_of(config_role(algorithm)), names_of(KEY_ALIASES)
    absent = State.ABSENT * len(surveyed())
    attribute, setter, alias = (
        members.get(key, absent),
        members.get(f"{key}=", absent),
        aliases.get(key, absent),
    )
    states = []
    for index, ray in enumerate(surveyed()):
        if "." in key or (in_dict and aliases["lambda"][index] == State.ABSENT):
            states.append(_measured(ray, algorithm, key))
        elif alias[index] != State.ABSENT:
            states.append(State.PRESENT if in_dict or key == "rl_module_spec" else State.ABSENT)
        else:
            states.append(
                State(attribute[index] if setter[index] == State.ABSENT else setter[index])
            )
    return "".join(states)


def key_standing(
    target: Target, config: Config | None, key: str, *, in_dict: bool
) -> Standing | None:
    """What setting a dotted key does, or None if no release has it for this algorithm."""
    histories = [_key_history(it, key, in_dict) for it in algorithms_for(target, config)]
    return _best([target.standing(it) for it in histories if it.strip(State.ABSENT)])


def default_standing(target: Target, key: str) -> Standing:
    """Whether a dict of defaults has a key."""
    return target.standing("".join(_measured(ray, "PPO", key) for ray in surveyed()))


@cache
def spellings(key: str) -> tuple[str, ...]:
    """The other names of the same setting, today's first. None where more than the name changed."""
    name = setting_name(key)
    rule = find_rule(name)
    if rule and rule.fate is not Fate.KEPT and rule.to != name:
        return ()
    others = [old for old in old_spellings() if setting_name(old) == name]
    return tuple(it for it in (name, *others) if it != key)


def attribute_for(
    target: Target, config: Config | None, key: str, *, in_dict: bool = False
) -> str | None:
    """The key that the target reads in place of one that it does not."""
    section = key.rpartition(".")[0]
    for name in spellings(key):
        found = key_standing(target, config, name, in_dict=in_dict)
        if name.rpartition(".")[0] == section and found and found.state is State.PRESENT:
            return name
    return None


def _is_direct(entry: Entry) -> bool:
    """Whether it is a keyword of a config's method, which no dict holds."""
    return entry.call is not None and isinstance(entry.call.node, ast.Call) and bool(entry.method)


def _is_seen_in_full(review: Review, entry: Entry) -> bool:
    """Whether every place that looks this entry up is known."""
    is_loose = not _is_direct(entry) and entry.key in review.trace.loose_keys
    return None not in entry.readers and not is_loose


def _is_named_elsewhere(review: Review, entry: Entry) -> bool:
    """Whether a text or a file may mean the same key, and would go on with its old spelling."""
    if entry.way is Way.KEY and any(
        it.unread and any(other.spot == entry.spot for other in it.entries)
        for it in review.trace.configs
    ):
        return True
    own = {it.node for it in (entry.spot, *entry.readers) if it}
    sources = review.trace.modules.values()
    return any(it not in own for source in sources for it in source.mentions.get(entry.key, ()))


def respelled(review: Review, entry: Entry, new: str, *, is_setting: bool = True) -> list[Edit]:
    """Rename a key wherever it is written, or else nowhere."""
    spots = [entry.spot, *filter(None, entry.readers)]
    if not _is_seen_in_full(review, entry) or not all(map(is_written_key, spots)):
        return []
    if is_setting and not _is_direct(entry) and _is_named_elsewhere(review, entry):
        return []
    if isinstance(entry.spot.node, ast.keyword) and not new.isidentifier():
        return []
    return [Rename(spot, new) for spot in spots]


def removed(review: Review, entry: Entry) -> list[Edit]:
    """Leave a key out of the call or the dict that it is written in, if nothing else changes."""
    node, parent = entry.spot.node, entry.spot.parent
    if entry.readers or not _is_seen_in_full(review, entry):
        return []
    if not _is_direct(entry) and _is_named_elsewhere(review, entry):
        return []
    if isinstance(node, ast.keyword):
        value = node.value
    elif isinstance(parent, ast.Dict) and isinstance(node, ast.Constant) and node in parent.keys:
        value = parent.values[parent.keys.index(node)]
    else:
        return []
    has_effects = any(isinstance(it, ast.Call | ast.NamedExpr) for it in ast.walk(value))
    return [] if has_effects else [Remove(entry.spot)]
