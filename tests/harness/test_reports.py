import html
import json
from dataclasses import replace
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from compat.errors import InputError
from compat.matrix.reporting import history
from compat.matrix.reporting.reports import matrix_markdown, matrix_text, write_reports
from compat.matrix.results import load_results, to_document
from tests.harness.making import HOSTILE, result

SAMPLE = Path(__file__).parent / "format-1" / "results.json"
HISTORY = [
    result("lasts", "2.40.0", "2.40.0"),
    result("lasts", "2.40.0", "2.55.1"),
    result("lasts", "2.40.0", "2.61.0"),
    result("breaks", "2.44.1", "2.40.0", at="load", cause="class moved"),
    result("breaks", "2.44.1", "2.44.1"),
    result("breaks", "2.44.1", "2.49.2"),
    result("breaks", "2.44.1", "2.55.1", at="resume", cause="state changed"),
    result("breaks", "2.44.1", "2.58.0", cause="could not try"),
    result("breaks", "2.44.1", "2.61.0", at="resume", cause="state changed"),
    result("ancient", "2.9.3", "2.61.0", at="load", cause="class moved"),
]


def test_results_of_format_1_open():
    results = load_results(SAMPLE)
    assert {each.status for each in results} == {"passed", "failed", "not run"}
    assert json.loads(json.dumps(to_document(results))) == json.loads(SAMPLE.read_text())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"format": 2, "cells": []}', "Upgrade rllib-compat"),
        ('{"format": 1}', "no list of 'cells'"),
        ('{"format": 1, "cells": [{"kind": "env"}]}', "must have the text 'route'"),
        ("[]", "must hold an object"),
        ('{"format": 1, "cel', "not a results file"),
    ],
)
def test_bad_results_are_refused(tmp_path, content, message):
    (tmp_path / "results.json").write_text(content)
    with pytest.raises(InputError, match=message):
        load_results(tmp_path)


def test_each_checkpoint_has_a_newest_reader_and_each_break_a_first_target():
    found = {
        each.scenario: (
            each.newest_reader and each.newest_reader.target,
            [b.target for b in each.breaks],
        )
        for each in history.careers(HISTORY)
    }
    assert found == {
        "lasts": ("2.61.0", []),
        "breaks": ("2.49.2", ["2.55.1"]),
        "ancient": (None, ["2.61.0"]),
    }


def test_the_promise_counts_only_earlier_writers_from_2_40_on():
    assert history.promises(HISTORY) == [
        history.Promise("2.49.2", tried=1, loaded=1, passed=1),
        history.Promise("2.55.1", tried=2, loaded=2, passed=1),
        history.Promise("2.61.0", tried=2, loaded=2, passed=1),
    ]


def test_several_targets_give_a_grid_of_writer_by_reader():
    markdown = matrix_markdown(HISTORY)
    assert "| written by Ray | 2.9.3 | 2.40.0 | 2.44.1 |" in markdown
    assert "| read by 2.61.0 | 0/1 | 1/1 | 0/1 |" in markdown


def test_a_row_is_one_scenario_on_one_api_and_wide_grids_come_in_bands():
    results = []
    for minor in range(30, 62):
        default, other = ("old", "new") if minor < 39 else ("new", "old")
        results.append(result("ppo", f"2.{minor}.0", api=default))
        results.append(result(f"ppo-{other}api", f"2.{minor}.0", api=other))
    failed = {"status": "failed", "stage": "load", "cause": "class moved", "passed": ()}
    results = [replace(it, **failed) if it.api == "old" else it for it in results]
    lines = matrix_text(results).splitlines()
    marks = {
        api: [mark for it in lines if it.startswith(f"ppo, {api} API") for mark in it.split()[3:]]
        for api in ("old", "new")
    }
    assert marks["old"] == ["L"] * 32
    assert len(marks["new"]) == 32 and "L" not in marks["new"]
    assert max(map(len, lines)) <= 100


def test_a_box_with_only_a_migrated_cell_does_not_read_as_a_stock_pass():
    stacks = [f"2.{minor}.0" for minor in range(13)]
    results = [result("ppo", it, kind="config") for it in stacks]
    results += [result("defaults", it, kind="config", route="migrated") for it in stacks]
    markdown = matrix_markdown(results)
    assert "Each box: stock, then migrated." in markdown
    assert "| defaults | . + | . + |" in markdown and "| ppo | + . | + . |" in markdown


def test_a_refusal_is_shown_with_all_its_keys():
    keys = [f"  key_{number}: Today's Ray has nothing like it." for number in range(12)]
    error = "\n".join(["RefusedError: Fix each key, or leave it out (--drop KEY):", *keys])
    results = [result(route="migrated", at="load", cause="refused", error=error)]
    assert "\n".join(f"    {key}" for key in keys) in matrix_text(results)
    assert keys[-1].strip() in matrix_markdown(results)


def test_an_error_of_ray_is_cut_to_its_first_line_unless_that_introduces_the_rest():
    errors = {"a": "KeyError: 'x'\nsee the docs", "b": "Errors in loading state_dict:\n size of w"}
    shown = matrix_text([result(name, at="load", error=it) for name, it in errors.items()])
    assert "KeyError" in shown and "see the docs" not in shown and "size of w" in shown


def test_text_from_a_checkpoint_stays_text_in_markdown_and_terminal():
    results = [result(HOSTILE, at="load", cause="other error", error=HOSTILE)]
    rendered = MarkdownIt().enable("table").render(matrix_markdown(results))
    assert (
        rendered.count(f"<td>{html.escape(HOSTILE[:-5]).replace('&#x27;', chr(39))}\\x1b[31m</td>")
        == 2
    )
    assert "\x1b" not in matrix_text(results)


@pytest.mark.parametrize("name", ["results.json", "matrix.md", "matrix.html"])
def test_reports_replace_only_reports(tmp_path, name):
    write_reports(tmp_path, HISTORY)
    write_reports(tmp_path, HISTORY[:1])
    assert load_results(tmp_path) == HISTORY[:1]
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="name another folder"):
        write_reports(tmp_path, HISTORY)
    assert (tmp_path / name).read_text() == "mine"


def write_run(path, results):
    path.write_text(json.dumps(to_document(results)))
    return path


def test_diff_shows_what_changed_and_fails_if_a_cell_broke(tmp_path, command):
    moved = {"at": "load", "cause": "class moved"}
    before = [result("same"), result("a"), result("b", **moved), result("c", **moved), result("d")]
    after = [
        result("same", seconds=9.0),
        result("a", **moved),
        result("b"),
        result("c", at="load", cause="old gym"),
        result("e"),
    ]
    old, new = write_run(tmp_path / "old.json", before), write_run(tmp_path / "new.json", after)
    status, output, _ = command("diff", old, new, "--json")
    found = [(each["scenario"], each["change"]) for each in json.loads(output)["changes"]]
    assert found == [
        ("a", "broke"),
        ("c", "changed"),
        ("b", "fixed"),
        ("e", "added"),
        ("d", "removed"),
    ]
    assert status == 1
    assert command("diff", old, old)[:2] == (0, "No cell changed\n")
    assert command("diff", old, tmp_path / "absent.json")[0] == 2


def test_diff_compares_two_runs_across_an_upgrade(tmp_path, command):
    old = write_run(tmp_path / "old.json", [result(target="2.55.1")])
    new = write_run(tmp_path / "new.json", [result(at="load", cause="class moved")])
    status, output, _ = command("diff", old, new, "--markdown")
    assert (status, "## 1 broke" in output) == (1, True)
