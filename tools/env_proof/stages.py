"""The stages of an env cell. Each raises if it fails. Ray must be running."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils.env_checker import check_env
from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig

from compat.envs import adapt, diagnose, with_env
from compat.envs.factories import own_copy
from compat.envs.layers import close_quietly
from tools.env_proof.case import Case
from tools.env_proof.loops import Episode, Recorder, play_adapted, scrambling_policy

_SEED = 7
_MOST_ROUNDS = 8


def _require(holds: Any, otherwise: str) -> None:
    if not holds:
        raise AssertionError(otherwise)


def _base_config(case: Case) -> Any:
    size, minibatch, epochs = (640, 320, 6) if case.must_gain else (32, 32, 1)
    config = (
        PPOConfig()
        .env_runners(num_env_runners=0, num_envs_per_env_runner=16 if case.must_gain else 1)
        .training(train_batch_size=size, minibatch_size=minibatch, num_epochs=epochs)
        .training(lr=0.02, gamma=0.8)
        .reporting(metrics_num_episodes_for_smoothing=10_000)
        .debugging(seed=_SEED, log_sys_usage=False, log_level="ERROR")
    )
    if not case.attention_under_tune:
        return config.rl_module(model_config={"fcnet_hiddens": [16]})
    config.api_stack(enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False)
    sizes = ("dim", "head_dim", "position_wise_mlp_dim", "memory_inference", "memory_training")
    model = {"use_attention": True, "max_seq_len": 4} | {f"attention_{s}": 8 for s in sizes}
    return config.training(model=model, train_batch_size=48)


def _stock_config(case: Case) -> Any:
    """The factory registered as it is, and a vector env set up as RLlib's own manual says."""
    tune.register_env(case.name, lambda _: case.factory())
    config, env = _base_config(case).environment(case.name), case.factory()
    if isinstance(env, gymnasium.vector.VectorEnv):
        mode = "vector_entry_point"
        config.env_runners(num_envs_per_env_runner=env.num_envs, gym_env_vectorize_mode=mode)
    if "multi-agent" in case.convention:
        config.multi_agent(policies={"all"}, policy_mapping_fn=lambda *_, **__: "all")
    close_quietly(env)
    return config


@contextmanager
def _fresh(case: Case) -> Iterator[Any]:
    env, other = case.factory(), case.factory()
    if env is other:
        env = own_copy(env)
    else:
        close_quietly(other)
    try:
        yield env
    finally:
        close_quietly(env)


def _compare(native: Episode, adapted: Episode, which: str) -> None:
    lengths = len(native.rewards), len(adapted.rewards)
    _require(lengths[0] == lengths[1], f"{which} has {lengths[1]} steps, not {lengths[0]}")
    shown = adapted.observations[: len(native.observations)]
    _require(np.array_equal(native.observations, shown), f"{which} has other observations")
    _require(native.rewards == adapted.rewards, f"{which} has other rewards")
    _require(native.cut_off in (None, adapted.cut_off), f"{which} ends in another way")


def check_trajectory(case: Case) -> None:
    """Diagnosis names the convention, and the adapted env plays exactly the native episodes."""
    native, adapted = Recorder(case.compared_episodes), Recorder(case.compared_episodes)
    with _fresh(case) as env:
        named = diagnose(env, options=case.options).convention
        _require(named == case.convention, f"diagnosed as {named}, not {case.convention}")
        env = adapt(env, options=case.options)
        space = getattr(env, "single_action_space", env.action_space)
        if hasattr(env, "possible_agents"):
            space = env.get_action_space(env.possible_agents[0])
        elif isinstance(env, gymnasium.Env):
            check_env(env, skip_render_check=True)
        play_adapted(env, _SEED, scrambling_policy(space), adapted)
    with _fresh(case) as env:
        case.play(env, _SEED, scrambling_policy(space), native)
    _require(native.finished.keys() == adapted.finished.keys(), "the rows or agents differ")
    for who, episodes in native.finished.items():
        for count, pair in enumerate(zip(episodes, adapted.finished[who], strict=True), 1):
            _compare(*pair, f"episode {count} of {who!r}")


def _agents_episodes(sampled: Any) -> list[Episode]:
    parts = getattr(sampled, "agent_episodes", {0: sampled}).values()
    return [
        Episode(list(p.get_observations()), list(p.get_rewards()), actions=list(p.get_actions()))
        for p in parts
    ]


def _sample_new_api(runner: Any, steps: int) -> tuple[list[list[Episode]], float, float]:
    finished = [episode for episode in runner.sample(num_timesteps=steps) if episode.is_done]
    _require(finished, f"no episode ended in {steps} steps")
    metrics = runner.get_metrics()
    length, gain = (_mean(metrics[f"episode_{what}_mean"]) for what in ("len", "return"))
    return [_agents_episodes(episode) for episode in finished], length, gain


def _mean(stat: Any) -> float:
    return float(np.mean(stat.peek() if hasattr(stat, "peek") else stat))


def _sample_old_api(worker: Any, _: int) -> tuple[list[list[Episode]], float, float]:
    parts = worker.sample()["default_policy"].split_by_episode()
    finished = [
        [Episode([*part["obs"], part["new_obs"][-1]], list(part["rewards"]))]
        for part in parts
        if part["terminateds"][-1] or part["truncateds"][-1]
    ]
    reported = [(m.episode_length, m.episode_reward) for m in worker.get_metrics()]
    length, gain = np.mean(reported, axis=0)
    return finished, length, gain


def check_episodes(case: Case, algorithm: Any) -> None:
    """The mean length and return that RLlib reports are the true ones."""
    sample = _sample_old_api if case.attention_under_tune else _sample_new_api
    finished, length, gain = sample(algorithm.env_runner, case.sampled_steps)
    truths = [[case.truth(part) for part in agents] for agents in finished]
    true_length = np.mean([max(length for length, _ in agents) for agents in truths])
    true_gain = np.mean([sum(gain for _, gain in agents) for agents in truths])
    _require(
        math.isclose(length, true_length) and math.isclose(gain, true_gain, abs_tol=1e-3),
        f"RLlib reports a mean length of {length:.2f} and return of {gain:.2f}, "
        f"but the true ones are {true_length:.2f} and {true_gain:.2f}",
    )


def _weights(algorithm: Any) -> np.ndarray:
    (module,) = algorithm.learner_group.get_weights().values()
    return np.concatenate([np.ravel(tensor) for tensor in module.values()])


def _mean_return(algorithm: Any) -> float:
    """Over 1,000 steps from a fresh start, so that short episodes are hardly favoured."""
    episodes = algorithm.env_runner.sample(num_timesteps=1000, force_reset=True)
    return float(np.mean([episode.get_return() for episode in episodes if episode.is_done]))


def check_training(case: Case, algorithm: Any) -> None:
    """The weights move, and where the case asks for it, the return rises."""
    before = _weights(algorithm)
    first = _mean_return(algorithm) if case.must_gain else 0.0
    algorithm.train()
    after = _weights(algorithm)
    _require(np.isfinite(after).all() and (after != before).any(), "the weights did not move")
    if case.must_gain is None:
        return
    for _ in range(_MOST_ROUNDS):
        algorithm.train()
        algorithm.train()
        if (latest := _mean_return(algorithm)) >= first + case.must_gain:
            print(f"{case.name}: the mean return rose from {first:.2f} to {latest:.2f}")
            return
    raise AssertionError(f"the mean return went only from {first:.2f} to {latest:.2f}")


def check_training_under_tune(config: Any) -> None:
    with tempfile.TemporaryDirectory() as folder:
        settings = tune.RunConfig(storage_path=folder, stop={"training_iteration": 1}, verbose=0)
        (result,) = tune.Tuner("PPO", param_space=config, run_config=settings).fit()
    if result.error is not None:
        raise result.error
    loss = result.metrics["info"]["learner"]["default_policy"]["learner_stats"]["total_loss"]
    _require(np.isfinite(loss), f"the loss is {loss}")


def prove(case: Case, *, adapted: bool, enter: Callable[[str], None]) -> None:
    """Run the stages in order, calling `enter` before each."""
    enter("build")
    if adapted:
        config = with_env(_base_config(case), case.factory, options=case.options)
    else:
        config = _stock_config(case)
    algorithm = config.build_algo()
    try:
        if adapted:
            enter("trajectory")
            check_trajectory(case)
        enter("episodes")
        check_episodes(case, algorithm)
        enter("train")
        if case.attention_under_tune:
            check_training_under_tune(config)
        else:
            check_training(case, algorithm)
    finally:
        algorithm.stop()
