"""`rllib-compat record`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from compat.cli import options, terminal
from compat.errors import InputError


def run(
    path: Annotated[str, typer.Argument(help="A checkpoint, or a folder: its latest is taken.")],
    out: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The new fixture.")],
    trust: options.Trust = False,
    stack: Annotated[
        str | None,
        typer.Option(
            "--stack", "--from-ray", metavar="V", help="The Ray that wrote it. Default: worked out."
        ),
    ] = None,
    requirements: options.Requirements = None,
    imports: options.Imports = None,
    replacements: options.Replacements = None,
    drop: options.Drops = None,
    algorithm: options.Algorithm = None,
    env: options.Env = None,
    spaces: options.Spaces = None,
    config: options.Config = None,
    observations: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Your own observations for the probe, as an .npz file."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Make a fixture of your own checkpoint, by asking the stack that wrote it how it acts."""
    if not trust:
        raise InputError(
            "Recording loads the checkpoint with Ray, which runs any code that it names. "
            "Pass --trust if you know where it came from."
        )
    from compat.model.trace import traces_in
    from compat.recording import RecordRequest, record

    request = RecordRequest(
        stack=stack,
        requirements=tuple(requirements or ()),
        imports=tuple(imports or ()),
        replacements=options.parse_replacements(replacements),
        drop=tuple(drop or ()),
        algorithm=algorithm,
        env=env,
        spaces=spaces,
        config=config,
        observations=observations,
    )
    fixture = record(path, out.expanduser(), request, terminal.console(stderr=True).print)
    facts = {name: fixture.manifest[name] for name in ("stack", "versions", "recorded")}
    facts["traced"] = list(fixture.manifest.get("traces", ()))
    facts["untraced"] = fixture.manifest.get("untraced", {})
    if as_json:
        terminal.emit_json({"fixture": str(fixture.folder), **facts})
        return
    lines = [f"Recorded {fixture.folder} in Ray {fixture.stack}."]
    places = {"env": "rollouts", "space": "the observation space", "file": observations}
    for name, source in facts["recorded"]["observations"].items():
        lines.append(f"  {name}: observations from {places[source]}")
    if facts["recorded"]["env_problem"]:
        lines.append(f"  The environment could not be made: {facts['recorded']['env_problem']}")
    lines += [f"  {name}: its network is traced" for name in fixture.manifest.get("traces", ())]
    for name, reason in fixture.manifest.get("untraced", {}).items():
        lines.append(f"  {name}: its network could not be traced: {reason}")
    lines += [f"  Assumed: {line}" for line in facts["recorded"]["assumed"]]
    lines += [f"  Caveat: {line}" for line in facts["recorded"]["caveats"]]
    lines += [f"  Caveat: {line}" for it in traces_in(fixture).values() for line in it.caveats]
    print(terminal.plain("\n".join(lines)))
