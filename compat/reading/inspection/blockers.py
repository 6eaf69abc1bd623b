"""What stands between a checkpoint and a stock restore in the installed Ray.

Each check sets evidence from the files against the installed sources. It yields a certain blocker,
or a doubt where only running the restore would tell. A checkpoint with neither is clear.
To add a check, write a function of a snapshot and an `Installed`, and list it in `_CHECKS`.
"""

from __future__ import annotations

import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from compat.reading import arrays
from compat.reading.formats.base import as_dict
from compat.reading.inspection import refused_settings
from compat.reading.inspection.installed import Installed
from compat.reading.inspection.non_finite import non_finite
from compat.reading.parallel import usable_cores
from compat.reading.snapshot import Snapshot
from compat.reading.values import Code, Ref

_INSTALL = "Install the versions that wrote it."
_EARLIER = "Use an earlier checkpoint of the run: one with such values is not migrated."
_STATE_FILES = {"algorithm": "algorithm_state.", "policy": "policy_state."}
#: The packages that any checkpoint may name. Names in others count as the user's own code.
_OWNERS = {"ray": "ray", "gym": "gym", "gymnasium": "gym"}
_OWNERS |= dict.fromkeys(("numpy", "torch", "tensorflow", "packaging", "cloudpickle"), "library")
_ENVS = (
    "ray.rllib.examples",
    "ray.rllib.env.wrappers",
    "gymnasium.envs.box2d",
    "gymnasium.envs.mujoco",
)
_PLAIN_NAMES = re.compile(
    r"(collections|copyreg|functools|typing|types|abc|enum|dataclasses|datetime)(\..*)?"
    r"|_codecs\.encode|builtins\.(getattr|type|object|bool|int|float|complex|str|bytes|bytearray"
    r"|tuple|list|dict|set|frozenset|slice|range|property|classmethod|staticmethod)"
)
#: What Gymnasium's families of envs need beyond Gymnasium.
_ENV_PACKAGES = {"box2d": "Box2D", "mujoco": "mujoco", "phys2d": "jax", "tabular": "jax"}
_REGISTRATION = re.compile(r'register\(\s*id="([^"]+)",\s*entry_point=(?:"gymnasium\.envs\.(\w+))?')
_RUNNING_STAT = Ref("ray.rllib.utils.filter", "RunningStat")
_RESOURCE_KEYS = ("num_gpus", "custom_resources")
_RUNNER_CPUS = ("num_cpus_per_env_runner", "num_cpus_per_worker")
#: Each kind of remote worker: the spellings of its count, and of the CPUs that one takes.
_WORKERS = (
    (("num_env_runners", "num_rollout_workers", "num_workers"), _RUNNER_CPUS),
    (("evaluation_num_env_runners", "evaluation_num_workers"), _RUNNER_CPUS),
    (
        ("num_learners", "num_learner_workers", "num_trainer_workers"),
        ("num_cpus_per_learner", "num_cpus_per_learner_worker", "num_cpus_per_trainer_worker"),
    ),
    (("num_aggregation_workers",), ()),
    (("num_offline_eval_runners",), ("num_cpus_per_offline_eval_runner",)),
)


@dataclass(frozen=True)
class Blocker:
    """One thing that stops a stock restore, or, if it is not `certain`, that may."""

    cause: str
    detail: str
    remedy: str = ""  #: what helps, migration aside
    certain: bool = True
    migration_helps: bool = True  #: whether a migrated checkpoint would be free of it


def find_blockers(snapshot: Snapshot, installed: Installed | None = None) -> list[Blocker]:
    """Every blocker, the certain ones first."""
    installed = installed or Installed()
    if installed.ray is None:
        return [
            Blocker(
                "no Ray",
                "Ray is not installed.",
                "Install ray[rllib].",
                certain=False,
                migration_helps=False,
            )
        ]
    found = [blocker for check in _CHECKS for blocker in check(snapshot, installed)]
    if not any(blocker.certain for blocker in found):
        found += _other_release(snapshot, installed)
    found = [*_diverged(snapshot), *found]
    return sorted(dict.fromkeys(found), key=lambda blocker: not blocker.certain)


def verdict(blockers: Iterable[Blocker]) -> Literal["blocked", "unknown", "clear"]:
    """Sum up the blockers: "blocked" if any is certain, "unknown" for only doubts, else "clear"."""
    certainties = {blocker.certain for blocker in blockers}
    if not certainties:
        return "clear"
    return "blocked" if True in certainties else "unknown"


def _listed(items: Iterable[Any], most: int = 12) -> str:
    names = sorted({str(item)[:200] for item in items})
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def _other_release(snapshot: Snapshot, installed: Installed) -> Iterator[Blocker]:
    if snapshot.stated_ray != installed.ray or snapshot.ray.inferred:
        yield Blocker(
            "other release",
            f"Its Ray is {snapshot.ray}, not {installed.ray}. No certain blocker was found, but "
            "code that changed in between can still fail.",
            "Run `rllib-compat check --trust` to find out.",
            certain=False,
            migration_helps=False,
        )


def _diverged(snapshot: Snapshot) -> Iterator[Blocker]:
    for policy in snapshot.policies.values():
        if names := non_finite(snapshot, policy):
            detail = f"{policy.id} has NaN or infinite values in {_listed(names)}."
            yield Blocker("not finite", detail, _EARLIER, migration_helps=False)


def _format(snapshot: Snapshot, installed: Installed) -> Iterator[Blocker]:
    files, loader = snapshot.needs.files, installed.source("ray.rllib.utils.checkpoints") or ""
    if snapshot.format in ("0", "0.1"):
        yield Blocker("format dropped", "`Algorithm.from_checkpoint` refuses one-file checkpoints.")
    elif (stem := _STATE_FILES.get(snapshot.kind)) and not any(f.startswith(stem) for f in files):
        yield Blocker("file renamed", f"Ray looks for {stem}pkl.", "Give the file that name.")
    if any(name.endswith("module_state.pt") for name in files) and '".pt"' not in loader:
        yield Blocker("format dropped", "The weights are in module_state.pt, which Ray ignores.")
    if snapshot.hybrid and "hybrid API stack" in (installed.source(refused_settings.CONFIG) or ""):
        yield Blocker("format dropped", "It uses the hybrid API: an RLModule under a Policy.")
    if snapshot.needs.missing:
        detail = f"It lacks {_listed(snapshot.needs.missing)}."
        yield Blocker("file missing", detail, "Fetch the whole folder.")


def _encoding(snapshot: Snapshot, installed: Installed) -> Iterator[Blocker]:
    if snapshot.encoding != "msgpack":
        return
    if not installed.has("msgpack_numpy"):
        remedy = "Install msgpack-numpy."
        yield Blocker("package missing", "Ray reads msgpack with msgpack_numpy.", remedy)
    detail = "msgpack holds no functions, and turns classes and tuples into text and lists."
    remedy = "Pass `policy_mapping_fn` to `from_checkpoint` if there are several policies."
    yield Blocker("msgpack", detail, remedy, certain=False)


def _bytecode(snapshot: Snapshot, installed: Installed) -> Iterator[Blocker]:
    compiled = snapshot.needs.bytecode
    if compiled.lowest is None or compiled.exact == installed.python:
        return
    names = _listed((_short(code.name) for code in snapshot.needs.by_value), most=4)
    yield Blocker(
        "other Python",
        f"It embeds bytecode of Python {replace(compiled, inferred=False)}, which fails or crashes "
        f"in {installed.python}: {names}.",
        certain=not compiled.allows(installed.python),
    )


def _short(name: str) -> str:
    """Shorten a local function's name to that of the function that made it."""
    outer, local, _ = name.partition(".<locals>.")
    return f"code in {outer}" if local else name


def _names(snapshot: Snapshot, installed: Installed) -> Iterator[Blocker]:
    groups: dict[str, list[Ref | Code]] = defaultdict(list)
    for reference in snapshot.needs.references:
        groups[_standing(reference, installed)].append(reference)
    for code in snapshot.needs.by_value:
        package = str(code).partition(".")[0]
        if package != "ray":
            groups["standard" if package in sys.stdlib_module_names else "own"].append(code)
    for standing, cause, detail, remedy in (
        ("ray", "class moved", f"Ray {installed.ray} does not have", ""),
        ("gym", "old gym", "It holds objects of a gym or Gymnasium that is not here:", ""),
        ("library", "package missing", "The installed packages do not have", _INSTALL),
        (
            "absent",
            "code missing",
            "It names code that cannot be imported here:",
            "Make it importable.",
        ),
    ):
        if standing in groups:
            yield Blocker(cause, f"{detail} {_listed(groups[standing])}.", remedy)
    for standing, cause, what in (
        ("own", "your code", "code that is not Ray's"),
        ("standard", "standard library", "code of Python's standard library"),
    ):
        if standing in groups:
            detail = f"The restore runs {what}, and was not tried: {_listed(groups[standing])}."
            remedy = "Run `rllib-compat check --trust`."
            yield Blocker(cause, detail, remedy, certain=False, migration_helps=False)


def _standing(reference: Ref, installed: Installed) -> str:
    """Classify a name that the pickle would import: fine, the user's own, or what it lacks."""
    package = reference.module.partition(".")[0]
    if package in sys.stdlib_module_names:
        return "fine" if _PLAIN_NAMES.fullmatch(str(reference)) else "standard"
    if package == "__main__" or installed.defines(reference) is False:
        return _OWNERS.get(package, "absent")
    return "fine" if package in _OWNERS and not reference.module.startswith(_ENVS) else "own"


def _libraries(snapshot: Snapshot, installed: Installed) -> Iterator[Blocker]:
    if snapshot.numpy.lowest == "2" and (installed.version("numpy") or "").startswith("1."):
        detail = "It was written with NumPy 2, and NumPy 1 is installed."
        yield Blocker("other NumPy", detail, "Upgrade NumPy.", certain=False)
    if snapshot.framework in ("tf", "tf2"):
        if snapshot.api == "new" and not installed.has("ray.rllib.core.learner.tf.tf_learner"):
            yield Blocker("framework dropped", "The new API no longer runs TensorFlow.")
        here = installed.has("tensorflow")
        detail = "Ray needs a TensorFlow with Keras 2." if here else "TensorFlow is not installed."
        yield Blocker("no TensorFlow", detail, certain=not here)
    elif not installed.has("torch"):
        yield Blocker(
            "package missing", "torch is not installed.", "Install it.", migration_helps=False
        )


def _algorithm(snapshot: Snapshot, installed: Installed) -> Iterator[Blocker]:
    registry = installed.source("ray.rllib.algorithms.registry")
    if snapshot.algorithm and registry and f'"{snapshot.algorithm}":' not in registry:
        yield Blocker("class moved", f"Ray has dropped {snapshot.algorithm}.")
    if snapshot.kind != "algorithm":
        return
    if snapshot.config is None and snapshot.format in ("0", "0.1"):
        yield Blocker("config missing", "Neither it nor a params file holds the config.")
    for reason, keys in refused_settings.refused_settings(snapshot, installed).items():
        yield Blocker("config key refused", f"Ray refuses {reason}: {_listed(keys, 30)}.")
    if refused_settings.buffer_class_breaks(snapshot, installed):
        detail = "Ray's loader turns the replay buffer's type into a class, then needs it as text."
        yield Blocker("does not build", detail)


def _state(snapshot: Snapshot, installed: Installed) -> Iterator[Blocker]:
    objects = dict(snapshot.needs.attributes)
    for found in (
        *snapshot.agent_filters.values(),
        *(p.filter for p in snapshot.policies.values()),
    ):
        for stats in found.leaves.values() if found else ():
            objects.setdefault(_RUNNING_STAT, frozenset(stats.saved_as))
    for kind, saved in objects.items():
        # A config's missing keys take their defaults.
        if not kind.module.startswith("ray.rllib.") or "framework_str" in saved:
            continue
        if lacking := installed.required_attributes(kind) - saved:
            detail = f"Its saved {kind.name} lacks what Ray now reads: {_listed(lacking)}."
            yield Blocker("state changed", detail)


def _env(snapshot: Snapshot, installed: Installed) -> Iterator[Blocker]:
    env, config = snapshot.env, snapshot.config or {}
    if snapshot.kind != "algorithm" or not config or not isinstance(env, str | None):
        return
    if env is None:
        if config.get("observation_space") is None:
            remedy = "Name it with --env ID when you migrate."
            yield Blocker(
                "env unknown",
                "Its config names no env.",
                remedy,
                certain=False,
                migration_helps=False,
            )
        return
    known = dict(_REGISTRATION.findall(installed.source("gymnasium.envs") or ""))
    family = re.sub(r"-v\d+$", "", env)
    successors = [name for name in known if name.rpartition("-v")[0] == family and known[name]]
    if known.get(env):
        if (package := _ENV_PACKAGES.get(known[env])) and not installed.has(package):
            detail, remedy = f"{env} needs {package}.", f"Install {package}."
            yield Blocker("package missing", detail, remedy, migration_helps=False)
    elif successors and env != family:
        detail = f"Gymnasium has dropped {env}; it has {successors[-1]}."
        yield Blocker("env retired", detail)
    elif re.fullmatch(r"\w+(\.\w+)+", env) and _standing(_dotted(env), installed) == "absent":
        detail = f"Its env cannot be imported here: {env[:200]}."
        yield Blocker("code missing", detail, "Make it importable.")
    else:
        yield Blocker(
            "your code",
            f"Its env, {env[:200]}, is not one of Gymnasium's own.",
            "Install or register it before the restore.",
            certain=False,
            migration_helps=False,
        )


def _dotted(name: str) -> Ref:
    return Ref(*name.rsplit(".", 1))


def _registered(snapshot: Snapshot, installed: Installed) -> Iterator[Blocker]:
    """Check for settings that name something which must be registered before a restore."""
    named = refused_settings.outside_names(snapshot)
    if named:
        yield Blocker(
            "your code",
            f"Its config names what must be registered or present first: {_listed(named)}.",
            "Provide that before the restore.",
            certain=False,
            migration_helps=False,
        )


def _workers(config: dict[str, Any]) -> tuple[float, float]:
    """How many remote workers a restore starts, and how many CPUs they take in all."""

    def largest(keys: tuple[str, ...]) -> float:
        # A config may hold a setting under two names, and -1 under a retired one.
        return max([0, *(arrays.number(config.get(key)) or 0 for key in keys)])

    kinds = [(largest(count), largest(each) or 1) for count, each in _WORKERS]
    if aggregators := largest(("num_aggregator_actors_per_learner",)):
        kinds.append((aggregators * (largest(("num_learners",)) or 1), 1))
    return sum(count for count, _ in kinds), sum(count * each for count, each in kinds)


def _resources(snapshot: Snapshot, installed: Installed) -> Iterator[Blocker]:
    config = snapshot.config or {}
    wanted = [
        f"{key}={amount or 'set'}"
        for key, value in config.items()
        if str(key).startswith(_RESOURCE_KEYS)
        and ((amount := arrays.number(value) or 0) > 0 or as_dict(value))
    ]
    wanted += [f"tensors on {device}" for device in snapshot.needs.devices if device != "cpu"]
    workers, cpus = _workers(config)
    if snapshot.kind == "algorithm" and cpus > usable_cores():
        wanted.append(f"{workers} workers" + (f" on {cpus:g} CPUs" if cpus != workers else ""))
    if wanted:
        yield Blocker(
            "resources",
            f"The restore fails or waits on a cluster without: {_listed(wanted)}.",
            "Restore it on such a cluster. A migration with --local asks for none of it.",
            certain=False,
            migration_helps=False,
        )


_CHECKS = (
    _format,
    _encoding,
    _bytecode,
    _names,
    _libraries,
    _algorithm,
    _state,
    _env,
    _registered,
    _resources,
)
