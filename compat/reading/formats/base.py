"""What the readers of the formats share: the files of one checkpoint, and what they yield."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from compat.errors import InputError
from compat.reading import file_contents
from compat.reading.limits import Damaged
from compat.reading.pickles.unpickler import Findings
from compat.reading.snapshot import ApiName, Filter, Kind, SavedPolicy
from compat.reading.storage.nodes import Node, naming
from compat.reading.values import Code, Instance, Ref


class CheckpointFiles:
    """Loads each of a checkpoint's files once, and collects the code that they name."""

    def __init__(self, *, skim: bool = False) -> None:
        self._skim = skim
        self.findings = Findings()
        self.notes: list[str] = []
        self.missing: list[str] = []
        self._loaded: dict[Node, Any] = {}

    def load(self, file: Node) -> Any:
        """The value in a file."""
        if file not in self._loaded:
            self._loaded[file] = file_contents.load(file, self.findings, skim=self._skim)
        return self._loaded[file]

    def state(self, file: Node | None) -> dict[Any, Any]:
        """The dict in a state file. No file gives an empty one."""
        if file is None:
            return {}
        with naming(file):
            if not isinstance(value := self.load(file), dict):
                found = value.class_name if isinstance(value, Instance) else type(value).__name__
                raise Damaged(f"it holds a {found} and not RLlib's state, so it is foreign")
            return value

    def description(self, file: Node | None) -> dict[str, Any]:
        """Load an optional JSON file. If it is damaged, that becomes a note."""
        try:
            return file_contents.load_json(file) if file else {}
        except InputError as error:
            self.notes.append(str(error))
            return {}


@dataclass
class Contents:
    """What a format's reader found. `assembly` works out the rest of the snapshot from it."""

    kind: Kind
    format: str | None = None
    api: ApiName = "old"
    hybrid: bool = False
    state: dict[Any, Any] = field(default_factory=dict)  #: the top state dict
    worker: dict[Any, Any] = field(default_factory=dict)
    config: dict[str, Any] | None = None
    config_source: str | None = None
    other_configs: dict[str, dict[str, Any]] = field(default_factory=dict)
    listed_policies: list[str] = field(default_factory=list)  #: with or without their files
    algorithm_class: Ref | Code | None = None
    stated_ray: Any = None
    policies: dict[str, SavedPolicy] = field(default_factory=dict)
    agent_filters: dict[Any, Filter] = field(default_factory=dict)
    counters: dict[str, Any] = field(default_factory=dict)  #: under their saved names


def config_dict(value: Any) -> dict[str, Any] | None:
    """A config as a dict, whether it was saved as one or as an object. None for anything else."""
    if isinstance(value, Instance):
        value = value.attributes or value.entries or None
    return dict(value) if isinstance(value, dict) else None


def as_dict(value: Any) -> dict[Any, Any]:
    """`value` as a dict, or an empty one."""
    return config_dict(value) or {}


def as_class(value: Any) -> Ref | Code | None:
    """Return a class's stand-in. RLlib may have saved only its dotted or bare name."""
    if isinstance(value, str) and value:
        module, _, name = value.rpartition(".")
        return Ref(module or "ray.rllib", name)
    return value if isinstance(value, Ref | Code) else None
