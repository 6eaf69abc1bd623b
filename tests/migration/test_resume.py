"""`migrate` on a folder, run again with the same output."""

import json
import os
import shutil
from pathlib import Path

import pytest
from gymnasium import spaces

import compat
from compat.errors import InputError
from compat.fixtures import Fixture
from compat.migration import Report, batch
from compat.migration.output import stamps
from compat.model import sources
from compat.model.hints import Hints
from rllib_compat_guest.runtime import stop_algorithm

pytestmark = pytest.mark.usefixtures("local_ray")


@pytest.fixture(scope="module")
def first_run(checkpoints, tmp_path_factory, local_ray):
    root = tmp_path_factory.mktemp("first") / "project"
    for name in "ab":
        Fixture.open(checkpoints / "ray-2.9.3" / "ppo-frozenlake").unpack(root / "old" / name)
    (root / "config.yaml").write_text("lr: 0.125")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        assert fates(migrate()) == [None, None]
    return root, shutil.copytree(root, root.with_name("spare"))


@pytest.fixture(autouse=True)
def project(first_run, monkeypatch):
    """The folder as the first run left it."""
    root, spare = first_run
    shutil.rmtree(root)
    monkeypatch.chdir(shutil.copytree(spare, root))


def migrate(source="old", out="new", **options):
    return compat.migrate(source, out, **{"config": "config.yaml", **options})


def fates(result):
    return [it.earlier if it.report else f"failed: {it.earlier}" for it in result.outcomes]


def contents(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


def test_when_nothing_has_changed_it_says_so_and_writes_nothing():
    Path("new/a/notes.txt").write_text("mine")
    before = contents("new")
    for file in Path().rglob("*"):
        os.utime(file, (0, 0))
    result = migrate(Path("old").absolute())
    assert (fates(result), result.exit_status) == (["kept", "kept"], 0)
    assert "Nothing to do" in str(result)
    assert contents("new") == before


def test_a_replaced_source_is_migrated_again_and_ray_restores_it(unpacked):
    from ray.rllib.algorithms.algorithm import Algorithm

    shutil.rmtree("old/b")
    shutil.move(unpacked("2.9.3/ppo-cartpole"), "old/b")
    result = migrate()
    assert fates(result) == ["kept", "replaced"]
    assert "b: migrated again, replacing the earlier result, since the checkpoint" in str(result)
    assert Report.load(Path("new/b")).output == "new/b"
    assert compat.read("new/b").env == "CartPole-v1"
    stop_algorithm(Algorithm.from_checkpoint(os.path.abspath("new/b")))
    assert fates(migrate()) == ["kept", "kept"]
    stamps.Stamp.load(Path("new/b")).require_replaceable(Path("new/b"), "old/b")


def test_an_edited_config_replaces_only_what_the_user_left_alone():
    Path("config.yaml").write_text("lr: 0.625")
    Path("new/a/notes.txt").write_text("mine")
    before = contents("new/a")
    result = migrate()
    assert (fates(result), result.exit_status) == (["failed: stale", "replaced"], 1)
    assert "notes.txt" in result.outcomes[0].error and "Move it away" in result.outcomes[0].error
    assert contents("new/a") == before
    assert compat.read("new/b").config["lr"] == 0.625


def test_python_values_are_compared_too():
    def options():
        pair = spaces.Discrete(16), spaces.Discrete(4)
        return {"api": "old", "config": {"lr": 0.5}, "spaces": pair, "callbacks": callbacks}

    from ray.rllib.callbacks.callbacks import RLlibCallback

    callbacks = type("Callbacks", (RLlibCallback,), {"__module__": "__main__"})
    assert fates(migrate(**options())) == ["replaced", "replaced"]
    assert Report.load(Path("new/a")).api == "old"
    assert fates(migrate(**options())) == ["kept", "kept"]


def test_if_migrating_again_fails_the_old_result_stays_and_is_called_stale():
    before = contents("new")
    Path("old/a/algorithm_state.pkl").write_bytes(b"")
    result = migrate()
    assert (fates(result), result.exit_status) == (["failed: stale", "kept"], 1)
    assert "The earlier result in new/a is stale, since the checkpoint changed." in str(result)
    assert contents("new") == before


@pytest.mark.parametrize(
    ("file", "text", "words"),
    [
        (stamps.FILE_NAME, None, "an earlier rllib-compat wrote it"),
        (stamps.FILE_NAME, "[]", "cannot be read"),
        (stamps.FILE_NAME, '{"format": 2}', "Upgrade rllib-compat"),
        ("algorithm_state.pkl", "trained on", "was changed after it was migrated"),
    ],
)
def test_a_result_that_cannot_be_vouched_for_is_neither_trusted_nor_replaced(file, text, words):
    path = Path("new/a", file)
    path.unlink() if text is None else path.write_text(text)
    before = contents("new")
    result = migrate()
    assert (fates(result), result.exit_status) == (["failed: None", "kept"], 1)
    assert words in result.outcomes[0].error
    assert contents("new") == before


def test_the_results_of_another_folder_are_not_replaced(unpacked):
    for name in "ab":
        other = unpacked("2.9.3/ppo-cartpole", f"other/{name}").parent
    before = contents("new")
    assert all("from another path" in it.error for it in migrate(other).outcomes)
    assert contents("new") == before
    with pytest.raises(InputError, match="already exists"):
        migrate(out=other)


def test_edits_made_while_it_runs_are_neither_lost_nor_vouched_for():
    def runner(jobs, out, hints):
        Path("config.yaml").write_text("lr: 0.75")
        Path("new/a/notes.txt").write_text("mine")
        return batch.attempt_each(jobs, out, hints)

    Path("config.yaml").write_text("lr: 0.5")
    hints = Hints(config="config.yaml")
    result = batch.migrate_many(sources.find_jobs("old"), Path("new"), hints, runner=runner)
    assert fates(result) == ["failed: stale", "replaced"]
    assert Path("new/a/notes.txt").exists()
    Path("config.yaml").write_text("lr: 0.5")
    assert fates(migrate())[1] == "replaced"
    assert compat.read("new/b").config["lr"] == 0.5


def test_results_inside_the_searched_folder_are_not_migrated_in_turn():
    shutil.move("new", "old/new")
    assert fates(migrate(out="old/new")) == ["kept", "kept"]


def test_a_stamp_of_format_1_opens_whole():
    folder = Path(__file__).parent / "format-1"
    saved = json.loads((folder / stamps.FILE_NAME).read_text())
    assert {"format": 1, **vars(stamps.Stamp.load(folder))} == saved
