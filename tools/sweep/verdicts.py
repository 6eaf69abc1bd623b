"""Holding `load_policy`, `export` and `migrate` to a drawn agent's probe.

They get the bare checkpoint, so that none can check itself, and only what its owner would know.
"""

from __future__ import annotations

import enum
import re
import tempfile
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import compat
from compat.fixtures.store import PROBE, Fixture
from compat.migration import Report
from compat.model.errors import UnsavedWeightsError
from compat.policy.replay import disagreements
from rllib_compat_guest import live, probe, replay
from rllib_compat_guest.drawn_env import Noise
from rllib_compat_guest.runtime import stop_algorithm

#: What people leave behind when they copy a checkpoint.
_METADATA = ("*.tune_metadata", "params.*", "rllib_checkpoint.json", "metadata.json")
#: Each round may correct the assumptions that the one before stated.
_ROUNDS = 5

Options = dict[str, Any]
#: What a command assumed, and how its result differs from the probe.
Answer = tuple[Sequence[str], Sequence[str]]


class Outcome(enum.StrEnum):
    AGREES = "agrees"
    EXPLAINED = "explained"  #: It differs, and agrees once its stated assumptions are corrected.
    ASKED = "asked for the release"  #: It agrees once it has that.
    NOT_IMITATED = "says what it does not imitate"  #: Its Ray could not act as was meant.
    UNSAVED = "never saved"  #: It is refused for that, and its own Ray cannot restore it either.
    REFUSED = "refused"
    SILENT = "differs silently"
    STRANDED = "refused with no way on"  #: It can be exported, but the refusal does not say so.
    MISJUDGED = "refused for a false cause"  #: It is said to be unsaved, but its Ray restores it.
    CRASHED = "crashed"


FAULTS = (Outcome.SILENT, Outcome.STRANDED, Outcome.MISJUDGED, Outcome.CRASHED)


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    detail: str = ""


def strip_metadata(folder: Path) -> None:
    """Leave of an unpacked checkpoint only what people keep."""
    for pattern in _METADATA:
        for file in list(folder.rglob(pattern)):
            file.unlink()


class _Trial:
    """One copy of an agent's checkpoint."""

    def __init__(self, fixture: Fixture, scratch: Path, *, is_stripped: bool) -> None:
        self.manifest, self.scratch = fixture.manifest, scratch
        self.path = fixture.unpack(scratch / "old")
        if is_stripped:
            strip_metadata(scratch / "old")
        (recorded,) = probe.load(fixture.folder / PROBE).values()
        assert recorded.answers
        self.probe = replace(recorded, answers=replace(recorded.answers, targets=None))
        self.env_config = self.manifest["config"]["env_config"]
        env = Noise(self.env_config)
        self.known: Options = {"algorithm": self.manifest["algorithm"]} if is_stripped else {}
        (saved,) = compat.read(self.path).policies.values()
        if saved.observation_space is None or saved.action_space is None:
            self.known["spaces"] = env.observation_space, env.action_space

    def _new(self, name: str) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch), name)

    def load_policy(self, options: Options) -> Answer:
        policy = compat.load_policy(self.path, **options)
        return policy.assumed, disagreements(policy, self.probe)

    def export(self, options: Options) -> Answer:
        file = self._new("agent.onnx")
        report = compat.export(self.path, file, **options)
        return report.assumed, disagreements(compat.load_policy(file), self.probe)

    def migrate(self, options: Options) -> Answer:
        from ray.rllib.algorithms.algorithm import Algorithm
        from ray.tune import register_env

        folder, algorithm = self._new("new"), self.manifest["algorithm"]
        successor = {"A2C": "PPO", "PG": "PPO", "SimpleQ": "DQN"}.get(algorithm, algorithm)
        options = options | {"algorithm": successor}
        report = compat.migrate(self.path, folder, local=True, **options)
        assert isinstance(report, Report)  # The path holds one checkpoint.
        env_config = self.env_config
        register_env("migrated-env", lambda _: Noise(env_config))
        restored = Algorithm.from_checkpoint(str(folder))
        try:
            (found,) = replay.answer(live.view(restored), {self.probe.policy: self.probe}).values()
        finally:
            stop_algorithm(restored)
        return report.assumed, probe.compare(self.probe.answers, replace(found, targets=None))

    def corrected(self, options: Options, assumed: Sequence[str], is_only_values: bool) -> Options:
        """The options, with the true value of all that these sentences name, and no more.

        The release is among them only for values: where it decides an action, it must be asked for.
        """
        text, result = "\n".join(assumed), dict(options)
        if "--dict-order" in text:
            result["dict_order"] = "space" if self.env_config["ordered"] else "sorted"
        if "its value or its sampled actions" in text and is_only_values:
            return result | {"from_ray": self.manifest["stack"]}
        words = set(re.findall(r"\w+", text))
        unspoken = {"dueling": False} if self.manifest["algorithm"] == "SimpleQ" else {}
        if config := _named(self.manifest["config"] | unspoken, words, options.get("config", {})):
            result["config"] = config
        return result

    def _is_stated_bug(self, problems: Sequence[str], assumed: str) -> bool:
        """Whether the probe shows a bug of Ray's that the command said it does not imitate."""
        assert self.probe.answers
        if "over the batch" in assumed:
            return not np.ptp(self.probe.answers.dist_inputs)
        is_cut = all(it.startswith("greedy actions have shape") for it in problems)
        return is_cut and "gave the env only the first" in assumed

    def _refusal(self, error: compat.CompatError) -> Outcome:
        if isinstance(error, UnsavedWeightsError) and "restores" in self.manifest:
            return Outcome.MISJUDGED if self.manifest["restores"] else Outcome.UNSAVED
        return Outcome.REFUSED

    def verdict(self, command: Callable[[Options], Answer]) -> Verdict:
        options, outcome = self.known, Outcome.AGREES
        for _ in range(_ROUNDS):
            try:
                assumed, problems = command(options)
            except compat.CompatError as error:
                if "--from-ray" in str(error) and "from_ray" not in options:
                    options, outcome = options | {"from_ray": self.manifest["stack"]}, Outcome.ASKED
                    continue
                return Verdict(self._refusal(error), str(error).replace(str(self.path), "PATH"))
            except Exception:
                return Verdict(Outcome.CRASHED, traceback.format_exc())
            if not problems:
                return Verdict(outcome)
            if self._is_stated_bug(problems, "\n".join(assumed)):
                return Verdict(Outcome.NOT_IMITATED)
            is_only_values = all(it.startswith("values") for it in problems)
            corrected = self.corrected(options, assumed, is_only_values)
            if corrected == options:
                break
            options, outcome = corrected, Outcome.EXPLAINED
        return Verdict(Outcome.SILENT, "\n".join([*problems, *assumed]))


def _named(config: Mapping[str, Any], words: set[str], given: Mapping[str, Any]) -> Options:
    """`given`, and those settings of a config whose key is among the words."""
    result = dict(given)
    for key, value in config.items():
        if key in ("env", "env_config"):
            continue
        if isinstance(value, dict):
            if inner := _named(value, words, given.get(key, {})):
                result[key] = inner
        elif key in words:
            result[key] = value
    return result


def needs_restoring(fixture: Fixture) -> bool:
    """Whether we say that its Ray did not save all of it, and that Ray has not yet been asked."""
    try:
        compat.load_policy(fixture.folder, imports=fixture.manifest["migrate"]["import"])
    except Exception as error:  # Any other gets its verdict later.
        return isinstance(error, UnsavedWeightsError) and "restores" not in fixture.manifest
    return False


def acting_verdict(fixture: Fixture, *, is_stripped: bool) -> Verdict:
    """That of `load_policy` alone, which needs no Ray."""
    with tempfile.TemporaryDirectory(prefix="rllib-compat-") as scratch:
        trial = _Trial(fixture, Path(scratch), is_stripped=is_stripped)
        return trial.verdict(trial.load_policy)


def verdicts(fixture: Fixture) -> Iterator[tuple[str, Verdict]]:
    """One for each command, on the whole checkpoint and on a stripped one. Ray must be running."""
    for copy in ("whole", "stripped"):
        with tempfile.TemporaryDirectory(prefix="rllib-compat-") as scratch:
            trial = _Trial(fixture, Path(scratch), is_stripped=copy == "stripped")
            yield f"load_policy, {copy}", trial.verdict(trial.load_policy)
            yield f"export, {copy}", (exported := trial.verdict(trial.export))
            migrated = trial.verdict(trial.migrate)
            way_on = "export|--config" if copy == "stripped" else "export"
            is_only_refusal = migrated.outcome is Outcome.REFUSED and not exported.detail
            if is_only_refusal and not re.search(way_on, migrated.detail):
                migrated = replace(migrated, outcome=Outcome.STRANDED)
            yield f"migrate, {copy}", migrated
