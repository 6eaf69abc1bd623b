"""An experiment of `rllib train` or Tune: a config, with its algorithm and when to stop."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from compat.configs.dotted_keys import leaves
from compat.configs.draft import Observations
from compat.configs.expressions import Expression, brief
from compat.configs.report import Key
from compat.configs.rules import Fate
from compat.configs.value_kinds import coerce
from compat.errors import InputError
from compat.reading.snapshot import ApiName
from compat.releases.results import flat_change

_SAME_METRICS = ("training_iteration", "time_total_s", "time_since_restore", "done")
_TODAYS_METRICS = ("env_runners/", "learners/", "num_env_steps_sampled_lifetime")
#: What Tune takes beside the config. None of it changes what a trial learns.
_TUNE_KEYS = (
    "num_samples repeat checkpoint_freq checkpoint_at_end checkpoint_config checkpoint_score_attr "
    "keep_checkpoints_num local_dir storage_path upload_dir sync_config sync_to_driver "
    "resources_per_trial trial_resources resources export_formats loggers log_to_file "
    "max_failures time_budget_s "
    "trial_name_creator trial_dirname_creator verbose name frameworks pass_criteria"
).split()


@dataclass(frozen=True)
class Experiment:
    """One config, with whatever its file says about it."""

    config: Mapping[Any, Any]
    name: str | None = None
    algorithm: Any = None
    from_ray: str | None = None
    stop: Any = None
    extra: Mapping[Any, Any] = field(default_factory=dict)  #: its other keys
    hint: str = ""  #: the names of its file and folder
    observations: Observations | None = None  #: what a checkpoint tells of its connectors
    assumed: tuple[str, ...] = ()
    #: For a script: the file and the line of each dotted key.
    lines: Mapping[str, tuple[str, int]] = field(default_factory=dict)

    def located(self, key: Key) -> Key:
        """Return the key with its file and line, or those of the nearest dict around it."""
        name = key.key
        while name and name not in self.lines:
            name = name.rpartition(".")[0]
        return replace(key, file=self.lines[name][0], line=self.lines[name][1]) if name else key


def _is_experiment(value: Any) -> bool:
    return isinstance(value, Mapping) and ("run" in value or "config" in value)


def _experiment(name: str | None, spec: Mapping[Any, Any], hint: str) -> Experiment:
    rest = dict(spec)
    config = rest.pop("config", None) or {}
    if not isinstance(config, Mapping):
        raise InputError(f"Expected `config` to be a dict, but found {brief(config)}.")
    if "env" in rest:
        config = {"env": None, **config} | {"env": rest.pop("env")}
    algorithm, stop = rest.pop("run", None), rest.pop("stop", None)
    return Experiment(config, name, algorithm, stop=stop, extra=rest, hint=f"{name or ''} {hint}")


def experiments_in(document: Mapping[Any, Any], hint: str = "") -> list[Experiment]:
    """Return the experiments in a dict: several by name, a single one, or a bare config."""
    if _is_experiment(document):
        return [_experiment(None, document, hint)]
    named = {key: value for key, value in document.items() if key != "env_config"}
    if not any(_is_experiment(it) and ("run" in it or "env" in it) for it in named.values()):
        return [Experiment(document, hint=hint)]
    for name, spec in document.items():
        if not _is_experiment(spec) and not str(name).startswith((".", "_", "x-")):
            raise InputError(
                f"Expected {brief(name)} to be an experiment, with `run` and `config`, like the "
                f"others, but found {brief(spec)}. Check its indentation."
            )
    return [_experiment(str(k), v, hint) for k, v in document.items() if _is_experiment(v)]


def _todays_metric(metric: str, api: ApiName) -> tuple[str | None, str]:
    """The metric's name today. If it has none, what to use instead, unless it never existed."""
    # The old API reports the returns under the new API's names too.
    change = flat_change("new" if "episode_reward_" in metric else api, metric, near=True)
    if change:
        return next(iter(change.new), None), change.advice or "Nothing has taken its place."
    name = metric.removeprefix("evaluation/")
    is_old = api == "old" and flat_change("new", metric) is not None
    is_todays = name.startswith(_TODAYS_METRICS) and "_reward_" not in name
    return metric if is_old or is_todays or name in _SAME_METRICS else None, ""


def _stop_key(key: str, metric: str, limit: Any, api: ApiName) -> tuple[Key, dict[str, Any]]:
    today, advice = _todays_metric(metric, api)
    try:
        limit = limit if isinstance(limit, Expression) else coerce(limit, "signed|bool")
    except ValueError as error:
        return Key(key, Fate.UNSUPPORTED, note=str(error), value=brief(limit), blocks=True), {}
    if today is None and advice:
        note = f"Results no longer have it, so the run would never stop on it. {advice}"
        return Key(key, Fate.UNSUPPORTED, note=note, value=brief(limit), blocks=True), {}
    if today is None:
        known = [*_SAME_METRICS, "episode_reward_mean", "timesteps_total", "episodes_total"]
        near = "stop." + difflib.get_close_matches(metric[:80], known, n=1, cutoff=0)[0]
        note = f"No metric is known by this name today. The nearest real key is `{near}`."
        return Key(key, Fate.UNKNOWN, near, note, brief(limit), blocks=True), {}
    fate, to = (Fate.KEPT, None) if today == metric else (Fate.RENAMED, f"stop.{today}")
    return Key(key, fate, to, value=brief(limit)), {today: limit}


def _extra_key(key: str, value: Any) -> Key:
    if key.partition(".")[0] in _TUNE_KEYS:
        note = "It is Tune's, not the algorithm's: pass it to `tune.Tuner`."
        return Key(key, Fate.UNSUPPORTED, note=note, value=brief(value))
    if key == "restore":
        note = "Migrate that checkpoint with `rllib-compat migrate`, and train on from the result."
        return Key(key, Fate.UNSUPPORTED, note=note, value=brief(value), blocks=value is not None)
    known = [*_TUNE_KEYS, "run", "env", "stop", "config"]
    near = next(iter(difflib.get_close_matches(key[:80], known, n=1)), f"config.{key}")
    note = f"An experiment has no such key. The nearest real key is `{near}`."
    return Key(key, Fate.UNKNOWN, near, note, brief(value), blocks=True)


def convert_surroundings(
    experiment: Experiment, api: ApiName, drop: Iterable[str]
) -> tuple[list[Key], dict[str, Any]]:
    """Report on the experiment's keys outside `config`, and convert its stop conditions."""
    keys, stop = [], {}
    if not isinstance(experiment.stop, Mapping | None):
        raise InputError(f"Expected `stop` to be a dict, but found {brief(experiment.stop)}.")
    for metric, limit in (experiment.stop or {}).items():
        key, condition = _stop_key(f"stop.{metric}", str(metric), limit, api)
        keys.append(key)
        stop[key.key] = condition
    for name, value in experiment.extra.items():
        keys += [_extra_key(key, leaf) for key, leaf in leaves(str(name), value)]
    for index, key in enumerate(keys):
        if any(f"{key.key}.".startswith(f"{name}.") for name in drop):
            fate = key.fate if key.blocks else Fate.NO_EFFECT
            keys[index] = Key(key.key, fate, None, "Dropped, as asked.", key.value, dropped=True)
            stop.pop(key.key, None)
    return keys, {metric: limit for it in stop.values() for metric, limit in it.items()}
