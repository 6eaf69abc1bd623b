"""`compat.diagnose`: the findings of one run, each on the layer at fault, and their report."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from compat.envs.batch import Mode, ResetPlan
from compat.envs.checks.examination import Examination, examine
from compat.envs.checks.returned_values import Budget
from compat.envs.checks.wrappers import Translation, apply_repairs
from compat.envs.dialect import Contact, EnvHints
from compat.envs.factories import first_env, shared_instance
from compat.envs.findings import EnvFault, Finding
from compat.envs.layers import close_quietly, is_env, layers, name_of
from compat.errors import InputError

_MODES = {
    Mode.MANUAL: "manual (no automatic reset)",
    Mode.SAME_STEP: "same-step autoreset",
    Mode.NEXT_STEP: "next-step autoreset",
}


@dataclass(frozen=True)
class Layer:
    """What one wrapper, or the env itself, returned. None where it could not be run."""

    name: str
    reset: str | None
    step: str | None


class Diagnosis(list[Finding]):
    """The list of an env's findings, empty for a sound env. Printing it gives a short report.

    Attributes:
        convention: The name of the convention that the env follows, such as "old gym".
        reset_mode: "manual", "same-step", "next-step" or "unknown".
        rows: The number of envs in a batched env, else None.
        layers: What each wrapper and the env itself returned, outermost first.
        steps: How many steps were run.
        episodes: How many episodes ended in them.
    """

    def __init__(self, findings: Iterable[Finding], examination: Examination | None = None) -> None:
        super().__init__(findings)
        self.convention = "unknown"
        self.reset_mode = "unknown"
        self.rows: int | None = None
        self.layers: list[Layer] = []
        self.steps = self.episodes = 0
        self._resets = "unknown"
        if examination is not None:
            self._read(examination)

    def _read(self, examination: Examination) -> None:
        self.convention = examination.convention
        self.steps, self.episodes = examination.steps, examination.ends
        for name, outcome in examination.inspection.outcomes:
            step = outcome.step if isinstance(outcome, Contact) else None
            self.layers.append(Layer(name, outcome.reset, step))
        dialect, plan = examination.dialect, examination.plan
        if dialect is not None and plan is not None:
            self.rows, self.reset_mode = dialect.rows, plan.mode.value
            self._resets = _describe_plan(plan)
        elif dialect is not None and not dialect.vector:
            self.reset_mode, self._resets = Mode.MANUAL.value, _MODES[Mode.MANUAL]

    def as_json(self) -> dict[str, Any]:
        """Return what `check-env --json` prints about the env."""
        return {
            "convention": self.convention,
            "reset_mode": self.reset_mode,
            "rows": self.rows,
            "steps": self.steps,
            "layers": [asdict(layer) for layer in self.layers],
            "findings": [asdict(finding) for finding in self],
        }

    def __str__(self) -> str:
        lines = [
            f"Convention: {self.convention}" + (f", {self.rows} rows" if self.rows else ""),
            f"Reset mode: {self._resets}",
            *_layer_lines(self.layers),
            *(f"- {finding}" for finding in self),
        ]
        unseen = ", in which no episode ended" if self.steps and not self.episodes else ""
        return "\n".join([*lines, f"Ran {self.steps} random steps{unseen}. {self._verdict()}"])

    __repr__ = __str__

    def _verdict(self) -> str:
        mended = sum(finding.adaptable for finding in self)
        if not self:
            return "Nothing is wrong."
        if mended == len(self):
            return "compat.with_env mends all of this."
        return f"{len(self) - mended} of {len(self)} findings need a change to the env."


def _describe_plan(plan: ResetPlan) -> str:
    text = _MODES[plan.mode] + ("" if plan.observed else ", assumed")
    if plan.mode is Mode.NEXT_STEP:
        return text
    return f"{text}; one row resets with {plan.row_reset}" if plan.row_reset else text


def _layer_lines(stack: list[Layer]) -> list[str]:
    """A line for each run of layers that return the same."""
    groups: list[tuple[list[str], Layer]] = []
    for layer in stack:
        if groups and (groups[-1][1].reset, groups[-1][1].step) == (layer.reset, layer.step):
            groups[-1][0].append(layer.name)
        else:
            groups.append(([layer.name], layer))
    return [
        f"  {' > '.join(names)}: reset {layer.reset or 'fails'}, step {layer.step or 'fails'}"
        for names, layer in groups
    ]


def _blame(env: Any, examination: Examination, hints: EnvHints, budget: Budget) -> list[Finding]:
    """Attribute each finding to the innermost wrapper or env that still shows the fault."""
    of_wrappers = examination.inspection.findings
    mended = layers(apply_repairs(env, examination.inspection.repairs))
    stack = [layer for layer in mended if not isinstance(layer, Translation)]
    findings = [
        replace(finding, layer=finding.layer or name_of(stack[0]))
        for finding in examination.all_findings[len(of_wrappers) :]
    ]
    moving = {index for index, found in enumerate(findings) if found.layer == name_of(stack[0])}
    for layer in stack[1:]:
        if not moving:
            break
        below = {found.code for found in examine(layer, hints, budget, deep=True).all_findings}
        moving = {index for index in moving if findings[index].code in below}
        for index in moving:
            findings[index] = replace(findings[index], layer=name_of(layer))
    return of_wrappers + findings


def diagnose(
    env: Any,
    *,
    env_config: Mapping[str, Any] | None = None,
    options: Mapping[str, Any] | None = None,
    steps: int | None = None,
) -> Diagnosis:
    """Run an env with random actions, and list what is wrong with it.

    The run ends after three episodes, 2,000 steps or two seconds. An error in the env is a
    finding, and is not raised.

    Args:
        env: An env, or a function or class that makes one.
        env_config: What the function or class is given.
        options: Passed to every `reset`.
        steps: Another limit on the steps. It lifts the one on time.

    Returns:
        A list of findings, which is empty for a sound env. Printing it gives a report.

    Raises:
        InputError: `env` is neither an env nor a factory, or `steps` is below 1.
    """
    if steps is not None and steps < 1:
        raise InputError(f"The number of steps must be at least 1, but is {steps}.")
    made, shared = not is_env(env), False
    if made:
        try:
            env, shared = first_env(env, dict(env_config or {}))
        except EnvFault as fault:
            return Diagnosis([fault.finding])
    hints = EnvHints(dict(options or {}))
    budget = Budget() if steps is None else Budget(steps, float("inf"))
    try:
        examination = examine(env, hints, budget, deep=True)
        findings = _blame(env, examination, hints, budget)
        if shared:
            findings.append(shared_instance(env))
        return Diagnosis(findings, examination)
    finally:
        if made and not shared:
            close_quietly(env)
