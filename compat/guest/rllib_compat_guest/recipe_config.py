"""A recipe's config dict, as its release spells it.

Settings are written once, in the spelling of Ray 1.8, with switches of our own: `flatten`,
`two_policies`, `custom_network` and `own_network`. The tables here say what each later release
calls them. The result is JSON, with the tags of `tagged.py`.
"""

from __future__ import annotations

import copy
from typing import Any, Dict

from rllib_compat_guest import demonstrations
from rllib_compat_guest.releases import pick, since
from rllib_compat_guest.scenarios import Recipe
from rllib_compat_guest.tagged import ref

Config = Dict[str, Any]

_LAYERS = [16, 16]
_COMMON = {
    "num_workers": 0,
    "num_gpus": 0,
    "log_sys_usage": False,
    "min_iter_time_s": 0,
    "model": {"fcnet_hiddens": _LAYERS},
}
_REPLAY = {
    "train_batch_size": 32,
    "rollout_fragment_length": 8,
    "timesteps_per_iteration": 64,
    "learning_starts": 32,
    "buffer_size": 1000,
}
_VTRACE = {
    "train_batch_size": 32,
    "rollout_fragment_length": 16,
    "timesteps_per_iteration": 96,
    "lr": 0.005,
    "model": {"vf_share_layers": False},
}
#: With no remote worker, the first releases race on the model, and 2.2 waits for one for ever.
_VTRACE_WORKERS = (("0", 1), ("1.2", 0), ("2.2", 1), ("2.3", 0))
_SAC_RATES = {"actor": 0.005, "critic": 0.005, "entropy": 0.001}
_SOFT_ACTOR = {
    "Q_model": {"fcnet_hiddens": _LAYERS},
    "policy_model": {"fcnet_hiddens": _LAYERS},
    "optimization": {f"{part}_learning_rate": rate for part, rate in _SAC_RATES.items()},
}
_Q_LEARNING = {**_REPLAY, "lr": 0.005, "target_network_update_freq": 48}
_ON_POLICY = {"train_batch_size": 96, "rollout_fragment_length": 96, "lr": 0.01}
_DETERMINISTIC = {
    **_REPLAY,
    "actor_hiddens": [16, 12],
    "critic_hiddens": _LAYERS,
    "actor_lr": 0.005,
    "critic_lr": 0.01,
    "gamma": 0.5,
}
_OFFLINE = {"train_batch_size": 48, "rollout_fragment_length": 12, "lr": 0.01}
_EVOLUTION = {"num_workers": 1, "noise_size": 100_000, "observation_filter": "MeanStdFilter"}
_BY_ALGORITHM: dict[str, Config] = {
    "PPO": {
        "train_batch_size": 128,
        "rollout_fragment_length": 128,
        "sgd_minibatch_size": 64,
        "num_sgd_iter": 3,
        "lr": 0.005,
    },
    "DQN": {**_Q_LEARNING, "hiddens": [12]},
    "SAC": {**_REPLAY, **_SOFT_ACTOR},
    "APPO": _VTRACE,
    "IMPALA": _VTRACE,
    "A2C": _ON_POLICY,
    "A3C": {**_ON_POLICY, "num_workers": 1, "sample_async": False},
    "PG": _ON_POLICY,
    "SimpleQ": _Q_LEARNING,
    "APEX": {
        **_Q_LEARNING,
        "hiddens": [12],
        "num_workers": 1,
        "optimizer": {"num_replay_buffer_shards": 1},
        "exploration_config": {"type": "EpsilonGreedy"},  # its own needs two workers
    },
    "R2D2": {**_Q_LEARNING, "hiddens": [12], "training_intensity": None},
    "DDPG": _DETERMINISTIC,
    "TD3": _DETERMINISTIC,
    "MARWIL": _OFFLINE,
    "BC": _OFFLINE,
    "CQL": {
        **_SOFT_ACTOR,
        "train_batch_size": 32,
        "trained_per_iteration": 128,
        "learning_starts": 0,
        "bc_iters": 4,
    },
    "ES": {**_EVOLUTION, "episodes_per_batch": 8, "train_batch_size": 96, "stepsize": 0.03},
    "ARS": {**_EVOLUTION, "num_rollouts": 16, "rollouts_used": 8, "sgd_stepsize": 0.03},
}
_OFFLINE_ALGORITHMS = ("MARWIL", "BC", "CQL")

#: Each key's later names, with the first release of each. A dot leads into a nested dict.
_RENAMED = {
    "num_workers": (("2.21", "num_env_runners"),),
    "num_envs_per_worker": (("2.21", "num_envs_per_env_runner"),),
    "num_sgd_iter": (("2.38", "num_epochs"),),
    "sgd_minibatch_size": (("2.38", "minibatch_size"),),
    "metrics_smoothing_episodes": (("1.10", "metrics_num_episodes_for_smoothing"),),
    "min_iter_time_s": (("1.10", "min_time_s_per_reporting"), ("2.0", "min_time_s_per_iteration")),
    "timesteps_per_iteration": (("2.0", "min_sample_timesteps_per_iteration"),),
    "trained_per_iteration": (
        ("0", "timesteps_per_iteration"),
        ("2.0", "min_train_timesteps_per_iteration"),
    ),
    "buffer_size": (("1.13", "replay_buffer_config.capacity"),),
    "learning_starts": (
        ("1.13", "replay_buffer_config.learning_starts"),
        ("2.1", "num_steps_sampled_before_learning_starts"),
    ),
    "Q_model": (("2.0", "q_model_config"),),
    "policy_model": (("2.0", "policy_model_config"),),
    "lambda": (("2.2", "lambda_"),),
}
_NEW_API = ("enable_rl_module_and_learner", "enable_env_runner_and_connector_v2")
_API_SWITCHES = (
    ("0", ()),
    ("2.6", ("_enable_rl_module_api", "_enable_learner_api")),
    ("2.9", ("_enable_new_api_stack",)),
    ("2.21", _NEW_API),
)
#: Where the new API has a default `train_batch_size_per_learner`, which overrules the other key.
_IGNORES_BATCH_SIZE = {
    **dict.fromkeys(("SAC", *_OFFLINE_ALGORITHMS), (("0", True),)),
    **dict.fromkeys(("APPO", "IMPALA"), (("0", True), ("2.40", False))),
}
#: Where an offline algorithm builds no env runner unless it evaluates.
_HAS_NO_RUNNER = {
    "CQL": (("0", False),),
    **dict.fromkeys(("MARWIL", "BC"), (("0", False), ("2.45", True))),
}
_MODEL_CONFIG = (("0", "model"), ("2.12", "_model_config_dict"), ("2.38", "_model_config"))
#: What each network of `own_network` trains on in, and the key that names it.
_TWINS = {
    "masked": ("module_class", "custom_twins:MaskedTwin"),
    "remembering": ("custom_model", "custom_torch:Remembering"),
}
_OLD_BUFFER = {
    "type": "MultiAgentPrioritizedReplayBuffer",
    "prioritized_replay_alpha": 0.6,
    "prioritized_replay_beta": 0.4,
    "prioritized_replay_eps": 1e-6,
}


def api_switches(ray: str, api: str) -> Config:
    """The keys that choose an API in a release."""
    return dict.fromkeys(pick(ray, _API_SWITCHES), api == "new")


def env_name(recipe: Recipe) -> str:
    """The Gymnasium id of the release's day, or the guest's class as `module:Class`."""
    env = recipe.scenario.env
    if ":" in env:
        return f"rllib_compat_guest.{env}"
    renumbered = env in ("FrozenLake-v1", "Pendulum-v1") and not since("1.7", recipe.ray)
    return env.replace("-v1", "-v0") if renumbered else env


def _merged(*layers: Any) -> Config:
    config: Config = {}
    for layer in layers:
        for key, value in copy.deepcopy(dict(layer)).items():
            config[key] = {**config.get(key, {}), **value} if key == "model" else value
    return config


def _two_policies(config: Config, recipe: Recipe) -> None:
    spaces = [ref("two_agents:OBSERVATION_SPACE"), ref("two_agents:ACTION_SPACE")]
    policies: Any = {name: {"$tuple": [None, *spaces, {}]} for name in ("learner", "rival")}
    mapping = "by_agent_alone"
    if since("1.5", recipe.ray):
        policies, mapping = {"$set": list(policies)}, "by_agent"
    keys = {
        "policies": policies,
        "policy_mapping_fn": ref(f"lambdas:{mapping}"),
        "policies_to_train": ["learner"],
    }
    config.update(keys if since("2.5", recipe.ray) else {"multiagent": keys})


def _custom_network(config: Config, recipe: Recipe) -> None:
    if recipe.api == "old":
        config["model"] = {"custom_model": ref("custom:GatedModel")}
        return
    name = "ray.rllib.core.rl_module.rl_module:RLModuleSpec"
    arguments = {"module_class": ref("custom:GatedModule")}
    config["_rl_module_spec"] = {"$call": {"name": name, "arguments": arguments}}
    config["model"] = {}


def _own_network(config: Config, recipe: Recipe, name: str) -> None:
    """Add a custom network. By release, the masking one is registered, named or held by value."""

    def result_of(function: str) -> Config:
        return {"$call": {"name": f"rllib_compat_guest.{function}", "arguments": {}}}

    is_torch, is_early = recipe.framework == "torch", not since("2.0", recipe.ray)
    if recipe.api == "new":
        config.update(_rl_module_spec=result_of("custom_torch:masked_module"), model={})
        return
    if name == "remembering":
        model = ref("custom_torch:Remembering" if is_torch else "custom_keras:Remembering")
    elif is_torch:
        model = result_of(
            "custom_retired:register_masked" if is_early else "custom_torch:masked_model"
        )
    else:
        model = (
            result_of("custom_keras:register_masked") if is_early else ref("custom_keras:Masked")
        )
    config["model"] = {"custom_model": model, "max_seq_len": 8}


def _offline(config: Config, recipe: Recipe) -> None:
    config["input"] = [demonstrations.FILES[recipe.api]]
    if not since("2.0", recipe.ray):
        config["input_evaluation"] = []
    if recipe.api == "new":
        config["dataset_num_iters_per_learner"] = 1
        config["map_batches_kwargs"] = {"concurrency": 1}
    if recipe.api == "new" and pick(recipe.ray, _HAS_NO_RUNNER[recipe.scenario.algorithm]):
        config["evaluation_interval"] = 1000  # it never evaluates, but gets a runner to probe
    if recipe.api == "new" and recipe.scenario.algorithm == "CQL":
        config.update(trained_per_iteration=0, dataset_num_iters_per_learner=4)
        config["lr"] = None  # Ray refuses its own default


def _for_env_runners(config: Config, recipe: Recipe, flatten: bool) -> None:
    """Replace the old API's keys by the new API's connectors and model config."""
    if config.pop("observation_filter", None):
        config["_env_to_module_connector"] = ref("lambdas:normalize")
    if flatten:
        name = "flatten" if since("2.31", recipe.ray) else "flatten_in_batch"
        config["_env_to_module_connector"] = ref(f"lambdas:{name}")
    if not since("2.21", recipe.ray):
        runner = "ray.rllib.env.single_agent_env_runner:SingleAgentEnvRunner"
        config["env_runner_cls"] = {"$ref": runner}
        config["model"]["uses_new_env_runners"] = True
    if "hiddens" in config:
        head = "head" if since("2.38", recipe.ray) else "post"
        config["model"][f"{head}_fcnet_hiddens"] = config.pop("hiddens")
    if "optimization" in config:
        del config["Q_model"], config["policy_model"], config["optimization"]
        if since("2.55", recipe.ray):
            config["model"]["fusionnet_hiddens"] = _LAYERS
        rates = dict(zip(("actor_lr", "critic_lr", "alpha_lr"), _SAC_RATES.values()))
        config.update(rates if since("2.36", recipe.ray) else {"lr": _SAC_RATES["actor"]})
    if recipe.scenario.algorithm in ("APPO", "IMPALA") and since("2.40", recipe.ray):
        config["num_learners"] = 0  # a learner of its own would cost each cell ten seconds
    if pick(recipe.ray, _IGNORES_BATCH_SIZE.get(recipe.scenario.algorithm, (("0", False),))):
        config["train_batch_size_per_learner"] = config.pop("train_batch_size")
    if "policies" in config and not since("2.44", recipe.ray):
        config["grad_clip"] = None  # clipping crashes on a policy that is not being trained
    if "buffer_size" in config:
        kind = "MultiAgent" if "policies" in config else ""
        buffer = {"type": f"{kind}PrioritizedEpisodeReplayBuffer", "alpha": 0.6, "beta": 0.4}
        config["replay_buffer_config"] = buffer


def _renamed(config: Config, ray: str) -> Config:
    result = {key: value for key, value in config.items() if key not in _RENAMED}
    for key in [key for key in config if key in _RENAMED]:
        parent, _, name = pick(ray, (("0", key), *_RENAMED[key])).rpartition(".")
        (result.setdefault(parent, {}) if parent else result)[name] = config[key]
    return result


def spell(recipe: Recipe) -> Config:
    """The config that the recipe's release is given."""
    scenario, ray = recipe.scenario, recipe.ray
    env = env_name(recipe)
    start = {"env": {"$ref": env} if ":" in env else env, "framework": recipe.framework}
    config = _merged(start, _COMMON, _BY_ALGORITHM[scenario.algorithm], scenario.settings)
    flatten = config.pop("flatten", False)
    if config.pop("two_policies", False):
        _two_policies(config, recipe)
    if config.pop("custom_network", False):
        _custom_network(config, recipe)
    if "own_network" in config:
        _own_network(config, recipe, config.pop("own_network"))
    if (
        scenario.algorithm == "PPO"
        and not since("1.2", ray)
        and "vf_share_layers" in config["model"]
    ):
        config["vf_share_layers"] = config["model"].pop("vf_share_layers")
    if scenario.algorithm in ("APPO", "IMPALA"):
        config["num_workers"] = pick(ray, _VTRACE_WORKERS)
    if scenario.algorithm in _OFFLINE_ALGORITHMS:
        _offline(config, recipe)
    if recipe.api == "new" and since("2.10", ray):
        _for_env_runners(config, recipe, flatten)
        config[pick(ray, _MODEL_CONFIG)] = config.pop("model")
    elif "buffer_size" in config and since("2.38", ray):
        config["replay_buffer_config"] = dict(_OLD_BUFFER)
    if recipe.name != scenario.name or (recipe.api == "new" and not since("2.40", ray)):
        config.update(api_switches(ray, recipe.api))
    return _renamed(config, ray)


def migration_flags(recipe: Recipe) -> Config:
    """Return the options that a user would pass to `migrate` for this recipe's checkpoint."""
    env, settings = env_name(recipe), recipe.scenario.settings
    replacements = {"env": env} if ":" in env else {}
    if settings.get("two_policies"):
        replacements["policy_mapping_fn"] = "rllib_compat_guest.two_agents:policy_for"
    modules = [env.partition(":")[0]] if ":" in env else []
    if settings.get("custom_network"):
        modules.append("rllib_compat_guest.custom")
    if "own_network" in settings:
        key, twin = _TWINS[settings["own_network"]]
        replacements[key] = f"rllib_compat_guest.{twin}"
    return {"import": modules, "set": replacements}
