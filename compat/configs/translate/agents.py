"""Policies in each of their forms, and mapping functions of each signature."""

from __future__ import annotations

import ast
import inspect
from dataclasses import dataclass, field
from typing import Any

from compat.configs.dotted_keys import as_dict
from compat.configs.draft import Draft
from compat.configs.expressions import Call, Expression, Helper, brief
from compat.configs.trust import load

DEFAULT_POLICY = "default_policy"
SHARED_POLICY = "shared_policy"
_FIELDS = ("policy_class", "observation_space", "action_space", "config")
#: What the old API's episodes had, and the new API's lack.
_OLD_EPISODE = {"episode_id", "user_data", "env_id", "last_observation_for", "last_info_for"}


@dataclass(frozen=True)
class PolicyEntry:
    """One entry of `policies`."""

    policy_class: Any = None
    observation_space: Any = None
    action_space: Any = None
    config: dict[Any, Any] = field(default_factory=dict)
    opaque: bool = False  #: `params.json` kept nothing of it but its type


def _policy(spec: Any) -> PolicyEntry:
    if isinstance(spec, str) and "PolicySpec" in spec:
        return PolicyEntry(opaque=True)
    if isinstance(spec, list | tuple) and len(spec) == len(_FIELDS):
        fields = dict(zip(_FIELDS, spec, strict=True))
    elif hasattr(spec, "policy_class"):
        fields = {name: getattr(spec, name) for name in _FIELDS}
    else:
        parts = getattr(spec, "args", ())  # PolicySpec was a named tuple before Ray 2.0
        fields = as_dict(spec) or dict(zip(_FIELDS, parts, strict=False))
        if not set(fields) <= set(_FIELDS) or isinstance(spec, str | int | float | list | tuple):
            raise ValueError(f"Expected (class, space, space, config), but found {brief(spec)}.")
    fields["config"] = as_dict(fields.get("config")) or {}
    return PolicyEntry(**fields)


def read_policies(value: Any) -> dict[Any, PolicyEntry]:
    """Each policy by its id. Raises ValueError for another form."""
    if isinstance(value, str) and value.startswith("{") and len(value) < 10_000:
        try:
            value = ast.literal_eval(value)  # how `params.json` has a set
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            raise ValueError(f"Expected policy ids, but found {brief(value)}.") from None
    if isinstance(value, dict):
        policies = {name: _policy(spec) for name, spec in value.items()}
    elif isinstance(value, list | tuple | set | frozenset | None):
        ids = sorted(value, key=str) if isinstance(value, set | frozenset) else value or ()
        policies = {name if isinstance(name, str) else None: PolicyEntry() for name in ids}
    else:
        raise ValueError(f"Expected a dict or set of policies, but found {brief(value)}.")
    if not all(isinstance(name, str) for name in policies):
        raise ValueError("Ray now takes only text as a policy's id.")
    return policies


def is_multi_agent(draft: Draft) -> bool:
    """Whether there is any policy but the default one."""
    try:
        return bool(set(read_policies(draft.get("policies"))) - {DEFAULT_POLICY})
    except ValueError:
        return False


def needs_old(draft: Draft) -> dict[str, str]:
    """Return why the mapping function or the callbacks need the old API, by setting."""
    quoted = {name: draft.get(name) for name in ("policy_mapping_fn", "callbacks_class")}
    reasons = {
        name: it.needs_old
        for name, it in quoted.items()
        if isinstance(it, Expression) and it.needs_old
    }
    code = getattr(load(draft.get("policy_mapping_fn")), "__code__", None)
    if used := _OLD_EPISODE & set(getattr(code, "co_names", ())):
        reasons["policy_mapping_fn"] = f"It uses `{min(used)}`, which only the old episodes have."
    callbacks = load(draft.get("callbacks_class"))
    for owner in getattr(callbacks, "__mro__", ()):
        if owner.__module__.startswith("ray."):
            continue
        for name, method in vars(owner).items():
            if name.startswith("on_") and inspect.isfunction(method) and _is_old(name, method):
                reasons["callbacks_class"] = f"Its `{name}` is written for the old API."
    return reasons


def _is_old(name: str, method: Any) -> bool:
    parameters = inspect.signature(method).parameters
    required = {key for key, it in parameters.items() if it.default is it.empty}
    return (
        name in ("on_postprocess_trajectory", "on_learn_on_batch", "on_create_policy")
        or bool(required & {"worker", "base_env", "policies"})
        or bool(_OLD_EPISODE & set(method.__code__.co_names))
    )


def _accepts(function: Any, *args: Any, **kwargs: Any) -> bool:
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError:
        return False
    except ValueError:  # a built-in with no signature to go by
        return True
    return True


def translate_mapping(draft: Draft) -> None:
    """Wrap the policy mapping function if it cannot take the arguments that Ray passes today."""
    mapping = draft.get("policy_mapping_fn")
    if mapping is None:
        draft.out.pop("policy_mapping_fn", None)
        if is_multi_agent(draft):
            draft.assumed.append("A `policy_mapping_fn` is set before the build: there is none.")
        return
    if isinstance(mapping, Helper):
        return
    function = load(mapping)
    if not (_accepts(function, 0, None) and _accepts(function, 0, None, worker=None)):
        draft.put("policy_mapping_fn", Call(Helper("adapt_mapping"), (mapping,)))
        note = "Wrapped, so that it takes the arguments that Ray passes today."
        draft.translate("policy_mapping_fn", "policy_mapping_fn", note)
