"""Which Ray, Python and NumPy wrote a checkpoint: as stated, or as far as the evidence tells."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from compat.reading.formats.base import Contents, as_dict
from compat.reading.pickles.bytecode import PYTHONS
from compat.reading.pickles.unpickler import Findings
from compat.reading.snapshot import Versions

#: The first and the last of a range of releases. None is an open end.
_Span = tuple[str | None, str | None]

_RELEASE = re.compile(r"(\d{1,3}\.\d{1,3}(?:\.\d{1,3})?)([-.+a-z0-9]{0,40})", re.ASCII)

#: The releases that wrote each format. Without its metadata, a 2.1 looks like a 2.0.
_FORMATS: dict[str, _Span] = {
    "0": (None, "2.0"),
    "0.1": ("2.0", "2.0"),
    "1.0": ("2.1", "2.3"),
    "1.1": ("2.4", None),
    "1.2": ("2.5", "2.40"),
    "2.0": ("2.33", None),
    "2.1": ("2.41", None),
}
#: From which Ray on a Python has wheels, and up to which.
_WHEELS: dict[str, _Span] = {
    "2.7": (None, "0.8"),
    "3.5": (None, "0.8"),
    "3.6": (None, "2.4"),
    "3.7": (None, "2.8"),
    "3.8": ("0.8", "2.10"),
    "3.9": ("1.3", "2.52"),
    "3.10": ("1.13", None),
    "3.11": ("2.3", None),
    "3.12": ("2.31", None),
    "3.13": ("2.44", None),
    "3.14": ("2.52", None),
}


@dataclass(frozen=True)
class _Sign:
    """A feature of a checkpoint that only a range of Ray releases can have written."""

    evidence: str
    lowest: str | None
    highest: str | None
    shown: Callable[[Contents, set[str]], bool]


def _has_key(key: str) -> Callable[[Contents, set[str]], bool]:
    return lambda contents, modules: key in (contents.config or {})


def _names(prefix: str) -> Callable[[Contents, set[str]], bool]:
    return lambda contents, modules: any(module.startswith(prefix) for module in modules)


def _lacks_specs(contents: Contents, modules: set[str]) -> bool:
    return (
        contents.format == "0" and bool(contents.worker) and "policy_specs" not in contents.worker
    )


def _states_have(key: str, *, truly: bool = True) -> Callable[[Contents, set[str]], bool]:
    """Whether the state of a policy in the worker has that key, or with `truly` off, lacks it."""

    def shown(contents: Contents, modules: set[str]) -> bool:
        states = as_dict(contents.worker.get("state")).values()
        return any((key in it) == truly for it in states if isinstance(it, dict) and it)

    return shown


def _counts_agent_steps(contents: Contents, modules: set[str]) -> bool:
    """Whether the execution plan counts agent steps. Their absence proves nothing."""
    plan = as_dict(contents.state.get("train_exec_impl"))
    return "num_agent_steps_sampled" in as_dict(plan.get("counters"))


#: A test holds these to every release's fixtures. An edge that none of those shows is put wide.
_SIGNS = (
    _Sign("its worker is an evaluator", None, "0.7", lambda c, m: "evaluator" in c.state),
    _Sign("it has a rollout worker", "0.7", None, lambda c, m: "worker" in c.state),
    _Sign("it has a policy optimizer", None, "0.8", lambda c, m: "optimizer" in c.state),
    _Sign("it has an execution plan", "0.8", "2.8", lambda c, m: "train_exec_impl" in c.state),
    _Sign("it has no policy specs", None, "1.5", _lacks_specs),
    _Sign("it has policy specs", "1.6", None, lambda c, m: "policy_specs" in c.worker),
    _Sign("its policy state is bare weights", None, "1.4", _states_have("weights", truly=False)),
    _Sign("its policy state counts steps", "1.5", None, _states_have("global_timestep")),
    _Sign("it counts agent steps", "1.3", None, _counts_agent_steps),
    _Sign("it names torch_utils", "1.9", None, _names("ray.rllib.utils.torch_utils")),
    _Sign("it names torch_ops", None, "1.8", _names("ray.rllib.utils.torch_ops")),
    _Sign(
        "its policy state has the KL coefficient", "1.12", None, _states_have("current_kl_coeff")
    ),
    _Sign("it names ray.rllib.agents", None, "1.13", _names("ray.rllib.agents.")),
    _Sign("it names ray.rllib.algorithms", "2.0", None, _names("ray.rllib.algorithms.")),
    _Sign("it names Gymnasium", "2.3", None, _names("gymnasium.")),
    _Sign("its config has use_pytorch", None, "1.3", _has_key("use_pytorch")),
    _Sign("its config has _enable_learner_api", "2.4", "2.39", _has_key("_enable_learner_api")),
    _Sign("its config has num_env_runners", "2.10", None, _has_key("num_env_runners")),
    _Sign("its config has num_epochs", "2.35", None, _has_key("num_epochs")),
)


def _key(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")[:2]))


def _overlap(one: _Span, other: _Span) -> _Span | None:
    """Where two ranges of minor releases meet, or None if they do not."""
    low = max(filter(None, (one[0], other[0])), key=_key, default=None)
    high = min(filter(None, (one[1], other[1])), key=_key, default=None)
    return None if low and high and _key(low) > _key(high) else (low, high)


def ray_of(contents: Contents, findings: Findings) -> Versions:
    """Return the Ray releases that can have written it. Of conflicting signs, the first counts."""
    stated = _RELEASE.fullmatch(contents.stated_ray or "")
    if stated and "dev" not in stated[2]:
        return Versions(stated[1], stated[1], inferred=False)
    span = _FORMATS.get(contents.format or "", (None, None))
    evidence = [f"a nightly build, {stated[0]}"] if stated else []
    evidence += [f"format {contents.format}"] if span != (None, None) else []
    modules = {reference.module for reference in findings.references}
    ranges = [(s.evidence, (s.lowest, s.highest)) for s in _SIGNS if s.shown(contents, modules)]
    if fitting := _compiled_by(findings.pythons):
        wheels = (_WHEELS[fitting[0]][0], _WHEELS[fitting[-1]][1])
        ranges.append(("the Python of its bytecode", wheels))
    for reason, allowed in ranges:
        if (narrower := _overlap(span, allowed)) and narrower != span:
            span = narrower
            evidence.append(reason)
    return Versions(*span, evidence=tuple(evidence))


def _compiled_by(fits: Iterable[frozenset[str]]) -> list[str]:
    """The Pythons that fit all the code or, if it came from several, any of it."""
    fits = list(fits)
    common = [python for python in PYTHONS if fits and all(python in fit for fit in fits)]
    return common or [python for python in PYTHONS if any(python in fit for fit in fits)]


def bytecode_of(findings: Findings) -> Versions:
    """The Pythons that can have compiled the embedded code."""
    fitting = _compiled_by(findings.pythons)
    return Versions(fitting[0], fitting[-1], evidence=("its bytecode",)) if fitting else Versions()


def python_of(ray: Versions, findings: Findings) -> Versions:
    """Infer the Python that wrote it, which no checkpoint states."""
    released = [p for p in PYTHONS if _overlap((ray.lowest, ray.highest), _WHEELS[p])]
    compiled = _compiled_by(findings.pythons)
    fitting = [python for python in compiled if python in released] or compiled
    if fitting:
        return Versions(fitting[0], fitting[-1], evidence=("its bytecode",))
    if not released or not (ray.lowest or ray.highest):
        return Versions()
    newest = None if released[-1] == PYTHONS[-1] else released[-1]
    return Versions(released[0], newest, evidence=("the Pythons that its Ray supports",))


def numpy_of(findings: Findings) -> Versions:
    """Infer NumPy's major version from the module that rebuilds arrays, which NumPy 2 renamed."""
    modules = {reference.module for reference in findings.references}
    if any(module.startswith("numpy._core") for module in modules):
        return Versions("2", None, evidence=("it names numpy._core",))
    if any(module.startswith("numpy.core") for module in modules):
        return Versions(None, "1", evidence=("it names numpy.core",))
    return Versions()
