"""`rllib-compat convert-config`."""

from __future__ import annotations

import sys
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from compat.cli import options
from compat.cli.terminal import emit_json, guarded_stdout, plain
from compat.errors import CompatError, InputError
from compat.outputs import write_text

if TYPE_CHECKING:
    from compat.configs import Conversion, Key
    from compat.configs.inputs.experiments import Experiment
    from compat.stacks import Stack

    #: An experiment, with its conversion and the error that stopped it. Either may be missing.
    _Converted = tuple[Experiment, Conversion | None, CompatError | None]

#: A config with more keys was merged with its defaults, which would bury what was chosen.
_WRITTEN_BY_HAND = 40
_ORDER = ("unknown", "unsupported", "translated", "renamed", "no effect", "kept")


def _wrapped(text: str, indent: int) -> str:
    one_line = plain(text).replace("\n", "\\n")
    return textwrap.fill(
        one_line,
        100,
        initial_indent=" " * indent,
        subsequent_indent=" " * (indent + 2),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _key_lines(key: Key) -> Iterator[str]:
    arrow = f"  ->  {key.to}" if key.to and key.fate != "unknown" and key.to != key.key else ""
    place = f"{Path(key.file).name}:{key.line}: " if key.file else ""
    yield _wrapped(f"{place}{key.key} = {key.value}{arrow}{'  [blocks]' * key.blocks}", 2)
    if key.note:
        yield _wrapped(key.note, 6)


def _passed_through(experiment: Experiment) -> dict[str, str]:
    """Return, by key, the script's expressions that were copied without being evaluated."""
    from compat.configs.unknowns import expressions_in

    found = expressions_in({**experiment.config, "stop": experiment.stop})
    return {".".join(map(str, place)): it.text for place, it in found}


def _report(conversion: Conversion, experiment: Experiment, everything: bool) -> Iterator[str]:
    name = f"{conversion.name}: " if conversion.name else ""
    yield _wrapped(
        f"{name}{conversion.source_algorithm} of Ray {conversion.from_ray}  ->  "
        f"{conversion.algorithm} on the {conversion.api} API of Ray {conversion.ray}",
        0,
    )
    if conversion.api == "old":
        yield _wrapped(conversion.api_reason, 2)
    everything |= len(conversion.keys) <= _WRITTEN_BY_HAND
    shown = [key for key in conversion.keys if everything or not key.default]
    for fate in _ORDER:
        keys = [key for key in shown if key.fate == fate]
        if keys:
            yield f"\n{fate}"
        for key in keys:
            yield from _key_lines(key)
    pins = [f"{pin.setting} = {pin.value}  (today {pin.today})" for pin in conversion.pinned]
    sections = {
        "your own expressions": [
            f"{key} = {it}" for key, it in _passed_through(experiment).items()
        ],
        "old defaults, pinned": pins,
        "assumed": conversion.assumed,
        "where it will differ": conversion.differences,
    }
    for title, lines in sections.items():
        if lines:
            yield f"\n{title}"
        yield from (_wrapped(line, 2) for line in lines)
    counts = Counter(str(key.fate) for key in shown)
    parts = [f"{counts[fate]} {fate}" for fate in reversed(_ORDER) if counts[fate]]
    if hidden := len(conversion.keys) - len(shown):
        parts.append(f"{hidden} at their old default (--all lists them)")
    yield f"\n{len(conversion.keys)} keys: {', '.join(parts)}\n"


def _chosen_for(experiment: Experiment, algorithm: str | None, several: bool) -> str | None:
    """Return the `--algorithm` for one experiment. Of several, those with a current one keep it."""
    from compat.configs.algorithms import CURRENT, known_name

    return None if several and known_name(experiment.algorithm) in CURRENT else algorithm


def _convert_all(
    experiments: Sequence[Experiment], algorithm: str | None, stack: Stack | None, **given: Any
) -> Iterator[_Converted]:
    from compat.configs.interface import convert_each

    several = len(experiments) > 1
    orders = [
        (it, given | {"algorithm": _chosen_for(it, algorithm, several)}) for it in experiments
    ]
    attempts = convert_each(orders, stack, lambda line: print(plain(line), file=sys.stderr))
    for experiment, attempt in zip(experiments, attempts, strict=True):
        yield experiment, *attempt


def _require_free(output: Path, source: str, force: bool) -> None:
    if output.exists() and Path(source).exists() and output.samefile(source):
        raise InputError(f"{output} is the input. Name another file.")
    if output.is_dir() or (output.exists() and not force):
        raise InputError(f"{output} already exists. Name a new file, or pass --force.")


def _print(results: Sequence[_Converted], everything: bool, written: Path | None) -> None:
    for experiment, conversion, error in results:
        if conversion:
            print("\n".join(_report(conversion, experiment, everything)))
        if error:
            name = f"{experiment.name}: " if experiment.name else ""
            print(_wrapped(f"{name}refused. {error}", 0), end="\n\n")
    blocking = {key.key: None for _, it, _ in results if it for key in it.blockers}
    if blocking:
        print(_wrapped(f"Not converted, because training would change: {', '.join(blocking)}.", 0))
        print("Fix each key, or leave it out with --drop KEY.")
    if written:
        print(f"Wrote {plain(written)}")


def run(
    file: Annotated[
        str,
        typer.Argument(
            metavar="FILE", help="A script, YAML, params.json, params.pkl or a checkpoint."
        ),
    ],
    from_ray: Annotated[
        str | None, typer.Option(metavar="V", help="The release that the config was written for.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help="Write a Python file.")
    ] = None,
    algorithm: options.Algorithm = None,
    api: Annotated[
        str | None, typer.Option(metavar="new|old", help="By default new, unless a key needs old.")
    ] = None,
    env: options.Env = None,
    imports: options.Imports = None,
    replacements: options.Replacements = None,
    drop: options.Drops = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Also list the keys that have their old default.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace the output file.")] = False,
    as_json: options.Json = False,
    target: options.TargetRay = None,
    requirements: options.TargetRequirements = None,
) -> None:
    """Convert an old config for today's Ray, and say what became of every key."""
    from compat.code.any_config import read_experiments
    from compat.configs.script import python_file
    from compat.releases.targets import target_stack

    if output:
        _require_free(output, file, force)
    given: dict[str, Any] = {"from_ray": from_ray, "api": api, "env": env, "imports": imports}
    given |= {"drop": drop, "replacements": options.parse_replacements(replacements)}
    stack = target_stack(target, requirements)
    with guarded_stdout():
        experiments = read_experiments(file, from_ray)
        results = list(_convert_all(experiments, algorithm, stack, **given))
    ready = [it for _, it, error in results if it and not error and not it.blockers]
    complete = len(ready) == len(results)
    if output and complete:
        write_text(output, python_file(ready))
    written = output if complete else None
    if as_json:
        reports = [
            (it.as_json() if it else {"name": experiment.name, "keys": []})
            | {"expressions": _passed_through(experiment), "error": str(error) if error else None}
            for experiment, it, error in results
        ]
        emit_json({"experiments": reports, "written": str(written) if written else None})
    else:
        _print(results, everything, written)
    raise typer.Exit(0 if complete else 1)
