"""Choosing a probe's observations: from rollouts with the agent's own actions, or from its space.

A probe whose greedy action never varies proves little. Where that happens, half of it gives way to
observations that get another action, if any can be found.
"""

from __future__ import annotations

import copy
import itertools
from collections import OrderedDict
from contextlib import suppress
from dataclasses import replace
from typing import Any, Iterable, Iterator, List, Mapping, Tuple

import numpy as np

from rllib_compat_guest import replay
from rllib_compat_guest.live import View
from rllib_compat_guest.probe import Probe, varies
from rllib_compat_guest.rollouts import World

PROBE_SIZE = 32
_EPISODE = PROBE_SIZE // 2
#: How many episodes are begun to see whether an agent always gets the same policy.
_MAPPING_TRIALS = 40
#: How far the search for another action goes: episodes, their length, and draws from the space.
_SEARCHED_EPISODES, _SEARCHED_STEPS, _SEARCHED_DRAWS = 4, 192, 24
#: Where the seeds of a trace's trials begin, and how many rollouts they have.
_TRIAL_SEED, _TRIAL_ROLLOUTS = 1000, 5
#: Envs give the largest float for "no bound", and samples up to there overflow a network.
_UNBOUNDED = 1e9

Steps = List[Tuple[Any, float]]


def _filled(probe: Probe, episodes: Iterable[Steps]) -> Probe:
    """The probe with the first PROBE_SIZE observations of these episodes."""
    rows = [(*step, place == 0) for steps in episodes for place, step in enumerate(steps)]
    observations, rewards, starts = zip(*rows[:PROBE_SIZE])
    return replace(
        probe,
        observations=list(observations),
        starts=np.array(starts),
        rewards=np.array(rewards, np.float32),
    )


def _empty(policy_id: str, agent: Any = None, *, mapping_varies: bool = False) -> Probe:
    return Probe([], np.zeros(0), np.zeros(0), None, agent, policy_id, mapping_varies)


def _draws(view: View, probe: Probe, seed: int = 0) -> Iterator[Steps]:
    """Episodes of samples from the observation space, ever farther out where it has no bounds."""
    space = copy.deepcopy(view.spaces(probe.policy, probe.agent)[0])
    space.seed(seed)
    example = probe.observations[0] if probe.observations else _ordered(space.sample())
    for number in itertools.count():
        yield [(_sample(space, example, 2.0 ** (number // 4)), 0.0) for _ in range(_EPISODE)]


def _ordered(sample: Any) -> Any:
    """Convert a sample's dicts to OrderedDicts, since the old API sorts a plain dict's keys."""
    if isinstance(sample, dict):
        return OrderedDict((key, _ordered(part)) for key, part in sample.items())
    return tuple(map(_ordered, sample)) if isinstance(sample, tuple) else sample


def _sample(space: Any, example: Any, reach: float) -> Any:
    """A sample with the example's kind of dict and order of keys, which old releases go by."""
    if isinstance(example, dict):
        return type(example)((key, _sample(space[key], it, reach)) for key, it in example.items())
    if isinstance(example, tuple):
        return tuple(_sample(part, it, reach) for part, it in zip(space.spaces, example))
    sample = space.sample()
    if np.asarray(sample).dtype.kind != "f":
        return sample
    is_open = (space.low < -_UNBOUNDED) | (space.high > _UNBOUNDED)
    nearer = np.clip(reach * space.np_random.normal(size=space.shape), space.low, space.high)
    return np.where(is_open, nearer, sample).astype(space.dtype)


def _later_steps(world: World, probe: Probe) -> Iterator[Steps]:
    """Stretches of longer episodes in which the agent's action changes."""
    for seed in range(PROBE_SIZE, PROBE_SIZE + _SEARCHED_EPISODES):
        rollout = world.episode(seed, _SEARCHED_STEPS).get(probe.agent)
        if rollout is None:
            return
        for start in range(0, len(rollout.steps), _EPISODE):
            if varies([rollout.actions[0], *rollout.actions[start : start + _EPISODE]]):
                yield rollout.steps[start : start + _EPISODE]


def _shows_variety(view: View, probes: Mapping[str, Probe], policy_id: str) -> bool:
    runs = [it for name, it in replay.run(view, probes).items() if probes[name].policy == policy_id]
    is_sound = not any(np.isnan(it.dist_inputs).any() for it in runs)
    return is_sound and varies([action for it in runs for action in it.actions])


def _varied(view: View, probes: Mapping[str, Probe], policy_id: str, world: World | None) -> Probe:
    probe = probes[policy_id]
    if _shows_variety(view, probes, policy_id):
        return probe
    candidates = itertools.chain(
        _later_steps(world, probe) if world else (),
        itertools.islice(_draws(view, probe), _SEARCHED_DRAWS),
    )
    for steps in candidates:
        trial = _filled(probe, [steps, *probe.episodes()])
        with suppress(Exception):  # a user's network may reject what its env would never show it
            if _shows_variety(view, {**probes, policy_id: trial}, policy_id):
                return trial
    return probe


def with_variety(
    view: View, probes: Mapping[str, Probe], world: World | None, keep: Iterable[str] = ()
) -> dict[str, Probe]:
    """The probes, with each policy's first changed, if need be, so that its action varies.

    Those that `keep` names stay as they are.
    """
    result = dict(probes)
    for policy_id in sorted({probe.policy for probe in probes.values()} - set(keep)):
        result[policy_id] = _varied(view, result, policy_id, world)
    return result


def from_space(view: View, policy_id: str) -> Probe:
    """An unanswered probe of samples from the observation space."""
    probe = _empty(policy_id)
    return _filled(probe, itertools.islice(_draws(view, probe), PROBE_SIZE // _EPISODE))


def trials(view: View, probes: Mapping[str, Probe], world: World | None) -> dict[str, list[Probe]]:
    """For each policy, single episodes that are in no probe. `probes` has one for each policy.

    They come from further rollouts, and from samples that reach ever farther into the space.
    """
    episodes: dict[str, list[Steps]] = {name: [] for name in probes}
    if world is not None:
        for seed in range(_TRIAL_SEED, _TRIAL_SEED + _TRIAL_ROLLOUTS):
            played = {it.policy_id: it.steps for it in world.episode(seed, PROBE_SIZE).values()}
            for name in played.keys() & episodes.keys():
                episodes[name].append(played[name])
    asked = {}
    for name, probe in probes.items():
        episodes[name] += itertools.islice(_draws(view, probe, _TRIAL_SEED), 0, 16, 4)
        direct = replace(probe, answers=None, mapping_varies=True)
        asked[name] = [_filled(direct, [steps]) for steps in episodes[name]]
    return asked


def from_env(view: View, world: World) -> dict[str, Probe]:
    """An unanswered probe for each agent, from short episodes with the agents' own actions."""
    episodes: dict[Any, list[Steps]] = {}
    policies: dict[Any, dict[str, None]] = {}
    trials = _MAPPING_TRIALS if len(view.policy_ids()) > 1 else 1
    for seed in range(max(PROBE_SIZE, trials)):
        is_full = seed and all(sum(map(len, own)) >= PROBE_SIZE for own in episodes.values())
        if is_full and seed >= trials:
            break
        for agent, rollout in world.episode(seed, len(episodes) if is_full else _EPISODE).items():
            episodes.setdefault(agent, []).append(rollout.steps)
            policies.setdefault(agent, {})[rollout.policy_id] = None
    probes: dict[str, Probe] = {}
    for agent, own in policies.items():
        for policy_id in own:
            name = f"{policy_id}@{agent}" if policy_id in probes else policy_id
            probe = _empty(policy_id, agent, mapping_varies=len(own) > 1)
            probes[name] = _filled(probe, episodes[agent])
    return probes
