"""A trace: a custom network's ONNX graph, with where each of its inputs comes from.

It takes the place of the layers in a policy model. docs/formats.md describes how it is stored.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from gymnasium import Space, spaces

from compat.errors import InputError
from compat.fixtures import Fixture
from rllib_compat_guest.space_descriptions import build_space

FORMAT = 1
#: Every tensor in a trace's graph has this before its name, so that it fits into another graph.
PREFIX = "trace/"


@dataclass(frozen=True)
class Feed:
    """One input of a trace's graph: an observation, action, reward or state at certain steps."""

    name: str
    stream: Literal["observation", "action", "reward", "state"]
    #: The keys that lead to a leaf of the observation or the action, or the number of a state.
    place: tuple[str | int, ...]
    shifts: tuple[int, ...]  #: 0 is the present step, and -1 the one before
    #: The value before the episode began. One number fills a row; none repeats the first value.
    start: tuple[float, ...]
    shape: tuple[int, ...]
    dtype: str


@dataclass(frozen=True, eq=False)
class Preprocessing:
    """A custom preprocessor, as the guest's `tracing.preprocessors` noted it."""

    steps: tuple[Mapping[str, Any], ...]  #: the last gives the whole result
    parts: Mapping[tuple[str | int, ...], int]  #: the size of each leaf of the result, in order


@dataclass(frozen=True, eq=False)
class Trace:
    """A custom network as an ONNX graph, with a description of its inputs and outputs."""

    onnx: bytes  #: the content of an .onnx file
    spaces: tuple[Space[Any], Space[Any]]  #: as the env has them
    feeds: tuple[Feed, ...]
    #: The size of each: `dist_inputs`, `values`, `state_N`, and a custom distribution's `choice_N`.
    outputs: Mapping[str, int]
    preprocessing: Preprocessing | None
    caveats: tuple[str, ...]

    @classmethod
    def of(cls, description: Mapping[str, Any], onnx: bytes) -> Trace:
        """Build a trace from its stored description and its graph."""
        observations, actions = (build_space(it, spaces) for it in description["spaces"])
        feeds = [Feed(**_with_tuples(feed)) for feed in description["feeds"]]
        preprocessing = None
        if noted := description["preprocessing"]:
            parts = {tuple(place): size for place, size in noted["parts"]}
            preprocessing = Preprocessing(tuple(noted["steps"]), parts)
        outputs, caveats = dict(description["outputs"]), tuple(description["caveats"])
        return cls(onnx, (observations, actions), tuple(feeds), outputs, preprocessing, caveats)

    def numbered(self, kind: Literal["state", "choice"]) -> list[str]:
        """The names of the outputs of one kind, in order."""
        return [name for name in self.outputs if name.startswith(f"{kind}_")]


def _with_tuples(entry: Mapping[str, Any]) -> dict[str, Any]:
    return {key: tuple(it) if isinstance(it, list) else it for key, it in entry.items()}


def traces_in(fixture: Fixture) -> dict[str, Trace]:
    """Load a fixture's traces, by policy. Call `fixture.verify` first, to check their checksums."""
    traces = {}
    try:
        for policy_id, stem in fixture.manifest.get("traces", {}).items():
            if not {f"{stem}.json", f"{stem}.onnx"} <= fixture.manifest["sha256"].keys():
                raise ValueError(f"the manifest has no checksum for {stem!r}")
            description = json.loads((fixture.folder / f"{stem}.json").read_bytes())
            if description["format"] > FORMAT:
                raise ValueError(f"it has format {description['format']}; upgrade rllib-compat")
            traces[policy_id] = Trace.of(
                description, (fixture.folder / f"{stem}.onnx").read_bytes()
            )
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"Cannot read a trace of {fixture.folder}: {error}.") from error
    return traces
