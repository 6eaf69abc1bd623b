"""Drawing an agent: its release, framework, API, algorithm, spaces, network, filter and flags."""

from __future__ import annotations

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from compat.configs import default_configs
from compat.stacks import Stack
from rllib_compat_guest import recipe_config, scenarios
from rllib_compat_guest.releases import since

T = TypeVar("T")
Json = dict[str, Any]

ENV = "rllib_compat_guest.drawn_env:Noise"
#: How often each is drawn. Those with threads and workers take longest to build.
_ALGORITHMS = {"PPO": 12, "DQN": 4, "SAC": 4, "APPO": 1, "IMPALA": 1}
_ALGORITHMS |= {"A2C": 1, "PG": 1, "SimpleQ": 1, "R2D2": 1, "DDPG": 1, "TD3": 1}
_CHOOSERS, _STEERERS = ("DQN", "SimpleQ", "R2D2"), ("DDPG", "TD3")
_ACTIVATIONS = ("tanh", "relu", "swish", "elu", "linear")
#: For images of 10 by 10. The second has a kernel that is smaller than its stride.
_CONVOLUTIONS = ([[3, [4, 4], 2], [5, [5, 5], 1]], [[3, [2, 2], 5], [4, [2, 2], 1]])


@dataclass(frozen=True)
class Agent:
    name: str
    stack: Stack
    framework: str
    api: str
    algorithm: str
    seed: int
    config: Json  #: as its release spells it


def _box(*shape: int, dtype: str = "float32", **bounds: float) -> Json:
    return {"type": "Box", "shape": list(shape), "dtype": dtype, **bounds}


def _nest(kind: str, *parts: Json) -> Json:
    """A Dict's keys are not in alphabetical order."""
    return {"type": kind, "of": list(parts), "keys": ["turn", "aim", "gear"][: len(parts)]}


class _Draw:
    def __init__(self, seed: str, stack: Stack) -> None:
        self.random, self.stack = random.Random(seed), stack

    def one(self, *choices: T) -> T:
        return self.random.choice(choices)

    def weighted(self, weights: Mapping[str, int]) -> str:
        return self.random.choices(list(weights), list(weights.values()))[0]

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def discrete(self) -> Json:
        has_start = since("2.0", self.stack.ray) and self.chance(0.3)
        return {"type": "Discrete", "n": self.one(3, 5), "start": -2 if has_start else 0}

    def image(self) -> Json:
        pixels = _box(10, 10, 2, dtype="uint8", low=0, high=3)
        return self.one(_box(10, 10, 2, low=-1, high=1), pixels)

    def plain_observation(self) -> Json:
        return self.one(
            _box(3, low=-1, high=1),
            _box(4),
            _box(2, low=-0.001, high=0.001),
            _box(3, dtype="float64", low=0, high=5),
            _box(3, dtype="int32", low=-3, high=9),
            self.discrete(),
            {"type": "MultiDiscrete", "nvec": [3, 2]},
            {"type": "MultiBinary", "n": 3},
        )

    def observation(self) -> tuple[Json, bool]:
        """A space, and whether there is an image in it."""
        kind = self.weighted({"plain": 9, "odd": 3, "image": 3, "nest": 4, "mixed": 1})
        if kind == "plain":
            return self.plain_observation(), False
        if kind == "odd":
            ram = _box(128, dtype="uint8", low=0, high=255)
            return self.one(ram, _box(128, low=-1, high=1), _box(2, 3, low=-1, high=1)), False
        if kind == "image":
            return self.image(), True
        inner = _nest(self.one("Dict", "Tuple"), self.plain_observation(), self.discrete())
        second = self.image() if kind == "mixed" else self.one(inner, self.plain_observation())
        return _nest(self.one("Dict", "Tuple"), self.plain_observation(), second), kind == "mixed"

    def bounded_action(self) -> Json:
        low, high = self.one((-1, 1), (-2, 2), (-0.4, 0.4), (-0.5, 2), (3, 4))
        return _box(self.one(1, 2), low=low, high=high)

    def action(self, algorithm: str) -> Json:
        choice = {"type": "Discrete", "n": self.one(2, 4)}
        if algorithm in _CHOOSERS:
            return choice
        if algorithm in _STEERERS:
            return self.bounded_action()
        if algorithm != "PPO" or self.chance(0.6):
            return self.one(choice, self.bounded_action(), self.bounded_action())
        return self.one(
            self.discrete(),
            _box(2, low=0),
            _box(2),
            _box(2, dtype="int32", low=-1, high=2),
            {"type": "MultiDiscrete", "nvec": [3, 2]},
            _nest(self.one("Dict", "Tuple"), self.bounded_action(), choice),
        )

    def layers(self, has_image: bool) -> Json:
        model: Json = {"fcnet_hiddens": self.one([6, 6], [5], [4, 6, 3])}
        if has_image:
            model["conv_filters"] = self.one(*_CONVOLUTIONS)
        for key in ("fcnet_activation", *(["conv_activation"] if has_image else [])):
            if self.chance(0.4):
                model[key] = self.one(*_ACTIVATIONS)
        return model

    def memory(self, api: str) -> Json:
        if api == "old" and since("1.2", self.stack.ray) and self.chance(0.3):
            sizes = ("dim", "head_dim", "position_wise_mlp_dim", "memory_inference")
            attention = {f"attention_{key}": 4 for key in (*sizes, "memory_training")}
            for kind in ("actions", "rewards") if since("1.3", self.stack.ray) else ():
                attention[f"attention_use_n_prev_{kind}"] = 2 * self.chance(0.3)
            return {"use_attention": True, "max_seq_len": 8, **attention}
        lstm = {"use_lstm": True, "lstm_cell_size": 5, "max_seq_len": 8}
        past = ("action", "reward") if since("1.1", self.stack.ray) else ("action_reward",)
        return lstm | {f"lstm_use_prev_{it}": self.chance(0.4) for it in past if api == "old"}

    def network(self, algorithm: str, api: str, does: Json, has_image: bool) -> Json:
        model = self.layers(has_image)
        if algorithm == "SAC" and api == "old":
            return {"model": model, "Q_model": dict(model), "policy_model": dict(model)}
        settings: Json = {"model": model}
        if algorithm in ("DQN", "R2D2"):
            settings |= {"dueling": self.chance(0.5), "hiddens": self.one([5], [5, 4])}
        if algorithm == "DQN" and self.chance(0.25):
            settings |= {"num_atoms": 5, "v_min": -2.0, "v_max": 3.0}
        if algorithm == "R2D2":
            model |= {"use_lstm": True, "lstm_cell_size": 5, "max_seq_len": 8}
        if algorithm in ("PPO", "APPO", "IMPALA", "A2C", "PG"):
            model["vf_share_layers"] = self.chance(0.4)
            if self.chance(0.2):
                model |= self.memory(api)
            elif does["type"] == "Box" and does["dtype"] == "float32" and self.chance(0.25):
                model["free_log_std"] = True
        if api == "old" and since("1.3", self.stack.ray) and self.chance(0.15):
            model["post_fcnet_hiddens"] = [4]
        return settings

    def settings(self, algorithm: str, api: str) -> Json:
        (sees, has_image), does = self.observation(), self.action(algorithm)
        settings = self.network(algorithm, api, does, has_image)
        settings["env_config"] = {"sees": sees, "does": does, "ordered": self.chance(0.5)}
        is_array = sees["type"] == "Box" and (has_image or len(sees["shape"]) == 1)
        is_floats = is_array and (has_image or sees["dtype"].startswith("float"))
        if api == "new" and not is_floats:
            settings["flatten"] = True
        elif self.chance(0.3):
            settings["observation_filter"] = "MeanStdFilter"
        if api == "old" and is_array and self.chance(0.15):
            settings["preprocessor_pref"] = None
        for flag in ("normalize_actions", "clip_actions"):
            if self.chance(0.35):
                settings[flag] = self.chance(0.5)
        if algorithm in ("PPO", "A2C", "PG"):
            settings |= {"train_batch_size": 32, "rollout_fragment_length": 32}
        return settings | ({"sgd_minibatch_size": 16} if algorithm == "PPO" else {})


def draw(seed: int, number: int, stacks: Sequence[Stack]) -> Agent:
    """Agent `number` of a sweep. The releases take turns, so that a short sweep has them all."""
    stack = stacks[number % len(stacks)]
    name = f"agent-{seed}-{number // len(stacks)}"
    dice = _Draw(f"{name} {stack.ray}", stack)
    earlier = [ray for ray in default_configs.listed() if since(ray, stack.ray)]
    known = default_configs.algorithms_of(earlier[-1] if earlier else default_configs.listed()[0])
    algorithm = dice.weighted({it: share for it, share in _ALGORITHMS.items() if it in known})
    api = dice.one(*scenarios.apis_of(algorithm, stack.ray))
    has_tensorflow = api == "old" and "tf" in stack.extras
    framework = dice.one("torch", "tf", "tf2") if has_tensorflow else "torch"
    settings = dice.settings(algorithm, api)
    return agent_of(name, stack, framework, api, algorithm, settings, dice.random.getrandbits(31))


def agent_of(
    name: str, stack: Stack, framework: str, api: str, algorithm: str, settings: Json, seed: int
) -> Agent:
    """The agent with these settings, which are spelled as a scenario's are."""
    env = ENV.removeprefix("rllib_compat_guest.")
    scenario = scenarios.Scenario("drawn", algorithm, env, settings)
    config = recipe_config.spell(scenarios.Recipe(scenario, stack.ray, api, framework, name))
    return Agent(name, stack, framework, api, algorithm, seed, config)
