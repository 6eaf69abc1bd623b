"""Files as people save them."""

import pytest

import compat
from compat.configs import read_experiments
from compat.configs.inputs.size_limits import MAX_BYTES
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
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_encodings_and_line_ends(tmp_path, encoding, newline):
    (found,) = read_experiments(write(tmp_path, YAML.replace("\n", newline).encode(encoding)))
    assert (found.name, found.algorithm, found.config) == ("größe", "ppo", CONFIG)


@pytest.mark.parametrize(("encoding", "word"), [("shift_jis", "環境"), ("cp1252", "größe")])
@pytest.mark.parametrize("name", ["c.yaml", "c.json"])
def test_a_legacy_encoding_is_named_and_never_garbled(tmp_path, name, encoding, word):
    file = write(tmp_path, f'{{"lr": 1,\n"env": "{word}"}}'.encode(encoding), name)
    with pytest.raises(InputError, match=r"line 2: .*Save it as UTF-8"):
        read_experiments(file)


def test_of_a_key_that_yaml_gives_twice_the_later_counts_with_a_note(tmp_path):
    text = "a:\n  run: PPO\n  config:\n    lr: 1\n    lr: 2\nb: {run: PPO, config: {lr: 3}}"
    twice, once = (compat.convert_config(write(tmp_path, text), experiment=it) for it in "ab")
    assert twice.settings["lr"] == 2
    assert "'lr' is given twice, on lines 4 and 5" in twice.assumed[0]
    assert not any("twice" in line for line in once.assumed)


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
MERGES = "a0: &a0 {k: 1}\n" + "".join(
    f"a{n + 1}: &a{n + 1} {{<<: [{f'*a{n},' * 9}]}}\n" for n in range(12)
)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.yaml", "", "empty"),
        ("c.yaml", "a: 1\n b: [\n", "line 2, column 3"),
        ("c.yaml", "a:\n\tb: 1\n", "line 2, column 1: .*not tabs"),
        ("c.json", '{"a":\xa01}', r"\\xa01"),
        ("c.json", "\n", "empty"),
        ("c.yaml", "a: !!bool maybe", "does not fit its tag"),
        ("c.yaml", "version https://git-lfs.github.com/spec/v1\nsize 1\n", "git lfs pull"),
        ("c.yaml", "a: " + "[" * 60 + "]" * 60, "at most"),
        ("c.yaml", MERGES, "at most"),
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
