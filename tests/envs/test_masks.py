"""Envs that raise at an illegal action, in each convention for saying which actions are legal."""

from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

import compat
from compat.cli.main import main
from compat.envs import bind_env
from compat.envs.examples.batched import AllRowsVector, ChosenRowsVector
from compat.envs.examples.trading import Compatibility

DOORS = 7
PLACES = ["action_mask", "valid_avail_actions_mask", "avail_actions", "mask", "info", "method"]


class Doors(gymnasium.Env):
    """One door of seven is open at each step, and none at the end."""

    def __init__(self, *, place="action_mask", dtype=np.int8, start=0):
        self.place, self.dtype, self.start = place, dtype, start
        self.action_space = spaces.Discrete(DOORS, start=start)
        parts = {"age": spaces.Box(0, 9, (1,))}
        if place == "method":
            self.action_masks = self.mask
        elif place != "info":
            parts[place] = spaces.Box(0, 1, (DOORS,), dtype)
        self.observation_space = spaces.Dict(parts)

    def mask(self):
        return ((np.arange(DOORS) == self.open) & (self.age < self.length)).astype(self.dtype)

    def show(self):
        self.open = self.np_random.integers(DOORS)
        seen = {"age": np.array([self.age], np.float32)}
        if self.place in self.observation_space.spaces:
            seen[self.place] = self.mask()
        return seen, {"action_mask": self.mask()} if self.place == "info" else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age, self.length = 0, self.np_random.integers(3, 7)
        return self.show()

    def require_open(self, action):
        if not self.mask()[action - self.start]:
            raise ValueError(f"door {action} is shut")

    def step(self, action):
        self.require_open(action)
        self.age += 1
        seen, info = self.show()
        return seen, 1.0, bool(self.age == self.length), False, info


class OldDoors:
    def __init__(self, **settings):
        self.game = [Doors(**settings)]
        self.observation_space = self.game[0].observation_space
        self.action_space = self.game[0].action_space

    def action_masks(self):
        return self.game[0].mask() if self.game[0].place == "method" else None

    def seed(self, seed):
        self.game[0].reset(seed=seed)

    def reset(self):
        return self.game[0].reset()[0]

    def step(self, action):
        seen, reward, done, _, info = self.game[0].step(action)
        return seen, reward, done, info


class TwoDoors(Doors):
    """The open door must be named twice."""

    def __init__(self, form, action_space):
        super().__init__(place="info")
        self.form, self.action_space = form, action_space

    def show(self):
        return super().show()[0], {"action_mask": self.form(self.mask())}

    def require_open(self, action):
        for door in action.values() if isinstance(action, dict) else action:
            super().require_open(door - 2)


class Players:
    """An old multi-agent env, in which each agent has doors of its own."""

    def __init__(self, place, turns):
        self.games = {name: Doors(place=place.split()[0]) for name in ("a", "b")}
        self.observation_space = self.games["a"].observation_space
        self.action_space = self.games["a"].action_space
        self.turns = turns
        if place == "method for all":
            self.action_masks = lambda: {name: game.mask() for name, game in self.games.items()}
        elif place == "method for one":
            self.action_masks = lambda agent: self.games[agent].mask()

    def show(self, names):
        shown = {name: self.games[name].show() for name in names}
        return {n: it[0] for n, it in shown.items()}, {n: it[1] for n, it in shown.items()}

    def reset(self, *, seed=None, options=None):
        for game in self.games.values():
            game.reset(seed=seed)
        self.games["b"].length += 1
        return self.show("a" if self.turns else "ab")

    def step(self, actions):
        dones = {name: self.games[name].step(action)[2] for name, action in actions.items()}
        over = any(dones.values()) if self.turns else all(dones.values())
        seen, infos = self.show(self.games.keys() - actions if self.turns else actions)
        return seen, dict.fromkeys(actions, 1.0), {**dones, "__all__": over}, infos


def codes(env):
    return {finding.code for finding in compat.diagnose(env)}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("dtype", [np.float32, np.int8, bool])
def test_a_sound_masked_env_has_no_findings(place, dtype):
    env = gymnasium.wrappers.TimeLimit(Doors(place=place, dtype=dtype, start=-2), 50)
    diagnosis = compat.diagnose(env)
    assert (diagnosis, diagnosis.episodes) == ([], 3)
    assert compat.adapt(env) is env


def test_the_command_and_binding_take_legal_actions(capsys):
    with pytest.raises(SystemExit) as ending:
        main(["check-env", f"{__name__}:Doors"])
    assert ending.value.code == 0, capsys.readouterr().out
    assert not bind_env(Doors).needs_package


@pytest.mark.parametrize("place", ["action_mask", "method"])
def test_old_gym_is_adapted_and_then_sound(place):
    assert codes(OldDoors(place=place)) == {"convention"}
    assert codes(compat.adapt(OldDoors(place=place))) == set()


@pytest.mark.parametrize("place", ["action_mask", "info", "method"])
def test_a_wrapper_that_only_converts_is_still_recognised(place):
    found = compat.diagnose(Compatibility(Doors(place=place)))
    assert [it.fix for it in found] == ["Remove Compatibility."]


DOOR = spaces.Discrete(DOORS, start=2)
PAIR = spaces.MultiDiscrete([DOORS, DOORS], start=[2, 2])


@pytest.mark.parametrize(
    ("form", "space"),
    [
        (lambda mask: np.concatenate([mask, mask]), PAIR),
        (lambda mask: np.stack([mask, mask]), PAIR),
        (lambda mask: (mask, mask), PAIR),
        (lambda mask: [mask.tolist(), [*mask, 0]], spaces.MultiDiscrete([7, 8], start=[2, 2])),
        (lambda mask: (mask, mask), spaces.Tuple([DOOR, DOOR])),
        (lambda mask: {"x": mask, "y": mask}, spaces.Dict(x=DOOR, y=DOOR)),
    ],
)
def test_each_part_of_an_action_has_its_mask(form, space):
    assert codes(TwoDoors(form, space)) == set()
    assert codes(SyncVectorEnv([partial(TwoDoors, form, space)] * 2)) == set()


@pytest.mark.parametrize("turns", [False, True])
@pytest.mark.parametrize("place", ["action_mask", "info", "method for all", "method for one"])
def test_each_agent_has_its_own_mask(place, turns):
    diagnosis = compat.diagnose(Players(place, turns))
    assert ({it.code for it in diagnosis}, diagnosis.episodes) == ({"convention"}, 3)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("place", ["action_mask", "info", "method"])
def test_each_row_has_its_own_mask(place, mode):
    env = SyncVectorEnv([partial(Doors, place=place, start=1)] * 3, autoreset_mode=mode)
    assert codes(env) == (set() if mode is AutoresetMode.NEXT_STEP else {"reset-mode"})
    adapted = compat.adapt(env)
    _, infos = adapted.reset(seed=0)
    for _ in range(30 if place == "info" else 0):
        infos = adapted.step(infos["action_mask"].argmax(axis=1) + 1)[4]
    assert codes(adapted) == set()


@pytest.mark.parametrize("place", ["action_mask", "method"])
def test_rows_in_other_processes_are_asked_too(place):
    assert codes(lambda: AsyncVectorEnv([partial(Doors, place=place)] * 2)) == set()


class Hidden(AllRowsVector):
    """Its rows cannot sit a step out, so the adapter gives a finished one a spare step."""

    def __init__(self, env_fns):
        self.rows = [make() for make in env_fns]
        self.env_num = len(self.rows)

    envs = property(lambda self: self.rows)


class SameStep(Hidden):
    def step(self, actions):
        seen, rewards, dones, infos = super().step(actions)
        for row in np.flatnonzero(dones):
            infos[row]["terminal_observation"] = seen[row]
            seen[row] = self.rows[row].reset()
        return seen, rewards, dones, infos


@pytest.mark.parametrize("place", ["mask", "method"])
@pytest.mark.parametrize("kind", [AllRowsVector, ChosenRowsVector, Hidden, SameStep])
def test_an_old_batch_is_judged_and_adapted_without_an_illegal_step(kind, place):
    def make():
        return kind(env_fns=[partial(OldDoors, place=place)] * 3)

    diagnosis = compat.diagnose(make)
    assert {it.code for it in diagnosis} == {"convention", "reset-mode"}
    assert diagnosis.reset_mode == ("same-step" if kind is SameStep else "manual")
    env, ends = compat.adapt(make()), 0
    env.reset(seed=0)
    finished = np.zeros(3, bool)
    for _ in range(40):
        open_doors = np.array([row.game[0].open for row in env.native.envs])
        # What an agent gives for a finished row means nothing, so here it is a shut door.
        finished = env.step((open_doors + finished) % DOORS)[2]
        ends += finished.sum()
    assert ends > 10


class Lookalike(gymnasium.Env):
    action_space = spaces.Discrete(4)

    def __init__(self, key, value):
        self.seen = {key: np.array(value, np.float32)}
        self.observation_space = spaces.Dict({key: spaces.Box(-9, 9, np.shape(value))})

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.seen, {}

    def step(self, action):
        self.taken.add(int(action))
        return self.seen, 0.0, False, False, {}


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("action_mask", [1, 0, 0]),
        ("mask", [[1, 0], [0, 0]]),
        ("avail_actions", [[1, 0], [0, 0], [0, 1], [0, 0]]),
        ("avail_actions", [0.5, 0, -2, 0]),
        ("action_mask", [0, 0, 0, 0]),
        ("position", [1, 0, 0, 0]),
    ],
)
def test_what_only_looks_like_a_mask_is_left_alone(key, value):
    kind = type("Lookalike", (Lookalike,), {"taken": set()})  # a copy of the env shares its class
    assert compat.diagnose(kind(key, value), steps=60) == []
    assert kind.taken == {0, 1, 2, 3}


def test_an_env_that_refuses_what_its_mask_allows_is_still_blamed():
    class Liar(Doors):
        def require_open(self, action):
            super().require_open((action + 1) % DOORS)

    assert codes(Liar()) == {"raises"}
