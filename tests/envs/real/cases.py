"""The old packages' own envs, as cases for the same proof that our own envs go through."""

import importlib
import sys
import types
from functools import cache, partial

import numpy as np

from tools.env_proof import loops
from tools.env_proof.case import Case

CARTPOLE_LIMIT, CHASE_LIMIT = 20, 40


def cartpole():
    """With a limit so low that random play both falls and is cut off."""
    import gym

    return gym.wrappers.TimeLimit(gym.make("CartPole-v1").unwrapped, CARTPOLE_LIMIT)


def cartpole_truth(episode):
    seen = np.array(episode.observations)
    assert np.abs(seen[0]).max() <= 0.05, "the episode does not begin at a start"
    fallen = (np.abs(seen[:, 0]) > 2.4) | (np.abs(seen[:, 2]) > np.radians(12))
    length = int(fallen.argmax()) if fallen.any() else CARTPOLE_LIMIT
    return length, float(length)


def chasing(name, **settings):
    env = getattr(importlib.import_module("elegantrl.envs.PointChasingEnv"), name)(**settings)
    env.max_step = CHASE_LIMIT
    return env


def chasing_truth(episode):
    seen = np.array(episode.observations)
    distances = np.linalg.norm(seen[:, 0:2] - seen[:, 4:6], axis=1)
    length = int((distances < 2).argmax()) if (distances < 2).any() else CHASE_LIMIT
    effort = np.linalg.norm(np.clip(episode.actions, -1, 1), axis=1).clip(min=1).sum()
    return length, float(distances[0] - distances[-1] - 0.02 * effort)


@cache
def tianshou_envs(folder):
    """`tianshou.env` alone: the package's top level wants numba and tensorboard of its time."""
    for name in [name for name in sys.modules if name.split(".")[0] == "tianshou"]:
        del sys.modules[name]
    package = sys.modules["tianshou"] = types.ModuleType("tianshou")
    package.__path__ = [str(folder / "tianshou")]
    return importlib.import_module("tianshou.env")


def vector(folder, name):
    return getattr(tianshou_envs(folder), name)([cartpole] * 2)


def all_cases(folders):
    yield Case("gym-0.23.1", "old gym", "CartPole", cartpole, loops.play_old_gym, cartpole_truth)
    chase = partial(Case, convention="ElegantRL style", truth=chasing_truth)
    yield chase(
        name="elegantrl-0.3.6-single",
        summary="PointChasingEnv",
        factory=partial(chasing, "PointChasingEnv"),
        play=loops.play_old_gym,
    )
    # Only first episodes can be exact: its row reset keeps the last episode's distance, and all
    # rows draw from one stream. The row carries diagnose's finding about that.
    yield chase(
        name="elegantrl-0.3.6-batched",
        summary="PointChasingVecEnv",
        factory=partial(chasing, "PointChasingVecEnv", env_num=4, sim_gpu_id=-1),
        play=loops.play_elegantrl,
        compared_episodes=1,
        sampled_steps=4 * CHASE_LIMIT,
    )
    for version, in_process in (("0.2.2", "VectorEnv"), ("0.2.7", "DummyVectorEnv")):
        kinds = {"in-process": in_process, "subprocess": "SubprocVectorEnv", "ray": "RayVectorEnv"}
        for kind, name in kinds.items():
            # A row that takes a spare step uses up a start, so later episodes begin elsewhere.
            spare_steps = version == "0.2.2" and kind != "in-process"
            yield Case(
                f"tianshou-{version}-{kind}",
                "Tianshou vector",
                name,
                partial(vector, folders[f"tianshou-{version}"], name),
                loops.play_tianshou,
                cartpole_truth,
                compared_episodes=1 if spare_steps else 3,
            )
