"""From a plan to a live AlgorithmConfig. This is where Ray is imported."""

from __future__ import annotations

import ast
import logging
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from compat.configs.expressions import Call, Helper, Named
from compat.configs.plan import ConfigPlan
from compat.configs.saved_helpers import MODULE
from compat.configs.trust import load
from compat.errors import RefusedError


@cache
def portable_source() -> str:
    """The text of `portable.py`."""
    return Path(__file__).with_name("portable.py").read_text(encoding="utf-8")


def portable_parts(names: Iterable[str]) -> list[ast.stmt]:
    """The imports and definitions that some helpers need, in the file's order."""
    body, needed = ast.parse(portable_source()).body, set(names)
    definitions = [node for node in body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    for node in reversed(definitions):  # each uses only what stands above it
        if node.name in needed:
            needed |= {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
    imports = [node for node in body if isinstance(node, ast.Import | ast.ImportFrom)]
    for statement in imports:
        statement.names = [it for it in statement.names if (it.asname or it.name) in needed]
    return [*(it for it in imports if it.names), *(it for it in definitions if it.name in needed)]


@cache
def _helper(name: str) -> Any:
    """Define a helper in a module that cannot be imported, so that pickles hold it by value."""
    namespace: dict[str, Any] = {"__name__": MODULE}
    module = ast.Module(portable_parts([name]), [])
    exec(compile(module, "<converted config>", "exec", dont_inherit=True), namespace)
    return namespace[name]


def evaluate(value: Any) -> Any:
    """Turn an expression from `expressions`, or data that holds some, into a new live value."""
    if isinstance(value, Call):
        return evaluate(value.function)(*evaluate(value.args), **evaluate(value.kwargs))
    if isinstance(value, Helper):
        return _helper(value.name)
    if isinstance(value, Named):
        return load(value)
    if type(value) is dict:
        return {evaluate(key): evaluate(item) for key, item in value.items()}
    if type(value) in (list, tuple, set, frozenset):
        return type(value)(map(evaluate, value))
    return value


def _validate(config: Any) -> None:
    """Run Ray's own checks of a config, without its warnings."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        config.validate()
    finally:
        logging.disable(before)


def build_config(plan: ConfigPlan, *, validate: bool = False) -> Any:
    """Make the config. With `validate`, also have Ray check it, which may change it."""
    config = evaluate(plan.config_class)()
    try:
        for method, arguments in plan.calls.items():
            getattr(config, method)(**evaluate(arguments))
        if validate:
            _validate(config)
    except (ValueError, TypeError, AssertionError) as error:
        raise RefusedError(f"Today's Ray refuses the converted config: {error}") from error
    if plan.env_factory is not None:
        from compat.envs import bind_env

        factory = evaluate(plan.env_factory)
        bound = bind_env(
            factory,
            config.env_config,
            max_episode_steps=plan.horizon,
            keeps_key_order=plan.keeps_key_order,
        )
        config = bound.apply(config)
    for name, search in plan.searches.items():
        setattr(config, name, evaluate(search))
    return config
