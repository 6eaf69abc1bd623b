"""What DQN and SAC need to go on learning: targets, the replay buffer, and episodes' ends."""

from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import compat
from compat.migration.targets.sandbox import running

BUFFERS = Path(__file__).with_name("buffers")

pytestmark = pytest.mark.usefixtures("local_ray")


@contextmanager
def restored(folder):
    from ray.rllib.algorithms.algorithm import Algorithm

    with running(Algorithm.from_checkpoint(str(folder))) as algorithm:
        yield algorithm


def why_lost(report, what):
    return next((loss.why for loss in report.lost if loss.what == what), None)


def distance_to_target(policy):
    trained, target = policy.model.state_dict(), policy.target_model.state_dict()
    return max(
        float((trained[name] - target[name]).abs().max()) for name in trained if "q_" in name
    )


@pytest.mark.parametrize("ray", ["1.8.0", "2.9.3"])
def test_sac_goes_on_with_its_buffer_and_with_targets_near_its_critics(ray, tmp_path):
    report = compat.migrate(BUFFERS / f"ray-{ray}.zip", tmp_path / "once")
    assert why_lost(report, "replay buffer") is None
    compat.migrate(tmp_path / "once", tmp_path / "twice")
    live = np.load(BUFFERS / f"ray-{ray}.npz")
    with restored(tmp_path / "twice") as algorithm:
        buffer = algorithm.local_replay_buffer.replay_buffers["default_policy"]
        for name in ("obs", "new_obs", "actions", "rewards"):
            assert np.array_equal(np.concatenate([it[name] for it in buffer._storage]), live[name])
        assert [buffer._it_sum[index] for index in range(40)] == live["weights"].tolist()
        assert distance_to_target(algorithm.get_policy()) > 0.3
        trained = algorithm._counters["num_env_steps_trained"]
        algorithm.training_step()  # One update, from old and new samples, with no warm-up.
        assert algorithm._counters["num_env_steps_trained"] > trained
        assert 0 < distance_to_target(algorithm.get_policy()) < 0.05


def test_samples_of_another_gamma_are_left_behind(tmp_path):
    report = compat.migrate(BUFFERS / "ray-2.9.3.zip", tmp_path / "new", config={"gamma": 0.5})
    assert "another gamma" in why_lost(report, "replay buffer")
    with restored(tmp_path / "new") as algorithm:
        algorithm.train()
        assert algorithm.config.num_steps_sampled_before_learning_starts > 64


def test_an_episodes_last_steps_are_replayed_after_each_migration(unpacked, tmp_path):
    compat.migrate(unpacked("2.9.3/dqn-dueling"), tmp_path / "once", config={"n_step": 3})
    compat.migrate(tmp_path / "once", tmp_path / "twice")
    for folder in ("once", "twice"):
        with restored(tmp_path / folder) as algorithm:
            (episode,) = algorithm.env_runner.sample(num_episodes=1)
            algorithm.local_replay_buffer.add(episode)
            drawn = algorithm.local_replay_buffer.sample(3000, n_step=algorithm.config.n_step)
        assert max(it.t_started for it in drawn) == len(episode) - 1
