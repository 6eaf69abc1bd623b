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

from rllib_compat_guest import environments, live, questions, rollouts, save_restore, trainer
from rllib_compat_guest.environments import box, gym
from rllib_compat_guest.runtime import private_ray
from rllib_compat_guest.scenarios import Recipe, Scenario

_KEYS = ("speed", "angle", "gear")


def _space(kind):
    if kind == "offset":  # The first releases of gym have no `start`.
        return gym.spaces.Discrete(5, start=-2)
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
        "nudge": box(2, low=-0.4, high=0.4),
        "notches": gym.spaces.Box(-1, 2, (2,), np.int32),
        "controls": gym.spaces.Dict(
            OrderedDict(
                turn=box(2, low=-0.5, high=2.0),
                gear=gym.spaces.Discrete(3),
                lamps=gym.spaces.MultiDiscrete([3, 2]),
            )
        ),
        "ram": gym.spaces.Box(0, 255, (128,), np.uint8),
        "long": box(128),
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
    if algorithm == "PPO":
        settings.update(train_batch_size=32, rollout_fragment_length=32, sgd_minibatch_size=16)
    settings["model"] = {"fcnet_hiddens": [6, 6], **(model or {})}
    return algorithm, settings


_CONV = {"conv_filters": [[3, [4, 4], 2], [5, [5, 5], 1]]}
_WIDE_CONV = {"conv_filters": [[3, [4, 4], 2], [4, [4, 4], 1]]}
_LSTM = {"use_lstm": True, "lstm_cell_size": 5, "max_seq_len": 8}
_SHARED = {"vf_share_layers": True}
_FILTER = {"observation_filter": "MeanStdFilter"}
_SAC = {name: {"fcnet_hiddens": [6, 6]} for name in ("Q_model", "policy_model")}
_ATOMS = {"num_atoms": 5, "v_min": -2.0, "v_max": 2.0, "hiddens": [5, 4]}
_PAST = {**_LSTM, "lstm_use_prev_action": True, "lstm_use_prev_reward": True}
_ATTENTION = {
    "use_attention": True,
    "max_seq_len": 8,
    "attention_num_transformer_units": 2,
    "attention_dim": 6,
    "attention_num_heads": 2,
    "attention_head_dim": 4,
    "attention_memory_inference": 3,
    "attention_memory_training": 3,
    "attention_position_wise_mlp_dim": 5,
}
_ATTENTION_PAST = {
    **_ATTENTION,
    "attention_use_n_prev_actions": 2,
    "attention_use_n_prev_rewards": 3,
}
_PARAMETER_NOISE = {
    "exploration_config": {"type": "ParameterNoise"},
    "batch_mode": "complete_episodes",
}
_CURIOSITY = {
    "type": "Curiosity",
    "feature_dim": 4,
    "feature_net_config": {"fcnet_hiddens": [5], "fcnet_activation": "relu"},
    "inverse_net_hiddens": [5],
    "forward_net_hiddens": [5],
    "sub_exploration": {"type": "StochasticSampling"},
}
_SAC_IMAGE = {name: {**_CONV, "fcnet_hiddens": [6], "post_fcnet_hiddens": [4]} for name in _SAC}
_NORMED = {"fcnet_use_layernorm": True, "head_fcnet_use_layernorm": True}

VARIANTS = {
    "deep-relu": _variant("PPO", model={"fcnet_hiddens": [3, 3, 3], "fcnet_activation": "relu"}),
    "shared-elu": _variant("PPO", model={"fcnet_activation": "elu", **_SHARED}),
    "swish": _variant("PPO", model={"fcnet_activation": "swish"}),
    "image-swish": _variant("PPO", "image", model={**_CONV, "conv_activation": "swish"}),
    "no-final-linear": _variant("PPO", model={"no_final_linear": True, **_SHARED}),
    "lever": _variant("PPO", does="lever", lr=0.1),
    "offset": _variant("PPO", "offset", flatten=True),
    "long": _variant("PPO", "long", preprocessor_pref=None),
    "post-layers": _variant("PPO", model={"post_fcnet_hiddens": [4]}),
    "no-layers": _variant("PPO", model={"fcnet_hiddens": [], **_SHARED}),
    "free-log-std": _variant("PPO", does="lever", model={"free_log_std": True}),
    "clipped": _variant("PPO", does="lever", normalize_actions=False, clip_actions=True),
    "both-flags": _variant("PPO", does="throttle", normalize_actions=True, clip_actions=True),
    "multi-discrete": _variant("PPO", "multi", "multi", flatten=True),
    "tuples": _variant("PPO", "tuple", "tuple", flatten=True),
    "ordered-dict": _variant("PPO", "ordered", **_FILTER),
    "plain-dict": _variant("PPO", "plain"),
    "small-numbers": _variant("PPO", "small", **_FILTER),
    "matrix": _variant("PPO", "matrix"),
    "image": _variant("PPO", "image", model=_CONV),
    "bytes-shared": _variant("PPO", "bytes", model={**_CONV, **_SHARED}),
    "image-dense": _variant("PPO", "image", model={**_CONV, "post_fcnet_hiddens": [4]}),
    "image-denser": _variant(
        "PPO", "image", model={**_CONV, "post_fcnet_hiddens": [4, 4], **_SHARED}
    ),
    "image-gaps": _variant(
        "PPO", "image", model={"conv_filters": [[3, [2, 2], 5], [4, [2, 2], 1]]}
    ),
    "image-dense-lstm": _variant(
        "PPO", "image", model={**_WIDE_CONV, **_LSTM, **_SHARED, "post_fcnet_hiddens": [4]}
    ),
    "image-lstm": _variant("PPO", "image", model={**_WIDE_CONV, **_LSTM, **_SHARED}),
    "image-and-vector": _variant("PPO", "mixed", model=_CONV),
    "parts": _variant("PPO", "parts", model=_CONV),
    "parts-dense": _variant("IMPALA", "parts", model={**_CONV, "post_fcnet_hiddens": [7, 4]}),
    "unprocessed": _variant("PPO", "tuple", _disable_preprocessor_api=True),
    "parts-lstm": _variant("PPO", "mixed", model={**_CONV, **_LSTM}),
    "lstm": _variant("PPO", model=_LSTM),
    "lstm-previous": _variant("PPO", model=_PAST),
    "lstm-both": _variant("PPO", model={**_LSTM, "lstm_use_prev_action_reward": True}),
    "lstm-lever": _variant("PPO", does="lever", model=_PAST),
    "lstm-multi": _variant("PPO", "multi", "multi", model=_PAST),
    "lstm-controls": _variant("PPO", does="controls", model=_PAST),
    "lstm-nested": _variant("PPO", does="controls", model=_PAST, _disable_action_flattening=True),
    "lstm-separate": _variant("PPO", model={**_LSTM, "vf_share_layers": False}),
    "attention": _variant("PPO", model=_ATTENTION),
    "attention-previous": _variant("PPO", model=_ATTENTION_PAST),
    "attention-lever": _variant("PPO", does="lever", model=_ATTENTION_PAST),
    "attention-nested": _variant(
        "PPO", does="controls", model=_ATTENTION_PAST, _disable_action_flattening=True
    ),
    "attention-multi": _variant("PPO", does="multi", model=_ATTENTION_PAST),
    "controls": _variant("PPO", does="controls"),
    "notches": _variant("PPO", does="notches"),
    "lstm-notches": _variant("PPO", does="notches", model=_PAST),
    "ram": _variant("PPO", "ram"),
    "curiosity": _variant("PPO", exploration_config=_CURIOSITY),
    "layer-norm": _variant("PPO", model={**_NORMED, "head_fcnet_hiddens": [4]}),
    "dqn": _variant("DQN", hiddens=[6, 6]),
    "dqn-atoms": _variant("DQN", **_ATOMS),
    "dqn-atoms-plain": _variant("DQN", dueling=False, **_ATOMS),
    "dqn-no-heads": _variant("DQN", hiddens=[]),
    "dqn-bytes": _variant("DQN", "bytes", model={**_CONV, "fcnet_hiddens": [5]}),
    "dqn-image-dense": _variant("DQN", "image", model={**_CONV, "post_fcnet_hiddens": [4]}),
    "dqn-parts": _variant("DQN", "mixed", model=_CONV),
    "dqn-noisy": _variant("DQN", noisy=True, **_ATOMS),
    "dqn-layer-norm": _variant("DQN", hiddens=[5, 4], **_PARAMETER_NOISE),
    "simple-q": _variant("SimpleQ"),
    "r2d2": _variant("R2D2", model=_LSTM),
    "ddpg": _variant("DDPG", does="lever"),
    "ddpg-normalized": _variant("DDPG", does="lever", normalize_actions=True),
    "ddpg-layer-norm": _variant("DDPG", does="lever", **_PARAMETER_NOISE),
    "ddpg-preprocessor": _variant("DDPG", does="lever", use_state_preprocessor=True),
    "td3-image": _variant("TD3", "image", "lever", _CONV, use_state_preprocessor=True),
    "es-lever": _variant("ES", does="lever", model=_SHARED),
    "es-controls": _variant("ES", "tuple", "controls"),
    "es-image": _variant("ES", "image", model=_CONV, observation_filter="NoFilter"),
    "sac-image": _variant("SAC", "image", **_SAC_IMAGE),
    "sac-parts": _variant("SAC", "mixed", "lever", **_SAC_IMAGE),
    "sac-preprocessor": _variant("SAC", "image", model=_CONV, use_state_preprocessor=True, **_SAC),
    "sac": _variant("SAC", does="lever", **_SAC),
    "sac-nudge": _variant("SAC", does="nudge", **_SAC),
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


def recipe(name, ray, api, framework):
    algorithm, settings = VARIANTS[name]
    scenario = Scenario(name, algorithm, "CartPole-v1", settings)
    return Recipe(scenario, ray, api, framework, f"{name}-{api}-{framework}")


def _silence_noisy_layers(algorithm, api):
    """Noisy layers draw noise even when greedy, so a probe of one needs its sigmas at zero."""
    if api == "new":
        networks = [algorithm.learner_group._learner.module["default_policy"]]
        networks.append(algorithm.env_runner.module)
    else:
        policy = algorithm.get_policy()
        networks = [getattr(policy, it, None) for it in ("model", "target_model", "target_q_model")]
    for network in filter(None, networks):
        if hasattr(network, "named_parameters"):
            for name, parameter in network.named_parameters():
                if "sigma" in name:
                    parameter.data.zero_()
            continue
        session = policy.get_session()
        for sigma in [it for it in network.variables() if "sigma" in it.name]:
            zeros = np.zeros(sigma.shape, np.float32)
            if session:
                sigma.load(zeros, session)
            else:
                sigma.assign(zeros)


class _FirstIteration(trainer._Progress):
    """There is nothing to learn in noise. A few updates give each tensor its own values."""

    def __init__(self, recipe, algorithm):
        self.recipe, self.view, self.facts = recipe, live.view(algorithm), {}

    def enough(self, result):
        if self.recipe.scenario.settings.get("noisy"):
            _silence_noisy_layers(self.view.algorithm, self.recipe.api)
        self._settle()
        self.questions = questions.from_env(self.view, rollouts.World(self.view))
        return True


def main(folder, api, framework, names):
    import ray

    save_restore.prepare_framework(framework)
    trainer._Progress = _FirstIteration
    with private_ray():
        for name in names:
            (folder / name).mkdir()
            try:
                trainer.train(recipe(name, ray.__version__, api, framework), folder / name)
            except Exception:
                (folder / name / "error").write_text(traceback.format_exc())


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], sys.argv[3], sys.argv[4:])
    os._exit(0)
