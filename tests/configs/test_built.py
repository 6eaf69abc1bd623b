"""Ray accepts a config and ignores it, so these look at the algorithm that it built."""

import io
import pickle
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from ray import cloudpickle, tune

import compat
from rllib_compat_guest import live
from rllib_compat_guest.runtime import stop_algorithm
from tests.configs import replayed
from tests.configs.envs import Pair, Steady, by_agent

pytestmark = pytest.mark.usefixtures("local_ray")

QUIET = {"num_workers": 0, "log_sys_usage": False, "min_iter_time_s": 0}
PPO = QUIET | {
    "train_batch_size": 64,
    "rollout_fragment_length": 64,
    "sgd_minibatch_size": 32,
    "num_sgd_iter": 1,
    "model": {"fcnet_hiddens": [8]},
}
REPLAY = QUIET | {"learning_starts": 16, "timesteps_per_iteration": 32, "train_batch_size": 8}
TWO = {"policies": {"policy_a", "policy_b"}, "policy_mapping_fn": by_agent}


@contextmanager
def built(old, algorithm="PPO", from_ray="1.13.0", **options):
    conversion = compat.convert_config(old, algorithm=algorithm, from_ray=from_ray, **options)
    trainer = conversion.config.build_algo()
    try:
        yield trainer
    finally:
        stop_algorithm(trainer)


def learner(trainer):
    return trainer.learner_group._learner


def layers(network):
    """Each linear layer's width, and each activation's name, in order."""
    return [
        part.out_features if isinstance(part, torch.nn.Linear) else type(part).__name__
        for part in network.modules()
        if not list(part.children())
    ]


def optimizers(trainer, module="default_policy"):
    return dict(learner(trainer).get_optimizers_for_module(module))


def rates(trainer, module="default_policy"):
    return {name: it.param_groups[0]["lr"] for name, it in optimizers(trainer, module).items()}


def steps_taken(trainer):
    (optimizer,) = optimizers(trainer).values()
    return int(next(iter(optimizer.state.values()))["step"])


def connectors(trainer):
    return {type(it).__name__: it for it in trainer.env_runner._env_to_module.connectors}


def episode_length(result):
    return result["env_runners"]["episode_len_mean"]


def rewards_trained_on(trainer):
    """Train once. The rewards that the loss saw, and the result."""
    seen, inner = [], learner(trainer).compute_loss_for_module

    def spy(*, batch, **kwargs):
        seen.extend(batch["rewards"].flatten().tolist())
        return inner(batch=batch, **kwargs)

    learner(trainer).compute_loss_for_module = spy
    result = trainer.train()
    return set(seen), result


def test_ppo_has_its_layers_steps_filter_and_time_limit():
    old = PPO | {
        "env": "Pendulum-v0",
        "train_batch_size": 120,
        "rollout_fragment_length": 120,
        "sgd_minibatch_size": 64,
        "num_sgd_iter": 4,
        "lr": 0.002,
        "horizon": 60,
        "observation_filter": "MeanStdFilter",
        "model": {"fcnet_hiddens": [12, 6], "fcnet_activation": "relu", "post_fcnet_hiddens": [5]},
    }
    with built(old) as trainer:
        result = trainer.train()
        encoder = trainer.get_module().encoder.actor_encoder
        assert layers(encoder) == [12, "ReLU", 6, "ReLU", 5, "ReLU"]
        assert steps_taken(trainer) == 8
        assert rates(trainer) == {"default_optimizer": 0.002}
        assert episode_length(result) == 60
        assert connectors(trainer)["MeanStdFilter"].clip_by_value == np.inf


def test_schedules_move_the_rate_and_the_entropy_bonus():
    old = PPO | {
        "env": "FrozenLake-v0",
        "lr_schedule": [[0, 0.01], [128, 0.0]],
        "entropy_coeff_schedule": [[0, 0.4], [256, 0.0]],
    }
    with built(old) as trainer:
        trainer.train()
        assert "FlattenObservations" in connectors(trainer)
        assert rates(trainer)["default_optimizer"] == pytest.approx(0.005)
        bonus = learner(trainer).entropy_coeff_schedulers_per_module["default_policy"]
        assert bonus.get_current_value() == pytest.approx(0.3)


@pytest.mark.parametrize(("clip", "reward"), [(True, 1.0), (2.0, 2.0), (False, 5.0)])
def test_rewards_are_clipped_for_learning_and_not_in_reports(clip, reward):
    old = PPO | {"env": Steady, "env_config": {"sees": "dict"}, "horizon": 10, "clip_rewards": clip}
    with built(old) as trainer:
        seen, result = rewards_trained_on(trainer)
        assert seen - {0.0} == {reward}
        assert result["env_runners"]["episode_return_mean"] == 50


def test_byte_images_train_with_an_unpadded_last_convolution():
    model = {"conv_filters": [[4, [4, 4], 2], [6, [4, 4], 1]]}
    old = PPO | {"env": Steady, "env_config": {"sees": "image"}, "model": model}
    with built(old | {"vf_share_layers": True}, from_ray="0.8.7") as trainer:
        trainer.train()
        module = learner(trainer).module["default_policy"]
        assert module.pi.net.mlp[0].in_features == 6
        assert not hasattr(module.encoder, "critic_encoder")


def test_a_registered_env_gets_its_limit_and_evaluation_its_own():
    tune.register_env("steady-for-configs", Steady)
    old = PPO | {
        "env": "steady-for-configs",
        "env_config": {"length": 20},
        "horizon": 7,
        "lr": 0.2,
        "evaluation_interval": 1,
        "evaluation_num_episodes": 2,
        "evaluation_config": {"horizon": None, "lr": 0.1, "num_envs_per_worker": 2},
    }
    with built(old) as trainer:
        result = trainer.train()
        assert (episode_length(result), episode_length(result["evaluation"])) == (7, 20)
        assert (trainer.env_runner.num_envs, trainer.eval_env_runner.num_envs) == (1, 2)
        assert (rates(trainer)["default_optimizer"], trainer.evaluation_config.lr) == (0.2, 0.1)


def test_evaluation_can_lift_gymnasiums_time_limit():
    old = PPO | {"env": "Pendulum-v1", "horizon": 8, "evaluation_config": {"horizon": None}}
    with built(old | {"evaluation_interval": 1, "evaluation_duration": 1}) as trainer:
        result = trainer.train()
        assert (episode_length(result), episode_length(result["evaluation"])) == (8, 200)


def test_no_done_at_end_turns_termination_into_truncation():
    old = PPO | {"env": Steady, "env_config": {"length": 4}, "no_done_at_end": True}
    with built(old) as trainer:
        episodes = trainer.env_runner.sample(num_episodes=2)
        assert [(len(it), it.is_terminated, it.is_truncated) for it in episodes] == [
            (4, False, True)
        ] * 2


def test_dqn_has_its_heads_buffer_epsilon_and_adam():
    old = REPLAY | {
        "env": Steady,
        "model": {"fcnet_hiddens": [8]},
        "hiddens": [6],
        "buffer_size": 123,
        "prioritized_replay_alpha": 0.3,
        "adam_epsilon": 0.001,
        "schedule_max_timesteps": 200,
        "exploration_fraction": 0.1,
        "n_step": 3,
        "gamma": 1.0,
        "clip_rewards": True,
    }
    with built(old, "DQN", "0.8.7") as trainer:
        seen, _ = rewards_trained_on(trainer)
        module, buffer = trainer.get_module(), trainer.local_replay_buffer
        assert (layers(module.encoder), layers(module.af)) == ([8, "Tanh"], [6, "ReLU", 2])
        assert type(buffer).__name__ == "PrioritizedEpisodeReplayBuffer"
        assert (buffer.capacity, buffer._alpha) == (123, 0.3)
        assert optimizers(trainer)["default_optimizer"].param_groups[0]["eps"] == 0.001
        epsilons = [float(module.epsilon_schedule.update(step)) for step in (0, 10, 20, 99)]
        assert epsilons == pytest.approx([1.0, 0.51, 0.02, 0.02])
        assert max(seen) == 3  # three rewards, each clipped before they were added
        assert steps_taken(trainer) == 5  # one for each fragment of 4, from step 16 to 32


@pytest.mark.parametrize("multi_agent", [False, True])
@pytest.mark.parametrize("prioritized", [False, True])
def test_n_step_returns_reach_the_end_of_an_episode(prioritized, multi_agent):
    with built(replayed.old_config(prioritized, multi_agent), "DQN") as trainer:
        assert trainer.config.n_step == 3
        assert ("Prioritized" in type(trainer.local_replay_buffer).__name__) == prioritized
        assert replayed.replayed(trainer) == replayed.EXPECTED


@pytest.mark.parametrize("prioritized", [False, True])
def test_rays_own_buffers_lose_the_end_of_an_episode(prioritized):
    """Once this fails, Ray is mended, and `replay_to_the_end` can go."""
    old = replayed.old_config(prioritized, multi_agent=False)
    config = compat.convert_config(old, algorithm="DQN", from_ray="1.13.0").config
    trainer = config.callbacks(on_algorithm_init=None).build_algo()
    try:
        ends = [sample[0] for sample in replayed.replayed(trainer) if sample[-1]]
    finally:
        stop_algorithm(trainer)
    assert ends == [2]


def test_sac_has_its_old_rates_activation_critics_and_buffer():
    old = REPLAY | {
        "env": "Pendulum-v1",
        "Q_model": {"fcnet_hiddens": [10, 7]},
        "policy_model": {"fcnet_hiddens": [9]},
        "optimization": {"critic_learning_rate": 0.01},
    }
    with built(old, "SAC", "1.8.0") as trainer:
        trainer.train()
        module = learner(trainer).module["default_policy"]
        assert layers(module.pi_encoder) == [9, "ReLU"]
        assert layers(module.qf_encoder) + layers(module.qf) == [10, "ReLU", 7, "ReLU", 1]
        assert rates(trainer) == {"policy": 3e-4, "qf": 0.01, "qf_twin": 0.01, "alpha": 3e-4}
        assert type(trainer.local_replay_buffer).__name__ == "EpisodeReplayBuffer"
        assert trainer.config.total_train_batch_size == 8


@pytest.mark.parametrize(
    ("ray", "given", "steps"),
    [
        ("2.9.3", {}, 8),
        ("2.40.0", {"train_batch_size_per_learner": 24}, 8),
        ("2.41.0", {"train_batch_size_per_learner": 24}, 24),
        ("2.41.0", {}, 256),
    ],
)
def test_sac_on_the_old_api_replays_as_many_steps_as_it_did(ray, given, steps):
    old = {
        "env": "Pendulum-v1",
        "enable_rl_module_and_learner": False,
        "enable_env_runner_and_connector_v2": False,
        "train_batch_size": 8,
        "rollout_fragment_length": 4,
        "num_steps_sampled_before_learning_starts": 0,
        "min_sample_timesteps_per_iteration": 8,
        "min_time_s_per_iteration": 0,
    }
    with built(old | given, "SAC", ray, api="old") as trainer:
        result = trainer.train()
        assert (result["num_env_steps_sampled"], result["num_env_steps_trained"]) == (
            8,
            2 * steps,
        )


def test_sac_on_the_old_api_keeps_its_dicts():
    old = REPLAY | {"env": "Pendulum-v1", "policy_model": {"fcnet_hiddens": [9]}, "buffer_size": 99}
    old |= {"Q_model": {"fcnet_hiddens": [7]}, "optimization": {"actor_learning_rate": 0.01}}
    with built(old, "SAC", "1.8.0", api="old") as trainer:
        trainer.train()
        policy = trainer.get_policy()
        assert layers(policy.model.action_model._hidden_layers) == [9, "ReLU"]
        assert layers(policy.model.q_net._hidden_layers) == [7, "ReLU"]
        assert policy.actor_optim.param_groups[0]["lr"] == 0.01
        assert type(trainer.local_replay_buffer).__name__ == "MultiAgentReplayBuffer"


def test_multi_agent_dqn_learns_with_each_policys_own_overrides():
    policies = {
        "policy_a": (None, None, None, {"lr": 0.03, "model": {"fcnet_hiddens": [5]}}),
        "policy_b": (None, None, None, {}),
    }
    old = REPLAY | {
        "env": Pair,
        "horizon": 6,
        "clip_rewards": True,
        "hiddens": [],
        "model": {"fcnet_hiddens": [8]},
        "multiagent": TWO | {"policies": policies, "policies_to_train": ["policy_a"]},
    }
    with built(old, "DQN") as trainer:
        seen, result = rewards_trained_on(trainer)
        assert seen == {1.0}
        assert episode_length(result) == 6
        assert layers(trainer.get_module("policy_a").encoder) == [5, "Tanh"]
        assert layers(trainer.get_module("policy_b").encoder) == [8, "Tanh"]
        assert rates(trainer, "policy_a") == {"default_optimizer": 0.03}


def test_a_discount_for_each_ppo_policy_is_honoured_on_the_old_api():
    policies = {"policy_a": (None, None, None, {"gamma": 0.5}), "policy_b": [None] * 4}
    old = PPO | {"env": Pair, "horizon": 6, "multiagent": TWO | {"policies": policies}}
    with built(old) as trainer:
        assert episode_length(trainer.train()) == 6
        assert [trainer.get_policy(name).config["gamma"] for name in policies] == [0.5, 0.99]


def test_attention_is_built_on_the_old_api():
    sizes = ("dim", "head_dim", "memory_training", "memory_inference")
    model = {"use_attention": True, "fcnet_hiddens": [8], "max_seq_len": 4}
    old = PPO | {"env": "CartPole-v1", "model": model | {f"attention_{it}": 4 for it in sizes}}
    with built(old) as trainer:
        trainer.train()
        assert trainer.get_policy().model.gtrxl.attention_dim == 4


def test_an_lstm_feeds_both_heads():
    model = {"use_lstm": True, "lstm_cell_size": 6, "fcnet_hiddens": [8], "max_seq_len": 4}
    with built(PPO | {"env": "CartPole-v1", "model": model}) as trainer:
        trainer.train()
        parts = learner(trainer).module["default_policy"].modules()
        assert [it.hidden_size for it in parts if isinstance(it, torch.nn.LSTM)] == [6]


def test_a2c_takes_one_step_a_batch_as_ppo():
    old = QUIET | {"env": "CartPole-v1", "train_batch_size": 40, "model": {"fcnet_hiddens": [8]}}
    with built(old, source_algorithm="A2C") as trainer:
        trainer.train()
        assert steps_taken(trainer) == 1
        assert rates(trainer) == {"default_optimizer": 1e-4}


@pytest.mark.parametrize(("from_ray", "api"), [("0.8.7", "old"), ("1.13.0", "new")])
def test_appo_trains_with_the_loss_of_its_release(from_ray, api):
    old = QUIET | {"env": "CartPole-v1", "train_batch_size": 32, "rollout_fragment_length": 16}
    with built(old | {"model": {"fcnet_hiddens": [8]}}, "APPO", from_ray) as trainer:
        view = live.view(trainer)
        start = view.fingerprint()
        for _ in range(4):
            trainer.train()
        view.settle()
        assert view.fingerprint() != start
        assert (
            trainer.config.enable_rl_module_and_learner == trainer.config.vtrace == (api == "new")
        )


def test_a_pickled_config_needs_nothing_of_this_package():
    old = REPLAY | {"env": Pair, "horizon": 6, "clip_rewards": True, "adam_epsilon": 0.1}
    config = compat.convert_config(old | {"multiagent": TWO}, algorithm="DQN").config
    modules = set()

    class Noting(pickle.Unpickler):
        def find_class(self, module, name):
            modules.add(module.partition(".")[0])
            return super().find_class(module, name)

    data = cloudpickle.dumps(config)
    Noting(io.BytesIO(data)).load()
    assert "tests" in modules
    assert not modules & {"compat", "rllib_compat_guest", "converted_config"}
    assert b"compat/configs" not in data
