"""Putting probes to a live algorithm: its sampler acts, in an env that replays them.

Recording and grading both come through here, so both see the actions at the env's edge.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, Iterator, Mapping

import numpy as np

from rllib_compat_guest.live import View
from rllib_compat_guest.live.base import Decision
from rllib_compat_guest.probe import Answers, Probe, compare
from rllib_compat_guest.scripted import ALONE, Replay


@dataclass
class ProbeRun:
    """What became of one probe in the sampler."""

    episodes: list[list[Decision]] = field(default_factory=list)
    #: As the env received them.
    actions: list[Any] = field(default_factory=list)

    @property
    def decisions(self) -> list[Decision]:
        return [decision for episode in self.episodes for decision in episode]

    @property
    def dist_inputs(self) -> np.ndarray:
        return np.stack([decision.dist_inputs for decision in self.decisions])


def _run_together(
    view: View, probes: Mapping[Any, Probe], policy_id: str | None
) -> dict[Any, ProbeRun]:
    """Replay the probes of several agents in one env, episode by episode."""
    spaces = {agent: view.spaces(probe.policy, agent) for agent, probe in probes.items()}
    episodes = {agent: probe.episodes() for agent, probe in probes.items()}
    runs = {agent: ProbeRun() for agent in probes}
    for number in range(max(map(len, episodes.values()))):
        script = Replay({agent: own[number] for agent, own in episodes.items() if own[number:]})
        decisions = view.sample(script, spaces, policy_id)
        for agent, actions in script.received.items():
            runs[agent].episodes.append([it for it in decisions if it.agent == agent])
            runs[agent].actions += actions
    return runs


def run(view: View, probes: Mapping[str, Probe]) -> dict[str, ProbeRun]:
    """Replay each probe. The agents that the mapping decides for are in one env together."""
    runs, mapped = {}, {}
    for name, probe in probes.items():
        agent = view.agent_for(probe.policy, probe.agent)
        if probe.is_mapped and agent == probe.agent and agent is not ALONE:
            mapped[agent] = name
        else:
            runs[name] = _run_together(view, {agent: probe}, probe.policy)[agent]
    if mapped:
        together = _run_together(view, {agent: probes[it] for agent, it in mapped.items()}, None)
        runs.update({name: together[agent] for agent, name in mapped.items()})
    return {name: runs[name] for name in probes}


def _values(view: View, played: ProbeRun) -> np.ndarray | None:
    episodes = [] if view.off_policy else [view.values(episode) for episode in played.episodes]
    found = [values for values in episodes if values is not None]
    return np.concatenate(found) if found else None


def _targets(
    view: View, probes: Mapping[str, Probe], runs: Mapping[str, ProbeRun]
) -> Iterator[Any]:
    """Each probe's name, and what its policy's target network gives for it."""
    for policy_id in view.policy_ids():
        target = view.target(policy_id)
        names = [name for name, probe in probes.items() if probe.policy == policy_id]
        if target is None or not names:
            continue
        critics = {name: view.critics(runs[name].decisions, target=True) for name in names}
        if critics[names[0]] is not None:
            yield from critics.items()
            continue
        with view.holding(policy_id, target.weights):
            again = run(view, probes)
        yield from ((name, again[name].dist_inputs) for name in names)


def _require_same_mapping(probes: Mapping[str, Probe], runs: Mapping[str, ProbeRun]) -> None:
    for name, probe in probes.items():
        others = sorted({it.policy_id for it in runs[name].decisions} - {probe.policy})
        if others:
            raise MappingError(
                f"policy_mapping_fn gives the agent {probe.agent!r} the policy {others[0]!r}, "
                f"but {probe.policy!r} acted for it"
            )


class MappingError(AssertionError):
    """Another policy acted for an agent than the one that the probe names."""


def answer(view: View, probes: Mapping[str, Probe]) -> dict[str, Answers]:
    """Replay each probe, and return the algorithm's answers. Raises MappingError."""
    runs = run(view, probes)
    _require_same_mapping(probes, runs)
    targets = dict(_targets(view, probes, runs))
    return {
        name: Answers(
            played.dist_inputs,
            _values(view, played),
            played.actions,
            view.critics(played.decisions),
            targets.get(name),
        )
        for name, played in runs.items()
    }


def answered(view: View, questions: Mapping[str, Probe]) -> dict[str, Probe]:
    """Return the probes with their answers, without those of a target network that is not saved."""
    probes = {}
    for name, answers in answer(view, questions).items():
        target = view.target(questions[name].policy)
        if target is not None and not target.saved:
            answers = replace(answers, targets=None)
        probes[name] = replace(questions[name], answers=answers)
    return probes


def first_difference(view: View, probes: Mapping[str, Probe]) -> str | None:
    """One way in which the algorithm does not give the probes' answers, if there is any."""
    for name, found in answer(view, probes).items():
        for problem in compare(probes[name].answers, found):
            return f"{name}: {problem}"
    return None
