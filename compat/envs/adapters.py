"""`compat.adapt`, and the choice of an adapter from what a run of the env showed."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, overload

import gymnasium

from compat.envs.checks.examination import Examination, examine
from compat.envs.checks.returned_values import Budget
from compat.envs.checks.wrappers import apply_repairs
from compat.envs.dialect import EnvHints
from compat.envs.findings import EnvFault, EnvWarning
from compat.envs.key_order import KeyOrder
from compat.envs.layers import Adapter, is_env, name_of
from compat.envs.native import Native
from compat.envs.single import EnvAdapter
from compat.envs.vector import VectorAdapter
from compat.errors import InputError


@overload
def adapt(
    env: gymnasium.vector.VectorEnv,
    *,
    options: Mapping[str, Any] | None = None,
    observation_space: gymnasium.Space | None = None,
    action_space: gymnasium.Space | None = None,
) -> gymnasium.vector.VectorEnv: ...


@overload
def adapt(
    env: object,
    *,
    options: Mapping[str, Any] | None = None,
    observation_space: gymnasium.Space | None = None,
    action_space: gymnasium.Space | None = None,
) -> gymnasium.Env | gymnasium.vector.VectorEnv: ...


def adapt(
    env: Any,
    *,
    options: Mapping[str, Any] | None = None,
    observation_space: gymnasium.Space | None = None,
    action_space: gymnasium.Space | None = None,
) -> gymnasium.Env | gymnasium.vector.VectorEnv:
    """Give an env in an old convention Gymnasium's interface.

    It warns of whatever is wrong that no adapter can mend.

    Args:
        env: The env itself, not its factory.
        options: Passed to every `reset`.
        observation_space: The observation space of one env or row, for an env that declares none.
        action_space: The action space of one env or row, for an env that declares none.

    Returns:
        A `gymnasium.Env`, a `gymnasium.vector.VectorEnv` with next-step autoreset, or RLlib's
        `MultiAgentEnv`. A sound env is returned as it is.

    Raises:
        InputError: `env` is not an env.
        RefusedError: The env cannot be run, or its episodes would be wrong.
    """
    if not is_env(env):
        hint = " Call the factory first." if callable(env) else ""
        raise InputError(f"Expected an env with reset() and step(), but got {name_of(env)}.{hint}")
    hints = EnvHints(dict(options or {}), observation_space, action_space)
    is_adapted = isinstance(env, Adapter)
    if is_adapted and hints.is_empty:
        return env
    examination = examine(env, hints, Budget())
    refuse_faults(env, examination)
    warn_of_findings(examination)
    return adapter_for(env, examination)


def refuse_faults(env: Any, examination: Examination, *, staggered_ok: bool = False) -> None:
    """Raise EnvFault if the env cannot be run, or if its rows end apart and cannot be reset."""
    if (fault := examination.fault) is not None:
        finding = replace(fault.finding, layer=fault.finding.layer or name_of(env))
        raise EnvFault(finding) from fault.__cause__
    for finding in examination.findings:
        if finding.code == "no-row-reset" and not staggered_ok:
            raise EnvFault(finding)


def warn_of_findings(examination: Examination) -> None:
    """Warn of each finding that no adapter mends."""
    for finding in examination.findings:
        if not finding.adaptable:
            warnings.warn(str(finding), EnvWarning, stacklevel=3)


def needs_adapter(examination: Examination, key_order: KeyOrder = KeyOrder.SPACE) -> bool:
    """Whether the env, with its wrappers mended, still differs from what RLlib needs."""
    codes = {finding.code for finding in examination.findings if finding.adaptable}
    if key_order is not KeyOrder.SPACE:
        codes.discard("key-order")
    return bool(codes) or (examination.dialect is not None and bool(examination.dialect.options))


def adapter_for(env: Any, examination: Examination, key_order: KeyOrder = KeyOrder.SPACE) -> Any:
    """The env with its wrappers mended, and behind an adapter if it still needs one."""
    env = apply_repairs(env, examination.inspection.repairs)
    if examination.dialect is None or not needs_adapter(examination, key_order):
        return env
    native = Native(env, replace(examination.dialect, key_order=key_order))
    if examination.plan is not None:
        return VectorAdapter(native, examination.plan)
    if examination.dialect.agents is not None:
        from compat.envs.multi_agent import MultiAgentAdapter

        return MultiAgentAdapter(native)
    return EnvAdapter(native)
