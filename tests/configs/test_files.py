"""Files as people save them."""

import pytest

import compat
from compat.configs import read_experiments
from compat.configs.files import MAX_BYTES
from compat.errors import InputError
from compat.fixtures import Fixture

YAML = """\
größe:
    run: ppo
    env: CartPole-v1
    stop: {episode_reward_mean: 1e2}
    config:
        lr: 1e-4
        horizon: None
        env_config: {since: 2020-01-02}
"""
CONFIG = {"env": "CartPole-v1", "lr": 1e-4, "horizon": None, "env_config": {"since": "2020-01-02"}}


def write(folder, content, name="config.yaml"):
    file = folder / name
    file.write_bytes(content.encode() if isinstance(content, str) else content)
    return file


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_encodings_and_line_ends(tmp_path, encoding, newline):
    (found,) = read_experiments(write(tmp_path, YAML.replace("\n", newline).encode(encoding)))
    assert (found.name, found.algorithm, found.config) == ("größe", "ppo", CONFIG)


def test_stop_keys_get_todays_names(tmp_path):
    conversion = compat.convert_config(write(tmp_path, YAML))
    assert conversion.algorithm == "PPO"
    assert conversion.stop == {"env_runners/episode_return_mean": 100}


def test_a_key_beside_config_is_not_lost(tmp_path):
    file = write(tmp_path, YAML + "    gamma: 0.5\n    num_samples: 3\n")
    conversion = compat.convert_config(file, strict=False)
    assert [(key.key, key.to) for key in conversion.blockers] == [("gamma", "config.gamma")]


def test_several_experiments_share_an_anchor(tmp_path):
    text = "a: {run: PPO, config: &c {gamma: 0.5}}\nb: {run: DQN, config: {<<: *c, lr: 1}}"
    file = write(tmp_path, text)
    assert [it.config for it in read_experiments(file)] == [{"gamma": 0.5}, {"gamma": 0.5, "lr": 1}]
    assert compat.convert_config(file, experiment="b").algorithm == "DQN"
    with pytest.raises(InputError, match="'a', 'b'"):
        compat.convert_config(file)


ALIASES = "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.yaml", "", "empty"),
        ("c.yaml", "a: 1\n b: [\n", "line 2, column 3"),
        ("c.yaml", "lr: 1\ngamma: 1\nlr: 2\n", "line 3, column 1: the key 'lr' is given twice"),
        ("c.yaml", "- 1\n- 2\n", "expected keys and values"),
        ("c.yaml", "a: !!python/object/apply:os.getcwd []", "line 1, column 4"),
        ("c.yaml", "a: &a [*a]", "contain itself"),
        ("c.yaml", ALIASES, "at most"),
        ("c.yaml", "a: {run: PPO, config: [1]}", "`config` to be a dict"),
        ("c.yaml", "a: {run: PPO}\nlr: 1", "indentation"),
        ("c.yaml", b"a: 1\n\x01", "line 2"),
        ("c.json", '{"lr": 1,\n "gamma": }', "line 2, column 11"),
        ("c.json", '{"lr": 1, "lr": 2}', "twice"),
        ("c.json", "[" * 100_000, "too deeply"),
        ("c.json", b" " * (MAX_BYTES + 1), "at most 5 MB"),
        ("c.py", "config = {}", "not run"),
        ("params.pkl", b"\x80\x04K\x01.", "config dict"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "bytes",
)
def test_a_bad_file_is_named_with_the_place(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message) as caught:
        read_experiments(write(tmp_path, content, name))
    assert name in str(caught.value)


@pytest.mark.parametrize("stack", ["0.8.7", "2.4.0", "2.40.0"])
def test_a_checkpoint_gives_its_config(checkpoints, tmp_path, stack):
    checkpoint = Fixture.open(checkpoints / f"ray-{stack}" / "ppo-pendulum-filter").unpack(tmp_path)
    calls = compat.convert_config(checkpoint, algorithm="PPO").plan.calls
    assert calls["environment"]["env"] == "Pendulum-v1"
    assert calls["training"]["num_epochs"] == 3
    assert calls["rl_module"]["model_config"]["fcnet_hiddens"] == [16, 16]
    assert calls["env_runners"]["env_to_module_connector"].kwargs["normalize"]
