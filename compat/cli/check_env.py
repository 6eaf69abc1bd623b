"""`rllib-compat check-env`."""

from __future__ import annotations

import json
from typing import Annotated, Any

import typer

from compat.cli import options
from compat.cli.terminal import emit_json, guarded_stdout, plain
from compat.errors import InputError
from compat.user_code import resolve


def _parse_config(text: str | None) -> dict[str, Any]:
    try:
        config = json.loads(text or "{}")
    except ValueError as error:
        raise InputError(f"--env-config takes a JSON object: {error}.") from error
    if not isinstance(config, dict):
        raise InputError(f"--env-config takes a JSON object, but got {text!r}.")
    return config


def run(
    factory: Annotated[
        str,
        typer.Argument(
            metavar="MODULE:FACTORY",
            help="A function or class that makes the env, from nothing or from the env config.",
        ),
    ],
    env_config: Annotated[
        str | None, typer.Option(metavar="JSON", help="The env config to give the factory.")
    ] = None,
    steps: Annotated[
        int | None, typer.Option(metavar="N", help="Run up to N steps, however long they take.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Run an env briefly, and name its convention, the layer at fault and the fix."""
    from compat.envs import diagnose
    from compat.envs.layers import is_env

    config = _parse_config(env_config)
    with guarded_stdout():
        found = resolve(factory)
        # RLlib would be handed this one instance for every env, and the report should say so.
        make = (lambda: found) if is_env(found) else found
        diagnosis = diagnose(make, env_config=config, steps=steps)
    if as_json:
        emit_json({"env": factory, **diagnosis.as_json()})
    else:
        print(plain(diagnosis))
    if diagnosis:
        raise typer.Exit(1)
