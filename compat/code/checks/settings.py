"""Config keys, however they are given. What to write instead comes from `configs/rules.toml`."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from compat.code import replacements
from compat.code.checks import keys
from compat.code.checks.review import Review, sentence, set_for_old_api
from compat.code.edits import Edit, MoveKeyword
from compat.code.flow.values import (
    Config,
    Const,
    Entry,
    Items,
    Made,
    NotPlain,
    Table,
    Value,
    Way,
    options,
    plain,
    text_of,
)
from compat.code.target import Standing
from compat.configs import default_configs
from compat.configs.dotted_keys import SECTIONS, is_unset
from compat.configs.expressions import same
from compat.configs.rules import MODEL_DICTS, Fate, Rule, find_rule, nearest_key, setting_name
from compat.releases.names import ANY_KEYWORD, BASE_CONFIG, ITSELF, KEY_ALIASES, State

_CONVERT = "`convert-config` translates it."
#: On the new API these are not ignored but refused.
_REFUSED = (
    "exploration_config model.custom_model model.custom_model_config lr_schedule "
    "entropy_coeff_schedule"
).split()
_UNKNOWN = object()


@dataclass(frozen=True)
class Setting:
    """An entry of a config, or of a dict inside it."""

    config: Config
    entry: Entry
    key: str  #: dotted
    siblings: tuple[Entry, ...]

    @property
    def name(self) -> str:
        return setting_name(self.key)

    @property
    def rule(self) -> Rule | None:
        return find_rule(self.name)

    @property
    def value(self) -> Any:
        try:
            return plain(self.entry.value)
        except NotPlain:
            return _UNKNOWN


def _overrides(name: str, value: Value) -> Iterator[Value | None]:
    """The dicts in a value whose keys are those of a whole config."""
    if name == "evaluation_config":
        yield value
    if name in ("policies", "algorithm_config_overrides_per_module") and isinstance(value, Table):
        for spec in (it.value for it in value.entries):
            if isinstance(spec, Items):
                yield from spec.items[3:4]
            else:
                yield spec.keywords.get("config") if isinstance(spec, Made) else spec


def settings_in(
    config: Config, entries: list[Entry], prefix: str = "", depth: int = 0
) -> Iterator[Setting]:
    """Each entry, and those of the dicts inside."""
    for entry in entries:
        if not isinstance(entry.key, str) or depth > 4:
            continue
        setting = Setting(config, entry, prefix + entry.key, tuple(entries))
        yield setting
        for value in options(entry.value):
            if isinstance(value, Table) and setting.name in SECTIONS:
                yield from settings_in(config, value.entries, f"{setting.name}.", depth + 1)
            for table in _overrides(setting.name, value):
                if isinstance(table, Table):
                    yield from settings_in(config, table.entries, "", depth + 1)


def _advice(setting: Setting) -> str:
    rule = setting.rule
    if setting.key == "multiagent":
        return "Set `policies` and the rest directly in the config."
    if rule is None:
        return (
            ""
            if setting.name in SECTIONS
            else f"The nearest real key is `{nearest_key(setting.key)}`."
        )
    if rule.fate is Fate.NO_EFFECT:
        return f"Leave it out. {rule.note}"
    if rule.to == "api_stack" and isinstance(setting.value, bool):
        return f"Write `api_stack({setting.value}, {setting.value})`."
    if rule.fate is Fate.TRANSLATED:
        return f"Today it takes `{rule.to}`: {_CONVERT}"
    if rule.fate is Fate.KEPT and rule.name != setting.key:
        return f"Today it is `{rule.name}`: {_CONVERT}"
    return rule.note if rule.fate is Fate.UNSUPPORTED else "Leave it out."


@cache
def _defaults_for(algorithm: str | None, name: str) -> list[Any]:
    """A setting's defaults over all releases: the algorithm's own, or else those of any."""
    own: list[Any] = []
    if algorithm:
        for ray in default_configs.releases_with(algorithm):
            settings = default_configs.settings_of(ray, algorithm)
            own += [settings[name]] if name in settings and settings[name] not in own else []
    return own or [it for it in default_configs.every_default_of(name) if not is_unset(it)]


def _asks_for_nothing(setting: Setting) -> bool:
    """Whether a key that is gone has the value that it had by default, as `horizon=None`."""
    rule, value = setting.rule, setting.value
    if not rule or rule.fate is Fate.KEPT or value is _UNKNOWN or rule.to == "api_stack":
        return False
    defaults = _defaults_for(setting.config.algorithm, setting.name)
    is_off = not value and bool(defaults) and not any(defaults)
    return is_off or (len(defaults) == 1 and same(value, defaults[0]))


def _is_alone(setting: Setting) -> bool:
    """Whether no other spelling sets the same."""
    section = setting.key.removesuffix(setting.entry.key)
    others = {it.key for it in setting.siblings if it.way is not Way.READ} - {setting.entry.key}
    return all(setting_name(f"{section}{key}") != setting.name for key in others)


def _report(
    review: Review, setting: Setting, found: Standing, text: str, new: str | None, edits: list[Edit]
) -> None:
    rule, is_idle = setting.rule, _asks_for_nothing(setting)
    is_useless = rule is not None and rule.fate is Fate.NO_EFFECT
    raises = found.state is State.RAISES or (
        found.state is not State.IGNORED and setting.entry.way in (Way.KEYWORD, Way.READ)
    )
    is_retired = is_useless and (found.state is State.IGNORED or not found.since)
    if not new and (is_useless or is_idle) and not is_retired:
        edits = keys.removed(review, setting.entry)
    review.add(
        "config",
        setting.entry.spot,
        setting.entry.key,
        text,
        f"Write `{new}`." if new else "Leave it out." if is_idle else _advice(setting),
        breaks=not found.state.works and (raises or not (is_idle or is_retired)),
        since=found.since,
        instead=new,
        edits=edits,
    )


def _keyword_for(review: Review, setting: Setting, method: str) -> tuple[str, str] | None:
    """The method and the keyword that set the same in the target."""
    rule = setting.rule
    for name in (*keys.spellings(setting.key), setting.key):
        for candidate in filter(None, (method, rule.call if rule else None)):
            found = keys.config_standing(review.target, setting.config, candidate, name)
            if found and found.state is State.PRESENT:
                return candidate, name
    return None


def _check_keyword(review: Review, setting: Setting) -> bool:
    """Say whether the target takes it."""
    target, entry, config = review.target, setting.entry, setting.config
    method = entry.method
    if not target.has(BASE_CONFIG, method):
        method = replacements.table("members")[BASE_CONFIG].get(method, method)
    standings = (
        keys.config_standing(target, config, method, name) for name in (ITSELF, ANY_KEYWORD)
    )
    exists, takes_any = (it is not None and it.state.works for it in standings)
    found = keys.config_standing(target, config, method, entry.key)
    if not exists or (found and found.state is State.PRESENT) or takes_any:
        return True
    if not found or not found.since:
        found = keys.config_standing(target, config, entry.method, entry.key) or found
    is_subclass = config.is_custom and config.algorithm
    if method == "training" and keys.is_open(target, config) and (not found or is_subclass):
        return True
    new, edits = _keyword_for(review, setting, method), []
    if new and _is_alone(setting) and new[0] == method:
        edits = keys.respelled(review, entry, new[1])
    elif new and _is_alone(setting) and _is_written_in_call(entry):
        edits = [MoveKeyword(entry.spot, *new)]
    subject = f"`{entry.method}({entry.key}=...)`"
    if found is None or found.state is State.PRESENT:
        found, text = Standing(State.ABSENT), f"{subject} raises: it takes no such keyword."
    else:
        text = sentence(subject, found, "raises" * (found.state is State.ABSENT))
    written = new and (new[1] if new[0] == method else f"{new[0]}({new[1]}=...)")
    _report(review, setting, found, text, written, edits)
    return found.state.works


def _is_written_in_call(entry: Entry) -> bool:
    call = entry.spot.parent
    return isinstance(call, ast.Call) and getattr(call.func, "attr", "") == entry.method


def _is_own_key(review: Review, setting: Setting) -> bool:
    """Whether a key that RLlib does not know may be meant for the user's own code."""
    entry = setting.entry
    if keys.is_open(review.target, setting.config) or entry.way is not Way.KEY or entry.readers:
        return True
    is_open = setting.key.startswith(("model_config.", "exploration_config.", "replay_buffer_"))
    is_read = entry.key in review.trace.loose_keys or f".{entry.key}" in entry.spot.cell.text
    return is_open or is_read


def _check_key(review: Review, setting: Setting) -> bool:
    """Say whether the target takes it."""
    target, entry, key = review.target, setting.entry, setting.key
    section, dot, inner = key.partition(".")
    if key in review.trace.own_settings and keys.is_open(target, setting.config):
        return True
    if section == "multiagent":
        if not dot and entry.way is Way.KEY:
            return True
        is_kept = inner == setting.name and setting.rule and setting.rule.call == "multi_agent"
        if dot and is_kept:
            return True
    elif dot and section != "model":
        return _check_inner_key(review, setting)
    in_dict = entry.way in (Way.KEY, Way.READ)
    found = keys.key_standing(target, setting.config, key, in_dict=in_dict)
    if entry.way is Way.READ and target.has(KEY_ALIASES, key):  # `to_dict` gives only some
        found = keys.default_standing(target, key)
    if found and found.state.works and found.state is not State.WARNS:
        return True
    if not setting.rule and setting.name not in SECTIONS and (in_dict or not found):
        found = None
        if _is_own_key(review, setting):
            return True
    elif (
        not found and (keys.is_open(target, setting.config) or not in_dict) and setting.name == key
    ):
        return True
    new = keys.attribute_for(target, setting.config, key, in_dict=in_dict)
    is_silent = found is None or found.state is State.ABSENT
    if new and is_silent and not in_dict and _has_default(review, setting):
        return True
    new = new and new.rpartition(".")[2]
    edits = keys.respelled(review, entry, new) if new and _is_alone(setting) else []
    if found is None:
        found, text = Standing(State.ABSENT), f"`{key}` is no key of this algorithm."
    else:
        is_silent &= entry.way is not Way.READ and target.has(BASE_CONFIG, "update_from_dict")
        verb = "raises" if key.startswith("evaluation_") and in_dict else "is silently ignored"
        text = sentence(f"`{key}`", found, verb if is_silent else "")
    _report(review, setting, found, text, new, edits)
    return found.state.works


def _check_inner_key(review: Review, setting: Setting) -> bool:
    """The keys of these dicts depend on the class that gets them. Only a renamed one is wrong."""
    section, name = setting.key.partition(".")[0], setting.name
    if name == setting.key or review.api(setting.config) != "new" or section in MODEL_DICTS:
        return True
    algorithm = keys.algorithms_for(review.target, setting.config)[0]
    module = default_configs.defaults_of(review.target.ray).get("module", {})
    today = {*default_configs.flat_defaults(review.target.ray, algorithm)}
    today |= {f"model_config.{key}" for key in module}
    if setting.key in today or name not in today or _is_custom_module(setting):
        return True
    new = name.removeprefix(f"{section}.")
    is_renamed = new != name and _is_alone(setting)
    review.add(
        "config",
        setting.entry.spot,
        setting.entry.key,
        f"`{setting.key}` is silently ignored {review.on_new_api(setting.config)}. Write `{name}`.",
        since=review.new_api_since(setting.config),
        instead=name,
        edits=keys.respelled(review, setting.entry, new) if is_renamed else (),
    )
    return False


def _is_custom_module(setting: Setting) -> bool:
    has_spec = any(it.key == "rl_module_spec" for it in setting.config.entries)
    return has_spec and setting.key.startswith("model_config.")


def _has_default(review: Review, setting: Setting) -> bool:
    """Whether the value is what the target would use anyway."""
    if setting.value is _UNKNOWN:
        return False
    algorithms = keys.algorithms_for(review.target, setting.config)
    measured = [it for it in algorithms if it in default_configs.algorithms_of(review.target.ray)]
    defaults = [default_configs.settings_of(review.target.ray, it) for it in measured or ["PPO"]]
    name = setting.name
    if name.partition(".")[0] in MODEL_DICTS[1:]:
        return any(same(setting.value, it.get(name)) for it in defaults)
    return any(same(setting.value, it.get(name)) for it in defaults) or setting.value == {}


def _old_only(review: Review, setting: Setting) -> bool:
    """Whether a setting asks for something that only the old API does."""
    rule, value = setting.rule, setting.entry.value
    if setting.name in (*MODEL_DICTS, "optimization", "exploration_config"):
        if not isinstance(value, Table):
            return not isinstance(value, Const)
        inner = settings_in(setting.config, value.entries, f"{setting.name}.", 1)
        return any(it.entry.way is not Way.READ and not _has_default(review, it) for it in inner)
    if setting.key.startswith("exploration_config.") or setting.entry.way is Way.READ:
        return False
    if setting.key == "remote_worker_envs":  # the new API read it until it had its own switch
        successor = keys.key_standing(review.target, None, "gym_env_vectorize_mode", in_dict=False)
        if not successor or not successor.state.works:
            return False
    is_old = rule is not None and rule.api == "old" and rule.call != "offline_data"
    return is_old and not _has_default(review, setting)


def _value_problem(review: Review, setting: Setting) -> str:
    """What the new API cannot do with this value, though it has the key."""
    values = [text_of(it) or getattr(it, "path", "") for it in options(setting.entry.value)]
    if setting.name == "framework" and values and all(it.startswith("tf") for it in values):
        has_tf2 = review.target.path("ray.rllib.algorithms.ppo.tf.ppo_tf_learner")
        if values != ["tf2"] or not (has_tf2 and has_tf2.state.works):
            return 'It runs on "torch" only.'
    is_buffer = setting.name == "replay_buffer_config.type"
    if is_buffer and all(it.endswith("ReplayBuffer") and "Episode" not in it for it in values):
        return f"It takes an episode buffer: {_CONVERT}"
    is_set = not isinstance(setting.entry.value, Const) or setting.value is not None
    if setting.key == "lr" and setting.config.algorithm == "SAC" and is_set:
        return "Give `actor_lr`, `critic_lr` and `alpha_lr`."
    return ""


def _check_on_new_api(review: Review, setting: Setting) -> None:
    rule, where = setting.rule, review.on_new_api(setting.config)
    if setting.entry.way is not Way.READ and (advice := _value_problem(review, setting)):
        text = f"This `{setting.key}` raises {where}."
    elif _old_only(review, setting):
        verb = "raises" if setting.name in _REFUSED else "is silently ignored"
        text = f"`{setting.key}` {verb} {where}."
        if rule and rule.needs_old:
            advice = f"{rule.needs_old} Keep that with `config.api_stack(False, False)`."
        else:
            advice = _advice(setting) if rule else _CONVERT
    else:
        return
    since = review.new_api_since(setting.config)
    review.add("config", setting.entry.spot, setting.entry.key, text, advice, since=since)


def check(review: Review) -> None:
    configs = review.trace.configs
    mutated = [replace(it, entries=review.trace.mutations) for it in configs[:1]]
    for config in configs:
        is_new_api = review.api(config) == "new"
        left_behind = {it.entry for it in settings_in(config, set_for_old_api(config))}
        for setting in settings_in(config, config.entries):
            is_keyword = setting.entry.way is Way.KEYWORD
            is_taken = (_check_keyword if is_keyword else _check_key)(review, setting)
            if is_taken and is_new_api and setting.entry not in left_behind:
                _check_on_new_api(review, setting)
    for config in mutated:
        for setting in settings_in(config, config.entries):
            _check_key(review, setting)
