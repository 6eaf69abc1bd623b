"""The snapshot: what a checkpoint holds, as plain data that is the same for every format.

None, or an empty collection, always means "the checkpoint does not say". Nothing is filled in from
a release's defaults. See `values` for how code and objects appear inside a config.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from compat.reading.values import Code, Instance, Ref, Space

Kind = Literal["algorithm", "policy", "module"]
ApiName = Literal["old", "new"]
#: How weights were saved: by name; as a list (tf2), so that the names are "0", "1", ...; or as one
#: vector, under the name "flat".
Layout = Literal["named", "listed", "flat"]


@dataclass(frozen=True)
class Versions:
    """One version, or the range that the evidence allows. Both ends are inclusive.

    An end with two parts, such as "2.5", covers all of 2.5.x. None is an open end.
    """

    lowest: str | None = None
    highest: str | None = None
    inferred: bool = True  #: False if the checkpoint states it
    evidence: tuple[str, ...] = ()

    @property
    def exact(self) -> str | None:
        """The version, if only one fits."""
        return self.lowest if self.lowest == self.highest else None

    def allows(self, version: str) -> bool:
        """Whether a version lies in the range."""
        from packaging.version import Version

        found = Version(version).release
        low = Version(self.lowest or "0").release
        high = Version(self.highest).release if self.highest else found
        return (*found, 0, 0)[: len(low)] >= low and found[: len(high)] <= high

    def __str__(self) -> str:
        if self.lowest and self.highest:
            text = self.exact or f"{self.lowest} to {self.highest}"
        elif self.lowest or self.highest:
            text = f"{self.lowest} or later" if self.lowest else f"{self.highest} or earlier"
        else:
            return "unknown"
        return f"{text} (inferred)" if self.inferred else text


@dataclass(frozen=True, eq=False)
class RunningStats:
    """A filter's running statistics of one leaf of the observation."""

    count: int
    mean: np.ndarray
    squares: np.ndarray  #: the summed squared differences from the mean
    saved_as: tuple[str, ...] = ()  #: the names of the fields that the release wrote

    @property
    def variance(self) -> np.ndarray:
        """The variance as RLlib computes it."""
        return self.squares / (self.count - 1) if self.count > 1 else np.square(self.mean)


@dataclass(frozen=True, eq=False)
class Filter:
    """An observation filter. A policy with `NoFilter` has None instead."""

    kind: str  #: the class's name, such as "MeanStdFilter"
    #: By path into the observation that the filter saw. A plain array has the one path `()`.
    leaves: dict[tuple[Any, ...], RunningStats]
    demean: bool = True
    destd: bool = True
    clip: float | None = None


@dataclass(frozen=True, eq=False)
class Slot:
    """An optimizer's state for one parameter."""

    index: int  #: the parameter's position among those that the optimizer was given
    parameter: str | None  #: its name in `SavedPolicy.weights`, where the file itself gives it
    step: int | None
    #: In torch's words whatever the framework: "exp_avg" and "exp_avg_sq" for Adam.
    moments: dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Optimizer:
    """One optimizer. A parameter that never had a gradient has no slot, but keeps its index."""

    name: str  #: the Learner's name for it; on the old API its position, "0", "1", ...
    slots: tuple[Slot, ...]
    parameter_count: int | None = None  #: how many parameters it was given
    #: torch's first parameter group (lr, betas, eps, ...), or TensorFlow's scalars (beta1_power).
    settings: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class SavedPolicy:
    """One Policy of the old API, or one RLModule of the new."""

    id: str
    #: Under the saved names and in the saved order, which for torch is that of `state_dict()`.
    weights: dict[str, np.ndarray]
    layout: Layout = "named"
    framework: str | None = None  #: "torch", "tf" or "tf2"
    observation_space: Space | None = None  #: as the env has it
    network_observation_space: Space | None = None  #: after preprocessors or connectors
    action_space: Space | None = None
    #: Only those saved apart from `weights`. The new API and tf keep theirs inside `weights`.
    target_weights: dict[str, np.ndarray] = field(default_factory=dict)
    filter: Filter | None = None
    optimizers: tuple[Optimizer, ...] = ()
    trainable: bool | None = None
    #: Whatever was saved of "kl_coeff", "entropy_coeff", "lr", "log_alpha", "global_timestep",
    #: "num_grad_updates" and "exploration" (a dict). "metrics" has the numbers that the learner
    #: last logged, which may be one update behind.
    extra: dict[str, Any] = field(default_factory=dict)
    #: Old API: the policy's own config, which may be the whole merged dict or only overrides.
    config: dict[str, Any] = field(default_factory=dict)
    policy_class: Ref | Code | None = None
    module_class: Ref | Code | None = None
    catalog_class: Ref | Code | None = None
    #: What the RLModule was built with; on the old API, the policy's `model` dict.
    model_config: dict[str, Any] = field(default_factory=dict)
    #: Class names, in order: the steps from env to network, and from network to env.
    observation_connectors: tuple[str, ...] = ()
    action_connectors: tuple[str, ...] = ()
    #: The module of each of those classes, by its name. The old API saved none.
    connector_modules: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Location:
    """Where a checkpoint is."""

    path: str  #: for people; inside an archive it reads "run.zip/checkpoint_000001"
    #: What Ray's own restore call takes: a folder, or before 2.0 the state file. None if that is
    #: not on the local disk, in which case `compat.reading.on_disk` makes a copy.
    restore_path: str | None
    #: The way from the PATH that was given, safe as a relative folder name. "." for PATH itself.
    name: str = "."


@dataclass(frozen=True)
class Needs:
    """What a restore with Ray's own loader depends on: code, attributes, devices and files."""

    references: tuple[Ref, ...] = ()  #: unlike the snapshot's, without those of `params.pkl`
    by_value: tuple[Code, ...] = ()
    bytecode: Versions = Versions()  #: the Pythons that can have compiled `by_value`
    #: For each of Ray's classes, the attributes that its saved objects have.
    attributes: dict[Ref, frozenset[str]] = field(default_factory=dict)
    devices: tuple[str, ...] = ()  #: that torch tensors were saved on
    files: tuple[str, ...] = ()  #: relative to the checkpoint's folder
    missing: tuple[str, ...] = ()  #: files that the checkpoint lists or implies, and lacks


@dataclass(frozen=True, eq=False)
class Snapshot:
    """Everything that was read from one checkpoint."""

    location: Location
    kind: Kind
    format: str  #: "0" before Ray 2.0; then "0.1", "1.0", "1.1", "1.2", "2.0", "2.1"
    encoding: Literal["pickle", "msgpack"] = "pickle"
    ray: Versions = Versions()
    stated_ray: str | None = None  #: as the files have it; a nightly build says "3.0.0.dev0"
    python: Versions = Versions()
    numpy: Versions = Versions()
    algorithm: str | None = None  #: as Tune names it: "PPO", "IMPALA", "A2C", "APEX"
    algorithm_inferred: bool = False  #: True unless a class in the checkpoint names it
    algorithm_class: Ref | Code | None = None
    framework: str | None = None  #: "torch", "tf" or "tf2"
    api: ApiName | None = None
    hybrid: bool = False  #: an RLModule under a Policy, as in Ray 2.6 and 2.7; `api` is "new"
    env: str | Ref | Code | None = None
    #: In the writing release's spelling. An AlgorithmConfig object gives its attributes.
    config: dict[str, Any] | None = None
    config_source: str | None = None  #: the file that it came from
    #: Where `config` lay beside the checkpoint: each further copy of the run's config, by its file.
    other_configs: dict[str, dict[str, Any]] = field(default_factory=dict)
    policies: dict[str, SavedPolicy] = field(default_factory=dict)
    missing_policies: tuple[str, ...] = ()  #: those that it lists, and has no weights of
    #: The new API keeps a multi-agent filter by agent id. A policy has it as its own `filter`
    #: only where the checkpoint shows which agent's it is.
    agent_filters: dict[Any, Filter] = field(default_factory=dict)
    #: "iteration", "env_steps", "agent_steps", "env_steps_trained", "episodes", "seconds".
    counters: dict[str, int | float] = field(default_factory=dict)
    #: Every counter under its saved name, such as "last_target_update_ts".
    saved_counters: dict[str, int | float] = field(default_factory=dict)
    policy_mapping_fn: Ref | Code | Instance | str | None = None
    #: What else is in the checkpoint and not in the snapshot: "replay buffer", "metrics", ...
    also_saved: tuple[str, ...] = ()
    references: tuple[Ref, ...] = ()  #: all the code that it names
    by_value: tuple[Code, ...] = ()  #: all the code that it embeds
    notes: tuple[str, ...] = ()  #: oddities met on the way, as sentences
    needs: Needs = Needs()
    #: Whether it was skimmed, and its weights are so large that only their shapes should be used.
    values_unread: bool = False

    @property
    def path(self) -> str:
        """Where the checkpoint is, for people."""
        return self.location.path

    @property
    def code(self) -> list[str]:
        """The dotted names of all the code that the checkpoint names or embeds."""
        return sorted({str(item) for item in (*self.references, *self.by_value)})
