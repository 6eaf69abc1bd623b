import json
import pickle
import shlex
import socket

import pytest

from compat.fixtures import Fixture
from compat.matrix.execution.pool import Pool
from compat.matrix.planner import CheckRequest, plan
from compat.matrix.results import result_of
from tests.harness.making import copy_fixture, edit_manifest


def cells_of(*paths, **options):
    return plan(CheckRequest([str(path) for path in paths], **options)).cells


def test_without_trust_only_migration_runs_and_a_manifest_authorises_nothing(current):
    planned = plan(CheckRequest([str(current / "ppo-custom-model")]))
    assert [(c.route, c.imports, c.arguments) for c in planned.cells] == [
        ("migrated", (), {"given": {}})
    ]
    assert "needs --trust" in planned.notes[0]
    assert "ask for imports" in planned.notes[1]


def test_with_trust_both_routes_run_with_what_the_manifest_asks_for(current):
    stock, migrated = cells_of(
        current / "ppo-custom-model", trust=True, given={"imports": ["json"]}
    )
    assert (stock.route, migrated.route) == ("stock", "migrated")
    assert {"rllib_compat_guest.custom", "json"} <= set(migrated.arguments["given"]["imports"])
    assert pickle.loads(pickle.dumps(migrated)) == migrated


def test_targets_multiply_the_stock_route(current):
    cells = cells_of(current / "ppo-lstm", trust=True, targets=["2.55", "2.40", "2.55.1"])
    assert [(c.route, c.target.ray) for c in cells] == [("stock", "2.40.0"), ("stock", "2.55.1")]


def test_each_input_gets_one_cell_of_its_own(current, tmp_path):
    for parent in ("a", "b; c"):
        copy_fixture(current / "ppo-lstm", tmp_path / parent / "agent")
    loose = Fixture.open(current / "ppo-lstm").unpack(tmp_path / "loose")
    cells = cells_of(tmp_path, tmp_path / "a", loose)
    assert len({cell.key for cell in cells}) == len(cells) == 3
    assert sorted(cell.source.is_fixture for cell in cells) == [False, True, True]
    assert all(shlex.split(cell.command)[2] == cell.source.path for cell in cells)


def test_without_tensorflow_its_cells_are_not_run(checkpoints):
    folder = checkpoints / "ray-2.9.3" / "ppo-frozenlake-tf"
    with Pool(1) as pool:
        (found,) = pool.run(cells_of(folder, trust=True, targets=["2.55"], tensorflow=False))
    assert (found.verdict, found.is_no, pool.starts) == (
        ("not run", None, "no TensorFlow"),
        True,
        [],
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("{empty}", "empty"),
        ("{empty}/absent", "absent"),
        ("{fixture} --target 2.55", "Add --trust"),
        ("{fixture} --route stock", "Add --trust"),
        ("{fixture} --route both", "one of stock, migrated, acts"),
        ("{fixture} --trust --target banana", "banana"),
        ("{fixture} --update", "needs --expect"),
        ("{fixture} --expect {empty}/absent.toml", "Cannot read the expectations"),
        ("{fixture} --config {empty}/absent.json", "Expected a file"),
        ("{fixture} -o {fixture}/reports", "inside the input"),
        ("{fixture} --import no_such_module", "no_such_module"),
        ("{odd}", "needs 'import' as a list"),
    ],
)
def test_a_mistake_exits_2_and_says_why(current, tmp_path, command, arguments, message):
    (tmp_path / "empty").mkdir()
    paths = {
        name: copy_fixture(current / "ppo-lstm", tmp_path / name) for name in ("fixture", "odd")
    }
    edit_manifest(paths["odd"], migrate={"import": "os"})
    words = [word.format(empty=tmp_path / "empty", **paths) for word in arguments.split()]
    status, output, _ = command("check", *words, "--json")
    assert status == 2
    assert message in json.loads(output)["error"]


def test_the_keywords_of_migrate_give_a_command_that_check_takes(current):
    given = {"imports": "json", "local": True, "dict_order": "sorted"}
    (cell,) = cells_of(current / "ppo-dict", given=given)
    assert cell.command.endswith("--import json --dict-order sorted --local")


def test_a_run_that_is_too_large_for_a_worker_is_not_rays_failure(checkpoints, tmp_path):
    old = Fixture.open(checkpoints / "ray-1.8.0" / "ppo-dict").unpack(tmp_path)
    (old.parent / "params.pkl").write_bytes(pickle.dumps({"num_workers": 64, "num_gpus": 1}))
    stock, migrated = cells_of(old, trust=True)
    assert migrated.arguments["given"] == {"local": True}
    failure = {"status": "failed", "stage": "load", "error": "RuntimeError: Found 0 GPUs"}
    assert result_of(stock, failure).verdict == ("not run", None, "too large")
    assert result_of(migrated, failure).status == "failed"


def test_a_cluster_that_is_not_there_is_named_at_once(current, command):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{ours.getsockname()[1]}"
        status, _, errors = command("check", current / "ppo-dict", "--ray-address", address)
    assert (status, f"No Ray cluster answers at {address}" in errors) == (2, True)
    assert command("check", current / "ppo-dict", "--ray-address", "local")[0] == 2


def test_record_needs_trust(current, command, tmp_path):
    status, _, errors = command("record", current / "ppo-dict", "-o", tmp_path / "agent")
    assert (status, "--trust" in errors) == (2, True)
