"""What Ray's classes and functions do with configs and results, in any release."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache

from compat.code.flow.library import Call
from compat.code.flow.trace import CallUse, MemberUse, Trace
from compat.code.flow.values import (
    Class,
    Config,
    Const,
    Entry,
    Function,
    Items,
    Made,
    Method,
    Object,
    Ref,
    Result,
    Table,
    Unknown,
    Value,
    Way,
    either,
    key_of,
    options,
    text_of,
)
from compat.code.roles import ALGORITHM, CALLBACKS, algorithm_of, config_role, role_of
from compat.code.sources import Spot
from compat.configs.algorithms import known_name
from compat.configs.rules import all_rules, find_rule, setting_name
from compat.releases.names import ANY_KEYWORD, BASE_CONFIG, names_of

#: Roles that are no one class of Ray's.
EPISODE, ENV, STEP, SAVED, TRIAL = "episode", "env", "step", "saved", "trial"
RUNNER, GROUP = "runner", "rllib.EnvRunnerGroup"
_RUNNERS = ("env_runner", "eval_env_runner", "local_env_runner")
_GROUPS = ("workers", "evaluation_workers", "env_runner_group", "eval_env_runner_group")
_TUNE_RESULTS = ("tune.ResultGrid", "tune.ExperimentAnalysis", "air.Result", TRIAL)
#: What the attributes and methods of Tune's results give.
_GIVES = {
    **dict.fromkeys(("metrics", "last_result", "best_result"), "result"),
    **dict.fromkeys(("metrics_dataframe", "dataframe", "get_dataframe", "results_df"), "frame"),
    **dict.fromkeys(("best_dataframe", "best_result_df", "metric_analysis"), "frame"),
    **dict.fromkeys(("get_best_trial", "best_trial", "trials"), TRIAL),
    **dict.fromkeys(("fit", "get_results"), "tune.ResultGrid"),
    "get_best_result": "air.Result",
}
_METRIC_KEYWORDS = (
    "metric time_attr reward_attr checkpoint_score_attr checkpoint_score_attribute metric_columns "
    "filter_metric default_metric"
).split()
#: Where Tune's results take a metric by position.
_METRIC_POSITIONS = {"get_best_checkpoint": 1, "get_trial_checkpoints_paths": 1}
_METRIC_METHODS = re.compile(r"get_best_\w+|(get_)?dataframe|get_trial_checkpoints_paths")
_ALGORITHM_NAMES = re.compile(r"(\w+_)?(algo|algorithm|trainer|agent|ppo)\d?")
_ALGORITHM_METHODS = ("compute_single_action", "compute_action", "get_policy")
_CONFIG_METHODS = {rule.call for rule in all_rules().values() if rule.call}
_CONFIG_METHODS |= {"rollouts", "exploration", "api_stack"}
#: Calls a function of the user's.
Runner = Callable[[Value, list[Value]], Value]


def written_name(node: ast.AST | None) -> str:
    """`algo` for `algo` and for `self.algo`."""
    return getattr(node, "id", None) or getattr(node, "attr", "")


def _algorithm_named(value: Value | None) -> str | None:
    if isinstance(value, Class):
        return next(filter(None, map(algorithm_of, value.imported_bases())), None)
    if isinstance(value, Ref):
        return algorithm_of(value.path)
    if isinstance(value, Made) and value.role == "algorithm class":
        return _algorithm_named(value.args[0])
    name = text_of(value)
    return known_name(name) if name and name.rpartition("/")[2][:1].isupper() else None


@cache
def _is_setting(key: object) -> bool:
    return key == "multiagent" or bool(isinstance(key, str) and find_rule(setting_name(key)))


def _looks_like_rllib(table: Table) -> bool:
    keys = {it.key for it in table.entries if _is_setting(it.key)}
    return bool(table.base) or (len(keys) > 1 and bool(keys & {"env", "multiagent"}))


class RayApi:
    """Gives the values that Ray would, and notes in the trace what was asked of it."""

    def __init__(self, trace: Trace, run: Runner, *, take_defaults: bool) -> None:
        self.trace, self.run, self.take_defaults = trace, run, take_defaults
        self.in_trial = False
        self._open: list[Config | Table] = []

    def finish(self) -> None:
        """Take in the configs that were made but never seen to be used."""
        for made in self._open:
            if made.used < len(made.entries):
                config = made if isinstance(made, Config) else self._config_from(made, None)
                if config.entries:
                    self.trace.configs.append(config)

    def _chosen(self, value: Value) -> str | None:
        """The algorithm, unless the command line may name another."""
        name = value.args[0] if isinstance(value, Made) and value.args else value
        is_open = isinstance(name, Const) and name.option and not self.take_defaults
        return None if is_open else _algorithm_named(value)

    def watch(self, value: Value) -> None:
        """Note a config, or a dict that began as one."""
        is_config = isinstance(value, Config) or (isinstance(value, Table) and value.base)
        if is_config and isinstance(value, Config | Table) and value not in self._open:
            self._open.append(value)

    def instance(self, path: str, *, is_subclass: bool = False) -> Value | None:
        """An object of a class that is only known by its name, as from an annotation."""
        role = role_of(path)
        if role == BASE_CONFIG or (role and role.startswith("config.")):
            return Config(algorithm_of(path), is_custom=is_subclass or role == BASE_CONFIG)
        if role and "Episode" in role:
            return Made(path, EPISODE)
        if role and role.endswith(("RolloutWorker", "AgentEnvRunner")):
            return Made(path, RUNNER)
        if role in ("tune.Result", "train.Result", "tune.Trial"):
            return Made(path, TRIAL if role == "tune.Trial" else "air.Result")
        return Made(path, role) if role and names_of(role) else None

    def parameter(self, function: Function, name: str) -> Value | None:
        """What Ray passes to a method that it calls back."""
        bases = set(map(role_of, function.owner.imported_bases())) if function.owner else set()
        method = getattr(function.node, "name", "")
        is_tunes = any(it and it.startswith("tune.") for it in bases)
        if name == "result" and (is_tunes or CALLBACKS in bases):
            return Result(is_algorithms=not is_tunes)
        first = [it.arg for it in function.node.args.args if it.arg != "self"][:1]
        if name == "episode" and first in (["agent_id"], ["aid"]):  # a policy mapping
            return Made("", EPISODE)
        if CALLBACKS not in bases or not method.startswith("on_"):
            return None
        if name == "evaluation_metrics":
            return Result(path=("evaluation",))
        roles = {"episode": EPISODE, "env_runner": RUNNER, "metrics_logger": "rllib.MetricsLogger"}
        role = ALGORITHM if name in ("algorithm", "trainer") else roles.get(name)
        return Made("", role) if role else None

    def path_value(self, path: str) -> Value:
        """A default dict, or else just the name."""
        module, _, name = path.rpartition(".")
        if name.endswith(("DEFAULT_CONFIG", "COMMON_CONFIG")) and module.startswith("ray.rllib."):
            algorithm = defaults_algorithm(path)
            return Table(base=Config(algorithm, is_custom=algorithm is None))
        return Ref(path)

    # Attributes.

    def attribute(self, value: Value, name: str, spot: Spot) -> Value:
        """An attribute of a config or of another of Ray's objects."""
        if isinstance(value, Config):
            return self._config_attribute(value, name, spot)
        if not isinstance(value, Made) or not value.role:
            return Unknown()
        self.trace.members.append(MemberUse(spot, value.role, name, value.config))
        if hasattr(str, name) and isinstance(spot.node, ast.Attribute):
            self.note_path(value, spot.at(spot.node.value))
        if value.role == ALGORITHM and name == "config":
            return self._quiet_copy(value.config)
        if value.role == ALGORITHM and name in _GROUPS:
            return Made("", GROUP, config=value.config)
        if value.role in (ALGORITHM, GROUP) and name in _RUNNERS:
            return Made("", RUNNER, config=value.config)
        if value.role == ENV and name == "unwrapped":
            return Unknown()
        is_called = name.startswith("get_") or name in ("fit", "dataframe")
        if value.role in _TUNE_RESULTS and name in _GIVES and not is_called:
            return self._given(value, name)
        return Method(value, name)

    def _quiet_copy(self, config: Config | None) -> Config:
        return replace(config, entries=list(config.entries)) if config else Config(None, [], True)

    def _config_attribute(self, config: Config, name: str, spot: Spot) -> Value:
        entry = next((it for it in reversed(config.entries) if it.key == name), None)
        is_own = entry is not None and entry.way is not Way.KEYWORD and not _is_setting(name)
        if not is_own:
            self.trace.members.append(MemberUse(spot, config_role(config.algorithm), name, config))
        if name in _CONFIG_METHODS or name == "callbacks":
            return Method(config, name)
        if entry:
            return entry.value
        if name in ("model", "env_config", "replay_buffer_config", "exploration_config"):
            return self.section(config, name, spot)
        return Method(config, name)

    def section(self, owner: Config | Table, key: str, spot: Spot) -> Table:
        """A dict inside a config, which is not replaced but added to."""
        table = Table()
        owner.entries.append(Entry(key, table, spot, Way.READ))
        self.watch(owner)
        return table

    def _given(self, value: Made, name: str) -> Value:
        given = _GIVES[name]
        if given in ("result", "frame"):
            return Result(value.config, is_flat=given == "frame")
        made = Made("", given, config=value.config)
        return Items([made], complete=False) if name == "trials" else made

    def element(self, value: Value) -> Value | None:
        """What iterating over one of Ray's objects gives."""
        if isinstance(value, Made) and value.role == "tune.ResultGrid":
            return Made("", "air.Result", config=value.config)
        if isinstance(value, Made) and value.role == "tune.ExperimentAnalysis":
            return Made("", TRIAL, config=value.config)  # `tune.run` once gave its trials
        return None

    # Calls.

    def _note(self, owner: str, call: Call, config: Config | None = None) -> None:
        use = CallUse(call.spot, owner, call.args, call.keywords, call.scope, config, self.in_trial)
        self.trace.calls.append(use)

    def call(self, path: str, call: Call) -> Value:
        """A call of something imported."""
        self._note_paths(path, call)
        name, first = path.rpartition(".")[2], call.argument(0)
        if path in ("gym.make", "gymnasium.make"):
            self._note(path, call)
            return Made(path, ENV, call.args, call.keywords)
        if not path.startswith("ray."):
            return Made(path, None, call.args, call.keywords)
        if re.fullmatch(r"get_(trainable_cls|(agent|trainer|algorithm)_class)", name) and first:
            self._note("algorithm name", call)
            if name == "get_trainable_cls":
                self._note(f"tune.{name}()", call)
            return Made(path, "algorithm class", [first])
        if name.startswith("register_") and (registered := text_of(first)):
            self.trace.registered[registered] = Unknown(spot=call.spot, scope=call.scope)
        if name in ("with_resources", "with_parameters", "with_common_config") and first:
            return first
        owner = path.rpartition(".")[0]
        if role_of(owner) and owner.rpartition(".")[2][0].isupper():
            return self._class_method(owner, name, call)
        role = role_of(path)
        made = self.instance(path)
        if isinstance(made, Config):
            made.is_custom = made.algorithm is None
            self.watch(made)
            return made
        if role == ALGORITHM:
            return self._algorithm(algorithm_of(path), call)
        if role:
            self._note(f"{role}()", call)
        made = Made(path, getattr(made, "role", None) or role, call.args, call.keywords)
        return self._tune(made, call) if role and not role.startswith("rllib.") else made

    def _note_paths(self, path: str, call: Call) -> None:
        takes_path = path.startswith(("os.path.", "shutil.", "pathlib.")) or path == "open"
        if takes_path and call.args and isinstance(call.spot.node, ast.Call):
            self.note_path(call.args[0], call.spot.at(call.spot.node.args[0]))

    def note_path(self, value: Value, spot: Spot) -> None:
        """A value is taken for a path here."""
        if isinstance(value, Made) and value.role == SAVED:
            self.trace.saves_as_paths.append(spot)

    def _class_method(self, owner: str, name: str, call: Call) -> Value:
        algorithm, made = algorithm_of(owner), self.instance(owner)
        if name == "get_default_config":
            return self._default_config(algorithm)
        if isinstance(made, Config):
            return self.config_method(made, name, call)
        is_maker = name in ("from_checkpoint", "from_state", "restore")
        if made and is_maker:
            self._note(f"{role_of(owner)}.{name}()", call)
            self._note_paths("open", call)
            return made
        return Unknown()

    def _default_config(self, algorithm: str | None) -> Config:
        config = Config(algorithm, is_custom=algorithm is None)
        self.watch(config)
        return config

    def _config_from(self, value: Value, algorithm: str | None) -> Config:
        """A config as it is now, which later changes do not reach."""
        if isinstance(value, Config):
            config = value.copy()
        elif isinstance(value, Table):
            value.used = len(value.entries)
            config = value.base.copy() if value.base else Config(algorithm, [], algorithm is None)
            config.entries += value.copy(depth=4).entries
            config.unread += value.unread
        else:
            config = Config(algorithm, unread=[value.spot] if value.spot else [])
        config.algorithm = algorithm or config.algorithm
        config.spot = config.spot or value.spot
        return config

    def _use(self, value: Value | None, algorithm: str | None, *extra: Entry | None) -> Config:
        """Hand a config to an algorithm."""
        configs = [self._config_from(it, algorithm) for it in options(value or Table())]
        for config in configs:
            config.entries += filter(None, extra)
        self.trace.configs += configs
        self.trace.uses_rllib = True
        return configs[-1]

    def _algorithm(self, algorithm: str | None, call: Call, *, is_custom: bool = False) -> Made:
        env = call.keywords.find("env")
        if len(call.args) > 1:
            env = Entry("env", call.args[1], call.spot)
        config = self._use(call.argument(0, "config"), algorithm, env)
        config.is_custom |= is_custom
        config.spot = config.spot or call.spot
        if not is_custom:
            self._note(f"{ALGORITHM}()", call, config)
        return Made("", ALGORITHM, config=config)

    def subclass_instance(self, kind: Class, call: Call | None) -> Value | None:
        """What an object of the user's class is to Ray."""
        for path in kind.imported_bases():
            if role_of(path) == ALGORITHM and call and not kind.find("__init__"):
                return self._algorithm(algorithm_of(path), call, is_custom=True)
            if made := self.instance(path, is_subclass=True):
                self.watch(made)
                return made
        return None

    def method(self, receiver: Value, name: str, call: Call) -> Value:
        """A call of a method of one of Ray's objects."""
        if isinstance(receiver, Config):
            return self.config_method(receiver, name, call)
        if not isinstance(receiver, Made):
            return Unknown()
        role, config = receiver.role, receiver.config
        if role == "algorithm class":
            algorithm = self._chosen(receiver)
            if name == "get_default_config":
                return self._default_config(algorithm)
            return Made("", ALGORITHM) if name == "from_checkpoint" else Unknown()
        self._note(f"{role}.{name}()", call, config)
        if role == ALGORITHM and name in ("train", "step", "evaluate"):
            return Result(config, ("evaluation",) * (name == "evaluate"), is_algorithms=True)
        if (role, name) == (ALGORITHM, "get_config"):
            return self._quiet_copy(config)
        if (role, name) == (GROUP, "local_worker"):
            return Made("", RUNNER, config=config)
        if role == GROUP and re.fullmatch("foreach_(worker|env_runner)(_async)?", name):
            self.run(call.argument(0, "func") or Unknown(), [Made("", RUNNER, config=config)])
        if (role, name) in ((ALGORITHM, "save"), (ENV, "step")):
            return Made("", SAVED if name == "save" else STEP)
        if role in _TUNE_RESULTS and _METRIC_METHODS.fullmatch(name):
            self._note_metrics(call, _METRIC_POSITIONS.get(name, 0))
        if name == "add_metric_column":
            self._note_metrics(call, 0)
        if role in (*_TUNE_RESULTS, "tune.Tuner") and name in _GIVES:
            return self._given(receiver, name)
        return Unknown()

    def call_made(self, made: Made, call: Call) -> Value:
        """A call of a class that was looked up by its name."""
        if made.role != "algorithm class":
            return Unknown()
        return self._algorithm(self._chosen(made), call)

    def config_method(self, config: Config, name: str, call: Call) -> Value:
        """Most methods of a config set their keywords, and return it."""
        first = call.argument(0)
        if name in ("build", "build_algo"):
            env = call.keywords.find("env") or (first and Entry("env", first, call.spot))
            self._note(f"{config_role(config.algorithm)}.{name}()", call, config)
            return Made("", ALGORITHM, config=self._use(config, None, env or None))
        if name in ("copy", "to_dict"):
            copied = config.copy() if name == "copy" else Table(base=config.copy())
            self.watch(copied)
            return copied
        if name == "overrides":
            return call.keywords
        self.watch(config)
        if name in ("update_from_dict", "from_dict"):
            given = self._config_from(call.argument(0, "config_dict") or Table(), None)
            config.entries += given.entries
            config.unread += given.unread
        elif name in _CONFIG_METHODS or name == "callbacks":
            self._set_keywords(config, name, call)
        else:
            return Unknown()
        return config

    def _set_keywords(self, config: Config, method: str, call: Call) -> None:
        positional = {
            "environment": ["env"],
            "framework": ["framework"],
            "callbacks": ["callbacks_class"],
            "api_stack": ["enable_rl_module_and_learner", "enable_env_runner_and_connector_v2"],
        }.get(method, [])
        nodes = getattr(call.spot.node, "args", [])
        entries = [
            Entry(key, value, call.spot.at(node))
            for key, value, node in zip(positional, call.args, nodes, strict=False)
        ]
        for entry in (*entries, *call.keywords.entries):
            conditional = entry.conditional or call.conditional
            config.entries.append(
                replace(entry, way=Way.KEYWORD, method=method, conditional=conditional)
            )
            if entry.key.startswith("on_") and isinstance(entry.value, Function):
                self._run_callback(entry.value)
        config.unread += call.keywords.unread

    def _run_callback(self, function: Function) -> None:
        arguments = function.node.args
        given = {"episode": Made("", EPISODE), "result": Result(), "algorithm": Made("", ALGORITHM)}
        self.run(function, [given.get(it.arg) or Unknown() for it in arguments.args])

    def guess(self, name: str, call: Call) -> Value:
        """A method of something unknown, where names alone say that it is RLlib's."""
        if not self.trace.uses_rllib or not isinstance(call.spot.node, ast.Call):
            return Unknown()
        spot = call.spot.at(call.spot.node.func)
        if any(name in it.attributes for it in self.trace.classes):
            return Unknown()
        keys = [it.key for it in call.keywords.entries]
        if name in _CONFIG_METHODS and keys and not call.args:
            known = names_of(f"{config_role('PPO')}.{name}()").keys() - {ANY_KEYWORD}
            if set(keys) <= known and any("_" in key for key in keys):
                config = Config(None, is_custom=True, unread=[spot])
                self.trace.members.append(MemberUse(spot, BASE_CONFIG, name, config))
                return self.config_method(config, name, call)
        if _ALGORITHM_NAMES.fullmatch(written_name(getattr(spot.node, "value", None))):
            if name in _ALGORITHM_METHODS:
                self.trace.members.append(MemberUse(spot, ALGORITHM, name, None, is_guess=True))
            if name == "train" and not call.args and not keys:
                return Result(is_guess=True)
        if _METRIC_METHODS.fullmatch(name):
            self._note_metrics(call, _METRIC_POSITIONS.get(name, 0))
        return Unknown()

    # Tune.

    def _note_metrics(self, call: Call, position: int = -1) -> None:
        named = [call.keywords.get(name) for name in _METRIC_KEYWORDS]
        for value in (it for each in (call.argument(position), *named) for it in options(each)):
            if isinstance(value, Table):
                self.trace.metrics += value.entries
            for item in value.items if isinstance(value, Items) else [value]:
                if isinstance(item, Const) and item.spot and text_of(item):
                    self.trace.metrics.append(key_of(item))

    def _note_stop(self, stop: Value | None) -> None:
        for value in options(stop):
            if isinstance(value, Table):
                self.trace.metrics += value.entries
            elif isinstance(value, Function):
                self.run(value, [Unknown(), Result()])

    def _note_reported(self, metrics: Value | None) -> None:
        for table in options(metrics):
            for item in table.items if isinstance(table, Items) else ():  # what it yields
                self._note_reported(item if isinstance(item, Table) else None)
            self.trace.reported.update(it.key for it in getattr(table, "entries", ()))

    def _tune(self, made: Made, call: Call) -> Value:
        name = made.path.rpartition(".")[2]
        if name == "report":
            for table in (call.keywords, call.argument(0, "metrics")):
                self._note_reported(table)
            return made
        self._note_metrics(call, 0 if name.endswith("PlateauStopper") else -1)
        self._note_stop(call.keywords.get("stop"))
        for keyword in ("hyperparam_mutations", "hyperparam_bounds"):
            self.trace.mutations += getattr(call.keywords.get(keyword), "entries", ())
        if made.role == "tune.run_experiments":
            self._experiments(call.argument(0, "experiments"))
            return Items([Made("", TRIAL)], complete=False)
        if made.role not in ("tune.run", "tune.Tuner", "tune.Experiment"):
            return made
        is_experiment = name == "Experiment"
        trainable = call.argument(int(is_experiment), "run_or_experiment", "trainable", "run")
        settings = call.keywords
        for value in options(call.keywords.get("run_config")):
            settings = value.keywords if isinstance(value, Made) else Table()
            self._note_train_configs(value)
        self._note_train_configs(call.keywords.get("checkpoint_config"))
        given = call.argument(-1, "config", "param_space")
        made.config = self._trial(trainable, given, settings, call.spot)
        return Made("", "tune.ExperimentAnalysis", config=made.config) if name == "run" else made

    def _note_train_configs(self, value: Value | None) -> None:
        if isinstance(value, Made):
            if value.role and value.role.startswith(("train.", "air.")):
                self.trace.train_configs.append(value)
            for entry in value.keywords.entries:
                if entry.key.endswith("_config"):
                    self._note_train_configs(entry.value)

    def _experiments(self, experiments: Value | None) -> None:
        for entry in getattr(experiments, "entries", ()):
            spec = entry.value
            if isinstance(spec, Table):
                self._note_stop(spec.get("stop"))
                rest = Table([it for it in spec.entries if it.key not in ("env", "run")])
                use = CallUse(entry.spot, "tune.Experiment()", [], rest, spec.scope)  # type: ignore[arg-type]
                self.trace.calls.append(use)
                config = self._trial(spec.get("run"), spec.get("config"), spec, entry.spot)
                if config:
                    config.name = str(entry.key)

    def _trial(
        self, trainable: Value | None, given: Value | None, settings: Table, spot: Spot
    ) -> Config | None:
        """Hand a config to whatever Tune is to run."""
        before, config = len(self.trace.configs), None
        for option in options(trainable):
            bases = set(map(role_of, option.imported_bases())) if isinstance(option, Class) else ()
            algorithm = _algorithm_named(option)
            if text_of(option) and option.scope:
                use = CallUse(spot, "algorithm name", [option], Table(), option.scope)
                self.trace.calls.append(use)
            is_own = isinstance(option, Function | Class | Object) and ALGORITHM not in bases
            is_rllibs = any(
                isinstance(it, Config) or (isinstance(it, Table) and _looks_like_rllib(it))
                for it in options(given)
            )
            if is_own:
                outer, self.in_trial = self.in_trial, True
                self._note_reported(self.run(option, [either(options(given) or [Table()])]))
                self.in_trial = outer
            elif algorithm or ALGORITHM in bases or is_rllibs:
                config = self._use(given, self._chosen(option), settings.find("env"))
                config.is_custom |= ALGORITHM in bases or config.algorithm is None
                config.spot = config.spot or spot
        for used in self.trace.configs[before:]:
            used.stop, used.name = settings.get("stop"), text_of(settings.get("name"))
        return config


def defaults_algorithm(path: str) -> str | None:
    """The algorithm of `ppo.DEFAULT_CONFIG`, or of `dqn.APEX_DEFAULT_CONFIG`."""
    *modules, name = path.split(".")
    prefix = name.removesuffix("DEFAULT_CONFIG")
    return known_name(prefix) if prefix else known_name(modules[-1])
