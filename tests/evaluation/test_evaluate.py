"""`rllib-compat evaluate`, held to loops that are written out here."""

import json
import shutil
import signal

import gymnasium
import numpy as np
import pytest

import compat
from compat.cli.main import main
from compat.evaluation.estimates import t_quantile
from compat.fixtures import Fixture

ENVS = "tests.evaluation.envs"
GOOD, WEAK, PENDULUM = "ray-2.9.3/ppo-cartpole", "ray-2.9.3/dqn-dueling", "ray-2.9.3/sac-pendulum"
LSTM, TWO = "ray-2.9.3/ppo-lstm", "ray-2.9.3/dqn-multiagent"
AUCTION = ("--env", "rllib_compat_guest.two_agents:Auction")


@pytest.fixture
def command(capfd, monkeypatch, checkpoints):
    monkeypatch.chdir(checkpoints)
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def run(*arguments):
        with pytest.raises(SystemExit) as ending:
            main(["evaluate", *map(str, arguments)])
        return ending.value.code, *capfd.readouterr()

    return run


@pytest.fixture
def results(command):
    def run(*arguments, status=0):
        found, out, err = command(*arguments, "--json")
        assert found == status, err
        return json.loads(out)["results"]

    return run


def by_hand(path, env, seeds):
    policy, env, returns = compat.load_policy(path), gymnasium.make(env), []
    for seed in seeds:
        policy.reset()
        observation, _ = env.reset(seed=seed)
        returns.append(0.0)
        reward, ended = 0.0, False
        while not ended:
            observation, reward, *ends, _ = env.step(policy.act(observation, reward))
            returns[-1] += reward
            ended = any(ends)
    return returns


@pytest.mark.parametrize(("path", "env"), [(PENDULUM, "Pendulum-v1"), (LSTM, "CartPole-v1")])
def test_episode_i_has_the_seed_s_plus_i(results, path, env):
    (result,) = results(path, "--episodes", 4, "--seed", 7)
    expected = by_hand(path, env, range(7, 11))
    assert len(set(expected)) > 1
    assert (result["path"], result["env"], result["returns"]) == (path, env, expected)
    margin = 3.1824 * np.std(expected, ddof=1) / 2
    assert result["interval"] == pytest.approx(
        np.mean(expected) + np.array([-margin, margin]), 1e-4
    )


@pytest.mark.parametrize(("freedom", "t"), [(1, 12.7062), (2, 4.3027), (9, 2.2622), (10**5, 1.96)])
def test_students_t(freedom, t):
    assert t_quantile(freedom) == pytest.approx(t, abs=1e-3)


@pytest.mark.parametrize("factory", ["OldGym", "three_rows", "three_rows_that_reset_at_once"])
def test_each_convention_gives_a_recurrent_policy_the_same_episodes(results, factory):
    (result,) = results(LSTM, "--episodes", 5, "--env", f"{ENVS}:{factory}")
    assert result["returns"] == result["lengths"] == by_hand(LSTM, "CartPole-v1", range(5))


def test_agents_that_share_a_recurrent_policy_each_have_their_own_state(results):
    (result,) = results(LSTM, "--episodes", 4, "--env", f"{ENVS}:TwoPoles")
    alone = by_hand(LSTM, "CartPole-v1", range(5))
    assert result["agent_returns"] == {"a": alone[:4], "b": alone[1:]}
    assert result["returns"] == np.add(alone[:4], alone[1:]).tolist()
    assert result["lengths"] == np.maximum(alone[:4], alone[1:]).tolist()


def auction_by_hand(left, right):
    from rllib_compat_guest.two_agents import Auction

    policies = {"left": compat.load_policy(TWO, left), "right": compat.load_policy(TWO, right)}
    env, earned = Auction(), dict.fromkeys(policies, 0.0)
    seen, _ = env.reset(seed=0)
    for _ in range(12):
        seen, rewards, *_ = env.step({name: policies[name].act(seen[name]) for name in seen})
        earned = {name: earned[name] + rewards[name] for name in earned}
    return {name: [total] for name, total in earned.items()}


@pytest.mark.parametrize(
    ("options", "policies"),
    [
        ((), ("learner", "rival")),  # The probe knows the mapping.
        (("--set", f"policy_mapping_fn={ENVS}:swapped"), ("rival", "learner")),
        (("--policy", "rival"), ("rival", "rival")),
    ],
)
def test_each_agent_gets_its_policy(results, options, policies):
    (result,) = results(TWO, "--episodes", 1, *AUCTION, *options)
    assert result["agent_returns"] == auction_by_hand(*policies)
    assert result["interval"] is None


def test_an_unknown_mapping_is_asked_for(command):
    status, _, err = command(f"{TWO}/checkpoint.zip", *AUCTION)
    assert status == 2
    assert "--set policy_mapping_fn=" in err


def test_a_tune_folder_shows_its_best_checkpoint(command, results, checkpoints, tmp_path):
    for number, name in enumerate([WEAK, GOOD, WEAK, PENDULUM]):
        saved = Fixture.open(checkpoints / name).unpack(tmp_path / f"unpacked-{number}")
        shutil.copytree(saved, tmp_path / "run" / "trial" / f"checkpoint_{number:06}")
    weak, good, _, other = results(tmp_path / "run", "--episodes", 3)
    assert weak["best"] == good["best"] == str(tmp_path / "run/trial/checkpoint_000001")
    assert weak["against_best"]["mean"] == pytest.approx(weak["mean"] - good["mean"])
    assert other["best"] is None  # It has another env.
    assert f"Best in CartPole-v1: {good['path']}" in command(tmp_path / "run", "--episodes", 2)[1]


def test_an_exported_file_earns_what_its_checkpoint_does(command, results, tmp_path):
    compat.export(LSTM, file := tmp_path / "agent.onnx")
    exported, checkpoint = results(file, LSTM, "--episodes", 3)
    (alone,) = results(file, "--episodes", 3, "--env", "CartPole-v1")
    assert exported["returns"] == checkpoint["returns"] == alone["returns"]
    for options, message in [((), "names no env"), (("--env", "Acrobot-v1"), "does not fit")]:
        status, _, err = command(file, *options)
        assert status == 2
        assert message in err


def test_min_return_holds_for_every_path(command):
    assert command(GOOD, "--episodes", 2, "--min-return", 150)[0] == 0
    status, out, _ = command(GOOD, WEAK, "--episodes", 2, "--min-return", 150)
    assert status == 1
    assert out.endswith(f"No mean return of at least 150: {WEAK}\n")


def test_a_path_that_fails_stops_no_other_and_passes_no_check(command):
    status, out, _ = command(TWO, GOOD, "--episodes", 1, "--min-return", 0, "--json")
    document = json.loads(out)
    assert (status, document["passed"]) == (2, False)
    assert "--env" in document["results"][0]["error"]
    assert len(document["results"][1]["returns"]) == 1


def test_a_step_limit_is_reported(results, tmp_path):
    (result,) = results(PENDULUM, "--episodes", 2, "--max-steps", 5)
    assert (result["lengths"], result["cut"]) == ([5, 5], 2)
    (tmp_path / "config.yaml").write_text("horizon: 7")
    (result,) = results(PENDULUM, "--episodes", 2, "--config", tmp_path / "config.yaml")
    assert result["lengths"] == [7, 7]
    assert "horizon" in result["notes"][-1]


@pytest.mark.parametrize(("fault", "message"), [("raises", "no such pole"), ("nan", "earned nan")])
def test_a_faulty_env_is_named_with_the_seed(command, tmp_path, fault, message):
    (config := tmp_path / "config.yaml").write_text(f"env_config: {{fault: '{fault}'}}")
    status, out, _ = command(WEAK, "--env", f"{ENVS}:Faulty", "--config", config, "--json")
    assert status == 1
    assert "seed 3" in json.loads(out)["error"]
    assert message in json.loads(out)["error"]


def test_without_trust_a_manifest_imports_nothing(command):
    status, _, err = command("ray-2.9.3/ppo-dict")
    assert status == 2
    assert "--import" in err


def test_the_writing_stack_plays_the_same_episodes(results):
    # Both sides take the env and the mapping from the manifest.
    (result,) = results(TWO, "--trust", "--episodes", 3)
    there = result["writing_stack"]
    assert (there["ray"], there["same_episodes"], there["lengths"]) == ("2.9.3", True, [12] * 3)
    assert there["agent_returns"]["left"] == pytest.approx(result["agent_returns"]["left"])
