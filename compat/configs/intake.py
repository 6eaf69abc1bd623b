"""The first step of a conversion: checking each key by its rule, over its release's defaults."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import Any

from packaging.version import Version

from compat.configs import default_configs
from compat.configs.algorithms import REMOVED
from compat.configs.dotted_keys import SECTIONS, flatten, is_unset, leaves
from compat.configs.draft import ConversionRequest, Draft, GivenKey, Verdict
from compat.configs.expressions import brief, merged, same
from compat.configs.rules import MODEL_DICTS, Fate, Rule, find_rule, nearest_key, setting_name
from compat.configs.saved_helpers import saved_helper
from compat.configs.trust import NotAllowed, is_ray_default, is_rays, name_of
from compat.configs.value_kinds import coerce
from compat.releases.quirks import Quirk
from compat.spaces import is_space

_DROPPED = "Dropped, as asked."
_SIGN_CHANGED = "Early releases wrote an entropy bonus as a negative number. It is positive now."
_ENTROPY_SUBTRACTED = Version("0.7")
_UNSAID = object()
#: The keys inside these are configs of their own; see `scopes.py`.
_READ_LATER = ("evaluation_config", "policies", "algorithm_config_overrides_per_module")


def _name(source: str, key: str) -> str:
    removed = REMOVED.get(source)
    return removed.renamed.get(key, setting_name(key)) if removed else setting_name(key)


def defaults_owner(source: str, algorithm: str) -> str:
    """Return the algorithm whose defaults apply: the config's own if known, else its successor."""
    known = bool(default_configs.releases_with(source))
    return source if known else algorithm


def _applies(name: str, rule: Rule, algorithm: str) -> bool:
    if name.partition(".")[0] in MODEL_DICTS[1:]:
        return algorithm in ("SAC", "CQL")
    if rule.only:
        return algorithm in rule.only.split()
    is_own = rule.call == "training" and "." not in name
    return not is_own or name in default_configs.todays_defaults(algorithm)


def _was_read(rule: Rule, api: str, ray: str) -> bool:
    if rule.name.startswith("model.") and not Quirk.MODULES_READ_MODEL_CONFIG.is_in(Version(ray)):
        return True
    is_learner_batch = rule.name == "train_batch_size_per_learner"
    if is_learner_batch and Quirk.OLD_API_READS_LEARNER_BATCH.is_in(Version(ray)):
        return True
    return rule.api in (None, api) or api == "hybrid"


def default_settings(request: ConversionRequest, ray: str) -> dict[str, Any]:
    """What a listed release used for each setting that was left out."""
    return dict(_defaults(ray, request.algorithm, request.source_algorithm, request.source_api))


@cache
def _defaults(ray: str, algorithm: str, source: str, api: str) -> dict[str, Any]:
    settings = {}
    for key, value in default_configs.settings_of(ray, defaults_owner(source, algorithm)).items():
        name = _name(source, key)
        rule = find_rule(name)
        if rule is None or not (rule.call or rule.fate is Fate.TRANSLATED):
            continue
        if _applies(name, rule, algorithm) and _was_read(rule, api, ray):
            plain = "code" not in rule.kinds
            settings[name] = coerce(value, rule.kinds) if plain and value is not None else None
    return settings


def is_dropped(request: ConversionRequest, key: str, name: str = "") -> bool:
    """Whether the user dropped this key, another spelling of it, or a dict that holds it."""
    return any(
        f"{key}.".startswith(f"{dropped}.") or name == setting_name(dropped)
        for dropped in request.drop
    )


def unknown(key: str, prefix: str = "", note: str = "", extra: tuple[str, ...] = ()) -> Verdict:
    """Return the verdict on an unknown key, which names the nearest real one."""
    nearest = prefix + nearest_key(key, extra)
    note = note or "No release of RLlib has this key."
    return Verdict(Fate.UNKNOWN, nearest, f"{note} The nearest real key is `{nearest}`.", True)


def _is_idle(key: str, value: Any) -> bool:
    """Whether an unsupported key has a value that turns its feature off, or is a default."""
    if isinstance(value, dict) and all(map(is_rays, value.values())):
        return True
    if (name_of(value) or "").startswith(("ray.rllib.agents.", "ray.rllib.algorithms.")):
        return True  # a hook that the algorithm put there itself
    if any(same(value, default) for default in default_configs.every_default_of(setting_name(key))):
        return True
    return value is None or (isinstance(value, bool | list | tuple) and not value)


class _Intake:
    """Reads one dict into one draft."""

    def __init__(self, draft: Draft, prefix: str) -> None:
        self.draft, self.request, self.prefix = draft, draft.request, prefix
        self.base = dict(draft.settings)
        self.owner = defaults_owner(self.request.source_algorithm, self.request.algorithm)
        self.defaults = default_configs.flat_defaults(self.request.release.listed, self.owner)
        self.winners: dict[str, GivenKey] = {}

    def read(self, key: str, value: Any) -> None:
        name = _name(self.request.source_algorithm, key)
        entry = GivenKey(self.prefix + key, name, value)
        entry.default = key in self.defaults and same(value, self.defaults[key])
        self.draft.entries.append(entry)
        rule = find_rule(name)
        if is_dropped(self.request, entry.key, "" if self.prefix else name):
            entry.verdict, entry.dropped = self._dropped(key, rule), True
        elif name in SECTIONS:
            entry.verdict = self._not_a_section(entry)
        elif rule is None:
            entry.verdict = unknown(key, self.prefix)
        elif self._is_negative_bonus(entry):
            self.draft.settings[name] = -value
            self.draft.changed.add(name)
            entry.verdict = Verdict(Fate.TRANSLATED, name, _SIGN_CHANGED)
        else:
            entry.verdict = self._unused(entry, key, rule) or self._accept(entry, rule)

    def _is_negative_bonus(self, entry: GivenKey) -> bool:
        """Whether this is an entropy bonus with the negative sign that Ray 0.5 used."""
        request = self.request
        is_early = not request.release.stated or request.release.version < _ENTROPY_SUBTRACTED
        is_negative = isinstance(entry.value, float) and entry.value < 0
        added = request.source_algorithm in ("A2C", "A3C", "IMPALA", "APPO")
        return entry.name == "entropy_coeff" and is_negative and added and is_early

    def _dropped(self, key: str, rule: Rule | None) -> Verdict:
        if rule is None and setting_name(key) not in SECTIONS:
            return Verdict(Fate.UNKNOWN, self.prefix + nearest_key(key), _DROPPED)
        lost = rule and (rule.fate is Fate.UNSUPPORTED or "code" in rule.kinds)
        return Verdict(Fate.UNSUPPORTED if lost else Fate.NO_EFFECT, note=_DROPPED)

    def _not_a_section(self, entry: GivenKey) -> Verdict:
        if entry.value is None or same(entry.value, {}) or is_unset(entry.value):
            entry.default = True
            return Verdict(Fate.NO_EFFECT, note="It is empty.")
        note = f"Expected a dict, but found {brief(entry.value)}."
        return Verdict(Fate.UNSUPPORTED, note=note, blocks=True)

    def _unused(self, entry: GivenKey, key: str, rule: Rule) -> Verdict | None:
        """Return the verdict on a key whose value is not needed, or None if it is needed."""
        request, known = self.request, default_configs.every_default(key)
        retired = rule.fate is not Fate.KEPT or key != entry.name or any(map(is_unset, known))
        if is_unset(entry.value) and retired and "signed" not in rule.kinds:
            entry.default = True
            return Verdict(Fate.NO_EFFECT, note="Ray marks a retired key with -1.")
        supplied = entry.name in request.replacements and not self.prefix
        if rule.fate is Fate.UNSUPPORTED and not (supplied and rule.call):
            return self._unsupported(entry, key, rule)
        usual = any(same(entry.value, default) for default in known)
        if rule.fate is Fate.NO_EFFECT:
            entry.default |= usual
            return Verdict(Fate.NO_EFFECT, note=rule.note)
        if not _applies(entry.name, rule, request.algorithm):
            return self._foreign(entry, key, usual)
        if not _was_read(rule, request.source_api, request.release.listed) and not supplied:
            entry.default |= usual
            note = f"The run was on the {request.source_api} API, which ignores it."
            return Verdict(Fate.NO_EFFECT, note=note)
        return None

    def _unsupported(self, entry: GivenKey, key: str, rule: Rule) -> Verdict:
        is_listed = any(same(entry.value, idle) for idle in rule.idle_values)
        if not (is_listed or _is_idle(key, entry.value)):
            return Verdict(Fate.UNSUPPORTED, note=rule.note, blocks=not rule.harmless)
        entry.default = True
        if entry.name in self.base:
            self.draft.settings[entry.name] = entry.value
        return Verdict(Fate.NO_EFFECT, note="With this value it asks for nothing.")

    def _foreign(self, entry: GivenKey, key: str, usual: bool) -> Verdict:
        """Return the verdict on a real key that this algorithm does not have."""
        algorithm = self.request.algorithm
        note = f"{algorithm} has no such setting."
        forerunners = [name for name, it in REMOVED.items() if algorithm in it.successors]
        owners = {self.owner, *(forerunners if usual else ())}
        if not any(
            key in default_configs.flat_defaults(ray, owner)
            for ray in default_configs.listed()
            for owner in owners.intersection(default_configs.algorithms_of(ray))
        ):
            return unknown(key, self.prefix, f"It belongs to another algorithm than {algorithm}.")
        if usual:
            entry.default = True
            return Verdict(Fate.NO_EFFECT, note=note)
        return Verdict(Fate.UNSUPPORTED, note=f"{note} Drop it to train without.", blocks=True)

    def _accept(self, entry: GivenKey, rule: Rule) -> Verdict | None:
        try:
            value = self._checked(entry, rule)
        except ValueError as error:
            return Verdict(Fate.UNSUPPORTED, note=str(error), blocks=True)
        if value is _UNSAID:
            return Verdict(Fate.NO_EFFECT, note="It gives no value that can be used, nor needs to.")
        entry.default |= entry.name in self.base and same(value, self.base[entry.name])
        rival = self.winners.get(entry.name)
        if rival and not self._beats(entry, rival):
            return Verdict(Fate.NO_EFFECT, note=f"`{rival.key}` sets the same, and prevails.")
        if rival:
            rival.verdict = Verdict(
                Fate.NO_EFFECT, note=f"`{entry.key}` sets the same, and prevails."
            )
        self.winners[entry.name] = entry
        self.draft.settings[entry.name] = value
        if not entry.default:
            self.draft.changed.add(entry.name)
        return None

    def _beats(self, entry: GivenKey, rival: GivenKey) -> bool:
        """Whether a key wins over another spelling of it.

        A non-default value does, then the older.
        """
        is_current = entry.key == self.prefix + entry.name
        epochs = entry.name in ("num_epochs", "minibatch_size")
        if epochs and self.request.release.has(Quirk.NUM_SGD_ITER_IGNORED):
            return is_current
        if (entry.value is None) != (rival.value is None) and entry.default and rival.default:
            return rival.value is None
        return rival.default if entry.default != rival.default else not is_current

    def _checked(self, entry: GivenKey, rule: Rule) -> Any:
        value, kinds, trust = entry.value, rule.kinds.split("|"), self.request.trust
        if rule.kinds == "dict":
            own = self._free_form(entry, coerce(value, "dict"))
            return merged(self.base.get(entry.name) or {}, own)
        if "space" in kinds and value is not None:
            return trust.space(value) if is_space(value) else _UNSAID
        if value is None and "none" not in kinds and (entry.default or self._may_be_none(entry)):
            return None if "any" in kinds else _UNSAID
        try:
            return coerce(None if "code" in kinds and is_ray_default(value) else value, rule.kinds)
        except ValueError:
            if "code" not in kinds:
                raise
        return saved_helper(value) or trust.code(value, entry.key)

    def _may_be_none(self, entry: GivenKey) -> bool:
        return any(
            it is None for it in default_configs.every_default(entry.key.removeprefix(self.prefix))
        )

    def _free_form(self, entry: GivenKey, values: dict[Any, Any]) -> dict[Any, Any]:
        """Read a dict with the user's own keys, such as `env_config`, and report on each key."""
        if values:
            self.draft.entries.remove(entry)
        return self._inner(entry.key, entry.name, values)

    def _inner(self, key: str, name: str, values: dict[Any, Any]) -> dict[Any, Any]:
        kept = {}
        for part, value in values.items():
            inner = GivenKey(f"{key}.{part}", name, value)
            if isinstance(value, dict) and value:
                kept[part] = self._inner(inner.key, name, value)
                continue
            self.draft.entries.append(inner)
            if is_dropped(self.request, inner.key):
                inner.verdict, inner.dropped = Verdict(Fate.NO_EFFECT, note=_DROPPED), True
                continue
            try:
                self.request.trust.data(values if set(values) == {"eval"} else part, inner.key)
                value = self.request.replacements.get(inner.key, value)
                kept[part] = self.request.trust.data(value, inner.key)
            except NotAllowed as error:
                inner.verdict = Verdict(Fate.UNSUPPORTED, note=str(error), blocks=True)
        return kept


def _with_replacements(
    given: dict[str, Any], request: ConversionRequest, prefix: str
) -> dict[str, Any]:
    """Apply the `--set` values to a flat config. They may also add keys."""
    wanted = {
        key.removeprefix(prefix): value
        for key, value in request.replacements.items()
        if key.startswith(prefix) and find_rule(setting_name(key.removeprefix(prefix)))
    }
    wanted = {setting_name(key): value for key, value in wanted.items()}
    present = set(map(setting_name, given))
    replaced = {key: wanted.get(setting_name(key), value) for key, value in given.items()}
    return replaced | {name: value for name, value in wanted.items() if name not in present}


def read_config(
    request: ConversionRequest,
    config: Mapping[Any, Any],
    parent: Draft | None = None,
    prefix: str = "",
) -> Draft:
    """Read a config into a draft. With `parent`, it is overrides whose keys start with `prefix`."""
    if parent:
        draft = Draft(request, dict(parent.settings), set(parent.changed))
    else:
        draft = Draft(request, default_settings(request, request.release.listed))
    given = _with_replacements(flatten(config), request, prefix)
    _forget_other_types(draft, given)
    intake = _Intake(draft, prefix)
    for key, value in given.items():
        intake.read(key, value)
    draft.entries = [part for entry in draft.entries for part in _split(entry)]
    return draft


def _forget_other_types(draft: Draft, given: Mapping[str, Any]) -> None:
    """Drop the default exploration's arguments if another type is given, as RLlib does."""
    kind = given.get("exploration_config.type")
    if kind is not None and not same(kind, draft.get("exploration_config.type")):
        for name in draft.under("exploration_config"):
            del draft.settings[f"exploration_config.{name}"]


def _split(entry: GivenKey) -> list[GivenKey]:
    """Split an entry whose value is a dict into one for each key, all with the same verdict."""
    if entry.verdict is None and entry.name in _READ_LATER:
        return [entry]
    return [
        GivenKey(key, entry.name, value, entry.default, entry.verdict, entry.dropped)
        for key, value in leaves(entry.key, entry.value)
    ]
