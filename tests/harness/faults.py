"""Faults to plant in the files of a checkpoint that the current Ray wrote, on either API."""

import pickle
import re
from contextlib import contextmanager

import numpy as np
from ray import cloudpickle
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.connectors.env_to_module import FlattenObservations
from ray.rllib.utils.serialization import _deserialize_ndarray, _serialize_ndarray


def dicts_in(value):
    if isinstance(value, AlgorithmConfig):
        value = vars(value)
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for item in value if isinstance(value, list | tuple) else ():
        yield from dicts_in(item)


@contextmanager
def holders(folder, pattern):
    """Every saved dict with a key that matches, as (dict, key). Changes are saved afterwards."""
    states = {path: pickle.loads(path.read_bytes()) for path in sorted(folder.rglob("*.pkl"))}
    found = {
        (id(holder), key): (holder, key)
        for holder in dicts_in(list(states.values()))
        for key in holder
        if re.search(pattern, str(key))
    }
    assert found, f"nothing in the checkpoint matches {pattern}"
    yield list(found.values())
    for path, state in states.items():
        path.write_bytes(cloudpickle.dumps(state))


def changing(pattern, change):
    """The fault that passes each value with a matching key through `change`."""

    def plant(folder):
        with holders(folder, pattern) as found:
            for holder, key in found:
                holder[key] = change(holder[key])

    return plant


def shuffled(array):
    """The same values in other places."""
    return np.roll(np.asarray(array), 1)


def scaled(array):
    return np.asarray(array) * np.float32(1.5)


def as_tensor(change):
    """Moments are arrays on one API and tensors on the other."""
    return lambda value: value.new_tensor(change(value)) if hasattr(value, "cpu") else change(value)


def swap_two_parameters_moments(folder):
    with holders(folder, "^exp_avg$") as found:
        first, second = [holder for holder, key in found if holder[key].shape == (16,)][:2]
        for kind in ("exp_avg", "exp_avg_sq"):
            first[kind], second[kind] = second[kind], first[kind]


def swap_the_kinds_of_moment(folder):
    with holders(folder, "^exp_avg$") as found:
        slots = found[0][0]
        slots["exp_avg"], slots["exp_avg_sq"] = slots["exp_avg_sq"], slots["exp_avg"]


def set_one_parameter_back(folder):
    with holders(folder, "^exp_avg$") as found:
        found[0][0]["step"] = found[0][0]["step"] - 1


def drop_the_moments(folder):
    with holders(folder, "^param_groups$") as found:
        for holder, _ in found:
            holder["state"] = {}


def changing_statistic(name):
    """A filter's arrays are saved as text in its connector."""

    def change(text):
        return _serialize_ndarray(_deserialize_ndarray(text) * 1.5)

    return changing(f"^{name}$", change)


def double_the_filters_count(folder):
    """With the sum of squares to match, so that no action changes."""
    with holders(folder, "^num_pushes$") as found:
        for holder, key in found:
            squares = _deserialize_ndarray(holder["sum_sq_diff_array"])
            factor = (2 * holder[key] - 1) / (holder[key] - 1)
            holder.update(
                num_pushes=2 * holder[key], sum_sq_diff_array=_serialize_ndarray(squares * factor)
            )


def drop_the_unsquashing(folder):
    """The new API builds its connectors from the config, and the old one from a saved list."""
    changing("^normalize_actions$", lambda _: False)(folder)
    if (folder / "policies").is_dir():
        with holders(folder, "^action$") as found:
            for holder, key in found:
                steps = holder[key][1]
                steps[:] = [step for step in steps if step[0] != "NormalizeActionsConnector"]


def restart_the_env_steps(folder):
    if (folder / "policies").is_dir():
        changing("^num_env_steps_sampled$", lambda _: 1)(folder)
        return
    with holders(folder, "^env_runners--num_env_steps_sampled_lifetime$") as found:
        for holder, key in found:
            holder[key]["lifetime_sum"] = 1


class SwapTwoKeys(ConnectorV2):
    def __call__(self, *, batch, episodes, **keywords):
        for episode in episodes:
            seen = episode.get_observations(-1)
            swapped = {**seen, "goal": seen["position"], "position": seen["goal"]}
            episode.set_observations(at_indices=-1, new_data=swapped)
        return batch


def flatten_in_another_order(folder):
    def steps(*_):
        return [SwapTwoKeys(), FlattenObservations()]

    changing("^_env_to_module_connector$", lambda _: steps)(folder)


def mapping(left, right):
    def policy_for(agent_id, *args, **kwargs):
        return left if agent_id == "left" else right

    return changing("^policy_mapping_fn$", lambda _: policy_for)
