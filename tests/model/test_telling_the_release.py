"""A release that the files do not state is narrowed by their layout, and asked for if need be."""

from pathlib import Path

import pytest
from gymnasium import spaces

import compat
from compat.fixtures import Fixture, find_fixtures
from compat.model.hints import Hints
from compat.model.run import Run
from compat.model.sources import latest_job, opened
from compat.policy.replay import disagreements
from rllib_compat_guest import probe
from tools.sweep.verdicts import strip_metadata

CHECKPOINTS = Path(__file__).parents[2] / "checkpoints"
PENDULUM = spaces.Box(-8, 8, (3,)), spaces.Box(-2, 2, (1,))


def stripped(fixture, scratch):
    path = fixture.unpack(scratch / "old")
    strip_metadata(scratch)
    return path


def possible(path, algorithm):
    with opened(latest_job(path)) as source:
        return Run(source, Hints(algorithm=algorithm)).possible_releases


@pytest.mark.parametrize(
    "fixture", find_fixtures([CHECKPOINTS]), ids=lambda it: f"{it.stack}-{it.scenario}"
)
def test_the_true_release_is_never_ruled_out(fixture, tmp_path):
    assert fixture.stack in possible(stripped(fixture, tmp_path), fixture.manifest["algorithm"])


@pytest.mark.parametrize(
    ("ray", "first", "last"),
    [("1.2.0", "0.8.5", "1.4.1"), ("1.4.1", "1.3.0", "1.4.1"), ("1.5.2", "1.5.2", "1.5.2")],
)
def test_the_layout_narrows_it_where_there_is_no_config(ray, first, last, tmp_path):
    fixture = Fixture.open(CHECKPOINTS / f"ray-{ray}" / "ppo-pendulum-filter")
    found = possible(stripped(fixture, tmp_path), "PPO")
    assert (found[0], found[-1]) == (first, last)


@pytest.mark.parametrize("ray", ["1.0.1", "1.2.0", "1.4.1", "1.5.2"])
def test_it_is_not_asked_for_where_all_that_are_left_act_alike(ray, tmp_path):
    fixture = Fixture.open(CHECKPOINTS / f"ray-{ray}" / "ppo-pendulum-filter")
    config = {"normalize_actions": True}
    policy = compat.load_policy(stripped(fixture, tmp_path), spaces=PENDULUM, config=config)
    assert disagreements(policy, probe.load(fixture.folder / "probe.npz")["default_policy"]) == []
