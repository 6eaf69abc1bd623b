import threading

import gymnasium
import numpy as np
import pytest

import compat
from compat.envs.examples.batched import AllRowsVector
from compat.envs.examples.single import Countdown, LearnedCountdown
from compat.envs.findings import EnvWarning
from compat.envs.vector import VectorAdapter
from tools.env_proof import loops
from tools.env_proof.cases import CASES
from tools.env_proof.stages import check_trajectory

pytestmark = pytest.mark.filterwarnings("ignore:.*WARN", "ignore:.*one row alone")


class SelfResetting:
    """ElegantRL style with a reward of 1 a step, and no way to reset one row."""

    state_dim, action_dim, if_discrete, max_step = 1, 2, True, 99

    def __init__(self, lengths=(3, 4, 6)):
        self.lengths, self.num_envs = np.array(lengths), len(lengths)

    def reset(self):
        self.ages = np.zeros(self.num_envs, np.float32)
        return self.get_state()

    def get_state(self):
        return self.ages[:, None].copy()

    def step(self, actions):
        self.ages += 1 + 0 * actions[:, 0]
        dones = self.ages >= self.lengths
        self.ages[dones] = 0
        return self.get_state(), np.ones(self.num_envs), dones, None


class WithRowReset(SelfResetting):
    def reset_env_i(self, i):
        self.ages[i] = 0


class Strict(WithRowReset):
    """Resets through its own method, and cannot go past an end, like an env that reads a table."""

    def step(self, actions):
        self.ages += 1
        if (self.ages > self.lengths).any():
            raise IndexError("no such day")
        dones = self.ages == self.lengths
        for i in np.flatnonzero(dones):
            self.reset_env_i(i)
        return self.get_state(), np.ones(self.num_envs), dones, None


def episodes(env):
    record = loops.Recorder(3)
    loops.play_adapted(env, 0, lambda _: 0, record)
    return record.finished


@pytest.mark.parametrize("name", [name for name in CASES if "tune" not in name])
def test_the_adapted_trajectory_is_the_native_one(name):
    check_trajectory(CASES[name])


def test_the_trajectory_check_can_fail(monkeypatch):
    def halved(self, actions, step=VectorAdapter.step):
        observations, rewards, *rest = step(self, actions)
        return observations, rewards / 2, *rest

    monkeypatch.setattr(VectorAdapter, "step", halved)
    with pytest.raises(AssertionError, match="other rewards"):
        check_trajectory(CASES["tianshou-all-rows"])


def test_rows_that_cannot_be_reset_alone_are_refused():
    with pytest.raises(compat.CompatError, match="no way to reset one row"):
        compat.adapt(SelfResetting())


@pytest.mark.filterwarnings("ignore:.*final observation")
def test_rows_in_lockstep_are_exact_until_one_ends_alone():
    old = SelfResetting((4, 4))
    with pytest.warns(EnvWarning, match="only while all rows end together"):
        env = compat.adapt(old)
    assert [sum(e.rewards) for row in episodes(env).values() for e in row] == [4] * 6
    old.lengths[0] = 2
    with pytest.raises(compat.CompatError, match="no way to reset one row"):
        episodes(env)


def test_a_lost_final_observation_is_reported():
    with pytest.warns(EnvWarning, match="final observation"):
        env = compat.adapt(WithRowReset())
    assert [[len(e.rewards) for e in row] for row in episodes(env).values()] == [
        [length] * 3 for length in (3, 4, 6)
    ]
    env.reset()
    infos = [env.step(np.zeros(3, int))[4] for _ in range(3)]
    assert infos[-1]["final_obs_lost"].tolist() == [True, False, False]


def test_the_final_observation_is_recovered_without_stepping_past_an_end():
    for length, row in zip((3, 4, 6), episodes(compat.adapt(Strict())).values(), strict=True):
        assert [np.ravel(e.observations).tolist() for e in row] == [list(range(length + 1))] * 3


def test_a_row_reset_that_leaves_state_behind_is_reported():
    class Leaky(WithRowReset):
        if_discrete, last = False, 0

        def step(self, actions):
            seen, _, dones, _ = super().step(actions)
            rewards, self.last = actions[:, 0] - self.last, actions[:, 0]
            return seen, rewards, dones, None

    assert "row-reset" in [finding.code for finding in compat.diagnose(Leaky())]


def test_a_d2c_batch_with_hidden_state_is_not_resumed_from_init_s():
    class Remembering(LearnedCountdown):
        def step(self, action):
            result = super().step(action * 0 + getattr(self, "past", 0))
            self.past = action
            return result

        def reset(self, *, seed=None, return_info=False, options=None):
            self.past = 0
            return super().reset(return_info=return_info, options=options)

    with pytest.raises(compat.CompatError, match="no way to reset one row"):
        compat.adapt(Remembering(), options={"init_s": np.array([[0, 3, 0], [0, 5, 0]])})


@pytest.mark.parametrize("mode", list(gymnasium.vector.AutoresetMode))
def test_gymnasiums_own_modes_all_give_the_same_episodes(mode):
    old = gymnasium.vector.SyncVectorEnv([Countdown] * 3, autoreset_mode=mode)
    env = compat.adapt(old)
    assert (env is old) == (mode is gymnasium.vector.AutoresetMode.NEXT_STEP)
    reference = episodes(gymnasium.vector.SyncVectorEnv([Countdown] * 3))
    for row, played in episodes(env).items():
        np.testing.assert_equal(list(map(vars, played)), list(map(vars, reference[row])))


def test_returned_arrays_are_not_written_to_later():
    env = compat.adapt(AllRowsVector())
    kept = [env.reset(seed=0)[0]]
    copies = [kept[0].copy()]
    for _ in range(12):
        kept.append(env.step(np.zeros(4, int))[0])
        copies.append(kept[-1].copy())
    np.testing.assert_equal(kept, copies)
    assert all(seen in env.observation_space for seen in kept)


class PaysAfterItsReset(WithRowReset):
    def step(self, actions):
        self.ages += 1
        for i in np.flatnonzero(self.ages == self.lengths):
            self.reset_env_i(i)
        return self.get_state(), 1.0 + 10 * (self.ages == 0), self.ages == 0, None


def test_a_reset_is_not_held_back_where_the_step_reads_its_effect():
    with pytest.warns(EnvWarning, match="final observation"):
        env = compat.adapt(PaysAfterItsReset())
    returns = {row: {sum(it.rewards) for it in played} for row, played in episodes(env).items()}
    assert returns == {0: {13}, 1: {14}, 2: {16}}


def test_a_false_claim_of_next_step_autoreset_is_found():
    class Claims(gymnasium.vector.VectorEnv):
        def __init__(self):
            self.metadata = {"autoreset_mode": gymnasium.vector.AutoresetMode.NEXT_STEP}
            self.num_envs = 3
            self.single_observation_space = gymnasium.spaces.Box(0, 1, (2,))
            self.single_action_space = gymnasium.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.age = 0
            return self.np_random.random((3, 2), np.float32), {}

        def step(self, actions):
            self.age = (self.age + 1) % 5
            seen, ended = self.np_random.random((3, 2), np.float32), np.full(3, self.age == 0)
            return seen, np.ones(3), ended, np.zeros(3, bool), {}

    assert "reset-mode" in {finding.code for finding in compat.diagnose(Claims())}


class Uncopyable:
    """Tianshou style, with two rows whose episodes last 3 and 50 steps. The age is observed."""

    observation_space = gymnasium.spaces.Box(-99, 99, (1,))
    action_space = gymnasium.spaces.Discrete(2)
    env_num = 2

    def __init__(self):
        self.ages, self.ends, self.lock = np.zeros(2, np.float32), 0, threading.Lock()
        self.lengths = (3, 50)

    def reset(self, id=None):
        self.ages[slice(None) if id is None else id] = 0
        return self.ages[:, None].copy()

    def step(self, actions):
        self.ages += 1
        dones = self.ages >= self.lengths
        self.ends += dones.any()
        return self.shown(dones)[:, None], np.ones(2), dones, [{}, {}]


def test_one_end_that_looks_like_a_start_is_not_taken_for_a_reset():
    class ComesHomeOnce(Uncopyable):
        def shown(self, dones):
            return np.where(dones & (self.ends == 1), 0, self.ages)

    played = episodes(compat.adapt(ComesHomeOnce()))[0]
    assert [np.ravel(e.observations).tolist() for e in played] == [[0, 1, 2, 3]] * 3


def test_a_row_is_reset_when_too_few_ends_were_seen_to_trust_it():
    class ComesHome(Uncopyable):
        def step(self, actions, id=None):
            rows = [0, 1] if id is None else id
            self.ages[rows] += 1
            dones = (self.ages >= self.lengths)[rows]
            shown = np.where(dones, 0, np.minimum(self.ages[rows], 99))
            return shown[:, None], np.ones(len(rows)), dones, [{} for _ in rows]

    old = ComesHome()
    old.lengths = (900, 9000)  # only two ends fit into the adapter's trial run
    with pytest.warns(EnvWarning, match="final observation"):
        env = compat.adapt(old)
    old.lengths = (3, 50)
    assert [len(e.rewards) for e in episodes(env)[0]] == [3] * 3


@pytest.mark.parametrize("odd_end", [1, 5])
def test_one_rare_start_does_not_hide_a_reset_inside_the_step(odd_end):
    class StartsElsewhereOnce(Uncopyable):
        def shown(self, dones):
            self.ages[dones] = 0
            return np.where(dones & (self.ends == odd_end), -9, self.ages)

    assert "final-observation" in {it.code for it in compat.diagnose(StartsElsewhereOnce())}
