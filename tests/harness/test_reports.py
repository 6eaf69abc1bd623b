import html
import json
import re
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import pytest
from markdown_it import MarkdownIt

from compat.errors import InputError
from compat.matrix import history
from compat.matrix.reports import matrix_markdown, matrix_page, matrix_text, write_reports
from compat.matrix.results import load_results, to_document
from tests.harness.browser import CHROMIUM, chromium
from tests.harness.making import result

SAMPLE = Path(__file__).parent / "format-1" / "results.json"
HOSTILE = "</script><img src=x onerror=\"document.title='ran'\"> | `a` *b* [c](d) \x1b[31m"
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
    assert max(len(it) for it in lines if it.startswith(("ppo", "written by"))) <= 100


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


_DRIVE = """<script>
const cause = document.getElementById("cause"), seen = {};
cause.value = "other error";
cause.dispatchEvent(new Event("change"));
const shown = document.querySelectorAll(".cell:not(.filtered)");
shown[0].click();
seen.all = document.querySelectorAll(".cell").length;
seen.shown = shown.length;
const marks = [...document.querySelectorAll(".grid .cell")].map((it) => it.textContent);
seen.marks = [...new Set(marks)];
seen.open = document.getElementById("detail").open;
seen.detail = document.getElementById("detail").textContent;
seen.images = document.images.length;
seen.title = document.title;
seen.background = getComputedStyle(document.body).backgroundColor;
document.body.textContent = "SEEN" + encodeURIComponent(JSON.stringify(seen)) + "SEEN";
</script>"""


@pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed")
@pytest.mark.parametrize(("dark", "background"), [(False, "255, 255, 255"), (True, "18, 22, 27")])
def test_the_page_in_a_browser(tmp_path, dark, background):
    details = {"error": HOSTILE, "versions": {"torch": "2.13.0"}, "command": "rllib-compat check x"}
    results = [
        *(result(f"s{n}", stack) for n in range(13) for stack in ("2.4.0", "2.9.3")),
        result(HOSTILE, at="behaviour", cause="other error", **details),
        result("s0", route="migrated", cause="no probe"),
    ]
    page = matrix_page(results)
    assert not re.search(r"<(link|img|iframe)|src=\"|url\(|https?:", page)
    (tmp_path / "page.html").write_text(page.replace("</body>", f"{_DRIVE}</body>"))
    dom = chromium(tmp_path / "page.html", "--dump-dom", dark=dark)
    seen = json.loads(unquote(dom.split("SEEN")[1]))
    assert (seen["all"], seen["shown"], seen["open"]) == (len(results), 1, True)
    assert sorted(seen["marks"]) == ["+", "?", "B"]
    for text in (HOSTILE, "failed at behaviour", "torch 2.13.0", "rllib-compat check x"):
        assert text in seen["detail"]
    assert (seen["images"], seen["title"]) == (0, "RLlib compatibility matrix")
    assert background in seen["background"]
