"""Calling an env in its own convention. Adapters and diagnosis both go through here."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from compat.envs.findings import EnvFault, EnvWarning, Finding
from compat.envs.key_order import KeyOrder, ordered_like
from compat.envs.layers import layers, name_of, parameters
from compat.envs.randomness import PrivateStream, seed_attributes
from compat.envs.values import as_array, conform, describe, each

CUT_OFF = "TimeLimit.truncated"

#: An observation and the info that came with it: all that the next action may go by.
Shown = tuple[Any, Any]

#: D2C's reset options, with the number of axes that each has beyond one observation's.
_BATCHED_OPTIONS = {"init_s": 1, "warm_input": 2}


@dataclass(frozen=True)
class Dialect:
    """How an env must be called, and what it answers."""

    observation_space: Any  # of one env or row; an AgentSpaces if there are agents
    action_space: Any
    options: Mapping[str, Any] = field(default_factory=dict)  # for every reset
    reset_keywords: frozenset[str] = frozenset()
    info_depth: int = 0  # how many times reset pairs the observation with an info
    step_size: int = 4
    rows: int | None = None  # the length of the leading batch axis
    vector: bool = False  # a single env may have a batch axis too, of length 1
    agents: tuple[Any, ...] | None = None
    action_axis: bool = False  # a single env that takes a batch of one action
    action_column: bool = False  # discrete actions as (rows, 1)
    device: Any = None  # where its tensors are, if it takes torch actions
    max_step: int | None = None  # an end at this step is a cut-off
    seed_method: bool = False
    global_generators: tuple[str, ...] = ()
    own_generators: bool = False
    key_order: KeyOrder = KeyOrder.SPACE  # of the Dict observations that an adapter gives


class Step(NamedTuple):
    """What step returned, untouched. With four values, `truncated` is None."""

    observation: Any
    reward: Any
    done: Any
    truncated: Any
    info: Any


def _is_info(value: Any) -> bool:
    if isinstance(value, list | tuple) or getattr(value, "dtype", None) == np.dtype(object):
        return all(isinstance(item, Mapping) for item in value)
    return value is None or isinstance(value, Mapping)


def _is_tuple_observation(pair: Any, space: Any) -> bool:
    """Whether a pair is an observation from Tuple(any, Dict), and not (observation, info)."""
    if not (isinstance(space, spaces.Tuple) and len(space) == 2):
        return False
    last = space[1]
    if not (isinstance(last, spaces.Dict) and isinstance(pair[1], Mapping)):
        return False
    return set(pair[1]) == set(last.spaces)


def count_infos(result: Any, space: Any) -> int:
    """0 for a bare observation, 1 for (observation, info), 2 for ((observation, info), info)."""
    is_pair = isinstance(result, tuple) and len(result) == 2 and _is_info(result[1])
    if not is_pair or _is_tuple_observation(result, space):
        return 0
    return 1 + count_infos(result[0], space)


def split_reset(result: Any, depth: int) -> tuple[Any, Any]:
    """The observation, and the infos around it as one."""
    info: Any = {}
    for _ in range(depth):
        result, inner = result
        if isinstance(inner, Mapping):
            info = {**inner, **info}
        elif inner is not None and len(inner):
            info = inner
    return result, info


def split_step(result: Any) -> Step:
    """Take apart what step() returned. Raises EnvFault unless it is four or five values."""
    if isinstance(result, tuple | list) and len(result) == 5:
        return Step(*result)
    if isinstance(result, tuple | list) and len(result) == 4:
        return Step(result[0], result[1], result[2], None, result[3])
    problem = f"step() returned {describe(result)}, which is neither four values nor five."
    fix = "Return (observation, reward, terminated, truncated, info)."
    raise EnvFault(Finding("step", problem, fix))


def number(value: Any, what: str) -> float:
    """A reward or a flag, which may come as an array of one item."""
    try:
        return float(as_array(value).item())
    except (TypeError, ValueError) as error:
        problem = f"The {what} is {describe(value)}, not one number."
        raise EnvFault(Finding("step", problem, f"Return one {what} a step.")) from error


def as_info(info: Any) -> dict[Any, Any]:
    """Whatever an env gave as its info, as a dict."""
    if isinstance(info, list | tuple) and len(info) == 1:
        info = info[0]
    if isinstance(info, Mapping):
        return dict(info)
    return {} if info is None or (isinstance(info, list | tuple) and not info) else {"info": info}


def ending(done: Any, truncated: Any, info: Any, out_of_time: bool = False) -> tuple[bool, bool]:
    """(terminated, truncated) for one env or agent. At most one of them is true."""
    ended = bool(number(done, "done flag"))
    cut = None if truncated is None else bool(number(truncated, "truncated flag"))
    if cut is not None and not (ended and cut):
        return ended, cut
    marked = as_info(info).get(CUT_OFF, out_of_time)
    cut = ended and bool(number(marked, CUT_OFF))
    return ended and not cut, cut


class Native:
    """Calls an env with Gymnasium's arguments, in its dialect. Results are split, not converted."""

    def __init__(self, env: Any, dialect: Dialect) -> None:
        self.env = env
        self.dialect = dialect
        self.stream = PrivateStream(dialect.global_generators)

    def reset(self, seed: Any = None, options: Mapping[str, Any] | None = None) -> Shown:
        return split_reset(self.raw_reset(seed, options), self.dialect.info_depth)

    def raw_reset(self, seed: Any = None, options: Mapping[str, Any] | None = None) -> Any:
        accepted = self.dialect.reset_keywords
        keywords = self._option_keywords({**self.dialect.options, **(options or {})})
        if "return_info" in accepted:
            keywords["return_info"] = True
        if seed is not None:
            self._seed(seed)
            if "seed" in accepted:
                keywords["seed"] = seed
        return self.stream.call(self.env.reset, **keywords)

    def step(self, action: Any, *arguments: Any) -> Step:
        return split_step(self.stream.call(self.env.step, self.native_action(action), *arguments))

    def conformed(self, observation: Any, space: Any) -> Any:
        """One env's or agent's observation, as an adapter passes it on."""
        value, order = conform(observation, space), self.dialect.key_order
        if order is KeyOrder.SORTED:
            return value
        return ordered_like(value, space if order is KeyOrder.SPACE else observation)

    def native_action(self, action: Any) -> Any:
        """The same values in the container that the env expects."""
        dialect = self.dialect
        if dialect.action_axis:
            action = each(lambda part: np.asarray(part)[None], action)
        if dialect.action_column:
            action = np.asarray(action)[:, None]
        if dialect.device is not None:
            return each(self._tensor, action)
        # Envs scale actions in place, and RLlib still needs its own.
        return each(lambda part: part.copy() if isinstance(part, np.ndarray) else part, action)

    def _tensor(self, action: Any) -> Any:
        array = as_array(action)
        array = array.astype(np.float32 if array.dtype.kind == "f" else array.dtype)
        return sys.modules["torch"].from_numpy(array).to(self.dialect.device)

    def _seed(self, seed: Any) -> None:
        first = int(np.ravel(seed)[0])
        self.stream.seed(first)
        if self.dialect.own_generators:
            seed_attributes(self.env, first)
        if self.dialect.seed_method:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", DeprecationWarning)
                self.stream.call(self.env.seed, seed)

    def _option_keywords(self, options: dict[str, Any]) -> dict[str, Any]:
        if not options:
            return {}
        if "options" in self.dialect.reset_keywords:
            options = {key: self._with_axis(key, value) for key, value in options.items()}
            is_named = any("options" in parameters(layer.reset) for layer in layers(self.env))
            # A reset that has only **kwargs may look for them in either place.
            return {"options": options} if is_named else {**options, "options": options}
        named = parameters(self.env.reset)
        if unknown := sorted(set(options) - set(named)):
            message = f"{name_of(self.env)}.reset() cannot take the options {unknown}."
            warnings.warn(message, EnvWarning, stacklevel=2)
        return {key: value for key, value in options.items() if key in named}

    def _with_axis(self, key: str, value: Any) -> Any:
        """Add the batch axis to a reset option, if a single env's user left it out."""
        shape = getattr(self.dialect.observation_space, "shape", None)
        if key not in _BATCHED_OPTIONS or value is None or shape is None:
            return value
        lacks_axis = np.ndim(value) == len(shape) + _BATCHED_OPTIONS[key] - 1
        return np.asarray(value)[None] if lacks_axis and self.dialect.rows == 1 else value
