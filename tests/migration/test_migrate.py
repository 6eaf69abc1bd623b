"""`migrate`, as users meet it. tests/matrix takes every fixture through it."""

import hashlib
import json
import pickle
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import pytest

import compat
from compat.errors import InputError, RefusedError
from compat.fixtures import Fixture
from compat.fixtures.guests import work_folder
from compat.migration import Report, supported_ray
from compat.stacks import build, current_stack
from rllib_compat_guest.runtime import stop_algorithm

pytestmark = pytest.mark.usefixtures("local_ray")
HERE = Path(__file__).parent


def digests(folder):
    files = filter(Path.is_file, folder.rglob("*"))
    return {file: hashlib.sha256(file.read_bytes()).hexdigest() for file in files}


def saved_config(checkpoint, **changes):
    return {**compat.read(checkpoint).config, **changes}


@pytest.fixture
def restore():
    from ray.rllib.algorithms.algorithm import Algorithm

    restored = []

    def load(folder):
        restored.append(Algorithm.from_checkpoint(str(folder)))
        return restored[-1]

    yield load
    for algorithm in restored:
        stop_algorithm(algorithm)


def test_plain_ray_restores_the_result_onto_remote_runners_too(checkpoints, unpacked, tmp_path):
    name = "1.13.0/ppo-pendulum-filter"
    old = unpacked(name)
    before = digests(tmp_path / "old")
    compat.migrate(old, tmp_path / "new", config=saved_config(old, num_workers=1))
    assert digests(tmp_path / "old") == before

    venv = build(current_stack())
    with work_folder() as work:
        command = [venv.python, HERE / "plain_ray.py", tmp_path / "new"]
        variables = {**venv.environment(work / "home"), "TMPDIR": str(work)}
        done = subprocess.run(command, cwd=work, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    found = json.loads(done.stdout.splitlines()[-1])
    state = Fixture.open(checkpoints / f"ray-{name}").manifest["state"]
    weights = compat.read(old).policies["default_policy"].weights["_logits._model.0.weight"]
    count = state["policies"]["default_policy"]["filter"]["0"]["count"]
    wanted = {"weights": pytest.approx(abs(weights).sum()), "filter": count}
    assert found["runners"] == [wanted, wanted]
    assert found["iteration"] == state["counters"]["iteration"] + 1


@pytest.mark.parametrize("name", ["1.13.0/ppo-cartpole", "2.55.1/impala-cartpole"])
def test_a_run_on_64_workers_and_gpus_migrates_here(unpacked, tmp_path, restore, name):
    old = unpacked(name)
    large = {"num_workers": 64, "num_gpus": 8, "train_batch_size": 64 * 1024}
    if name.startswith("2"):
        large = {"num_env_runners": 64, "num_learners": 8, "num_gpus_per_learner": 1}
    config = saved_config(old, **large)
    report = compat.migrate(old, tmp_path / "as-it-was", config=config)
    assert any("num_env_runners=64" in note for note in report.notes)
    assert compat.read(tmp_path / "as-it-was").config["num_env_runners"] == 64
    compat.migrate(old, tmp_path / "local", config=config, local=True)
    assert restore(tmp_path / "local").config.num_env_runners == 0


def test_the_report_accounts_for_every_tensor_and_is_saved(checkpoints, tmp_path):
    fixture = Fixture.open(checkpoints / "ray-1.8.0" / "dqn-dueling")
    report = compat.migrate(fixture.folder, tmp_path / "new")
    saved = fixture.manifest["state"]["policies"]["default_policy"]["tensors"]
    assert {it.source for it in report.tensors} - {None} == set(saved)
    built = compat.read(tmp_path / "new").policies["default_policy"].weights
    assert {it.target for it in report.tensors} - {None} == set(built)
    assert "replay buffer" in {loss.what for loss in report.lost}
    assert report.verified
    assert Report.load(tmp_path / "new") == report


@pytest.mark.parametrize("folder", sorted(HERE.glob("format-*")), ids=lambda it: it.name)
def test_a_report_of_each_format_opens_whole(folder):
    assert Report.load(folder).as_json() == json.loads((folder / "migration.json").read_text())


def test_without_a_probe_it_does_not_claim_to_be_verified(unpacked, tmp_path):
    report = compat.migrate(unpacked("2.9.3/ppo-frozenlake-tf"), tmp_path / "new")
    assert not report.verified
    assert "Not verified" in str(report)


def test_a_lambda_is_named_and_replaced_never_revived(unpacked, tmp_path, restore):
    old, env = unpacked("2.4.0/dqn-multiagent"), "rllib_compat_guest.two_agents:Auction"
    with pytest.raises(RefusedError, match=r"<lambda>.*--set .*policy_mapping_fn=MODULE:NAME"):
        compat.migrate(old, tmp_path / "new", replacements={"env": env})
    assert not (tmp_path / "new").exists()
    compat.migrate(
        old, tmp_path / "new", replacements={"env": env}, policy_mapping_fn=lambda *_: "rival"
    )
    assert restore(tmp_path / "new").config.policy_mapping_fn("left", None) == "rival"


def test_a_custom_model_comes_only_through_import(unpacked, tmp_path):
    with pytest.raises(RefusedError, match=r"--import rllib_compat_guest\.custom"):
        compat.migrate(unpacked("2.4.0/ppo-custom-model"), tmp_path / "new")


@pytest.mark.parametrize(
    ("name", "why"),
    [("2.4.0/ppo-attention-tune", "attention"), ("2.4.0/sac-pendulum", "tanh")],
)
def test_what_is_not_exact_on_the_new_api_stays_on_the_old(unpacked, tmp_path, name, why):
    old = unpacked(name)
    with pytest.raises(RefusedError, match=why):
        compat.migrate(old, tmp_path / "new", api="new")
    report = compat.migrate(old, tmp_path / "new")
    assert (report.api, why in report.api_reason) == ("old", True)


def test_an_env_in_an_old_convention_is_adapted_and_the_report_says_so(unpacked, tmp_path, restore):
    env = "tests.migration.test_migrate:OldCartPole"
    report = compat.migrate(unpacked("1.8.0/ppo-lstm"), tmp_path / "new", env=env)
    assert report.needs_package
    assert restore(tmp_path / "new").train()["env_runners"]["episode_return_mean"] > 5


class OldCartPole:
    def __init__(self):
        self.inner = gym.make("CartPole-v1")
        self.observation_space = self.inner.observation_space
        self.action_space = self.inner.action_space

    def seed(self, seed):
        self.inner.reset(seed=seed)

    def reset(self):
        return self.inner.reset()[0]

    def step(self, action):
        observation, reward, terminated, truncated, info = self.inner.step(action)
        return observation, reward, terminated or truncated, info


def test_a_checkpoint_with_no_config_and_no_spaces_asks_for_flags(unpacked, tmp_path):
    bare = shutil.copytree(unpacked("0.8.7/ppo-frozenlake"), tmp_path / "a" / "b" / "c")
    with pytest.raises(InputError, match=r"(?s)--algorithm NAME.*--spaces FILE or --env ID"):
        compat.migrate(bare, tmp_path / "new")
    report = compat.migrate(bare, tmp_path / "new", algorithm="PPO", env="FrozenLake-v1")
    assert any("activation is tanh" in line for line in report.assumed)


def test_nothing_that_a_checkpoint_names_is_run(unpacked, tmp_path):
    marker = tmp_path / "was-run"

    class Touch:
        def __reduce__(self):
            return Path.touch, (marker,)

    old = unpacked("0.8.7/ppo-frozenlake")
    config = {"env": "FrozenLake-v0", "framework": "torch", "callbacks": Touch()}
    (old.parent / "params.pkl").write_bytes(pickle.dumps(config))
    with pytest.raises(RefusedError, match="callbacks"):
        compat.migrate(old, tmp_path / "new", algorithm="PPO")
    compat.migrate(old, tmp_path / "new", algorithm="PPO", drop=["callbacks"])
    assert not marker.exists()


def test_it_never_replaces_files(unpacked, tmp_path):
    (tmp_path / "new").mkdir()
    (tmp_path / "new" / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        compat.migrate(unpacked("2.4.0/ppo-cartpole"), tmp_path / "new")
    with pytest.raises(InputError, match="local folder"):
        compat.migrate(tmp_path / "old", "s3://bucket/new")


def test_a_folder_goes_on_past_a_failure(unpacked, tmp_path):
    for name in "abc":
        unpacked("2.9.3/ppo-frozenlake", f"old/{name}")
    (tmp_path / "old" / "b" / "algorithm_state.pkl").write_bytes(b"")
    batch = compat.migrate(tmp_path / "old", tmp_path / "new")
    assert [it.job.name for it in batch.failures] == ["b"]
    assert batch.exit_status == 1
    assert sorted(it.name for it in (tmp_path / "new").iterdir()) == ["a", "c"]

    first = digests(tmp_path / "new")
    unpacked("2.9.3/ppo-frozenlake", "old/b")
    assert compat.migrate(tmp_path / "old", tmp_path / "new").exit_status == 0
    assert first.items() < digests(tmp_path / "new").items()


def test_a_kill_leaves_only_whole_checkpoints(unpacked, tmp_path):
    for number in range(20):
        unpacked("2.9.3/ppo-frozenlake", f"old/{number}")
    command = [sys.executable, "-m", "compat", "migrate", tmp_path / "old", "-o", tmp_path / "new"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("[1/20]"))
        process.send_signal(signal.SIGTERM)
        assert "Traceback" not in process.stderr.read()
    left = list((tmp_path / "new").iterdir())
    assert 0 < len(left) < 20
    assert all(Report.load(it).tensors and compat.read(it).policies for it in left)


def test_an_unsupported_ray_is_named_plainly(unpacked, tmp_path, monkeypatch):
    monkeypatch.setattr(supported_ray, "OLDEST_RAY", "99.0")
    with pytest.raises(RefusedError, match=r"needs Ray 99\.0 or later, and this environment has"):
        compat.migrate(unpacked("2.4.0/ppo-cartpole"), tmp_path / "new")


def test_the_public_tensorflow_checkpoint_migrates_and_trains(samples, tmp_path, restore):
    old = samples / "checkpoints" / "tf-0.8-no-config"
    report = compat.migrate(
        old, tmp_path / "new", algorithm="PPO", env="MountainCar-v0", local=True
    )
    assert any("activation" in line for line in report.assumed)
    assert restore(tmp_path / "new").train()["training_iteration"] == 21


@pytest.mark.parametrize(
    ("name", "error", "words"),
    [
        ("tf-0.8-trial", InputError, "--spaces"),
        ("flat-weights/checkpoint_20", RefusedError, "flat vector"),
        ("agent-state-2018", RefusedError, "flat vector"),
    ],
)
def test_public_checkpoints_that_lack_something_say_what(samples, tmp_path, name, error, words):
    with pytest.raises(error, match=words):
        compat.migrate(samples / "checkpoints" / name, tmp_path / "new")


def test_a_partial_config_is_laid_over_the_saved_one(unpacked, tmp_path):
    compat.migrate(unpacked("2.4.0/ppo-cartpole"), tmp_path / "new", config={"lr": 0.125})
    config = compat.read(tmp_path / "new").config
    assert (config["lr"], config["gamma"]) == (0.125, 0.98)


def test_a_mapping_function_that_names_no_saved_policy_is_refused(checkpoints, tmp_path):
    with pytest.raises(RefusedError, match="'nobody'"):
        compat.migrate(
            checkpoints / "ray-2.4.0" / "dqn-multiagent",
            tmp_path / "new",
            policy_mapping_fn=lambda *_, **__: "nobody",
        )


def test_ppo_does_not_pass_for_dqn(unpacked, tmp_path):
    bare = shutil.copytree(unpacked("0.8.7/ppo-frozenlake"), tmp_path / "a" / "b" / "c")
    with pytest.raises(RefusedError, match="KL coefficient"):
        compat.migrate(bare, tmp_path / "new", algorithm="DQN", env="FrozenLake-v1")


def test_a_filter_that_was_never_saved_must_be_given_up_by_name(unpacked, tmp_path):
    old = unpacked("2.20.0/ppo-pendulum-filter-newapi")
    with pytest.raises(RefusedError, match="--drop filter"):
        compat.load_policy(old)
    report = compat.migrate(old, tmp_path / "new", drop=["filter"])
    assert "filter" in {loss.what for loss in report.lost}


@pytest.mark.parametrize(
    "name",
    ["2.9.3.zip/policy", "2.9.3.zip/algorithm-msgpack", "2.61.0.zip/algorithm-msgpack"],
)
def test_other_kinds_of_checkpoint_migrate_and_train(tmp_path, restore, name):
    compat.migrate(HERE.parent / "reading" / "kinds" / f"ray-{name}", tmp_path / "new", local=True)
    assert restore(tmp_path / "new").train()["learners"]["default_policy"]["total_loss"]


def test_one_process_can_migrate_twice(checkpoints, tmp_path):
    """Each call starts a private Ray of its own."""
    script = "import sys, compat\nfor out in 'ab': compat.migrate(sys.argv[1], out)"
    source = checkpoints / "ray-2.4.0" / "ppo-frozenlake"
    subprocess.run([sys.executable, "-c", script, source], cwd=tmp_path, check=True)
    assert Report.load(tmp_path / "b").verified
