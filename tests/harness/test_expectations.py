from collections import defaultdict
from pathlib import Path

import pytest

from compat.errors import InputError
from compat.matrix.cells import CellKey
from compat.matrix.expectations import Expectations, load_expectations, update_file
from compat.matrix.planner import CheckRequest, plan
from tests.envs.real.cases import all_cases
from tests.harness.making import result
from tools.suite_cells import other_cells

SAMPLE = Path(__file__).parent / "format-1" / "expectations.toml"
OURS = Path(__file__).parents[1] / "matrix" / "expectations.toml"


@pytest.mark.parametrize(
    ("cell", "surprise"),
    [
        (result(at="load", cause="class moved"), None),
        (result("ppo-lstm"), None),
        (result("mine", "2.55.1", cause="no probe"), None),
        (result(), "unexpected pass; expected failed at load: class moved"),
        (result(at="load", cause="other Python"), "changed: failed at load: other Python"),
        (result(at="resume", cause="class moved"), "changed: failed at resume"),
        (result(cause="no TensorFlow"), "changed: not run"),
        (result("ppo-lstm", at="load", cause="class moved"), "new failure"),
        (result("ppo-lstm", cause="no TensorFlow"), "unlisted: not run"),
        (result(at="load", cause="class moved", route="migrated"), "new failure"),
        (result(at="load", cause="class moved", kind="config"), "new failure"),
        (result(target="2.55.1", at="load", cause="class moved"), "new failure"),
        (result(target="2.40.0", at="load", cause="class moved"), "new failure"),
        # A release that is not listed yet is held to the newest one before it.
        (result(target="2.100.0", at="load", cause="class moved"), None),
        (result(target="2.100.0"), "unexpected pass"),
    ],
)
def test_anything_but_the_listed_result_is_a_surprise(cell, surprise):
    found = load_expectations(SAMPLE).surprise(cell)
    assert found is None if surprise is None else found.startswith(surprise)


def test_an_update_changes_only_the_cells_that_ran(tmp_path):
    path = tmp_path / "known.toml"
    path.write_text(SAMPLE.read_text())
    odd = result('a "b"\n\\ é\x7f', at="resume", cause="state lost")
    update_file(path, [result(), odd])
    known = load_expectations(path)
    assert known.surprise(result()) is None
    assert known.surprise(odd) is None
    assert known.surprise(result("dqn-dueling", at="load", cause="class moved")) is None
    assert "no tensor of the sub-networks" in path.read_text()


def test_an_update_never_excuses_the_migrated_route():
    failure = result(at="behaviour", cause="acts differently", route="migrated")
    assert Expectations().updated([failure]).surprise(failure).startswith("new failure")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format = 1", "format = 2", "Upgrade rllib-compat"),
        ("format = 1", "", "should state format 1"),
        ('evidence = "The', '# "The', "needs `evidence`"),
        ("class moved", "class mooved", "cause must be one of"),
        ('stage = "load"\ncause = "class', 'cause = "class', "a failure needs a stage"),
        ('stage = "load"', 'stag = "load"', "stag"),
        ('["mine"]', '"mine"', "must be a list"),
        ('"2.55.1" = ["mine"]', '"2.4.0" = ["dqn-dueling"]', "listed twice"),
        (', "2.61.0"]', "]", "target must be one of"),
        ("[[known]]", "[[known]", "line 4"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, old, new, message):
    path = tmp_path / "known.toml"
    path.write_text(SAMPLE.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        load_expectations(path)


def test_our_own_entries_name_cells_that_exist_and_were_run(checkpoints):
    request = CheckRequest([str(checkpoints)], trust=True, always_acts=True)
    cells = [*plan(request).cells, *other_cells(request, with_unattached=True)]
    existing = {cell.key._replace(target="") for cell in cells}
    real_envs = all_cases(defaultdict(Path))
    existing |= {
        CellKey(kind="env", route="stock", stack="any", scenario=case.name, target="")
        for case in real_envs
    }
    known = load_expectations(OURS).known
    assert known
    assert [key for key in known if key._replace(target="") not in existing] == []
    assert {each.cause for each in known.values()}.isdisjoint(
        {"no TensorFlow", "checksum mismatch"}
    )
