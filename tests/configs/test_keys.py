"""Each key's fate, and the plan. Nothing here imports Ray."""

import copy

import pytest

import compat
from compat.configs import BlockedError, Observations
from compat.configs.expressions import Call, Helper
from compat.errors import InputError, RefusedError
from compat.reading import Code, Instance, Ref, Space


def convert(old, algorithm="PPO", from_ray="1.13.0", **options):
    return compat.convert_config(
        old, algorithm=algorithm, from_ray=from_ray, **{"strict": False, **options}
    )


def fates(conversion):
    return {key.key: key.fate for key in conversion.keys}


def sets(conversion):
    return {name: it for call in conversion.plan.calls.values() for name, it in call.items()}


@pytest.mark.parametrize(
    ("algorithm", "old", "key", "fate", "to"),
    [
        ("PPO", {"gamma": 0.9}, "gamma", "kept", None),
        ("PPO", {"env_config": {"a": {"b": 1}}}, "env_config.a.b", "kept", None),
        ("PPO", {"num_sgd_iter": 3}, "num_sgd_iter", "renamed", "num_epochs"),
        (
            "PPO",
            {"multiagent": {"count_steps_by": "agent_steps"}},
            "multiagent.count_steps_by",
            "renamed",
            "count_steps_by",
        ),
        (
            "PPO",
            {"evaluation_config": {"num_envs_per_worker": 2}},
            "evaluation_config.num_envs_per_worker",
            "renamed",
            "num_envs_per_env_runner",
        ),
        (
            "PPO",
            {"model": {"fcnet_hiddens": [4]}},
            "model.fcnet_hiddens",
            "translated",
            "model_config.fcnet_hiddens",
        ),
        (
            "PPO",
            {"tf_session_args": {"gpu_options": {"x": 1}}},
            "tf_session_args.gpu_options.x",
            "no effect",
            None,
        ),
        ("PPO", {"model": {"attention_dim": 3}}, "model.attention_dim", "no effect", None),
        ("PPO", {"horizon": -1}, "horizon", "no effect", None),
        ("PPO", {"soft_horizon": True}, "soft_horizon", "unsupported", None),
        ("PPO", {"gama": 0.9}, "gama", "unknown", "gamma"),
        ("PPO", {"fcnet_hiddens": [4]}, "fcnet_hiddens", "unknown", "model.fcnet_hiddens"),
        (
            "PPO",
            {"model": {"fcnet_hidden": [4]}},
            "model.fcnet_hidden",
            "unknown",
            "model.fcnet_hiddens",
        ),
        (
            "PPO",
            {"evaluation_config": {"explor": False}},
            "evaluation_config.explor",
            "unknown",
            "evaluation_config.explore",
        ),
        (
            "DQN",
            {"exploration_config": {"final_epsilom": 0.1}},
            "exploration_config.final_epsilom",
            "unknown",
            "exploration_config.final_epsilon",
        ),
        ("DQN", {"noisy": True}, "noisy", "unsupported", None),
        ("DQN", {"model": {"use_attention": True}}, "model.use_attention", "unsupported", None),
        (
            "DQN",
            {"exploration_config": {"type": "SoftQ"}},
            "exploration_config.type",
            "unsupported",
            None,
        ),
        ("SAC", {"lr": 0.1}, "lr", "no effect", None),
        ("SAC", {"model": {"fcnet_hiddens": [4]}}, "model.fcnet_hiddens", "no effect", None),
        (
            "SAC",
            {"Q_model": {"fcnet_hidens": [4]}},
            "Q_model.fcnet_hidens",
            "unknown",
            "Q_model.fcnet_hiddens",
        ),
    ],
)
def test_a_keys_fate(algorithm, old, key, fate, to):
    (found,) = convert(old, algorithm).keys
    assert (found.key, found.fate, found.to) == (key, fate, to)
    assert found.blocks == (fate in ("unsupported", "unknown"))
    assert found.note or fate in ("kept", "renamed", "translated")


def test_another_algorithms_key_is_unknown():
    (key,) = convert({"double_q": False}).keys
    assert (key.fate, key.blocks) == ("unknown", True)


def test_all_blockers_are_raised_at_once_and_can_be_dropped():
    old = {"gama": 1, "soft_horizon": True, "model": {"typo": 1}, "output": "out", "lr": 0.1}
    before = copy.deepcopy(old)
    with pytest.raises(compat.CompatError, match=r"(?s)gama.*soft_horizon.*model\.typo") as caught:
        convert(old, strict=True)
    assert "output" not in str(caught.value)
    assert fates(caught.value.conversion)["lr"] == "kept"
    with pytest.raises(BlockedError):
        convert(old, strict=True, drop=["gama", "soft_horizon"])
    done = convert(old, strict=True, drop=["gama", "soft_horizon", "model.typo", "lr"])
    assert [key.key for key in done.keys if key.dropped] == [
        "gama",
        "soft_horizon",
        "model.typo",
        "lr",
    ]
    assert "lr" not in sets(done)
    assert old == before


@pytest.mark.parametrize(
    "old",
    [
        {"lr": "fast"},
        {"lr": -1},
        {"gamma": float("nan")},
        {"gamma": None},
        {"num_workers": 1.5},
        {"train_batch_size": 0},
        {"batch_mode": "whole"},
        {"model": [64]},
        {"model": {"fcnet_hiddens": 64}},
        {"model": {"fcnet_activation": "rleu"}},
        {"lr_schedule": [[10, 0.1], [0, 0.2]]},
        {"lr_schedule": [0, 0.1]},
        {"env": 3},
        {"env_config": "x"},
        {"evaluation_config": 3},
        {"multiagent": {"policies": 3}},
        {"multiagent": {"policies": {"a": (None, None)}}},
    ],
)
def test_a_wrong_value_blocks_and_says_what_was_expected(old):
    (key,) = convert(old).blockers
    assert key.fate == "unsupported"
    assert "Expected" in key.note


def test_values_typed_as_text_are_read():
    found = sets(convert({"lr": "1e-4", "train_batch_size": 2e3, "use_critic": "False"}))
    assert (found["lr"], found["train_batch_size"], found["use_critic"]) == (1e-4, 2000, False)
    assert isinstance(found["train_batch_size"], int)


@pytest.mark.parametrize(
    ("from_ray", "old"),
    [
        ("0.8.7", {"buffer_size": 70, "learning_starts": 9, "prioritized_replay_alpha": 0.2}),
        (
            "1.13.0",
            {
                "replay_buffer_config": {
                    "capacity": 70,
                    "learning_starts": 9,
                    "prioritized_replay_alpha": 0.2,
                }
            },
        ),
        (
            "2.4.0",
            {
                "num_steps_sampled_before_learning_starts": 9,
                "replay_buffer_config": {"capacity": 70, "prioritized_replay_alpha": 0.2},
            },
        ),
        (
            "2.44.1",
            {
                "num_steps_sampled_before_learning_starts": 9,
                "replay_buffer_config": {"capacity": 70, "alpha": 0.2},
            },
        ),
    ],
)
def test_each_spelling_of_replay_gives_the_same_buffer(from_ray, old):
    found = sets(convert(old, "DQN", from_ray, strict=True))
    assert found["num_steps_sampled_before_learning_starts"] == 9
    assert found["replay_buffer_config"] == {
        "type": "PrioritizedEpisodeReplayBuffer",
        "capacity": 70,
        "alpha": 0.2,
        "beta": 0.4,
    }


@pytest.mark.parametrize(
    "old",
    [{"prioritized_replay": False}, {"replay_buffer_config": {"type": "MultiAgentReplayBuffer"}}],
)
def test_a_uniform_buffer_stays_uniform(old):
    assert sets(convert(old, "DQN"))["replay_buffer_config"]["type"] == "EpisodeReplayBuffer"


def test_beta_that_was_annealed_blocks():
    old = {"beta_annealing_fraction": 1.0, "final_prioritized_replay_beta": 1.0}
    assert [it.key for it in convert(old, "DQN", "0.7.3").blockers] == [
        "final_prioritized_replay_beta"
    ]


def test_the_keys_of_before_0_8_get_todays_names_and_the_oldest_defaults():
    old = {"sgd_stepsize": 0.1, "sgd_batchsize": 50, "timesteps_per_batch": 1000}
    conversion = convert(old | {"extra_frameskip": 1, "write_logs": True}, from_ray=None)
    wanted = {"lr": 0.1, "minibatch_size": 50, "train_batch_size": 1000}
    assert wanted.items() <= sets(conversion).items() and not conversion.blockers
    assert conversion.from_ray == "0.8.7 or earlier"
    assert any("before Ray 0.8" in line for line in conversion.assumed)
    assert [it.key for it in convert({"extra_frameskip": 4}).blockers] == ["extra_frameskip"]


def test_an_early_key_of_one_algorithm_stays_unknown_to_the_others():
    early = convert({"batch_size": 20}, "IMPALA", "0.4.0", source_algorithm="A3C")
    assert sets(early)["rollout_fragment_length"] == 20
    assert fates(convert({"batch_size": 20}))["batch_size"] == "unknown"


def test_the_negative_entropy_bonus_of_early_impala_changes_its_sign():
    assert sets(convert({"entropy_coeff": -0.02}, "IMPALA", "0.5.3"))["entropy_coeff"] == 0.02
    assert convert({"entropy_coeff": -0.02}, "IMPALA", "1.13.0").blockers
    assert convert({"entropy_coeff": -0.02}, "PPO", "0.5.3").blockers


def test_each_of_many_searches_keeps_its_own_values():
    env_config = {f"k{n}": {"grid_search": [n, -n - 1]} for n in range(12)}
    rates = {f"p{n}": [n + 1, n + 100] for n in range(6)}
    policies = {p: (None, None, None, {"lr": {"grid_search": it}}) for p, it in rates.items()}
    found = sets(convert({"env_config": env_config, "multiagent": {"policies": policies}}))
    assert {
        key: {"grid_search": it.args[0]} for key, it in found["env_config"].items()
    } == env_config
    overrides = found["algorithm_config_overrides_per_module"]
    assert {name: own["lr"].args[0] for name, own in overrides.items()} == rates


def test_a_search_over_one_of_many_networks_keeps_the_others():
    policies = {
        f"p{n}": (None, None, None, {"model": {"fcnet_hiddens": [n + 1]}}) for n in range(6)
    }
    policies["p4"][3]["model"]["fcnet_hiddens"] = {"grid_search": [[8], [9]]}
    conversion = convert({"multiagent": {"policies": policies}})
    specs = conversion.plan.searches["_rl_module_spec"].args[0]
    assert [list(it.kwargs["rl_module_specs"]) for it in specs] == [list(policies)] * 2


def test_an_endless_exploration_fraction_gives_a_schedule_that_never_ends():
    (_, (end, _)) = sets(convert({"exploration_fraction": float("inf")}, "DQN", "0.7.3"))["epsilon"]
    assert end > 10**18


def test_of_two_spellings_the_one_that_was_read_wins():
    old = {"num_sgd_iter": 3, "num_epochs": 5}
    assert sets(convert(old, from_ray="2.9.3"))["num_epochs"] == 3
    late = convert(old, from_ray="2.44.1")
    assert (sets(late)["num_epochs"], fates(late)["num_sgd_iter"]) == (5, "no effect")


@pytest.mark.parametrize(
    ("schedule", "lr"),
    [([[0, 0.1]], 0.1), ([[10, 0.2], [20, 0.1]], [[0, 0.1], [9, 0.1], [10, 0.2], [20, 0.1]])],
)
def test_a_schedule_that_starts_late_keeps_its_old_meaning(schedule, lr):
    assert sets(convert({"lr": 0.5, "lr_schedule": schedule}))["lr"] == lr


def test_epsilon_keeps_its_warm_up():
    exploration = {"warmup_timesteps": 10, "epsilon_timesteps": 90, "initial_epsilon": 0.5}
    found = sets(convert({"exploration_config": exploration}, "DQN"))
    assert found["epsilon"] == [[0, 0.5], [10, 0.5], [100, 0.02]]


@pytest.mark.parametrize(
    ("gpus", "expected"), [(0.5, (None, 0.5, 64)), (1, (None, 1, 64)), (4, (4, 1, 16))]
)
def test_gpus_become_learners_that_share_the_minibatch(gpus, expected):
    found = sets(convert({"num_gpus": gpus, "sgd_minibatch_size": 64}))
    assert (
        found.get("num_learners"),
        found["num_gpus_per_learner"],
        found["minibatch_size"],
    ) == expected


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Pendulum-v0", "Pendulum-v1"),
        ("FrozenLake8x8-v0", "FrozenLake8x8-v1"),
        ("LunarLander-v2", "LunarLander-v3"),
        ("Hopper-v2", "Hopper-v4"),
        ("CartPole-v0", "CartPole-v0"),
        ("Mine-v0", "Mine-v0"),
    ],
)
def test_retired_ids(old, new):
    assert sets(convert({"env": old}))["env"] == new


@pytest.mark.parametrize(
    ("algorithm", "old", "word"),
    [
        ("PPO", {"model": {"use_attention": True}}, "attention"),
        ("PPO", {"model": {"use_lstm": True, "lstm_use_prev_action_reward": True}}, "prev_action"),
        ("PPO", {"model": {"custom_model": "mine"}}, "custom_model"),
        ("PPO", {"exploration_config": {"type": "Curiosity", "eta": 0.5}}, "exploration"),
        ("IMPALA", {"opt_type": "rmsprop"}, "opt_type"),
        (
            "PPO",
            {"multiagent": {"policy_mapping_fn": lambda _, episode: episode.episode_id}},
            "episode_id",
        ),
    ],
)
def test_what_needs_the_old_api_gets_it_or_blocks(algorithm, old, word):
    conversion = convert(old, algorithm, strict=True)
    assert conversion.api == "old"
    assert word in conversion.api_reason
    assert convert(old, algorithm, api="new").blockers


def test_what_a_new_api_run_ignored_stays_ignored():
    old = {"model": {"fcnet_hiddens": [4]}, "observation_filter": "MeanStdFilter"}
    conversion = convert(old, from_ray="2.49.2")
    assert set(fates(conversion).values()) == {"no effect"}
    assert not {"model_config", "env_to_module_connector"} & set(sets(conversion))


@pytest.mark.parametrize(
    ("removed", "successor"),
    [
        ("A2C", "PPO"),
        ("A3C", "PPO"),
        ("PG", "PPO"),
        ("APEX", "DQN"),
        ("DDPG", "SAC"),
        ("TD3", "SAC"),
        ("ES", "PPO"),
    ],
)
def test_a_removed_algorithm_converts_only_for_a_named_successor(removed, successor):
    with pytest.raises(RefusedError, match=f"{removed} was removed.*successor is {successor}"):
        convert({"gamma": 0.5}, removed.lower())
    conversion = convert({"gamma": 0.5}, successor, source_algorithm=removed, strict=True)
    assert (conversion.algorithm, sets(conversion)["gamma"]) == (successor, 0.5)
    assert removed in conversion.differences[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"algorithm": "PP0"}, "Did you mean PPO"),
        ({"algorithm": None}, "Name it with --algorithm"),
        ({"from_ray": "old"}, "Ray version"),
        ({"api": "newer"}, "'new' or 'old'"),
        ({"replacements": {"polciy_mapping_fn": print}}, "policy_mapping_fn"),
        ({"source_algorithm": "DQN"}, "for DQN, not for PPO"),
    ],
)
def test_wrong_usage(options, message):
    with pytest.raises(InputError, match=message):
        convert({"gamma": 0.5}, **options)


def test_a_search_stays_a_search_under_its_new_name():
    old = {
        "num_sgd_iter": {"grid_search": [30, 2]},
        "model": {"fcnet_hiddens": {"grid_search": [[256, 256], [8]]}},
    }
    conversion = convert(old, strict=True)
    assert conversion.plan.searches["num_epochs"].args == ([30, 2],)
    assert sets(conversion)["model_config"]["fcnet_hiddens"].args == ([[256, 256], [8]],)
    assert fates(conversion) == {"num_sgd_iter": "renamed", "model.fcnet_hiddens": "translated"}


@pytest.mark.parametrize(
    "old", [{"lr": {"grid_search": [0.1, "fast"]}}, {"num_gpus": {"grid_search": [0, 2]}}]
)
def test_a_search_that_cannot_stay_one_blocks(old):
    assert [key.key for key in convert(old).blockers] == list(old)


def test_a_pickled_configs_objects_are_understood():
    box = Space("Box", (3,), "float32", low=-1.0, high=1.0)
    fields = {
        "policy_class": None,
        "observation_space": box,
        "action_space": Space("Discrete", n=2),
    }
    spec = Instance(Ref("ray.rllib.policy.policy", "PolicySpec"), state=fields | {"config": None})
    old = {
        "policies": {"left": spec},
        "callbacks_class": Ref("ray.rllib.algorithms.callbacks", "DefaultCallbacks"),
        "_env_to_module_connector": Code("function", "__main__", "<lambda>"),
    }
    assert [key.key for key in convert(old, from_ray="2.44.1").blockers] == [
        "_env_to_module_connector"
    ]
    known = Observations(flatten=False, filter=True, clip=10.0)
    found = sets(convert(old, from_ray="2.44.1", observations=known, strict=True))
    assert found["policies"]["left"].kwargs["observation_space"].args == (-1, 1, (3,), "float32")
    assert found["env_to_module_connector"].kwargs == {
        "multi_agent": True,
        "flatten": False,
        "normalize": True,
        "clip": 10,
    }


@pytest.mark.parametrize(
    ("function", "wrapped"),
    [
        (lambda agent_id: "a", True),
        (lambda agent_id, episode, worker, **kwargs: "a", True),
        (lambda agent_id, episode, **kwargs: "a", False),
    ],
)
def test_only_a_mapping_function_that_needs_it_is_wrapped(function, wrapped):
    found = sets(convert({"multiagent": {"policies": ["a"], "policy_mapping_fn": function}}))
    expected = Call(Helper("adapt_mapping"), (function,)) if wrapped else function
    assert found["policy_mapping_fn"] == expected
