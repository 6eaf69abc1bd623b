"""Writing for other releases of Ray. Each test builds that release's stack: `nox -s targets`."""

import itertools
import json
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import compat
from compat.errors import InputError
from compat.fixtures import Fixture
from compat.fixtures.guests import work_folder
from compat.migration import Report
from compat.stacks import build, find_stack
from tests.configs import replayed
from tests.migration.printed import STEPS, lines_in, require_going_on, train_under_tune

AGENTS = "rllib_compat_guest.two_agents"
TWO_AGENTS = ["--set", f"env={AGENTS}:Auction", "--set", f"policy_mapping_fn={AGENTS}:policy_for"]


def command(*words, status=0):
    done = subprocess.run(
        [sys.executable, "-P", "-m", "compat", *map(str, words)], capture_output=True, text=True
    )
    assert done.returncode == status, done.stdout[-3000:] + done.stderr[-3000:]
    return done


def in_stack(ray, *arguments):
    """The last line that plain Ray prints, as JSON."""
    venv = build(find_stack(ray))
    with work_folder() as work:
        variables = {**venv.environment(work / "home"), "TMPDIR": str(work)}
        done = subprocess.run(
            [venv.python, *arguments], cwd=work, env=variables, capture_output=True, text=True
        )
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.parametrize(
    ("target", "name", "options", "limit"),
    [
        ("2.40", "2.4.0/dqn-multiagent", TWO_AGENTS, STEPS),
        ("2.49", "1.13.0/sac-pendulum", [], STEPS),
        ("2.55", "2.4.0/ppo-frozenlake", [], "time_total_s"),
    ],
)
def test_the_lines_for_tune_stop_at_other_limits(
    checkpoints, tmp_path, target, name, options, limit
):
    fixture, out = Fixture.open(checkpoints / f"ray-{name}"), tmp_path / "new"
    printed = command("migrate", fixture.folder, "-o", out, "--target", target, *options).stdout
    start = Report.load(out).counters
    goal = start[limit] + {STEPS: 200, "time_total_s": 1}[limit]
    program = re.sub(r"(?m)^stop = .*", f"stop = {{{limit!r}: {goal}}}", lines_in(printed))
    results, _ = train_under_tune(program, target, tmp_path / "trial")
    seconds = compat.read(fixture.folder / "checkpoint.zip").counters["seconds"]
    require_going_on(results, fixture.manifest["state"]["counters"], seconds)
    assert [row[limit] >= goal for row in results] == [False] * (len(results) - 1) + [True]


def test_with_import_and_set_reach_the_targets_stack(checkpoints, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = f"import iniconfig\nfrom {AGENTS} import Auction\n\nclass Mine(Auction): ...\n"
    Path("mine.py").write_text(source)
    Path("rules.py").write_text(
        "def who(agent, *_, **__):\n    return 'learner' if agent == 'left' else 'rival'\n"
    )
    words = ["migrate", checkpoints / "ray-2.4.0/dqn-multiagent", "-o", "new", "--target", "2.49"]
    words += ["--import", "mine", "--set", "env=mine:Mine", "--set", "policy_mapping_fn=rules:who"]
    assert "iniconfig" in command(*words, status=2).stderr
    report = json.loads(command(*words, "--with", "iniconfig", "--json").stdout)
    assert (report["ray"], report["verified"]) == ("2.49.2", True)
    assert report["given"]["with"] == ["iniconfig"]
    assert "optimizer on restore" in {loss["what"] for loss in report["lost"]}


@pytest.mark.parametrize("target", ["2.48", "2.49"])
def test_the_report_says_whether_remote_runners_get_the_filter(checkpoints, tmp_path, target):
    fixture = Fixture.open(checkpoints / "ray-1.13.0" / "ppo-pendulum-filter")
    out = tmp_path / "new"
    report = compat.migrate(fixture.folder, out, config={"num_workers": 1}, target=target)
    script = Path(__file__).parents[1] / "migration" / "plain_ray.py"
    local, remote = in_stack(target, script, out)["runners"]
    saved = fixture.manifest["state"]["policies"]["default_policy"]["filter"]["0"]["count"]
    assert (local["filter"], local["weights"]) == (saved, remote["weights"])
    is_lost = "the remote runners' filter" in {loss.what for loss in report.lost}
    assert remote["filter"] == (0 if is_lost else saved)


_TRAINING = """
    import json, sys
    from rllib_compat_guest.runtime import private_ray, stop_algorithm
    iterations = []
    with private_ray():
        for file in sys.argv[1:]:
            exec(open(file).read(), names := {"__name__": "converted"})
            algorithm = names["config"].build()
            iterations.append(algorithm.train()["training_iteration"])
            stop_algorithm(algorithm)
    print(json.dumps(iterations))
"""


@pytest.mark.parametrize("target", ["2.40", "2.49", "2.52", "2.53"])
def test_converted_configs_train_in_the_target(tmp_path, target):
    small = {"num_workers": 0, "min_time_s_per_iteration": 0, "env": "CartPole-v1"}
    replay = {"min_sample_timesteps_per_iteration": 40, "learning_starts": 20, **small}
    olds = {
        "APPO": {**small, "train_batch_size": 50},
        "DQN": {**replay, "adam_epsilon": 1e-5, "clip_rewards": True},
        "SAC": {**replay, "env": "Pendulum-v1", "train_batch_size": 16},
    }
    for name, old in olds.items():
        conversion = compat.convert_config(old, algorithm=name, from_ray="2.0", target=target)
        (tmp_path / f"{name}.py").write_text(conversion.as_python())
    with pytest.raises(InputError, match=f"is for Ray {target}"):
        _ = conversion.config
    files = sorted(tmp_path.glob("*.py"))
    assert in_stack(target, "-c", textwrap.dedent(_TRAINING), *files) == [1, 1, 1]


_REPLAYING = """
    import json, sys
    from rllib_compat_guest.runtime import private_ray, stop_algorithm
    sys.path.insert(0, sys.argv[1])
    from tests.configs.replayed import replayed
    samples = []
    with private_ray():
        for file in sys.argv[2:]:
            exec(open(file).read(), names := {"__name__": "converted"})
            algorithm = names["config"].build()
            samples.append(replayed(algorithm))
            stop_algorithm(algorithm)
    print(json.dumps(samples))
"""


@pytest.mark.parametrize("target", ["2.41", "2.49"])
def test_n_step_returns_reach_the_end_of_an_episode_in_the_target(tmp_path, target, monkeypatch):
    root = Path(__file__).parents[2]
    monkeypatch.chdir(root)
    for number, kind in enumerate(itertools.product([False, True], repeat=2)):
        old = replayed.old_config(*kind)
        conversion = compat.convert_config(old, algorithm="DQN", from_ray="1.13", target=target)
        (tmp_path / f"{number}.py").write_text(conversion.as_python())
    found = in_stack(target, "-c", textwrap.dedent(_REPLAYING), root, *tmp_path.glob("*.py"))
    assert found == [replayed.EXPECTED] * 4


def test_a_target_with_no_place_for_that_callback_warns_of_n_step():
    old = {"env": "CartPole-v1", "n_step": 3}
    conversion = compat.convert_config(old, algorithm="DQN", from_ray="1.13", target="2.40")
    assert any("can then unlearn" in line for line in conversion.differences)


def test_a_setting_that_the_target_lacks_blocks():
    old = {"env": "CartPole-v1", "episodes_to_numpy": False}
    with pytest.raises(compat.CompatError, match=r"Ray 2\.40\.0 has no such setting"):
        compat.convert_config(old, algorithm="PPO", from_ray="2.55", target="2.40")


def test_a_result_is_checked_and_then_migrated_again(checkpoints, tmp_path):
    old = Fixture.open(checkpoints / "ray-1.13.0" / "ppo-image")
    code = {
        "imports": old.manifest["migrate"]["import"],
        "replacements": old.manifest["migrate"]["set"],
    }
    compat.migrate(old.folder, tmp_path / "first", target="2.44", **code)
    advice = command("inspect", tmp_path / "first").stdout
    assert "Migrate it" not in advice and "migrated already" in advice
    graded = command("check", tmp_path / "first", "--trust", "--json", status=1).stdout
    verdicts = {it["route"]: (it["status"], it["cause"]) for it in json.loads(graded)["cells"]}
    assert verdicts == {"stock": ("failed", "migrated already"), "migrated": ("passed", None)}
