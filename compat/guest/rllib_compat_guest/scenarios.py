"""The scenarios: tiny training recipes, and which of them each release can run.

To add one, append it to `SCENARIOS` with its settings spelled as `recipe_config.py` expects, and
run `nox -s make_checkpoints -- --scenario NAME`. Where a release cannot run it, add a row to
`UNSUPPORTED` with the reason, or name in `made_by` the few that should. Importing this module
imports no Ray.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Iterator, Mapping

from rllib_compat_guest.releases import pick, since

#: Raise this when a change to training or recording should remake every fixture.
REVISION = 2


@dataclass(frozen=True)
class Scenario:
    name: str
    algorithm: str
    #: A Gymnasium id, or `module:Class` in the guest.
    env: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    #: The mean return to reach, in training and again with greedy actions.
    target_return: float | None = None
    through_tune: bool = False
    tensorflow_too: bool = False
    #: If only some releases make it: the framework of each. It runs on the old API, unless
    #: `_APIS` gives torch another default.
    made_by: Mapping[str, str] | None = None

    @property
    def is_traced(self) -> bool:
        """Whether its fixtures hold a trace of the network."""
        return "own_network" in self.settings


_IMAGE = {"conv_filters": [[4, [4, 4], 2], [8, [5, 5], 1]]}
_LSTM = {"use_lstm": True, "lstm_cell_size": 8, "max_seq_len": 8, "vf_share_layers": True}
_ATTENTION = {
    "use_attention": True,
    "max_seq_len": 8,
    "attention_dim": 8,
    "attention_head_dim": 8,
    "attention_position_wise_mlp_dim": 8,
    "attention_memory_training": 4,
    "attention_memory_inference": 4,
}
_BALANCING = {
    "train_batch_size": 1024,
    "sgd_minibatch_size": 256,
    "num_sgd_iter": 8,
    "num_envs_per_worker": 8,
    "rollout_fragment_length": 128,
    "lr": 0.002,
    "clip_param": 0.1,  # with larger steps, one more iteration can unbalance a sound agent
    "lambda": 0.95,
    "gamma": 0.98,
    "vf_clip_param": 10000.0,
    "metrics_smoothing_episodes": 16,
}
_PENDULUM = {"observation_filter": "MeanStdFilter", "normalize_actions": True}
_CARTPOLE, _THERMOSTAT, _VALVES = "CartPole-v1", "environments:Thermostat", "environments:Valves"

SCENARIOS = (
    Scenario("ppo-frozenlake", "PPO", "FrozenLake-v1", {"flatten": True}, tensorflow_too=True),
    Scenario("ppo-cartpole", "PPO", "CartPole-v1", _BALANCING, target_return=150),
    Scenario("ppo-pendulum-filter", "PPO", "Pendulum-v1", _PENDULUM),
    Scenario("dqn-dueling", "DQN", "CartPole-v1", {"dueling": True}),
    Scenario(
        "dqn-multiagent", "DQN", "two_agents:Auction", {"dueling": False, "two_policies": True}
    ),
    Scenario("sac-pendulum", "SAC", "Pendulum-v1"),
    Scenario("appo-cartpole", "APPO", "CartPole-v1"),
    Scenario("impala-cartpole", "IMPALA", "CartPole-v1"),
    Scenario("ppo-lstm", "PPO", "CartPole-v1", {"model": _LSTM}),
    Scenario("ppo-dict", "PPO", "environments:Beacon", {"flatten": True}),
    Scenario("ppo-image", "PPO", "environments:Spot", {"model": _IMAGE}),
    Scenario(
        "ppo-attention-tune",
        "PPO",
        "environments:Trading",
        {"model": _ATTENTION},
        through_tune=True,
    ),
    Scenario("ppo-custom-model", "PPO", "environments:Thermostat", {"custom_network": True}),
    Scenario(
        "ppo-masked",
        "PPO",
        "environments:Shelves",
        {"own_network": "masked"},
        made_by={
            "0.8.7": "tf",
            "2.2.0": "tf2",
            "2.61.0": "tf",
            **dict.fromkeys(("1.8.0", "2.9.3", "2.40.0"), "torch"),
        },
    ),
    Scenario(
        "ppo-remembering",
        "PPO",
        "environments:Trading",
        {"own_network": "remembering"},
        made_by={"0.8.7": "torch", "1.13.0": "tf", "2.9.3": "tf2"},
    ),
    Scenario("a2c-cartpole", "A2C", _CARTPOLE, made_by={"0.8.7": "tf", "2.7.2": "torch"}),
    Scenario("a3c-valves", "A3C", _VALVES, made_by={"0.8.7": "torch", "2.2.0": "tf"}),
    Scenario("pg-valves", "PG", _VALVES, made_by={"0.8.7": "torch", "2.2.0": "tf2"}),
    Scenario(
        "simpleq-cartpole",
        "SimpleQ",
        _CARTPOLE,
        made_by={"0.8.7": "tf", "2.2.0": "tf2", "2.7.2": "torch"},
    ),
    Scenario("apex-cartpole", "APEX", _CARTPOLE, made_by={"0.8.7": "tf", "2.7.2": "torch"}),
    Scenario(
        "r2d2-cartpole",
        "R2D2",
        _CARTPOLE,
        {"model": _LSTM},
        made_by={"1.8.0": "torch", "2.2.0": "tf", "2.7.2": "torch"},
    ),
    Scenario("ddpg-valves", "DDPG", _VALVES, made_by={"0.8.7": "tf", "2.7.2": "torch"}),
    Scenario(
        "ddpg-preprocessor",
        "DDPG",
        _VALVES,
        {"use_state_preprocessor": True},
        made_by={"1.8.0": "torch", "2.2.0": "tf"},
    ),
    Scenario("td3-valves", "TD3", _VALVES, made_by={"0.8.7": "torch", "2.2.0": "tf2"}),
    Scenario(
        "marwil-valves",
        "MARWIL",
        _VALVES,
        made_by={"0.8.7": "tf", "2.7.2": "torch", "2.40.0": "torch"},
    ),
    Scenario(
        "bc-thermostat",
        "BC",
        _THERMOSTAT,
        made_by={"1.8.0": "torch", "2.9.3": "tf", "2.61.0": "torch"},
    ),
    Scenario(
        "cql-valves", "CQL", _VALVES, made_by={"1.8.0": "torch", "2.9.3": "tf", "2.61.0": "torch"}
    ),
    Scenario(
        "es-valves", "ES", _VALVES, made_by={"0.8.7": "tf", "2.0.0": "torch", "2.2.0": "torch"}
    ),
    Scenario(
        "ars-valves", "ARS", _VALVES, made_by={"0.8.7": "torch", "2.2.0": "tf2", "2.7.2": "torch"}
    ),
)

#: Each algorithm's APIs from a release on, the default first.
_OLD, _OFFERS_NEW = ("0", ("old",)), ("2.34", ("old", "new"))
_NEW_FIRST = ("new", "old")
_APIS = {
    "PPO": (_OLD, ("2.6", _NEW_FIRST), ("2.9", ("old", "new")), ("2.39", _NEW_FIRST)),
    **dict.fromkeys(("DQN", "SAC"), (_OLD, _OFFERS_NEW, ("2.38", _NEW_FIRST))),
    **dict.fromkeys(("APPO", "IMPALA"), (_OLD, _OFFERS_NEW, ("2.40", _NEW_FIRST))),
    **dict.fromkeys(("MARWIL", "CQL"), (_OLD, ("2.40", _NEW_FIRST))),
    "BC": (_OLD, ("2.7", _NEW_FIRST), ("2.34", ("old",)), ("2.40", _NEW_FIRST)),
}

#: (start of a scenario's name, API, first release, first release that has it again, reason)
UNSUPPORTED: tuple[tuple[str, str, str, str | None, str], ...] = (
    ("ppo-attention", "old", "0", "1.2", "torch has no attention network yet"),
    ("ppo-attention", "new", "0", None, "the new API has no attention network"),
    ("dqn", "new", "0", "2.38", "the wheel lacks the package with DQN's torch module"),
    ("sac", "new", "0", "2.38", "the wheel lacks the package with DQN's torch learner"),
    ("dqn", "old", "2.44", None, "Ray cannot build it: 'ABCMeta' is not iterable"),
    ("ppo-custom", "new", "0", "2.38", "a custom RLModule has no stable interface yet"),
)


@dataclass(frozen=True)
class Recipe:
    """A scenario as one release runs it, on one API and framework."""

    scenario: Scenario
    ray: str
    api: str
    framework: str
    name: str


def _supported(scenario: Scenario, api: str, ray: str) -> bool:
    return not any(
        scenario.name.startswith(prefix)
        and api == its_api
        and since(first, ray)
        and not (until and since(until, ray))
        for prefix, its_api, first, until, _ in UNSUPPORTED
    )


def apis_of(algorithm: str, ray: str) -> list[str]:
    """The APIs on which a release can run an algorithm."""
    plain = Scenario(algorithm.lower(), algorithm, "")
    apis = pick(ray, _APIS.get(algorithm, (_OLD,)))
    return [api for api in apis if _supported(plain, api, ray)]


def _chosen(scenario: Scenario, ray: str, framework: str) -> Recipe:
    if framework != "torch":
        return Recipe(scenario, ray, "old", framework, f"{scenario.name}-{framework}")
    apis = pick(ray, _APIS.get(scenario.algorithm, (_OLD,)))
    return Recipe(scenario, ray, apis[0], framework, scenario.name)


def recipes(ray: str, *, tensorflow: bool) -> Iterator[Recipe]:
    """Yield every recipe that a release can run. A bare name is torch on its default API."""
    for scenario in SCENARIOS:
        if scenario.made_by is not None:
            framework = scenario.made_by.get(ray)
            if framework == "torch" or (framework and tensorflow):
                yield _chosen(scenario, ray, framework)
            continue
        apis = pick(ray, _APIS[scenario.algorithm])
        for api in apis:
            if _supported(scenario, api, ray):
                suffix = "" if api == apis[0] else f"-{api}api"
                yield Recipe(scenario, ray, api, "torch", scenario.name + suffix)
        for framework in ("tf", "tf2") if tensorflow and scenario.tensorflow_too else ():
            yield Recipe(scenario, ray, "old", framework, f"{scenario.name}-{framework}")


def core_recipes(ray: str) -> list[Recipe]:
    """Return the few recipes that every release makes a fixture of.

    They are the filter and action scaling on each API, and SAC on the default one. DQN is the third
    where there is only one API. A new API that saved no filter also gets an agent without one.
    """
    names = ["ppo-pendulum-filter", "sac-pendulum"]
    names += [f"ppo-pendulum-filter-{api}api" for api in apis_of("PPO", ray)[1:]] or ["dqn-dueling"]
    if since("2.10", ray) and not since("2.33", ray):
        names.append("ppo-frozenlake-newapi")
    return [recipe for recipe in recipes(ray, tensorflow=False) if recipe.name in names]
