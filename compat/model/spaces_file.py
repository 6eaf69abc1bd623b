"""The `--spaces` file, for a checkpoint that holds none and an env that is not installed."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from compat.configs.inputs.files import parse_file
from compat.errors import InputError, RefusedError
from compat.reading import Snapshot, Space
from compat.spaces import Pair, difference, is_preprocessed, parts, shown, to_gymnasium

EXAMPLE = (
    '{"observation_space": {"type": "Box", "shape": [4]}, '
    '"action_space": {"type": "Discrete", "n": 2}}'
)
SIDES = ("observation_space", "action_space")
#: The keys that each type of space has, besides `type`.
_KEYS = {
    "box": ("shape", "low", "high", "dtype"),
    "discrete": ("n", "start", "dtype"),
    "multidiscrete": ("nvec", "start", "dtype"),
    "multibinary": ("n",),
    "tuple": ("spaces",),
    "dict": ("spaces",),
}
_MAX_BYTES = 16 * 2**20
_MAX_ELEMENTS = 10**8


@dataclass(frozen=True)
class GivenSpaces:
    """The spaces that the user gave, by policy id. The key None stands for all other policies."""

    where: str
    entries: dict[str | None, tuple[Any, Any]]

    @classmethod
    def read(cls, given: Any, *, strict: bool = True) -> GivenSpaces:
        """Read a file, a dict like its content, or a pair. Unknown keys are errors if `strict`."""
        is_file = isinstance(given, str | os.PathLike)
        where = str(given) if is_file else "spaces"
        if given is None:
            return cls(where, {})
        with _explained(where):
            content = load(Path(given)) if is_file else given
            if strict:
                _require_known_keys(content)
            return cls(where, _entries(content))

    def pair(self, policy_id: str | None, saved: gym.Space[Any] | None = None) -> Pair | None:
        """Build a policy's spaces.

        Bounds and dtypes that the observations omit come from `saved`.
        """
        entry = self.entries.get(policy_id, self.entries.get(None))
        if entry is None:
            return None
        with _explained(self.where):
            return _space(entry[0], saved), _space(entry[1], None)


def agreed_spaces(snapshot: Snapshot, given: Any, only: str | None = None) -> dict[str, Pair]:
    """Return the spaces of each policy that `given` covers, checked against the saved ones.

    `given` is what `--spaces` takes, or None. Raises `InputError` if it is malformed or names an
    unknown policy, and `RefusedError` if it differs from what the checkpoint saved. With `only`,
    the other policies are left out.
    """
    stated = GivenSpaces.read(given)
    known = (*snapshot.policies, *snapshot.missing_policies)
    for name in stated.entries:
        if name is not None and name not in known:
            raise InputError(
                f"{stated.where} names the policy {name!r}, but the checkpoint has "
                f"{', '.join(known)}."
            )
    agreed = {}
    for name, policy in snapshot.policies.items():
        if only not in (None, name):
            continue
        observations, actions = _saved(policy.observation_space), _saved(policy.action_space)
        if pair := stated.pair(name, observations):
            agreed[name] = (
                _agreed(observations, pair[0], f"observation space of {name!r}", stated.where),
                _agreed(actions, pair[1], f"action space of {name!r}", stated.where),
            )
    return agreed


def _saved(space: Space | None) -> gym.Space[Any] | None:
    """Convert a saved space. None if there is none, or only the name of a custom class is known."""
    with suppress(RefusedError):
        return None if space is None else to_gymnasium(space)
    return None


def _agreed(
    saved: gym.Space[Any] | None, given: gym.Space[Any], what: str, where: str
) -> gym.Space[Any]:
    if saved is None or is_preprocessed(saved, given):
        return given
    if why := difference(saved, given):
        raise RefusedError(
            f"The {what} in {where} differs from the saved one in {why}.\n"
            f"  saved: {shown(saved)}\n  given: {shown(given)}\n"
            "Correct it, or leave out --spaces where the checkpoint has them. For the order in "
            "which a Dict was flattened, there is --dict-order."
        )
    return saved


def load(path: Path) -> Any:
    """Parse a spaces file."""
    path = path.expanduser()
    if path.stat().st_size > _MAX_BYTES:
        raise ValueError(f"it is larger than {_MAX_BYTES // 2**20} MiB")
    return parse_file(path.read_bytes())


@contextmanager
def _explained(where: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {where}: {error.strerror}.") from error
    except KeyError as error:
        raise InputError(f"{where} lacks the key {error}. Expected, say, {EXAMPLE}") from error
    except (
        InputError,
        ValueError,
        TypeError,
        AttributeError,
        AssertionError,
        OverflowError,
        RecursionError,
    ) as error:
        cause = str(error).rstrip(".")
        raise InputError(f"Cannot use {where}: {cause}. Expected, say, {EXAMPLE}") from error


def _entries(content: Any) -> dict[str | None, tuple[Any, Any]]:
    if not isinstance(content, Mapping) or "policies" not in content:
        return {None: _sides(content)}
    entries: dict[str | None, tuple[Any, Any]] = {}
    if any(side in content for side in SIDES):
        entries[None] = _sides(content)
    for name, entry in content["policies"].items():
        entries[str(name)] = _sides(entry)
    return entries


def _sides(entry: Any) -> tuple[Any, Any]:
    if isinstance(entry, Mapping):
        return entry["observation_space"], entry["action_space"]
    if not isinstance(entry, tuple | list) or len(entry) != 2:
        raise ValueError("it does not give an observation space and an action space")
    return entry[0], entry[1]


def _require_known_keys(content: Any) -> None:
    _require_keys(content, (*SIDES, "policies"), "the top level")
    if isinstance(content, Mapping):
        for name, entry in content.get("policies", {}).items():
            _require_keys(entry, SIDES, f"the policy {name!r}")
    for name, entry in _entries(content).items():
        for side, space in zip(SIDES, entry, strict=True):
            _require_space_keys(space, side if name is None else f"{name}/{side}")


def _require_space_keys(entry: Any, place: str) -> None:
    if isinstance(entry, gym.Space) or not isinstance(entry, Mapping):
        return
    _require_keys(entry, ("type", *_KEYS[_kind(entry)]), place)
    inner = entry.get("spaces", ())
    for key, part in inner.items() if isinstance(inner, Mapping) else enumerate(inner):
        _require_space_keys(part, f"{place}/{key}")


def _require_keys(entry: Any, known: tuple[str, ...], place: str) -> None:
    for key in entry if isinstance(entry, Mapping) else ():
        if key not in known:
            raise ValueError(f"{place} has the unknown key {key!r}, and takes {', '.join(known)}")


def _kind(entry: Mapping[str, Any]) -> str:
    if (kind := str(entry["type"]).lower()) not in _KEYS:
        raise ValueError(f"{entry['type']!r} is not a kind of space")
    return kind


def _space(entry: Any, saved: gym.Space[Any] | None) -> gym.Space[Any]:
    if isinstance(entry, gym.Space):
        return entry
    if not isinstance(entry, Mapping):
        raise ValueError(f"a space is a mapping with a type, not {type(entry).__name__}")
    inner = parts(saved)
    match _kind(entry):
        case "box":
            return _box(entry, saved)
        case "discrete":
            return spaces.Discrete(entry["n"], start=entry.get("start", 0))
        case "multidiscrete":
            return spaces.MultiDiscrete(entry["nvec"], start=entry.get("start"))
        case "multibinary":
            return spaces.MultiBinary(entry["n"])
        case "tuple":
            listed = enumerate(entry["spaces"])
            return spaces.Tuple([_space(part, inner.get(place)) for place, part in listed])
        case _:
            named = entry["spaces"].items()
            return spaces.Dict([(key, _space(part, inner.get(key))) for key, part in named])


def _box(entry: Mapping[str, Any], saved: gym.Space[Any] | None) -> spaces.Box:
    stated = {key: value for key, value in entry.items() if value is not None}
    listed = np.broadcast_shapes(*(np.shape(stated.get(end, 0)) for end in ("low", "high")))
    shape = tuple(stated["shape"]) if "shape" in stated or not listed else listed
    if np.prod(shape, dtype=float) > _MAX_ELEMENTS:
        raise ValueError(f"the shape {shape} is too large")
    unstated: dict[str, Any] = {"low": -np.inf, "high": np.inf, "dtype": "float32"}
    if isinstance(saved, spaces.Box) and saved.shape == shape:
        unstated = {"low": saved.low, "high": saved.high, "dtype": saved.dtype}
    fields = unstated | stated
    dtype = np.dtype(fields["dtype"])
    low, high = (_bound(fields[end], shape, dtype) for end in ("low", "high"))
    return spaces.Box(low, high, shape, dtype.type)


def _bound(value: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> np.ndarray:
    """Cast a bound to a dtype. A value out of range becomes infinity, or the extreme integer."""
    numbers = np.broadcast_to(np.array(value, float), shape)
    with np.errstate(over="ignore", invalid="ignore"):
        bound = numbers.astype(dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        bound[numbers <= limits.min], bound[numbers >= limits.max] = limits.min, limits.max
    return bound
