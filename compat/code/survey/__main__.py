"""Remake `compat/releases/names.json` from every listed stack.

Usage: python -m compat.code.survey
"""

from __future__ import annotations

import json
from collections import defaultdict

from compat.code.survey.release import Installed, Names
from compat.outputs import write_text
from compat.releases.names import FILE, ITSELF, State, base_of, pack
from compat.stacks import Stack, all_stacks, build

Histories = dict[str, dict[str, str]]
#: Modules from which people also import what these have only imported.
_MUCH_USED = (
    "ray.rllib.algorithms.algorithm",
    "ray.rllib.algorithms.callbacks",
    "ray.rllib.algorithms.ppo.ppo",
    "ray.rllib.policy.policy",
    "ray.rllib.policy.sample_batch",
    "ray.rllib.utils.annotations",
    "ray.rllib.utils.deprecation",
    "ray.rllib.utils.test_utils",
    "ray.tune.registry",
)


def names_in(stack: Stack) -> Names:
    """What one stack's Ray has."""
    venv = build(stack)
    return Installed(next(venv.folder.glob("lib/*/site-packages"))).names()


def _histories(releases: list[Names]) -> Histories:
    table: Histories = defaultdict(dict)
    for owner in {owner for names in releases for owner in names}:
        each = [names.get(owner, {}) for names in releases]
        for name in {name for states in each for name in states}:
            table[owner][name] = "".join(states.get(name, State.ABSENT) for states in each)
    return table


def _is_telling(
    table: Histories, packages: set[str], rays: set[str], owner: str, name: str
) -> bool:
    """Whether a look-up would go wrong without this name. It keeps the table small."""
    history, life = table[owner][name], table[owner].get(ITSELF, "")
    if name == ITSELF and not (base_of(owner) and owner.endswith("()")):
        return True
    alive = [index for index, state in enumerate(life) if state != State.ABSENT]
    if base := base_of(owner):
        inherited = table.get(base, {}).get(name)
        return not inherited or any(history[index] != inherited[index] for index in alive)
    if not owner.startswith("ray"):
        return True
    if name[0] == "_":
        return False
    if set(history) - {State.ABSENT, State.IMPORTED}:
        return True
    # What a module only imports matters where users take it from there.
    return name in rays and (owner in packages or owner in _MUCH_USED)


def main() -> None:
    """Write one owner a line, so that a new release is a readable diff."""
    stacks, releases = all_stacks(), []
    for stack in stacks:
        releases.append(names_in(stack))
        print(f"{stack.name}: {sum(map(len, releases[-1].values()))} names", flush=True)
    table, lines = _histories(releases), []
    modules = [owner for owner in table if owner.startswith("ray")]
    packages = {module.rpartition(".")[0] for module in modules}
    rays = {name for it in modules for name in table[it] if State.PRESENT in table[it][name]}
    rays |= set(table["ray"]) | set(table["ray.train"])
    for owner in sorted(table):
        groups = defaultdict(list)
        for name in sorted(table[owner]):
            if _is_telling(table, packages, rays, owner, name):
                groups[pack(table[owner][name])].append(name)
        words = {packed: " ".join(names) for packed, names in groups.items()}
        lines.append(f"{json.dumps(owner)}:{json.dumps(words, separators=(',', ':'))}")
    versions, body = json.dumps([stack.ray for stack in stacks]), ",\n".join(lines)
    write_text(FILE, f'{{"releases":{versions},\n"owners":{{\n{body}\n}}}}\n')


if __name__ == "__main__":
    main()
