"""The runs' returns as a picture, and as a table with a verdict."""

from __future__ import annotations

import json
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.learning.tasks import OLD_RAY, SEEDS, TASKS

#: By arm and task, an array for each seed. A row is an episode's last step and its return.
Episodes = dict[tuple[str, str], list[np.ndarray]]

_COLOURS = {"old": "#555555", "restored": "#009e73", "migrated": "#0072b2", "afresh": "#e69f00"}
#: Each half of a run is averaged over so many stretches of equal length.
_STRETCHES = 5
#: A migrated run has collapsed if a stretch earns less than this share of the last before the stop.
COLLAPSE = 0.5


def load(folder: Path) -> Episodes:
    return {
        (arm, task): [
            np.array(json.loads((folder / arm / task / f"{seed}.json").read_text()))
            for seed in SEEDS
        ]
        for arm in _COLOURS
        for task in TASKS
    }


def stretches(runs: list[np.ndarray], first: int, last: int, count: int) -> np.ndarray:
    """For each seed, the mean return of the episodes that ended in each stretch of steps."""
    edges = np.linspace(first, last, count + 1)
    means = []
    for ends, returns in (run.T for run in runs):
        totals, _ = np.histogram(ends, edges, weights=returns)
        means.append(totals / np.histogram(ends, edges)[0])
    return np.array(means)


def draw(episodes: Episodes, file: Path, ray: str) -> None:
    labels = {
        "old": f"never stopped, in Ray {OLD_RAY}",
        "restored": f"restored in Ray {OLD_RAY}",
        "migrated": f"migrated to Ray {ray}",
        "afresh": f"started afresh in Ray {ray}",
    }
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    for axes, (name, task) in zip(figure.subplots(1, len(TASKS)), TASKS.items(), strict=True):
        width = task.steps / _STRETCHES
        for arm, colour in _COLOURS.items():
            first = 0 if arm == "old" else task.steps
            steps = np.arange(first + width / 2, 2 * task.steps, width)
            means = stretches(episodes[arm, name], first, 2 * task.steps, len(steps))
            axes.plot(steps, means.T, color=colour, linewidth=0.7, alpha=0.4)
            axes.plot(
                steps, means.mean(axis=0), "o-", color=colour, markersize=4, label=labels[arm]
            )
        axes.axvline(task.steps, color="black", linewidth=0.8, linestyle=":")
        axes.set(title=f"{name} on {task.env}", xlabel="env steps", ylim=(0, None))
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("return while training")
    legend = figure.axes[0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=len(labels), frameon=False)
    figure.savefig(file, dpi=110)


def report(episodes: Episodes) -> bool:
    """Print each arm's mean return after the stop. Return whether the migrated runs met the goals.

    They must not collapse, nor trail the restored runs by more than those differ among the seeds.
    """
    print("| task | at the stop | never stopped | restored | migrated | afresh | migrated, worst |")
    print("| --- " * 7 + "|")
    is_met = True
    for name, task in TASKS.items():
        at_stop = stretches(episodes["old", name], 0, task.steps, _STRETCHES)[:, -1].mean()
        after = {
            arm: stretches(episodes[arm, name], task.steps, 2 * task.steps, _STRETCHES)
            for arm in _COLOURS
        }
        means = {arm: after[arm].mean() for arm in after}
        spreads = {arm: after[arm].mean(axis=1).std(ddof=1) for arm in after}
        worst = after["migrated"].mean(axis=0).min()
        is_met &= bool(worst >= COLLAPSE * at_stop)
        is_met &= bool(means["migrated"] >= means["restored"] - spreads["restored"])
        cells = [f"{means[arm]:.1f} ± {spreads[arm]:.1f}" for arm in after]
        print(f"| {name} | {at_stop:.1f} | {' | '.join(cells)} | {worst:.1f} |")
    return is_met
