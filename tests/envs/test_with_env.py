import pickle
import pickletools
from pathlib import Path

import cloudpickle
import gymnasium
import pytest
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.ppo import PPOConfig

import compat
from compat.envs.examples.batched import AllRowsVector
from compat.envs.examples.single import Countdown, OldGymCountdown, OldMultiAgentCountdown
from compat.envs.examples.trading import wrapped_twice
from tests.envs.test_batched import SelfResetting

pytestmark = pytest.mark.filterwarnings("ignore")


def small(*, old_api=False):
    config = PPOConfig().env_runners(num_env_runners=0).debugging(log_sys_usage=False)
    config.training(train_batch_size=48, minibatch_size=48, num_epochs=1)
    if old_api:
        config.api_stack(
            enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False
        )
        return config.training(model={"fcnet_hiddens": [4]})
    return config.rl_module(model_config={"fcnet_hiddens": [4]})


def train_once(algorithm):
    try:
        return algorithm.train()["env_runners"]
    finally:
        algorithm.stop()


def test_a_remote_runner_reports_true_returns(local_ray):
    config = small().environment(env_config={"rows": 3}).env_runners(num_env_runners=1)
    config = compat.with_env(config, lambda c: AllRowsVector(env_fns=[OldGymCountdown] * c["rows"]))
    assert config.num_envs_per_env_runner == 3
    result = train_once(config.build_algo())
    assert (result["episode_return_min"], result["episode_return_max"]) == pytest.approx((5, 5))


def test_a_checkpoint_restores_with_nothing_registered(local_ray, tmp_path):
    algorithm = compat.with_env(small(), OldGymCountdown).build_algo()
    algorithm.save_to_path(tmp_path)
    algorithm.stop()
    result = train_once(Algorithm.from_checkpoint(str(tmp_path)))
    assert result["episode_return_mean"] == pytest.approx(5)


@pytest.mark.parametrize(
    ("factory", "returns"),
    [(AllRowsVector, (5, 5)), (OldMultiAgentCountdown, (10, 10)), (SelfResetting, (3, 6))],
)
def test_the_old_api_reports_true_returns(local_ray, factory, returns):
    result = train_once(compat.with_env(small(old_api=True), factory).build_algo())
    assert (result["episode_reward_min"], result["episode_reward_max"]) == pytest.approx(returns)


def test_the_new_api_refuses_rows_that_cannot_be_reset_alone():
    with pytest.raises(compat.CompatError, match="no way to reset one row"):
        compat.with_env(small(), SelfResetting)


def test_each_env_gets_its_own_copy_of_a_shared_instance():
    given = small()
    config = compat.with_env(given, wrapped_twice)
    assert given.env is None
    envs = config.env({}).native, config.env({}).native, wrapped_twice().env
    assert len(set(map(id, envs))) == 3


def test_evaluation_gets_the_whole_batch_too():
    given = small().evaluation(evaluation_config={"num_envs_per_env_runner": 1})
    config = compat.with_env(given, AllRowsVector)
    assert config.get_evaluation_config_object().num_envs_per_env_runner == 4


def test_a_sound_envs_config_holds_nothing_of_the_adapters_and_no_bytecode():
    stored = cloudpickle.dumps(compat.with_env(small(), Countdown).env)
    words = {word for _, word, _ in pickletools.genops(stored) if isinstance(word, str)}
    assert {word for word in words if word.startswith("compat")} == {Countdown.__module__}
    assert "CodeType" not in words
    make = pickle.loads(stored)
    assert isinstance(make({}), Countdown)
    assert make({}) is not make({})


def test_a_stored_recipe_of_format_1_opens_and_a_newer_one_is_refused():
    make = pickle.loads((Path(__file__).parent / "stored" / "recipe-1.pkl").read_bytes())
    assert isinstance(make({}), gymnasium.Env)
    make.args[0]["format"] = 2
    with pytest.raises(compat.CompatError, match="Upgrade rllib-compat"):
        make({})


def test_a_stored_recipe_keeps_its_time_limit_and_its_order_of_keys():
    make = pickle.loads((Path(__file__).parent / "stored" / "recipe-1-limited.pkl").read_bytes())
    assert make.args[0]["key_order"] == "env"
    env = make({})
    env.reset()
    assert [env.step(0)[2:4] for _ in range(2)] == [(False, False), (False, True)]
