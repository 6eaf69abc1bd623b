"""Finding the wrapper that disagrees with the env inside it, and mending the pair.

A wrapper that fails is tried again over each convention in turn. If it then turns out to do nothing
but convert, it is dropped. If it does any work of its own, it stays.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from compat.envs.actions import Actions
from compat.envs.checks.conventions import (
    WRAPPED_TWICE,
    convention_findings,
    convention_of,
    is_current,
)
from compat.envs.checks.returned_values import advance
from compat.envs.dialect import Contact, EnvHints, learn_dialect
from compat.envs.findings import Code, EnvFault, Finding
from compat.envs.layers import layers, name_of, private_copy, rewrap
from compat.envs.native import CUT_OFF, Dialect, Native, Step, as_info, ending
from compat.envs.randomness import fresh_seed, global_names
from compat.envs.values import conform, same

_COMPARED_STEPS = 1000

#: What a wrapper may expect below it: whether reset gives an info, and how many values step gives.
_GYMNASIUM = (True, 5)
_EXPECTATIONS = ((False, 4), _GYMNASIUM, (False, 5), (True, 4))


class Translation:
    """An env presented in the convention that the wrapper around it expects."""

    def __init__(self, env: Any, dialect: Dialect, with_info: bool, step_size: int) -> None:
        self.env = env
        self._native = Native(env, replace(dialect, action_axis=False, options={}))
        self._with_info, self._step_size = with_info, step_size
        self._seed: int | None = None
        #: Until the first step, the info that reset could not return. It may hold an action mask.
        self.withheld_info: dict[Any, Any] = {}

    def __getattr__(self, name: str) -> Any:
        if name == "env" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.env, name)

    def seed(self, seed: int | None = None) -> None:
        self._seed = seed

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        seed, self._seed = self._seed if seed is None else seed, None
        observation, info = self._native.reset(seed, options)
        self.withheld_info = {} if self._with_info else as_info(info)
        return (observation, info) if self._with_info else observation

    def step(self, action: Any) -> tuple[Any, ...]:
        step = self._native.step(action)
        self.withheld_info = {}
        if isinstance(step.done, Mapping):
            return self._agents_step(step)
        terminated, truncated = ending(step.done, step.truncated, step.info)
        info = as_info(step.info)
        if self._step_size == 5:
            return step.observation, step.reward, terminated, truncated, info
        info |= {CUT_OFF: True} if truncated else {}
        return step.observation, step.reward, terminated or truncated, info

    def _agents_step(self, step: Step) -> tuple[Any, ...]:
        cut = step.truncated or {}
        if self._step_size == 5:
            return *step[:3], {key: cut.get(key, False) for key in {**step.done, **cut}}, step.info
        done = {key: step.done.get(key) or cut.get(key, False) for key in {**step.done, **cut}}
        return step.observation, step.reward, done, step.info


@dataclass(frozen=True)
class Repair:
    """What to do with the wrapper at one depth, counted from the outside."""

    depth: int
    finding: Finding
    translate: Callable[[Any], Translation] | None  # None: drop the wrapper
    convention: str | None = None  # the name of the whole stack's, if this repair decides it


def apply_repairs(env: Any, repairs: tuple[Repair, ...]) -> Any:
    """Rebuild the stack of wrappers with these repairs, around the same innermost env."""
    if not repairs:
        return env
    stack, by_depth = layers(env), {repair.depth: repair for repair in repairs}
    mended = stack[max(by_depth) + 1]
    for depth in range(max(by_depth), -1, -1):
        repair = by_depth.get(depth)
        if repair is None:
            mended = rewrap(stack[depth], mended)
        elif repair.translate is not None:
            mended = rewrap(stack[depth], repair.translate(mended))
    return mended


def _contact(env: Any, hints: EnvHints) -> Contact | EnvFault:
    try:
        return learn_dialect(env, hints)
    except EnvFault as fault:
        return fault


def _runs_well(outcome: Contact | EnvFault) -> bool:
    return isinstance(outcome, Contact) and outcome.dialect.info_depth < 2


def _episode(env: Any, dialect: Dialect, seed: int) -> list[Any]:
    """Record a seeded episode in a form that is the same for every convention."""
    native = Native(env, replace(dialect, global_generators=global_names(), own_generators=True))
    actions = Actions(native)
    shown = native.reset(seed)
    seen = [shown[0] if dialect.agents else conform(shown[0], dialect.observation_space)]
    for _ in range(_COMPARED_STEPS):
        step, ended, shown = advance(native, actions, shown)
        if dialect.agents:
            seen.append((step.observation, step.reward, ended))
        else:
            observation = conform(step.observation, dialect.observation_space)
            keys = sorted(set(as_info(step.info)) - {CUT_OFF})
            seen.append((observation, step.reward, ended, keys))
        if ended:
            break
    return seen


def _only_converts(wrapped: Any, outer: Dialect, inner: Any, dialect: Dialect) -> bool:
    """Whether the wrapper passes everything through as it is."""
    pair = private_copy(wrapped), private_copy(inner)
    if None not in pair:
        wrapped, inner = pair
    with suppress(Exception):
        seed = fresh_seed()
        through, bare = _episode(wrapped, outer, seed), _episode(inner, dialect, seed)
        # Past the compared steps it may do anything, so then it must be a converter by name.
        is_whole = len(through) <= _COMPARED_STEPS or "compatib" in name_of(wrapped).lower()
        return is_whole and same(through, bare)
    return False


def _disagreement(inside: str, failure: Contact | EnvFault, *, twice: bool) -> tuple[Code, str]:
    """The code and the problem of the finding."""
    if twice:
        result = f", and this nests it: {failure.reset}" if failure.reset else ""
        return (
            "wrapped-twice",
            f"Wrapped twice: {inside} already gives (observation, info){result}.",
        )
    detail = f" {failure.finding.problem}" if isinstance(failure, EnvFault) else ""
    return "wrapper", f"It expects another convention than {inside} has.{detail}"


def _old_env_inside(
    wrapper: Any, inner: Any, below: Contact, hints: EnvHints
) -> tuple[Finding, str]:
    """The finding and the convention where a sound wrapper has an old env inside."""
    culprit = inner
    for layer in layers(inner)[1:]:
        contact = _contact(layer, hints)
        if isinstance(contact, EnvFault) or _speaks_gymnasium(contact.dialect):
            break
        culprit, below = layer, contact
    name = name_of(culprit)
    (finding,) = convention_findings(culprit, below)
    problem = f"{finding.problem} {name_of(wrapper)} around it needs Gymnasium's."
    fix = f"Port {name} to Gymnasium's reset() and step(), or put compat.adapt around it first."
    finding = replace(finding, problem=problem, fix=fix, layer=name)
    return finding, convention_of(culprit, below.dialect)


def _speaks_gymnasium(dialect: Dialect) -> bool:
    return is_current(dialect) and {"seed", "options"} <= dialect.reset_keywords


def _porting_advice(wrapper: Any, inside: str) -> str:
    name = name_of(wrapper)
    if type(wrapper).__module__.startswith("gym."):
        return f"Replace gym's {name} with its counterpart in gymnasium.wrappers."
    return f"Port {name} to the convention of {inside}; it does work of its own."


def _repair(
    depth: int,
    wrapper: Any,
    inner: Any,
    below: Contact,
    failure: Contact | EnvFault,
    hints: EnvHints,
) -> Repair | None:
    dialect, name, inside = below.dialect, name_of(wrapper), name_of(inner)
    is_gymnasiums = type(wrapper).__module__.startswith("gymnasium.")
    for with_info, step_size in [_GYMNASIUM] if is_gymnasiums else _EXPECTATIONS:
        expects_gymnasium = (with_info, step_size) == _GYMNASIUM
        has_the_form = (with_info, step_size) == (dialect.info_depth == 1, dialect.step_size)
        # An env with Gymnasium's results may still lack the arguments that a wrapper passes on.
        if _speaks_gymnasium(dialect) if expects_gymnasium else has_the_form:
            continue

        def translate(env: Any, form: tuple[bool, int] = (with_info, step_size)) -> Translation:
            return Translation(env, dialect, *form)

        wrapped = rewrap(wrapper, translate(inner))
        outcome = _contact(wrapped, hints)
        if isinstance(outcome, EnvFault) or not _runs_well(outcome):
            continue
        if expects_gymnasium:
            finding, convention = _old_env_inside(wrapper, inner, below, hints)
            return Repair(depth, finding, translate, convention)
        converts = outcome.dialect.info_depth == 1 and not with_info
        twice = converts and dialect.info_depth == 1
        code, problem = _disagreement(inside, failure, twice=twice)
        named = WRAPPED_TWICE if twice else None
        if converts and _only_converts(wrapped, outcome.dialect, inner, dialect):
            return Repair(depth, Finding(code, problem, f"Remove {name}.", True, name), None, named)
        fix = _porting_advice(wrapper, inside)
        return Repair(depth, Finding(code, problem, fix, True, name), translate, named)
    return None


@dataclass(frozen=True)
class Inspection:
    """How each layer behaves, outermost first, and the repairs that the stack needs."""

    outcomes: tuple[tuple[str, Contact | EnvFault], ...]
    repairs: tuple[Repair, ...]

    @property
    def findings(self) -> list[Finding]:
        return [repair.finding for repair in self.repairs]


def inspect_layers(env: Any, hints: EnvHints, *, always: bool) -> Inspection:
    """Run the layers from the inside out; unless `always`, only if the outermost one fails."""
    top = _contact(env, hints)
    stack = layers(env)
    if len(stack) == 1 or (_runs_well(top) and not always):
        return Inspection(((name_of(env), top),), ())
    outcomes = [(name_of(layer), _contact(layer, hints)) for layer in stack[1:]]
    outcomes.insert(0, (name_of(env), top))
    repairs: list[Repair] = []
    inner, below = stack[-1], outcomes[-1][1]
    for depth in range(len(stack) - 2, -1, -1) if not _runs_well(top) else ():
        wrapper = rewrap(stack[depth], inner) if repairs else stack[depth]
        outcome = _contact(wrapper, hints) if repairs else outcomes[depth][1]
        if not _runs_well(outcome) and isinstance(below, Contact) and not below.dialect.vector:
            repair = _repair(depth, wrapper, inner, below, outcome, hints)
            if repair is not None:
                repairs.append(repair)
                wrapper = rewrap(wrapper, repair.translate(inner)) if repair.translate else inner
                outcome = _contact(wrapper, hints)
        inner, below = wrapper, outcome
    return Inspection(tuple(outcomes), tuple(repairs))
