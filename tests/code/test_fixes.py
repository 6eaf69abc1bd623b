"""What `--fix` writes, and what it leaves alone."""

import json
import textwrap
from pathlib import Path

import pytest

from tests.code.helpers import command, findings, fixed, write

PPO = "from ray.rllib.algorithms.ppo import PPO, PPOConfig\n"
TUNE = "from ray import tune\n"
FIXES = {
    "a chain keeps its comments": (
        PPO
        + """config = (
    PPOConfig()  # first
    .rollouts(
        num_rollout_workers = 2,  # two
        # about failures
        ignore_worker_failures=True,  # go on
        sample_async=False,
    )
    .resources(num_cpus_per_worker=1)
)
""",
        PPO
        + """config = (
    PPOConfig()  # first
    .env_runners(
        num_env_runners = 2,  # two
        # about failures
        # go on
    )
    .fault_tolerance(ignore_env_runner_failures=True)
    .env_runners(num_cpus_per_env_runner=1)
)
""",
    ),
    "imports keep the names that they bind": (
        "from ray.rllib.agents import ppo, a3c\n"
        "from ray.rllib.agents.dqn import DQNTrainer, DEFAULT_CONFIG as D  # mine\n"
        "from gym import spaces\nimport gym\n"
        "ppo.PPOTrainer, ppo.APPOTrainer, gym.spaces.Box\n",
        "from ray.rllib.algorithms import ppo\nfrom ray.rllib.agents import a3c\n"
        "from ray.rllib.algorithms.dqn import DQN as DQNTrainer, DQNConfig  # mine\n"
        "D = DQNConfig().to_dict()\n"
        "from gymnasium import spaces\nimport gymnasium as gym\n"
        "from ray.rllib.algorithms.appo import APPO\n"
        "ppo.PPO, APPO, gym.spaces.Box\n",
    ),
    "a key is renamed wherever it is read": (
        PPO + "c = {'num_sgd_iter': 1, 'horizon': None}\nc['num_sgd_iter'] += 1\nPPO(c)\n",
        PPO + "c = {'num_epochs': 1}\nc['num_epochs'] += 1\nPPO(c)\n",
    ),
    "results": (
        PPO + "r = PPO({}).train()\n"
        'print(f"""ü\n{r[\'episode_len_mean\']} {r.get(\'episode_reward_max\')}""")\n'
        'r["evaluation"].get("episode_reward_mean", 0)\n',
        PPO + "r = PPO({}).train()\n"
        "print(f\"\"\"ü\n{r['env_runners']['episode_len_mean']} "
        "{r.get('env_runners', dict()).get('episode_return_max')}\"\"\")\n"
        'r["evaluation"].get("env_runners", {}).get("episode_return_mean", 0)\n',
    ),
    "folders become absolute": (
        TUNE + "tune.run('PPO', local_dir='~/a')\ntune.run('PPO', local_dir='/a')\n",
        TUNE + "import os\n"
        "tune.run('PPO', storage_path=os.path.abspath(os.path.expanduser('~/a')))\n"
        "tune.run('PPO', storage_path='/a')\n",
    ),
    "signatures": (
        "from ray.rllib.algorithms.callbacks import DefaultCallbacks\n"
        "class A(DefaultCallbacks):\n"
        "    def on_episode_end(self, worker, episode): pass\n"
        "    def on_train_result(self, trainer, result, **kw): trainer.stop()\n",
        "from ray.rllib.algorithms.callbacks import DefaultCallbacks\n"
        "class A(DefaultCallbacks):\n"
        "    def on_episode_end(self, *, worker=None, episode, **kwargs): pass\n"
        "    def on_train_result(self, algorithm, result, **kw): algorithm.stop()\n",
    ),
    "a mapping": (
        PPO + "PPOConfig().multi_agent(policy_mapping_fn=lambda a: a)\n",
        PPO + "PPOConfig().multi_agent(policy_mapping_fn=lambda a, episode=None, **kwargs: a)\n",
    ),
    "a text in pieces, and an import that comes too late": (
        TUNE + "tune.run('PPO', local_dir='a' 'b')\nimport os\n",
        TUNE + "import os\ntune.run('PPO', storage_path=os.path.abspath('a' 'b'))\nimport os\n",
    ),
    "reports": (TUNE + "tune.report(a=1)\n", TUNE + "tune.report(dict(a=1))\n"),
}
LEFT_ALONE = {
    "a model dict": PPO + "PPOConfig().training(model={'fcnet_hiddens': [8]})",
    "both spellings": PPO + "PPOConfig().training(sgd_minibatch_size=1, minibatch_size=2)",
    "a key that unseen code reads": PPO + "c = {'num_sgd_iter': 1}\nPPO(c)\nf(c)['num_sgd_iter']",
    "a key that a function takes": PPO
    + "def f(num_sgd_iter): ...\nc = {'num_sgd_iter': 1}\nPPO(c)\nf(**c)",
    "a key in a variable": PPO + "K = 'num_sgd_iter'\nPPO({K: getattr(args, K)})",
    "an env in the old convention": "import gym\nclass E(gym.Env):\n    def reset(self): ...",
    "an env that gym makes": "import gym\ngym.make('CartPole-v1')",
    "a value with an effect": PPO + "PPO({'sample_async': launch()})",
    "a key in a template": PPO + "c = {'num_sgd_iter': 1}\nPPO(c)\n'%(num_sgd_iter)s' % c",
    "a key in a list": PPO + "PPO({'num_sgd_iter': 1})\nshow(columns=['num_sgd_iter'])",
    "a key that a sampler reads": PPO
    + "PPO({'num_sgd_iter': 1, 'lr': draw(lambda spec: spec.config.num_sgd_iter)})",
    "a key that a file may override": PPO + "PPO({'num_sgd_iter': 1, **load()})",
    "a key in pieces": PPO + "PPO({'num_sgd' '_iter': 1})",
    "a switch to the old API": PPO + "PPOConfig().experimental(_enable_new_api_stack=False)",
    "what is off only for other algorithms": TUNE
    + "tune.run('DQN', config={'prioritized_replay': False})",
    "a star import that would lose a name": "from ray.rllib.agents.ppo import *\nPPOTrainer",
    "spaces of an env with no base class": "from gym import spaces\n"
    "class E:\n    def step(self, a): return 1, 2, 3, 4",
    "a callback that is called by position": "from ray.rllib.algorithms import callbacks\n"
    "class A(callbacks.DefaultCallbacks):\n"
    "    def on_episode_end(self, worker, episode, **kw): pass\n"
    "A().on_episode_end(1, 2)",
    "an option that may be a URI": TUNE
    + "import os\ntune.RunConfig(storage_path=os.getenv('OUT', 'results'))",
    "a folder that may be a URI": TUNE + "tune.run('PPO', local_dir=folder)",
}


@pytest.mark.parametrize("title", FIXES)
def test_a_fix(title, tmp_path):
    before, after = FIXES[title]
    assert fixed(write(tmp_path, before)) == after
    assert fixed(write(tmp_path, after)) == after


@pytest.mark.parametrize("title", LEFT_ALONE)
def test_no_fix_where_the_meaning_might_change(title, tmp_path):
    file = write(tmp_path, LEFT_ALONE[title])
    assert any(it.breaks for it in findings(file))
    assert fixed(file) == file.read_text()


@pytest.mark.parametrize(
    "script", sorted(Path(__file__).with_name("eras").glob("*.py")), ids=lambda it: it.stem
)
def test_a_script_of_each_era_is_right_at_home_and_is_fixed_for_today(script, tmp_path):
    own = script.stem.removeprefix("ray_").replace("_", ".")
    assert [it for it in findings(script, target=own) if it.breaks] == []
    assert [it for it in findings(write(tmp_path, fixed(script))) if it.edits or it.breaks] == []


@pytest.mark.parametrize(
    ("head", "encoding", "end"),
    [("", "utf-8-sig", "\r\n"), ("# coding: latin-1\n", "latin-1", "\n"), ("", "utf-8", "\r")],
)
def test_encoding_line_ends_mode_and_links_are_kept(head, encoding, end, tmp_path, capsys):
    def saved(code):
        return f"{head}{code}".replace("\n", end).encode(encoding)

    file, link = tmp_path / "real.py", tmp_path / "link.py"
    file.write_bytes(saved(TUNE + "if 1:\n\t'é', tune.run('PPO', local_dir='a')  # é"))
    file.chmod(0o750)
    link.symlink_to(file)
    assert command(capsys, link, "--fix")[0] == 0
    assert file.read_bytes() == saved(
        TUNE + "import os\nif 1:\n\t'é', tune.run('PPO', storage_path=os.path.abspath('a'))  # é"
    )
    assert link.is_symlink() and file.stat().st_mode & 0o777 == 0o750


def notebook(*cells):
    stored = [
        {"cell_type": kind, "metadata": {}, "outputs": [1.50], "source": text.splitlines(True)}
        for kind, text in cells
    ]
    return json.dumps({"cells": stored, "nbformat": 4}, indent=1, ensure_ascii=False) + "\n"


def test_a_notebook(tmp_path, capsys):
    def cells(call):
        return notebook(
            ("markdown", "é .rollouts("),
            ("code", "!pip install ray\n%load_ext tensorboard\n" + PPO + "config = PPOConfig()"),
            ("code", "%%bash\nls -l ("),
            ("code", "def broken(:"),
            ("code", f'%%time\nfiles = !ls\nrest = (7\n  %len("é"))\nconfig.{call}'),
        )

    file = tmp_path / "a.ipynb"
    file.write_text(cells("rollouts()"))
    broken, found = findings(file)
    assert (broken.kind, broken.cell, found.cell) == ("syntax", 4, 5)
    assert file.read_text().splitlines()[found.line - 1][found.column - 1 :] == 'rollouts()"'
    command(capsys, file, "--fix")
    assert file.read_text() == cells("env_runners()")


def test_a_key_that_another_script_reads_keeps_its_name(tmp_path, capsys):
    settings = write(tmp_path, "CONFIG = {'num_sgd_iter': 2}\n", "settings.py")
    write(tmp_path, "import settings\nprint(settings.CONFIG['num_sgd_iter'])\n", "plot.py")
    write(tmp_path, PPO + "from settings import CONFIG\nPPO(CONFIG)\n")
    assert command(capsys, tmp_path, "--fix")[0] == 1
    assert settings.read_text() == "CONFIG = {'num_sgd_iter': 2}\n"


def test_a_fix_reaches_into_an_imported_file(tmp_path, capsys):
    settings = write(tmp_path, "CONFIG = {'num_sgd_iter': 2}\n", "settings.py")
    code = textwrap.dedent(PPO + "from settings import *\nPPO(CONFIG)\nCONFIG['num_sgd_iter']\n")
    script = write(tmp_path, code)
    assert command(capsys, tmp_path, "--fix")[0] == 0
    assert "num_epochs" in settings.read_text() and "num_epochs" in script.read_text()
