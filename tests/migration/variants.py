"""Networks that users bring and the scenarios do not have, to be trained in real old stacks.

`python -m tests.migration.sweep` runs this module inside each stack, so it keeps to Python 3.8.
"""

from __future__ import annotations

import os
import sys
import traceback
from collections import OrderedDict
from pathlib import Path

import numpy as np

from rllib_compat_guest import environments, spelling
from rllib_compat_guest.environments import box, gym
from rllib_compat_guest.scenarios import Recipe, Scenario

_KEYS = ("speed", "angle", "gear")


def _space(kind):
    parts = OrderedDict(zip(_KEYS, (box(2), box(2), gym.spaces.Discrete(3))))
    return {
        "vector": box(3),
        "small": box(3, low=-0.001, high=0.001),
        "matrix": box(2, 3),
        "image": box(10, 10, 2),
        "bytes": gym.spaces.Box(0, 3, (10, 10, 2), np.uint8),
        "ordered": gym.spaces.Dict(parts),
        "plain": gym.spaces.Dict(OrderedDict((key, box(2)) for key in _KEYS)),
        "tuple": gym.spaces.Tuple([gym.spaces.Discrete(3), box(2)]),
        "mixed": gym.spaces.Tuple([box(10, 10, 2), box(2)]),
        "parts": gym.spaces.Dict(
            {"a": box(2, 2), "b": box(10, 10, 2), "c": box(3), "d": box(10, 10, 2)}
        ),
        "multi": gym.spaces.MultiDiscrete([3, 2]),
        "choice": gym.spaces.Discrete(3),
        "throttle": box(2, low=0.0, high=np.inf),
        "lever": box(2, low=-0.5, high=2.0),
    }[kind]


class Noise(environments._Toy):
    """Random observations and rewards, in the spaces that the env config names."""

    def __init__(self, config):
        super().__init__()
        self.kind = config.get("sees", "vector")
        self.observation_space = _space(self.kind)
        self.action_space = _space(config.get("does", "choice"))

    def begin(self):
        pass

    def act(self, action):
        return self.random.normal()

    def observe(self):
        sample = self.observation_space.sample()
        if self.kind == "ordered":
            return OrderedDict((key, sample[key]) for key in _KEYS)
        return dict(sample) if self.kind == "plain" else sample


def _variant(algorithm, sees="vector", does="choice", model=None, **settings):
    env = {"$ref": "tests.migration.variants:Noise"}
    settings.update(env=env, env_config={"sees": sees, "does": does})
    settings["model"] = {"fcnet_hiddens": [6, 6], **(model or {})}
    return algorithm, settings


_CONV = {"conv_filters": [[3, [4, 4], 2], [5, [5, 5], 1]]}
_WIDE_CONV = {"conv_filters": [[3, [4, 4], 2], [4, [4, 4], 1]]}
_LSTM = {"use_lstm": True, "lstm_cell_size": 5, "max_seq_len": 8}
_SHARED = {"vf_share_layers": True}
_FILTER = {"observation_filter": "MeanStdFilter"}
_SAC = {name: {"fcnet_hiddens": [6, 6]} for name in ("Q_model", "policy_model")}
_ATOMS = {"num_atoms": 5, "v_min": -2.0, "v_max": 2.0, "hiddens": [5, 4]}

VARIANTS = {
    "deep-relu": _variant("PPO", model={"fcnet_hiddens": [3, 3, 3], "fcnet_activation": "relu"}),
    "shared-elu": _variant("PPO", model={"fcnet_activation": "elu", **_SHARED}),
    "post-layers": _variant("PPO", model={"post_fcnet_hiddens": [4]}),
    "no-layers": _variant("PPO", model={"fcnet_hiddens": [], **_SHARED}),
    "free-log-std": _variant("PPO", does="lever", model={"free_log_std": True}),
    "clipped": _variant("PPO", does="lever", normalize_actions=False, clip_actions=True),
    "both-flags": _variant("PPO", does="throttle", normalize_actions=True, clip_actions=True),
    "multi-discrete": _variant("PPO", "multi", "multi"),
    "tuples": _variant("PPO", "tuple", "tuple"),
    "ordered-dict": _variant("PPO", "ordered", **_FILTER),
    "plain-dict": _variant("PPO", "plain"),
    "small-numbers": _variant("PPO", "small", **_FILTER),
    "matrix": _variant("PPO", "matrix"),
    "image": _variant("PPO", "image", model=_CONV),
    "bytes-shared": _variant("PPO", "bytes", model={**_CONV, **_SHARED}),
    "image-dense": _variant("PPO", "image", model={**_CONV, "post_fcnet_hiddens": [4]}),
    "image-lstm": _variant("PPO", "image", model={**_WIDE_CONV, **_LSTM, **_SHARED}),
    "image-and-vector": _variant("PPO", "mixed", model=_CONV),
    "parts": _variant("PPO", "parts", model=_CONV),
    "parts-dense": _variant("IMPALA", "parts", model={**_CONV, "post_fcnet_hiddens": [7, 4]}),
    "unprocessed": _variant("PPO", "tuple", _disable_preprocessor_api=True),
    "parts-lstm": _variant("PPO", "mixed", model={**_CONV, **_LSTM}),
    "lstm": _variant("PPO", model=_LSTM),
    "lstm-previous": _variant(
        "PPO", model={**_LSTM, "lstm_use_prev_action": True, "lstm_use_prev_reward": True}
    ),
    "dqn": _variant("DQN", hiddens=[6, 6]),
    "dqn-atoms": _variant("DQN", **_ATOMS),
    "dqn-atoms-plain": _variant("DQN", dueling=False, **_ATOMS),
    "dqn-no-heads": _variant("DQN", hiddens=[]),
    "dqn-bytes": _variant("DQN", "bytes", model={**_CONV, "fcnet_hiddens": [5]}),
    "sac": _variant("SAC", does="lever", **_SAC),
    "sac-discrete": _variant("SAC", **_SAC),
    "appo": _variant("APPO", use_kl_loss=True),
    "impala-rmsprop": _variant("IMPALA", opt_type="rmsprop"),
    "a2c": _variant("A2C"),
    "pg": _variant("PG"),
    "schedules": _variant(
        "PPO",
        lr_schedule=[[0, 0.01], [1000, 0.0]],
        evaluation_interval=1,
        **_FILTER,
    ),
}

_SMALL_BATCH = {"train_batch_size": 32, "rollout_fragment_length": 32}
spelling._BY_ALGORITHM.update(A2C=_SMALL_BATCH, PG=_SMALL_BATCH)


def recipe(name, ray, api, framework):
    algorithm, settings = VARIANTS[name]
    scenario = Scenario(name, algorithm, "CartPole-v1", settings)
    return Recipe(scenario, ray, api, framework, f"{name}-{api}-{framework}")


def main(folder, api, framework, names):
    import ray

    from rllib_compat_guest import training
    from rllib_compat_guest.runtime import private_ray

    if framework == "tf2":
        import tensorflow

        tensorflow.compat.v1.enable_eager_execution()
    # There is nothing to learn in noise. A few updates give every tensor and moment its own values.
    training._MOVED = training._SPREAD = 0.0
    training._MIN_ITERATIONS = training._PATIENCE = 2
    with private_ray():
        for name in names:
            (folder / name).mkdir()
            try:
                training.train(recipe(name, ray.__version__, api, framework), folder / name)
            except Exception:
                (folder / name / "error").write_text(traceback.format_exc())


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], sys.argv[3], sys.argv[4:])
    os._exit(0)
