"""Finding checkpoints in whatever the user points at. Nothing is unpickled here."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import PureWindowsPath
from typing import Literal

from compat.errors import InputError
from compat.reading import file_contents, limits
from compat.reading.limits import Damaged, OverLimit
from compat.reading.snapshot import Location
from compat.reading.storage import archives
from compat.reading.storage.nodes import Node, naming
from compat.reading.storage.paths import open_path, safe_name

#: What kind of checkpoint some files are. A "single" one is one file, as up to Ray 2.0.
FileLayout = Literal["algorithm", "policy", "module", "single", "broken"]

INFO = "rllib_checkpoint.json"
TUNE_METADATA = ".tune_metadata"
MODULE_METADATA = "rl_module_metadata.json"
CONSTRUCTOR = "class_and_ctor_args.pkl"
ENCODINGS = (".pkl", ".msgpack", ".msgpck", ".pt")
#: The folders in an algorithm's checkpoint that hold parts of it.
COMPONENTS = (
    "policies",
    "learner",
    "learner_group",
    "env_runner",
    "eval_env_runner",
    "env_to_module_connector",
    "module_to_env_connector",
)

_STATE_NAMES: dict[FileLayout, str] = {
    "algorithm": "algorithm_state",
    "policy": "policy_state",
    "module": "module_state",
}
#: A renamed state file is known by the first key of its dict.
_FIRST_KEYS: dict[bytes, FileLayout] = {
    b"worker": "single",
    b"evaluator": "single",
    b"algorithm_class": "algorithm",
    b"metrics_logger": "algorithm",
    b"weights": "policy",
}
_FIRST_KEY = re.compile(
    rb"(?s)(?:\x80[\2-\5](?:\x95.{8})?\}(?:\x94|q.)\(?(?:[\x8cU].|X....)|[\x81-\x8f][\xa0-\xbf])(%b)"
    rb"[\x94q\x80-\xdf]" % b"|".join(_FIRST_KEYS)
)
#: ES and ARS begin with `weights` as a Policy does, but theirs are one array and not a dict.
_FLAT_WEIGHTS = re.compile(rb"(?s)weights.{1,4}numpy\.")
_SINGLE_NAME = re.compile(r"checkpoint-\d+(\.agent_state)?")
_NUMBERED = re.compile(r"checkpoint[_-](\d+)")
_TRIAL_FILES = re.compile(
    r"params\.(json|pkl)|result\.json|progress\.csv|error\.(txt|pkl)|tuner\.pkl|trainable\.pkl"
    r"|experiment_state.*|events\.out\..*|\.is_checkpoint|.*\.tune_metadata"
)
_NEVER_STATE = re.compile(r"\..*|events\.out\..*|.*\.(json|csv|txt|md|py|ya?ml|log|png|mp4|gif)")
_SKIPPED_FOLDERS = re.compile(r"\..*|__MACOSX|__pycache__|site-packages|checkpoint_tmp.*")


@dataclass(frozen=True)
class Found:
    """Where one checkpoint's files are, and in which layout."""

    layout: FileLayout
    folder: Node
    state: Node | None = None
    error: InputError | None = None  #: for "broken"
    name: str = "."
    is_top: bool = False  #: whether it is the very folder that was searched

    @property
    def anchor(self) -> Node:
        """The node that represents the checkpoint: its folder, or its file if that is shared."""
        if self.state is None or (self.layout != "single" and self._usually_named()):
            return self.folder
        alone = sum(map(bool, map(_SINGLE_NAME.fullmatch, self.folder.children))) <= 1
        own = _NUMBERED.match(self.folder.name) or self.folder.file(INFO, TUNE_METADATA)
        return self.folder if own and alone else self.state

    def _usually_named(self) -> bool:
        return self.state is not None and self.state.name.startswith(_STATE_NAMES[self.layout])

    @property
    def restore_target(self) -> Node:
        """The file or folder to pass to Ray's own restore call."""
        is_file = self.layout == "single" and not self.folder.file(TUNE_METADATA)
        return self.state if is_file and self.state else self.folder

    @property
    def location(self) -> Location:
        """Where it is."""
        local = self.restore_target.local
        return Location(self.anchor.label, str(local) if local else None, self.name)

    @property
    def number(self) -> int:
        """The number in its name, or -1."""
        names = (self.folder.name, self.state.name if self.state else "")
        matches = filter(None, map(_NUMBERED.match, names))
        return max((int(match[1][:18]) for match in matches), default=-1)


def state_file(folder: Node, stem: str) -> Node | None:
    """Return the folder's file with this stem, in whichever encoding it has."""
    return folder.file(*(stem + suffix for suffix in ENCODINGS))


def trial_folders(found: Found) -> Iterator[Node]:
    """Yield the folders that can be the checkpoint's trial: its own, and up to two above."""
    yield found.folder
    if outer := found.folder.parent:
        yield outer
        if outer.name.startswith("checkpoint") and outer.parent:
            yield outer.parent


def config_files(folder: Node) -> list[Node]:
    """Tune's copies of the config in a folder, the more exact one first."""
    try:
        return [file for name in ("params.pkl", "params.json") if (file := folder.file(name))]
    except InputError:  # a folder above the checkpoint need not be readable
        return []


def find_all(path: str | os.PathLike[str]) -> list[Found]:
    """Find the checkpoints at or below a path, in numeric order. Raises InputError if none."""
    node = open_path(path)
    if node.is_file:
        if not file_contents.is_torch(node.head()) and (top := archives.open_archive(node)):
            node = top
        elif found := _of_file(node):
            return [found]
        elif node.parent:
            node = node.parent
    elif not _directly_in(node) and (whole := enclosing(node)):
        return [whole]
    with naming(node):
        results = list(_Search().below(node, ()))
        if not results:
            raise _nothing_in(node)
    return _named(sorted(results, key=lambda result: _natural(result[0])), node)


def enclosing(node: Node) -> Found | None:
    """Return the algorithm checkpoint that a file or folder is a part of, or None."""
    for _ in range(8):
        if node.parent is None:
            break
        if node.name in COMPONENTS:
            try:
                found = _of_folder(node.parent)
            except InputError:
                return None
            if found and found.layout == "algorithm":
                return found
        node = node.parent
    return None


def _of_file(file: Node) -> Found | None:
    """Return the checkpoint that a file belongs to. None for a trial's file: search its folder."""
    folder = file.parent or Node("", "")
    if whole := enclosing(file):
        return whole
    if (layout := _by_content(file)) == "single":
        return Found("single", folder, file)
    here = _directly_in(folder)
    stem = file.name.removesuffix(TUNE_METADATA).removesuffix(".agent_state")
    for found in here:
        if found.state and found.state.name in (file.name, stem, f"{stem}.agent_state"):
            return _outermost(found)
    if len(here) == 1 and here[0].anchor is folder and not layout:
        return _outermost(here[0])
    if not here and not layout and folder.parent and folder.parent.file(MODULE_METADATA):
        return _outermost(Found("module", folder.parent))
    if _TRIAL_FILES.fullmatch(file.name):
        return None
    return Found(layout or "single", folder, file)


def _outermost(found: Found) -> Found:
    """Return the enclosing MultiRLModule if the checkpoint is one of its modules."""
    outer = found.folder.parent
    if found.layout == "module" and outer and outer.file(CONSTRUCTOR, MODULE_METADATA):
        return _of_folder(outer) or found
    return found


def _by_content(file: Node) -> FileLayout | None:
    """Tell a state file's layout from the first key of its dict. None if it is no state file."""
    head = file.head(64)
    first = _FIRST_KEY.match(head)
    if first is None:
        return None
    if _FLAT_WEIGHTS.match(head, first.start(1)):
        is_in_folder = file.parent is not None and file.parent.file(INFO) is not None
        return "algorithm" if is_in_folder or file.name.startswith("algorithm_state") else "single"
    return _FIRST_KEYS[first[1]]


def _sniffed(folder: Node, *layouts: FileLayout) -> Iterator[Found]:
    for file in folder.children.values():
        if file.is_file and not _NEVER_STATE.fullmatch(file.name):
            try:
                layout = _by_content(file)
            except InputError:
                continue
            if layout and layout in layouts:
                yield Found(layout, folder, file)


def _of_folder(folder: Node) -> Found | None:
    """Recognize a folder as a checkpoint in one of the formats from Ray 2.1 on."""
    for layout, stem in _STATE_NAMES.items():
        state = state_file(folder, stem)
        if state and (layout != "module" or folder.name != "module_state_dir"):
            return Found(layout, folder, state)
    if folder.file(MODULE_METADATA):
        return Found("module", folder)
    if info := folder.file(INFO):
        renamed = next(_sniffed(folder, "algorithm", "policy"), None) or _as_listed(folder, info)
        cause = f"it has {INFO}, but no algorithm_state or policy_state file, so it is incomplete"
        return renamed or _broken(folder, cause)
    return None


def _as_listed(folder: Node, info: Node) -> Found | None:
    """Find the state file that the JSON names. Only the last part of that path is trusted."""
    try:
        listed = file_contents.load_json(info)
    except InputError:
        return None
    name = PureWindowsPath(str(listed.get("state_file"))).name
    state = folder.file(name) or state_file(folder, name)
    layout: FileLayout = "policy" if listed.get("type") == "Policy" else "algorithm"
    return Found(layout, folder, state) if state else None


def _broken(node: Node, cause: str) -> Found:
    return Found("broken", node, error=InputError(f"Cannot read {node.label}: {cause}."))


def _directly_in(folder: Node) -> list[Found]:
    if found := _of_folder(folder):
        return [found]
    files = {name: node for name, node in folder.children.items() if node.is_file}
    states = {name for name in files if _SINGLE_NAME.fullmatch(name)}
    lost = []
    for name in files:
        stem = name.removesuffix(TUNE_METADATA)
        if stem in (name, ""):
            continue
        if state := folder.file(stem, f"{stem}.agent_state"):
            states.add(state.name)
        else:
            lost.append(stem)
    results = {name: Found("single", folder, files[name]) for name in states}
    for found in _sniffed(folder, "single", "algorithm"):
        if found.state and found.state.name not in results:
            results[found.state.name] = found
            lost = lost[1:]  # it was renamed, and its metadata was not
    missing = [Node(stem, f"{folder.label}/{stem}") for stem in lost]
    cause = f"only its {TUNE_METADATA} file is there, so the checkpoint is incomplete"
    return [*results.values(), *(_broken(node, cause) for node in missing)]


class _Search:
    """A recursive search that visits each folder once, and goes on past unreadable ones."""

    def __init__(self) -> None:
        self._seen: set[object] = set()
        self._files = 0

    def below(self, folder: Node, way: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Found]]:
        """Each checkpoint, with the names that lead to it."""
        if folder.identity in self._seen:
            return
        self._seen.add(folder.identity)
        self._files += len(folder.children)
        if self._files > limits.FILES or len(way) > limits.FOLDER_DEPTH:
            raise OverLimit(
                f"it holds more than the limits of {limits.FILES:,} files or "
                f"{limits.FOLDER_DEPTH} levels. Name a folder further down"
            )
        here = _directly_in(folder)
        for found in here:
            yield (way if found.anchor is folder else (*way, found.anchor.name)), found
        if any(found.layout == "module" for found in here):
            return
        deeper = [result for node in self._inner(folder, here) for result in self._in(node, way)]
        yield from deeper
        if not here and not deeper and re.fullmatch(r"checkpoint_\d+", folder.name):
            yield (
                way,
                _broken(folder, "it holds no RLlib state file, so it is incomplete or foreign"),
            )

    def _inner(self, folder: Node, here: list[Found]) -> Iterator[Node]:
        """Yield the folders and archives to descend into. Links come last, so real names win."""
        is_checkpoint = any(found.anchor is folder for found in here)
        nodes = folder.children.values()
        for node in sorted(nodes, key=lambda node: bool(node.local and node.local.is_symlink())):
            if _SKIPPED_FOLDERS.fullmatch(node.name) or (is_checkpoint and node.name in COMPONENTS):
                continue
            suffix = next((s for s in archives.SUFFIXES if node.name.lower().endswith(s)), None)
            unpacked = suffix is None or node.name[: -len(suffix)] in folder.children
            if not node.is_file or (node.local and not unpacked and not is_checkpoint):
                yield node

    def _in(self, node: Node, way: tuple[str, ...]) -> list[tuple[tuple[str, ...], Found]]:
        try:
            folder = archives.open_archive(node) if node.is_file else node
            if folder is None:
                with naming(node):
                    file_contents.refuse_foreign(node.head())
                return []
            try:
                return list(self.below(folder, (*way, folder.name)))
            finally:
                if node.is_file:
                    folder.release()
        except OverLimit:
            raise
        except InputError as error:
            return [((*way, node.name), Found("broken", node, error=error))]


def _nothing_in(folder: Node) -> Damaged:
    names = set(folder.children)
    if "_stable_baselines3_version" in names or {"data", "policy.pth"} <= names:
        return Damaged("it is a Stable-Baselines3 model, not an RLlib checkpoint")
    if any(inner.file("data.pkl") for inner in folder.folders()):
        return Damaged("it is a bare torch file, not an RLlib checkpoint")
    if names & {CONSTRUCTOR, TUNE_METADATA, ".is_checkpoint"}:
        return Damaged("its state file is missing, so the checkpoint is incomplete")
    held = f"it holds {', '.join(sorted(names)[:5])}{', ...' if len(names) > 5 else ''}"
    return Damaged(
        f"there is no RLlib checkpoint in it ({held if names else 'it is empty'}). Expected "
        "algorithm_state.pkl, policy_state.pkl, module_state.pkl or checkpoint-N, here or below"
    )


def _natural(way: tuple[str, ...]) -> list[list[str | int]]:
    """A sort key that puts checkpoint_20 before checkpoint_100."""
    return [
        [int(piece) if i % 2 else piece for i, piece in enumerate(re.split(r"([0-9]{1,18})", part))]
        for part in way
    ]


def _named(results: list[tuple[tuple[str, ...], Found]], top: Node) -> list[Found]:
    """Give each checkpoint a safe relative folder name that is not inside another's."""
    if len(results) == 1 and not results[0][0]:
        return [results[0][1]]
    names = ["/".join(map(safe_name, way or (top.name,))) for way, _ in results]
    folders = {name[:i] for name in names for i, letter in enumerate(name) if letter == "/"}
    named, taken = [], set()
    for name, (way, found) in zip(names, results, strict=True):
        while name in taken or name in folders:
            name += "_"
        taken.add(name)
        named.append(replace(found, name=name, is_top=not way))
    return named
