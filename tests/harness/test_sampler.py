"""The probe is what the env receives, and taking it leaves the algorithm as it was."""

import random
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.connectors.env_to_module import FlattenObservations, MeanStdFilter
from ray.rllib.env.multi_agent_env import MultiAgentEnv

from rllib_compat_guest import (
    given_observations,
    live,
    manifest_state,
    probe,
    questions,
    replay,
    rollouts,
)
from rllib_compat_guest.environments import Beacon, box
from rllib_compat_guest.runtime import stop_algorithm

pytestmark = pytest.mark.usefixtures("local_ray")
APIS = ["new", "old"]


class Throttle(gym.Env):
    """Keeps what it showed and what it was sent. Its actions have a bound on one side alone."""

    observation_space, action_space = box(3), box(2, low=0.0, high=np.inf)

    def __init__(self, config=None):
        self.shown, self.received = [], []

    def observe(self):
        self.now = self.np_random.uniform(-1, 1, 3).astype(np.float32)
        return self.now

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe(), {}

    def step(self, action):
        self.shown.append(self.now)
        self.received.append(np.array(action))
        return self.observe(), 1.0, False, False, {"load": 1}


class ReadsInfos(RLlibCallback):
    def on_episode_step(self, *, episode, **kwargs):
        assert episode.get_infos(-1)["load"]


class Queue(MultiAgentEnv):
    """Three agents take turns, and `c` leaves early. Acting out of turn is an error."""

    def __init__(self, config=None):
        super().__init__()
        self.agents = self.possible_agents = ["a", "b", "c"]
        self.observation_spaces = dict.fromkeys(self.agents, box(2))
        self.action_spaces = dict.fromkeys(self.agents, gym.spaces.Discrete(3))

    def show(self):
        self.turn = "abcabc"[self.time] if self.time < 6 else "ab"[self.time % 2]
        return {self.turn: self.observation_spaces[self.turn].sample()}

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return self.show(), {}

    def step(self, actions):
        assert list(actions) == [self.turn]
        self.time += 1
        seen, ended = self.show(), {"__all__": self.time >= 12}
        if self.time == 6:
            seen["c"], ended["c"] = np.zeros(2, np.float32), True
        return seen, dict.fromkeys(actions, 1.0), ended, {"__all__": False}, {}


@pytest.fixture
def build():
    built = []

    def view_of(api, env, change=lambda config: config):
        is_new = api == "new"
        config = PPOConfig().environment(env, disable_env_checking=True)
        config.api_stack(
            enable_rl_module_and_learner=is_new, enable_env_runner_and_connector_v2=is_new
        )
        config.env_runners(num_env_runners=0).debugging(log_sys_usage=False, seed=1)
        config.training(train_batch_size=32, minibatch_size=32, num_epochs=1)
        built.append(change(config).build_algo())
        return live.view(built[-1])

    yield view_of
    for algorithm in built:
        stop_algorithm(algorithm)


def real_env(view):
    env = view.runner.env
    return env.unwrapped.envs[0].unwrapped if view.api == "new" else env


@pytest.mark.parametrize("api", APIS)
def test_the_answers_are_the_actions_that_training_sends_to_the_env(build, api):
    def both_flags(config):
        config.environment(normalize_actions=True, clip_actions=True)
        return config.env_runners(explore=False)

    view = build(api, Throttle, both_flags)
    view.runner.sample()
    env = real_env(view)
    asked = probe.Probe(env.shown[:32], np.arange(32) == 0, np.zeros(32))
    (answers,) = replay.answer(view, {"default_policy": asked}).values()
    np.testing.assert_allclose(answers.actions, env.received[:32], atol=1e-6)
    # The old API unsquashes and then clips. The new one does only the first.
    assert (np.min(answers.actions) < 0) == (api == "new")


@pytest.mark.parametrize("api", APIS)
def test_probing_changes_nothing_and_training_goes_on(build, api):
    def filtered(config):
        if api == "old":
            return config.env_runners(observation_filter="MeanStdFilter")
        config.callbacks(ReadsInfos)
        return config.env_runners(env_to_module_connector=lambda *_: MeanStdFilter())

    view = build(api, Throttle, filtered)
    view.algorithm.train()
    before, steps = manifest_state.state_of(view), len(real_env(view).received)
    probes = replay.answered(view, questions.from_env(view, rollouts.World(view)))
    assert replay.first_difference(view, probes) is None
    assert manifest_state.state_of(view) == before
    assert len(real_env(view).received) == steps
    view.algorithm.train()
    assert view.counters() == {"iteration": 2, "env_steps": 64}


def with_mapping(function):
    return lambda config: config.multi_agent(policies={"x", "y"}, policy_mapping_fn=function)


@pytest.mark.parametrize("api", APIS)
def test_each_agent_has_a_probe_and_is_held_to_its_policy(build, api, tmp_path):
    view = build(api, Queue, with_mapping(lambda agent, *_, **__: "y" if agent == "b" else "x"))
    asked = questions.from_env(view, rollouts.World(view))
    probe.save(tmp_path / "probe.npz", replay.answered(view, asked))
    probes = probe.load(tmp_path / "probe.npz")
    owners = {name: (it.agent, it.policy) for name, it in probes.items()}
    assert owners == {"x": ("a", "x"), "y": ("b", "y"), "x@c": ("c", "x")}
    assert {len(episode) for episode in probes["x@c"].episodes()} == {2}
    assert replay.first_difference(view, probes) is None
    other = build(api, Queue, with_mapping(lambda agent, *_, **__: "x" if agent == "a" else "y"))
    with pytest.raises(replay.MappingError, match="gives the agent 'c' the policy 'y'"):
        replay.answer(other, probes)


@pytest.mark.parametrize("api", APIS)
def test_a_mapping_that_changes_with_the_episode_gets_a_caveat(build, api):
    def self_play(agent, *_, **__):
        return "x" if agent != "b" else random.choice("xy")

    view = build(api, Queue, with_mapping(self_play))
    probes = replay.answered(view, questions.from_env(view, rollouts.World(view)))
    assert replay.first_difference(view, probes) is None
    assert {it.agent for it in probes.values() if it.is_mapped} == {"a", "c"}
    assert any(line.startswith("y: its agents change") for line in probe.caveats(probes))


class Corner(Throttle):
    """Shows one observation only, of the many that its space has."""

    action_space = gym.spaces.Discrete(3)

    def observe(self):
        self.now = np.full(3, 0.5, np.float32)
        return self.now


def test_a_constant_action_is_made_to_vary_or_else_gets_a_caveat(build):
    view = build("old", Corner)
    world = rollouts.World(view)
    constant = questions.from_env(view, world)
    caveats = list(probe.caveats(replay.answered(view, constant)))
    assert caveats == ["default_policy: the probe's greedy action never varies"]
    varied = replay.answered(view, questions.with_variety(view, constant, world))
    assert list(probe.caveats(varied)) == []
    assert len(varied["default_policy"].observations) == questions.PROBE_SIZE


GOOD = {
    "default_policy/obs/goal": np.full((3, 2), 0.25),
    "default_policy/obs/lamp": np.array([0.0, 1.0, 2.0]),
    "default_policy/obs/position": np.zeros((3, 2)),
}
MISFITS = {
    "lacks default_policy/obs/lamp": {"default_policy/obs/lamp": None},
    "unknown array default_policy/obs/Goal": {"default_policy/obs/Goal": np.zeros((3, 2))},
    "unknown array other/obs": {"other/obs": np.zeros((3, 2))},
    r"shape \(2,\), but Box.* needs \(N, 2\)": {"default_policy/obs/goal": np.zeros(2)},
    "different lengths": {"default_policy/obs/goal": np.zeros((4, 2))},
    "has 3 in row 1": {"default_policy/obs/lamp": np.array([0, 3, 1])},
    "has 0.5 in row 0": {"default_policy/obs/lamp": np.array([0.5, 1, 1])},
    "other than numbers": {"default_policy/obs/goal": np.full((3, 2), np.nan)},
    "one number in default_policy/obs_starts": {"default_policy/obs_starts": np.ones(2)},
    "holds no observations": dict.fromkeys(GOOD),
}


def test_a_users_observations_are_nested_as_the_env_has_them_or_refused(build, tmp_path):
    def flattened(config):
        return config.env_runners(env_to_module_connector=lambda *_: FlattenObservations())

    view, path = build("new", Beacon, flattened), tmp_path / "own.npz"
    asked = questions.from_env(view, rollouts.World(view))

    def read(arrays):
        np.savez(path, **{name: it for name, it in arrays.items() if it is not None})
        return given_observations.read(path, view, asked)["default_policy"]

    for arrays in (GOOD, {name.partition("/")[2]: it for name, it in GOOD.items()}):
        own = read(arrays)
        assert [list(it) for it in own.observations] == [["position", "lamp", "goal"]] * 3
        assert [it["lamp"] for it in own.observations] == [0, 1, 2]
        assert own.starts.tolist() == [True, False, False]
    for message, changes in MISFITS.items():
        with pytest.raises(given_observations.ObservationsFileError, match=message):
            read({**GOOD, **changes})

    probe.save(path, replay.answered(view, {"default_policy": own}))  # A whole probe will do too.
    again = given_observations.read(path, view, asked)["default_policy"]
    np.testing.assert_equal(vars(again), vars(replace(own, answers=None)))
