"""A finding names the layer, the agent and the key that have the fault."""

from collections import OrderedDict

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.rllib.models.preprocessors import get_preprocessor

import compat
from compat.envs import bind_env
from tests.envs.test_with_env import small

UNIT = spaces.Box(0, 1, (1,), np.float32)


class Old(gymnasium.Env):
    observation_space, action_space = UNIT, spaces.Discrete(2)

    def reset(self):
        self.steps = 0
        return np.zeros(1, np.float32)

    def step(self, action):
        self.steps += 1
        return np.zeros(1, np.float32), 1.0, self.steps >= 5, {}


class HalfPorted(Old):
    """Gymnasium's results, but not its arguments."""

    def reset(self):
        return super().reset(), {}

    def step(self, action):
        return *super().step(action)[:3], False, {}


class OldWrapper(gymnasium.Wrapper):
    def reset(self):
        return self.env.reset()


def made(entry_point, **options):
    return gymnasium.make(gymnasium.envs.registration.EnvSpec("Old-v0", entry_point), **options)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("factory", "culprit", "convention"),
    [
        (lambda: made(Old), "Old", "old gym"),
        (lambda: gymnasium.wrappers.FlattenObservation(Old()), "Old", "old gym"),
        (lambda: gymnasium.wrappers.TimeLimit(OldWrapper(Old()), 9), "Old", "old gym"),
        (lambda: made(HalfPorted), "HalfPorted", "Gymnasium"),
    ],
)
def test_a_sound_wrapper_is_not_blamed_for_an_old_env(factory, culprit, convention):
    diagnosis = compat.diagnose(factory)
    assert diagnosis.convention == convention
    assert {finding.layer for finding in diagnosis} == {culprit}
    assert diagnosis[0].fix.startswith(f"Port {culprit} ")
    assert compat.diagnose(compat.adapt(factory())) == []


def test_an_argument_that_gymnasium_removed_is_named():
    (finding,) = compat.diagnose(lambda: made(Old, apply_api_compatibility=True))
    assert "apply_api_compatibility. Gymnasium 1.0 removed it" in finding.fix


class Fleet(MultiAgentEnv):
    """Agent p is sound, and the others observe `wrong` under some keys."""

    def __init__(self, **wrong):
        super().__init__()
        self.agents = self.possible_agents = ["p", "q", "r"]
        space = spaces.Dict({"arm": spaces.Tuple([UNIT, UNIT]), "fuel": UNIT, "heat": UNIT})
        self.observation_spaces = dict.fromkeys(self.agents, space)
        self.action_spaces = dict.fromkeys(self.agents, spaces.Discrete(2))
        zero = np.zeros(1, np.float32)
        sound = {"arm": (zero, zero), "fuel": zero, "heat": zero}
        self.seen = {"p": sound, "q": sound | wrong, "r": sound | wrong}

    def reset(self, *, seed=None, options=None):
        return self.seen, {}

    def step(self, actions):
        return self.seen, dict.fromkeys(self.agents, 1.0), {"__all__": True}, {}, {}


def test_findings_name_each_agent_and_key():
    env = Fleet(fuel=np.full(1, 5, np.float32), heat=np.zeros(1))
    problems = {finding.code: finding.problem for finding in compat.diagnose(env)}
    assert problems.keys() == {"outside-space", "dtype"}
    for code, key in (("outside-space", "fuel"), ("dtype", "heat")):
        assert problems[code].startswith(f"For agent 'q', the observation[{key!r}] is ")
        assert problems[code].endswith(f"The same fault is in [{key!r}] of agent 'r'.")


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        ({"arm": (np.zeros(1, np.float32), np.zeros(3))}, "observation['arm'][1] is float64[3]"),
        ({"spare": 1}, "Its space lacks ['spare']"),
    ],
)
def test_a_fault_that_ends_the_run_names_its_place_too(wrong, words):
    (finding,) = compat.diagnose(Fleet(**wrong))
    assert finding.problem.startswith("For agent 'q', ") and words in finding.problem


class Keyed(gymnasium.Env):
    """Observes a=0.25 and b=0.75, in a dict of any kind and order."""

    action_space = spaces.Discrete(2)

    def __init__(self, declared, kind, given):
        self.observation_space = spaces.Tuple([spaces.Dict([(key, UNIT) for key in declared])])
        values = {"a": np.float32([0.25]), "b": np.float32([0.75])}
        self.seen = (kind((key, values[key]) for key in given),)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.seen, {}

    def step(self, action):
        return self.seen, 1.0, True, False, {}


class OldKeyed(Keyed):
    def reset(self):
        return self.seen


def flattened_by_ray(env):
    space = env.observation_space
    observation = env.seen if isinstance(env, Keyed) else env.reset()[0]
    return get_preprocessor(space)(space).transform(observation).tolist()


@pytest.mark.parametrize("declared", ["ab", "ba"])
@pytest.mark.parametrize("given", ["ab", "ba"])
@pytest.mark.parametrize("kind", [dict, OrderedDict])
def test_key_order_is_a_finding_exactly_where_ray_would_swap_values(declared, kind, given):
    right = [{"a": 0.25, "b": 0.75}[key] for key in declared]
    env, old_api = Keyed(declared, kind, given), small(old_api=True)
    as_trained = flattened_by_ray(env)
    assert [it.code for it in compat.diagnose(env)] == ["key-order"] * (as_trained != right)
    for form in (Keyed, OldKeyed):

        def factory(form=form):
            return form(declared, kind, given)

        assert flattened_by_ray(compat.with_env(old_api, factory).env({})) == right
        kept = bind_env(factory, keeps_key_order=True).apply(old_api)
        assert flattened_by_ray(kept.env({})) == as_trained


def test_the_new_api_needs_no_adapter_for_the_order_of_keys():
    config = compat.with_env(small(), lambda: Keyed("ab", OrderedDict, "ba"))
    assert type(config.env({})) is Keyed
