from collections import OrderedDict
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import compat
from compat.envs.examples.single import (
    Countdown,
    LearnedCountdown,
    OldGymCountdown,
    OldMultiAgentCountdown,
)
from compat.envs.examples.trading import DAYS, Compatibility, Trading
from compat.envs.findings import EnvWarning

pytestmark = pytest.mark.filterwarnings("ignore:.*WARN")


class Counting:
    """Old gym with no seed: its observation tells how often it has been reset and stepped."""

    observation_space = gymnasium.spaces.Box(0, 9, (2,), np.float32)
    action_space = gymnasium.spaces.Discrete(2)
    resets = 0

    def reset(self):
        self.resets, self.age = self.resets + 1, 0
        return np.array([self.resets, 0], np.float32)

    def step(self, action):
        self.age += 1
        return np.array([self.resets, self.age], np.float32), 1, self.age == 3, {}


class Sized:
    """A single ElegantRL env, which ends early only if it is pushed."""

    state_dim, action_dim, if_discrete, max_step = 1, 1, False, 3

    def reset(self):
        self.age = 0
        return np.random.rand(1)

    def step(self, action):
        self.age += 1
        return action, 1.0, float(action[0] > 1 or self.age == 3), None


class Unseedable(OldGymCountdown):
    seed = None

    def __init__(self):
        self.repeats, self.generator = False, np.random.default_rng()


class Doubling(Compatibility):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, 2 * reward, *rest


def last_step(env, action=0):
    while not any((result := env.step(action))[2:4]):
        pass
    return result


@pytest.mark.parametrize(
    "make",
    [OldGymCountdown, LearnedCountdown, Sized, Unseedable, lambda: Compatibility(Trading())],
)
def test_the_result_passes_gymnasiums_checker_and_is_adapted_once(make):
    env = compat.adapt(make())
    check_env(env, skip_render_check=True)
    assert compat.adapt(env) is env
    assert not compat.diagnose(env)


@pytest.mark.parametrize("name", ["CartPole-v1", "FrozenLake-v1", "Pendulum-v1", "Blackjack-v1"])
def test_a_sound_env_is_returned_as_it_is_in_mid_episode(name):
    env, twin = gymnasium.make(name), gymnasium.make(name)
    env.reset(seed=1)
    twin.reset(seed=1)
    assert compat.adapt(env) is env
    action = env.action_space.sample()
    np.testing.assert_equal(env.step(action), twin.step(action))


@pytest.mark.filterwarnings("ignore::compat.envs.findings.EnvWarning")
def test_adapting_leaves_no_trace_on_the_env_or_the_global_generator():
    np.random.seed(3)
    expected = np.random.RandomState(3).rand()
    compat.adapt(Sized()).reset(seed=0)
    assert np.random.rand() == expected
    assert compat.adapt(Counting()).reset()[0].tolist() == [1, 0]


def test_a_cut_off_is_truncated_and_an_end_is_terminated():
    env, ends = compat.adapt(OldGymCountdown()), {}
    for seed in range(30):
        length = env.reset(seed=seed)[0][1]
        ends[length] = last_step(env)[2:4]
    assert ends == {n: (n < 7, n == 7) for n in range(3, 8)}


@pytest.mark.parametrize(("push", "flags"), [(0.0, (False, True)), (2.0, (True, False))])
def test_max_step_is_a_cut_off_and_actions_are_not_clipped(push, flags):
    env = compat.adapt(Sized())
    env.reset()
    result = last_step(env, np.array([push], np.float32))
    assert (result[0][0], result[2:4]) == (push, flags)


def test_a_needless_wrapper_goes_from_the_middle_and_the_original_stays():
    inner = Trading()
    original = gymnasium.wrappers.TransformReward(Compatibility(inner), abs)
    env = compat.adapt(original)
    assert env.native.env is inner
    assert isinstance(original.env, Compatibility)
    env.reset(seed=0)
    steps = [env.step(0) for _ in range(DAYS)]
    assert min(step[1] for step in steps) > 0
    assert steps[-1][2:4] == (True, False)


def test_a_wrapper_that_does_work_stays():
    env, inner = compat.adapt(Doubling(Countdown())), Countdown()
    env.reset(seed=0)
    length = env.step(0)[0][1]
    assert env.step(0)[1] == pytest.approx(2 * 5 / length)
    assert compat.adapt(Compatibility(inner)) is inner


def test_a_current_wrapper_over_an_old_env_keeps_working():
    old = type("Old", (OldGymCountdown, gymnasium.Env), {})()
    env = compat.adapt(gymnasium.wrappers.TimeLimit(old, 2))
    assert env.reset(seed=4)[0].tolist() == env.reset(seed=4)[0].tolist()
    assert [env.step(0)[3] for _ in range(2)] == [False, True]


def test_options_arrive_with_or_without_the_batch_axis():
    env = compat.adapt(LearnedCountdown(noise=0.0))
    for start in ([0, 4, 2], [[0, 4, 2]]):
        assert env.reset(options={"init_s": start, "warm_input": np.ones((2, 4))})[0][2] == 2
        assert env.step(np.zeros(1))[0].tolist() == [1, 4, 3]
    with pytest.raises(compat.CompatError, match=r"options= to compat\.adapt"):
        env.reset(options={"init_s": np.ones((2, 3))})


def test_options_that_cannot_arrive_are_reported():
    with pytest.warns(EnvWarning, match="level"):
        compat.adapt(OldGymCountdown()).reset(options={"level": 2})


def test_two_envs_on_the_global_generator_do_not_disturb_each_other():
    envs = [compat.adapt(LearnedCountdown()) for _ in range(2)]
    for env in envs:
        env.reset(seed=5)
    first, second = (env.step(np.zeros(1))[0][2] for env in envs)
    assert first == second == np.float32(np.random.RandomState(5).normal(0, 0.1))


def test_values_outside_the_space_are_reported_and_not_clipped():
    old = OldGymCountdown()
    old.observation_space = gymnasium.spaces.Box(-1, 1, (3,))
    with pytest.warns(EnvWarning, match="outside its space"):
        env = compat.adapt(old)
    assert env.reset()[0][1] >= 3


def test_values_that_the_dtype_cannot_hold_are_refused():
    old = OldGymCountdown()
    old.observation_space = gymnasium.spaces.Box(0, 255, (3,), np.uint8)
    with pytest.raises(compat.CompatError, match="values that uint8 lacks"):
        compat.adapt(old)


def test_a_tuple_observation_is_not_mistaken_for_an_info():
    class Nested:
        action_space = cell = SimpleNamespace(n=3, shape=())
        observation_space = SimpleNamespace(
            spaces=(cell, SimpleNamespace(spaces=OrderedDict(z=cell, a=cell)))
        )

        def reset(self):
            return 1, {"z": 2, "a": 0}

        def step(self, action):
            return self.reset(), 0, True, {}

    env = compat.adapt(Nested())
    assert env.reset() == ((1, {"z": 2, "a": 0}), {})
    assert list(env.observation_space[1]) == ["z", "a"]


def test_an_env_without_spaces_needs_only_its_action_space():
    old = OldGymCountdown()
    old.observation_space = old.action_space = None
    with pytest.raises(compat.CompatError, match="action_space="):
        compat.adapt(old)
    env = compat.adapt(old, action_space=gymnasium.spaces.Discrete(2))
    assert env.observation_space.shape == (3,)


def test_a_multi_agent_cut_off_reaches_the_whole_episode():
    env, ends = compat.adapt(OldMultiAgentCountdown()), set()
    for seed in range(20):
        seen, _ = env.reset(seed=seed)
        longest = max(part[1] for part in seen.values())
        while seen:
            seen, _, terminated, truncated, _ = env.step(dict.fromkeys(seen, 0))
            seen = [agent for agent in seen if not (terminated[agent] or truncated[agent])]
        ends.add((longest == 7, terminated["__all__"], truncated["__all__"]))
    assert ends == {(True, False, True), (False, True, False)}


@pytest.mark.parametrize("thing", [None, "CartPole-v1", OldGymCountdown])
def test_only_an_env_is_adapted(thing):
    with pytest.raises(compat.CompatError, match="Expected an env"):
        compat.adapt(thing)


def test_a_wrapper_whose_work_comes_late_stays():
    class Endless(Countdown):
        def step(self, action):
            return self.observation_space.sample() * 0, 1.0, False, False, {}

    class Limit(Compatibility):
        def reset(self, **arguments):
            self.steps = 0
            return super().reset(**arguments)

        def step(self, action):
            self.steps += 1
            observation, reward, terminated, _, info = super().step(action)
            return observation, reward, terminated, self.steps == 1500, info

    env = compat.adapt(Limit(Endless()))
    env.reset(seed=0)
    assert [env.step(0)[3] for _ in range(1500)] == [False] * 1499 + [True]


def test_options_reach_a_reset_that_has_only_keywords():
    class Old:
        observation_space, action_space = gymnasium.spaces.Discrete(9), gymnasium.spaces.Discrete(2)

        def seed(self):
            pass

        def reset(self, **keywords):
            return keywords.get("start", 0)

        def step(self, action):
            return 0, 1.0, True, {}

    assert compat.adapt(Old()).reset(seed=0, options={"start": 5})[0] == 5
