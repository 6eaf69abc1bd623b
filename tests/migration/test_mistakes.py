"""The mistakes that a migration could make without an error. The probe must catch each."""

from dataclasses import replace

import numpy as np
import pytest

from compat.errors import RefusedError
from compat.migration import writer
from compat.model import sources
from compat.model.hints import Hints

pytestmark = pytest.mark.usefixtures("local_ray")
FIRST, SQUARE = "_hidden_layers.0._model.0.weight", "_hidden_layers.1._model.0.weight"


def forget_the_filters_mean(policy):
    leaves = {path: replace(it, mean=it.mean * 0) for path, it in policy.filter.leaves.items()}
    return replace(policy, filter=replace(policy.filter, leaves=leaves))


def transpose_a_square_layer(policy):
    return replace(policy, weights={**policy.weights, SQUARE: policy.weights[SQUARE].T})


def swap_two_keys(policy):
    """The first layer then reads the Dict's first two keys in each other's place."""
    widths = [int(np.prod(it.shape or it.n)) for it in policy.observation_space.children.values()]
    first, second, rest = np.split(policy.weights[FIRST], np.cumsum(widths[:2]), axis=1)
    return replace(policy, weights={**policy.weights, FIRST: np.hstack([second, first, rest])})


@pytest.mark.parametrize(
    ("scenario", "mistake"),
    [
        ("ppo-pendulum-filter", forget_the_filters_mean),
        ("ppo-pendulum-filter", transpose_a_square_layer),
        ("ppo-dict", swap_two_keys),
    ],
)
def test_a_mistake_is_caught_and_nothing_is_written(checkpoints, tmp_path, scenario, mistake):
    (job,) = sources.find_jobs(checkpoints / "ray-2.9.3" / scenario)
    with sources.opened(job) as source:
        assert writer.write(source, tmp_path / "sound", Hints(), print).verified
        wrong = {name: mistake(policy) for name, policy in source.snapshot.policies.items()}
        source = replace(source, snapshot=replace(source.snapshot, policies=wrong))
        with pytest.raises(RefusedError, match="does not answer the probe"):
            writer.write(source, tmp_path / "wrong", Hints(), print)
    assert [it.name for it in tmp_path.iterdir()] == ["sound"]
