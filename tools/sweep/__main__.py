"""Run a sweep. It keeps each agent's fixture and verdicts, and goes on from those of a run before.

It exits with 1 if an agent acts differently without a word, or if a command crashes.
"""

from __future__ import annotations

import argparse
import json
import logging
import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any

from compat.errors import CompatError
from compat.fixtures.store import MANIFEST, Fixture
from compat.migration.targets import sandbox
from compat.outputs import write_text
from compat.stacks import all_stacks, find_stack
from tools.sweep.agents import Agent, draw
from tools.sweep.recording import folder_of, record
from tools.sweep.verdicts import FAULTS, Outcome, needs_restoring, verdicts


def _result_file(agent: Agent, out: Path) -> Path:
    return folder_of(agent, out).with_suffix(".json")


def _save(agent: Agent, out: Path, result: dict[str, Any]) -> None:
    write_text(_result_file(agent, out), json.dumps(result, indent=1))


def _recorded(agents: Sequence[Agent], out: Path) -> list[Agent]:
    """Those that have a fixture now. Each of the others gets its Ray's error as its result."""
    _record([it for it in agents if not (folder_of(it, out) / MANIFEST).exists()], out)
    built = [it for it in agents if (folder_of(it, out) / MANIFEST).exists()]
    doubted = [it for it in built if needs_restoring(Fixture.open(folder_of(it, out)))]
    _record(doubted, out, restore=True)
    return built


def _record(agents: Sequence[Agent], out: Path, *, restore: bool = False) -> None:
    for agent, error in record(agents, out, restore=restore) if agents else ():
        if error and not restore:
            _save(agent, out, {"not built": error, "config": agent.config})


def run(agents: Sequence[Agent], out: Path) -> None:
    """Judge each agent that has no result yet. The next release records in the meantime."""
    groups: dict[tuple[str, str], list[Agent]] = defaultdict(list)
    for agent in agents:
        if not _result_file(agent, out).exists():
            groups[agent.stack.ray, agent.framework].append(agent)
    pool = ThreadPoolExecutor(1)
    try:
        with sandbox.session():
            for group in pool.map(lambda it: _recorded(it, out), groups.values()):
                for agent in group:
                    found = verdicts(Fixture.open(folder_of(agent, out)))
                    _save(agent, out, {"verdicts": {name: asdict(it) for name, it in found}})
                if group:
                    print(f"{group[0].stack.name}, {group[0].framework}: {len(group)}", flush=True)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def report(agents: Sequence[Agent], out: Path) -> bool:
    """Print each fault and the counts. Return whether some were judged, and all are sound."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    judged = []
    for agent in agents:
        result = json.loads(_result_file(agent, out).read_text(encoding="utf-8"))
        judged += [agent] if "verdicts" in result else []
        for name, verdict in result.get("verdicts", {}).items():
            counts[name][verdict["outcome"]] += 1
            if verdict["outcome"] in FAULTS:
                print(f"{_result_file(agent, out)}: {name}: {verdict['outcome']}")
    releases = {agent.stack.ray for agent in judged}
    print(f"\nRay built {len(judged)} of {len(agents)} agents, in {len(releases)} releases.\n")
    print(f"| | {' | '.join(Outcome)} |\n|{' --- |' * (len(Outcome) + 1)}")
    for name, count in counts.items():
        print(f"| {name} | {' | '.join(str(count[it]) for it in Outcome)} |")
    return bool(judged) and not any(count[it] for count in counts.values() for it in FAULTS)


def main() -> int:
    parser = argparse.ArgumentParser(prog="nox -s sweep --", description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--agents", type=int, default=2500, metavar="N")
    parser.add_argument("--stack", action="append", default=[], metavar="V")
    parser.add_argument("-o", type=Path, default=Path("reports", "sweep"), metavar="DIR")
    arguments = parser.parse_args()
    logging.getLogger("compat").setLevel(logging.ERROR)  # The verdicts have what was assumed.
    try:
        stacks = list(map(find_stack, arguments.stack)) or all_stacks()
        agents = [draw(arguments.seed, number, stacks) for number in range(arguments.agents)]
        run(agents, arguments.o)
    except CompatError as error:
        print(f"error: {error}", file=sys.stderr)
        return error.exit_status
    return 0 if report(agents, arguments.o) else 1


if __name__ == "__main__":
    sys.exit(main())
