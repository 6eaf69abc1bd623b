"""`rllib-compat export`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from compat.cli import options
from compat.cli.terminal import console, emit_json, guarded_stdout, plain

Source = Annotated[
    str,
    Argument(metavar="PATH", help="A checkpoint, a fixture, or a folder whose latest is taken."),
]
Output = Annotated[Path, Option("--output", "-o", metavar="FILE.onnx", help="A new file.")]
Policies = Annotated[
    list[str] | None,
    Option("--policy", metavar="ID", help="The policy. If repeated, each goes to FILE.ID.onnx."),
]


def run(
    path: Source,
    out: Output,
    policies: Policies = None,
    trust: options.Trust = False,
    requirements: options.Requirements = None,
    algorithm: options.Algorithm = None,
    env: options.Env = None,
    spaces: options.Spaces = None,
    config: options.Config = None,
    imports: options.Imports = None,
    replacements: options.Replacements = None,
    drop: options.Drops = None,
    dict_order: options.DictOrder = None,
    from_ray: options.FromRay = None,
    as_json: options.Json = False,
) -> None:
    """Write a policy as one ONNX file, which acts with onnxruntime and nothing else."""
    from compat.agents.exporter import export_each
    from compat.model.hints import Hints

    hints = Hints.of(
        algorithm=algorithm,
        env=env,
        spaces=spaces,
        config=config,
        imports=imports,
        replacements=options.parse_replacements(replacements),
        drop=drop,
        dict_order=dict_order,
        from_ray=from_ray,
    )
    say = console(stderr=True).print
    with guarded_stdout():
        reports = export_each(path, out, policies or [], hints, trust, requirements or (), say)
    if not as_json:
        print("\n\n".join(map(plain, reports)))
    elif len(reports) == 1:
        emit_json(reports[0].as_json())
    else:
        emit_json({"exports": [report.as_json() for report in reports]})
