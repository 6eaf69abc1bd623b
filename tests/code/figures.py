"""`python -m tests.code.figures`: the recall and the false alarms of `check-code`.

It reads the examples in every stack's wheel, each distinct file once. With `-v` it lists each miss
and each alarm. It fails if recall is below its goal.
"""

import sys
from collections import Counter

from compat.code.checker import find_all
from compat.code.project import Project
from compat.code.target import find_target
from compat.stacks import all_stacks
from rllib_compat_guest.runtime import private_ray
from tests.code.stacks import ask, examples_in

GOAL = 0.95


def errors(files, ray):
    found = find_all(Project(dict.fromkeys(files, False)), find_target(ray))
    return [it for it in found if it.breaks]


def distinct_examples():
    """Each old release's examples, without those that an earlier one has to the letter."""
    seen, by_release = set(), {}
    for stack in all_stacks()[:-1]:
        contents = {it.read_bytes(): it for it in examples_in(stack)}
        by_release[stack.ray] = [it for text, it in contents.items() if text not in seen]
        seen |= set(contents)
    return by_release


def recall(by_release, verbose):
    from tests.code.judge import Judge

    files = [it for each in by_release.values() for it in each]
    with private_ray():
        judge = Judge(ask("2.22", "results"))
        faults = {(file, *fault) for file in files for fault in judge.faults(file)}
    reported = {(it.file, it.line, it.name) for it in errors(files, "current")}
    missed = {it for it in faults if (it[0], *it[2:]) not in reported}
    if verbose:
        print(*(f"missed {file}:{line} {name}" for file, _, line, name in sorted(missed)), sep="\n")
    total, lost = (Counter(kind for _, kind, *_ in each) for each in (faults, missed))
    print(f"{len(files)} scripts\n\n| fault | by the judge | found |\n| --- | --- | --- |")
    for kind, count in [*total.most_common(), ("all", len(faults))]:
        found = count - (len(missed) if kind == "all" else lost[kind])
        print(f"| {kind} | {count:,} | {found:,} ({found / count:.1%}) |")
    broken = {it[0] for it in faults}
    print(
        f"\n{len(broken & {it[0] for it in reported})} of {len(broken)} broken ones are reported."
    )
    return 1 - len(missed) / len(faults)


def alarms_at_home(by_release, verbose):
    """A release's own examples ought to work in it, so this is an upper bound on false alarms."""
    found = [it for ray, files in by_release.items() for it in errors(files, ray)]
    if verbose:
        print(*(f"alarm {it.file}:{it.line} {it.message}" for it in found), sep="\n")
    files = {it.file for it in found}
    print(f"Checked for its own release: {len(found)} errors in {len(files)} scripts.")


if __name__ == "__main__":
    examples = distinct_examples()
    alarms_at_home(examples, "-v" in sys.argv)
    sys.exit(recall(examples, "-v" in sys.argv) < GOAL)
