"""The countdown in batches: Tianshou 0.2's three ways, and two vector envs ported by halves."""

from __future__ import annotations

import multiprocessing
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector.utils import batch_space

from compat.envs.examples.single import OBSERVATIONS, RETURN, OldGymCountdown

ROWS = 4


def _stacked(steps: Sequence[Any]) -> tuple[np.ndarray, ...]:
    return tuple(np.array(column) for column in zip(*steps, strict=True))


class AllRowsVector:
    """As in Tianshou 0.2.2: no spaces, and `reset(id)` returns all rows, in step's own array."""

    def __init__(self, *, env_fns: Sequence[Callable[[], Any]] = (OldGymCountdown,) * ROWS) -> None:
        self.envs = [make() for make in env_fns]
        self.env_num = len(self.envs)

    def seed(self, seed: int) -> None:
        for row, env in enumerate(self.envs):
            env.seed(seed + row)

    def reset(self, id: Sequence[int] | None = None) -> np.ndarray:
        if id is None:
            self.seen = np.array([env.reset() for env in self.envs])
        for row in id or ():
            self.seen[row] = self.envs[row].reset()
        return self.seen

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, ...]:
        result = _stacked([env.step(actions[row]) for row, env in enumerate(self.envs)])
        self.seen = result[0]
        return result


class ChosenRowsVector(AllRowsVector):
    """As in Tianshou 0.2.7: `reset(id)` returns the chosen rows, and `step` takes ids too."""

    def reset(self, id: Sequence[int] | None = None) -> np.ndarray:
        return np.array([self.envs[row].reset() for row in id or range(self.env_num)])

    def step(self, actions: np.ndarray, id: Sequence[int] | None = None) -> tuple[np.ndarray, ...]:
        pairs = zip(id or range(self.env_num), actions, strict=True)
        return _stacked([self.envs[row].step(action) for row, action in pairs])


def _serve(pipe: Any, make: Callable[[], Any]) -> None:
    env = make()
    for method, *arguments in iter(pipe.recv, None):
        pipe.send(getattr(env, method)(*arguments))


class SubprocessVector:
    """As in Tianshou 0.2.2, with each row in a process, which dies if stepped past its end."""

    def __init__(self) -> None:
        self._env_fns = [partial(OldGymCountdown, repeats=True)] * ROWS
        self.env_num = ROWS
        self.pipes, self.processes = [], []
        for make in self._env_fns:
            ours, theirs = multiprocessing.Pipe()
            process = multiprocessing.Process(target=_serve, args=(theirs, make), daemon=True)
            process.start()
            theirs.close()
            self.pipes.append(ours)
            self.processes.append(process)

    def _call(self, row: int, *message: Any) -> Any:
        self.pipes[row].send(message)
        return self.pipes[row].recv()

    def seed(self, seed: int) -> None:
        for row in range(ROWS):
            self._call(row, "seed", seed + row)

    def reset(self, id: Sequence[int] | None = None) -> np.ndarray:
        if id is None:
            self.seen = np.zeros((ROWS, 3))
        for row in id or range(ROWS):
            self.seen[row] = self._call(row, "reset")
        return self.seen

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, ...]:
        result = _stacked([self._call(row, "step", actions[row]) for row in range(ROWS)])
        self.seen = result[0]
        return result

    def close(self) -> None:
        while self.pipes:
            self.pipes.pop().send(None)
            self.processes.pop().join()


class NoResetVector(gymnasium.vector.VectorEnv):
    """Gymnasium's class and five values, but a finished row stays finished. RLlib accepts it."""

    def __init__(self) -> None:
        self.num_envs = ROWS
        self.single_observation_space = OBSERVATIONS
        self.single_action_space = gymnasium.spaces.Discrete(2)
        self.observation_space = batch_space(OBSERVATIONS, ROWS)
        self.action_space = batch_space(self.single_action_space, ROWS)
        self.metadata = {"autoreset_mode": gymnasium.vector.AutoresetMode.NEXT_STEP}

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        starts = [[0, 5, self.np_random.normal()] for _ in range(ROWS)]
        self.state = np.array(starts, np.float32)
        return self.state, {}

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        self.state = self.state + np.array([[1, 0, a - 0.5] for a in actions], np.float32)
        self.state = self.state.clip(-100, 100)
        ages, lengths, _ = self.state.T
        return self.state, RETURN / lengths, ages >= lengths, np.zeros(ROWS, bool), {}


class SameStepVector(NoResetVector):
    """The same, but its rows begin again inside the step that ends them."""

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        final, rewards, ended, cut, _ = super().step(actions)
        if not ended.all():
            return final, rewards, ended, cut, {}
        return self.reset()[0], rewards, ended, cut, {"final_obs": final}
