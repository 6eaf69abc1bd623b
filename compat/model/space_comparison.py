"""Whether the spaces that a user gives, or an env has, are those that a policy was trained on."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from compat.errors import InputError, RefusedError
from compat.model.spaces import GivenSpaces
from compat.reading import Snapshot, Space
from compat.spaces import Pair, parts, to_gymnasium

AnySpace = gym.Space[Any]
#: Compares two spaces that have no parts, and names what differs.
_LeafTest = Callable[[AnySpace, AnySpace], str | None]

#: Envs write "unbounded" as infinity or as float32's largest number, and people round that.
_UNBOUNDED = 1e38
#: How far a bound that was typed with fewer decimals may be from the real one, as a share of it.
_ROUNDING = 0.015


def agreed_spaces(snapshot: Snapshot, given: Any, only: str | None = None) -> dict[str, Pair]:
    """The spaces of each policy that `given` covers: the saved ones, completed by the given ones.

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


def difference(one: AnySpace, other: AnySpace) -> str | None:
    """In what `other` describes another space than `one`, or None if it is the same."""
    return _compare(one, other, _other_values, ordered=True)


def misfit(trained: AnySpace, other: AnySpace) -> str | None:
    """Why a network for `trained` cannot take `other`. Bounds, dtypes and key order may differ."""
    return _compare(trained, other, _other_layout, ordered=False)


def rescaling(trained: AnySpace, other: AnySpace) -> str | None:
    """Why the same network output would become another action in `other`."""
    return _compare(trained, other, _other_values, ordered=False)


def shown(space: AnySpace) -> str:
    """A space on one line."""
    return " ".join(str(space).split())


def _saved(space: Space | None) -> AnySpace | None:
    """None also for a space of the user's own class, of which only the name was read."""
    with suppress(RefusedError):
        return None if space is None else to_gymnasium(space)
    return None


def _agreed(saved: AnySpace | None, given: AnySpace, what: str, where: str) -> AnySpace:
    if saved is None or _is_preprocessed(saved, given):
        return given
    if why := difference(saved, given):
        raise RefusedError(
            f"The {what} in {where} differs from the saved one in {why}.\n"
            f"  saved: {shown(saved)}\n  given: {shown(given)}\n"
            "Correct it, or leave out --spaces where the checkpoint has them. For the order in "
            "which a Dict was flattened, there is --dict-order."
        )
    return saved


def _compare(one: AnySpace, other: AnySpace, test: _LeafTest, *, ordered: bool) -> str | None:
    if _is_preprocessed(one, other):
        return None
    if not (isinstance(one, type(other)) or isinstance(other, type(one))):
        return "its type"
    ours, theirs = parts(one), parts(other)
    if not ours and not theirs:
        return test(one, other)
    if ours.keys() != theirs.keys():
        return "its keys" if isinstance(one, spaces.Dict) else "its length"
    if ordered and list(ours) != list(theirs):
        return "the order of its keys"
    for key in ours:
        if why := _compare(ours[key], theirs[key], test, ordered=ordered):
            return f"{why}, under {key!r}"
    return None


def _is_preprocessed(saved: AnySpace, other: AnySpace) -> bool:
    """Of bits, and of Atari's RAM, the old API saved only the Box that its preprocessor made."""
    is_ram = other.shape == (128,) and other.dtype == np.uint8
    is_made = is_ram or isinstance(other, spaces.MultiBinary)
    return is_made and saved == spaces.Box(-1, 1, other.shape)


def _other_layout(one: AnySpace, other: AnySpace) -> str | None:
    if one.shape != other.shape:
        return "its shape"
    for name, what in (("n", "its size"), ("nvec", "its sizes"), ("start", "its start")):
        if not np.array_equal(np.ravel(getattr(one, name, 0)), np.ravel(getattr(other, name, 0))):
            return what
    return None


def _other_values(one: AnySpace, other: AnySpace) -> str | None:
    if why := _other_layout(one, other):
        return why
    if not (isinstance(one, spaces.Box) and isinstance(other, spaces.Box)):
        return None
    if (np.dtype(one.dtype).kind == "f") != (np.dtype(other.dtype).kind == "f"):
        return "its dtype"
    if not (_same_bound(one.low, other.low) and _same_bound(one.high, other.high)):
        return "its bounds"
    return None


def _same_bound(saved: np.ndarray, given: np.ndarray) -> bool:
    """Whether each given number is the saved one, perhaps rounded or cut to fewer decimals."""
    real, typed = (np.clip(it.astype(float), -_UNBOUNDED, _UNBOUNDED) for it in (saved, given))
    same = np.isclose(typed, real, rtol=1e-6, atol=0)
    for decimals in () if same.all() else range(8):
        for shorten in (np.round, np.trunc):
            short = shorten(real * 10**decimals) / 10**decimals
            same |= np.isclose(typed, short, rtol=1e-6, atol=0)
    return bool((same & np.isclose(typed, real, rtol=_ROUNDING, atol=0)).all())
