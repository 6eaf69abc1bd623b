"""What `rllib-compat inspect` prints. It imports no Typer, so a plain run starts sooner."""

from __future__ import annotations

import shutil
import sys
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

from compat.cli.terminal import emit_json, plain

_LABEL = 14
_MOST_LAYERS = 12
_VERDICTS = {"clear": "nothing stands in the way", "unknown": "unknown", "blocked": "blocked"}
_PROGRESS = {
    "iteration": "iteration {:,}",
    "env_steps": "{:,} env steps",
    "episodes": "{:,} episode(s)",
}

Entry = dict[str, Any]


def report(
    paths: list[str], as_json: bool, given: Mapping[str, Any] | None, *, check_values: bool = False
) -> int:
    """Print each checkpoint, and return the exit status. With `given` options, also advise."""
    from compat.agents import inspection
    from compat.reading import Installed

    installed = Installed()
    entries: list[Entry] = []
    shown: list[str] = []
    for entry in inspection.entries(paths, installed, given, check_values=check_values):
        entries.append(entry)
        if entry["error"]:
            sys.stdout.flush()
            print(f"error: {_line(entry['error'])}", file=sys.stderr)
        elif entry["verdict"] == inspection.EXPORTED and not as_json:
            print(_line(entry["path"]), *_exported(entry["exported"]), *_advice(entry), sep="\n")
            shown = []
        elif not as_json:
            shown = _show(entry, installed.ray, shown)
    if as_json:
        emit_json({"installed_ray": installed.ray, "checkpoints": entries})
    elif len(entries) > 1:
        print(_totals(entries))
    return 2 if any(entry["error"] for entry in entries) else 0


def _line(text: object) -> str:
    """Escape a text to one printable line, so that it cannot pass for a line of the report."""
    text = plain(text).replace("\n", "\\n").replace("\t", "\\t")
    encoding = sys.stdout.encoding or "ascii"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def _row(label: str, text: object, indent: int = 2) -> str:
    start = f"{' ' * indent}{label} ".ljust(_LABEL + 2)
    return textwrap.fill(
        _line("unknown" if text is None else text)[:4000] or "none",
        max(shutil.get_terminal_size((100, 24)).columns, 60),
        initial_indent=start,
        subsequent_indent=" " * (_LABEL + 2),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _show(entry: Entry, ray: str | None, previous: list[str]) -> list[str]:
    """Print one checkpoint, and return its rows. Rows that repeat `previous` are left out."""
    rows = [*_overview(entry), *_policies(entry), *_blockers(entry, ray)]
    counts = entry["progress"]
    progress = ", ".join(
        form.format(counts[key]) for key, form in _PROGRESS.items() if key in counts
    )
    steps = max((policy["timestep"] or 0 for policy in entry["policies"].values()), default=0)
    if steps and "env_steps" not in counts:
        progress += f"{', ' if progress else ''}policy timestep {steps:,}"
    print(_line(entry["path"]))
    print(_row("progress", progress or None))
    print(_row("the rest", "as above") if rows == previous else "\n".join(rows))
    print(*_advice(entry, is_brief=rows == previous), "", sep="\n")
    return rows


def _overview(entry: Entry) -> Iterator[str]:
    nightly = entry["ray"]["inferred"] and entry["ray_version"]
    built = f", built as {entry['ray_version']}" if nightly else ""
    yield _row("written by", f"Ray {entry['ray']['text']}{built}, Python {entry['python']['text']}")
    yield _row("format", f"{entry['format']}, {entry['kind']} checkpoint, {entry['encoding']}")
    inferred = " (inferred)" if entry["algorithm_inferred"] else ""
    yield _row("algorithm", entry["algorithm"] and entry["algorithm"] + inferred)
    yield _row("framework", entry["framework"])
    yield _row("API", "hybrid (an RLModule under a Policy)" if entry["hybrid"] else entry["api"])
    yield _row("env", entry["env"])
    yield _row("config from", _config_file(entry))
    if entry["missing_policies"]:
        yield _row("missing", f"the listed policies {', '.join(entry['missing_policies'])}")
    if entry["also_saved"]:
        yield _row("also saved", ", ".join(entry["also_saved"]))
    if embedded := entry["embedded_code"]:
        own = [name for name in embedded if not name.startswith("ray.")]
        rays = [f"{len(embedded) - len(own)} of Ray's own"] if own != embedded else []
        yield _row("embedded code", ", ".join([*own, *rays]))
    for agent, found in entry["agent_filters"].items():
        yield _row("filter", f"of agent {agent}: {_filter(found)}")
    for note in entry["notes"]:
        yield _row("note", note)


def _config_file(entry: Entry) -> str:
    """Say where the config came from, in the same words for all of a trial's checkpoints."""
    source = entry["config_source"]
    if source is None:
        return "nowhere"
    return str(source) if source.endswith(("params.pkl", "params.json")) else "the checkpoint"


def _policies(entry: Entry) -> Iterator[str]:
    for name, policy in entry["policies"].items():
        yield _row("policy", name + (" (not trained)" if policy["trainable"] is False else ""))
        outer, inner = policy["observation_space"], policy["network_observation_space"]
        seen = f"; the network sees {inner}" if inner and inner != outer else ""
        yield _row("observes", (outer or "not saved") + seen, 4)
        yield _row("acts in", policy["action_space"] or "not saved", 4)
        yield _row("network", _network(policy["network"]), 4)
        if layers := policy["network"]["layers"]:
            sizes = [f"{inputs}->{outputs}" for inputs, outputs in layers[:_MOST_LAYERS]]
            yield _row("layers", ", ".join(sizes) + (", ..." if layers[_MOST_LAYERS:] else ""), 4)
        by_agent = "by agent, see above" if entry["agent_filters"] else "none saved"
        yield _row("filter", _filter(policy["filter"]) if policy["filter"] else by_agent, 4)
        if policy["connectors"]:
            yield _row("connectors", ", ".join(policy["connectors"]), 4)
        saved = any(optimizer["slots"] for optimizer in policy["optimizers"])
        yield _row("optimizer", "state saved" if saved else "no state saved", 4)


def _network(network: Entry) -> str:
    parts = []
    if network["inputs"]:
        parts.append(f"{network['inputs']} inputs")
    parts += network["kinds"]
    if network["layout"] == "flat":
        parts.append(f"{network['size']:,} weights in one unnamed vector")
    else:
        parts.append(f"{network['size']:,} weights in {len(network['tensors'])} tensors")
    parts += [f"{key}={value}" for key, value in network["settings"].items()]
    if network["class"]:
        parts.append(network["class"].rpartition(".")[2])
    return ", ".join(parts)


def _filter(found: Entry) -> str:
    count = max((leaf["count"] for leaf in found["leaves"].values()), default=0)
    clip = f", clipped at {found['clip']:g}" if found["clip"] else ""
    return f"{found['kind']} over {count:,} observations{clip}"


def _blockers(entry: Entry, ray: str | None) -> Iterator[str]:
    yield _row("stock restore", f"in Ray {ray or '(not installed)'}: {_VERDICTS[entry['verdict']]}")
    for blocker in entry["blockers"]:
        label = "blocker" if blocker["certain"] else "doubt"
        yield _row(label, f"{blocker['cause']}: {blocker['detail']}", 4)
        yield _row("to do", blocker["remedy"], 6)


def _advice(entry: Entry, *, is_brief: bool = False) -> Iterator[str]:
    """Yield the rows of advice. Commands are not wrapped, so that they can be copied."""
    said: set[str] = set()
    for verb, answer in entry.get("advice", {}).items():
        if answer["possible"]:
            start = "yes, with what is needed" if answer["needs"] else "yes"
            yield f"  can {verb}".ljust(_LABEL + 2) + f"{start}: {_line(answer['command'])}"
        else:
            yield _row(f"can {verb}", "no" if is_brief else f"no: {answer['reason']}")
        if is_brief or not answer["possible"]:
            continue
        lines = [("needs", f"{it['what']}: {' or '.join(it['options'])}") for it in answer["needs"]]
        lines += [("note", line) for line in (answer["reason"] or "").splitlines()]
        yield from (_row(label, text, 4) for label, text in lines if text not in said)
        said.update(text for _, text in lines)


def _exported(file: Entry) -> Iterator[str]:
    yield _row("format", f"exported policy, format {file['format']}")
    yield _row("source", ", ".join(f"{key} {it}" for key, it in file["source"].items() if it))
    yield _row("policy", file["policy_id"])
    yield _row("inputs", ", ".join(file["inputs"]), 4)
    yield _row("outputs", ", ".join(file["outputs"]), 4)
    yield _row("verified" if file["verified"] else "not verified", file["verification"])
    for label, key in (("assumed", "assumed"), ("caveat", "caveats")):
        yield from (_row(label, line) for line in file[key])


def _totals(entries: list[Entry]) -> str:
    verdicts = ["unreadable" if entry["error"] else entry["verdict"] for entry in entries]
    kinds = [kind for kind in (*_VERDICTS, "exported", "unreadable") if kind in verdicts]
    return f"{len(entries)} checkpoints: " + ", ".join(f"{verdicts.count(k)} {k}" for k in kinds)
