"""The results page, used in headless Chromium as its readers use it."""

import re
import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from playwright.sync_api import expect

from compat.matrix.reporting.reports import matrix_page
from compat.matrix.results import load_results
from compat.releases.targets import installed_ray
from compat.stacks import all_stacks
from tests.harness.making import HOSTILE, result
from tools.browser import CHROMIUM, chromium

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed")

DESKTOP, PHONE = {"width": 1366, "height": 768}, {"width": 390, "height": 844}
RELEASES = [f"2.{minor}.0" for minor in range(0, 60, 2)]
SCENARIOS = [f"ppo-{letter}" for letter in "abcdefghijkl"]
MOVED = {"at": "load", "cause": "class moved"}
IGNORED = {"kind": "config", "at": "weights", "cause": "setting ignored"}
REFUSED = result(
    "ppo-b",
    route="migrated",
    at="load",
    cause="refused",
    error="It has no counterpart.",
    log="\n".join(f"\x1b[33mline {number}\x1b[0m" for number in range(200)),
    versions={"torch": "2.13.0"},
    command="rllib-compat check 'my agents/b' --route migrated",
    finished="2026-03-05T01:00:00+00:00",
)


def checkpoint_cells(scenario, stack):
    yield result(scenario, stack, **({} if RELEASES.index(stack) >= 25 else MOVED))
    yield result(scenario, stack, route="acts", finished="2026-03-04T23:00:00+00:00")
    migrated = result(scenario, stack, route="migrated")
    yield REFUSED if migrated.key == REFUSED.key else migrated


RESULTS = [
    *(it for name in SCENARIOS for stack in RELEASES for it in checkpoint_cells(name, stack)),
    result("ppo-a", "2.4.0", "2.44.1", **MOVED),
    result("ppo-b", "2.4.0", "2.44.1", cause="no TensorFlow", reason="It needs TensorFlow."),
    result("ppo-a", "2.50.0", "2.44.1", at="load", cause="newer format"),
    result("ppo-a", "2.4.0", "2.44.1", route="migrated"),
    result("ppo-a", "2.4.0", "2.9.3", **MOVED),
    *(result("ppo-a", stack, **IGNORED) for stack in ("2.4.0", "2.30.0", "2.50.0")),
    *(result("defaults", stack, kind="config", route="migrated") for stack in RELEASES),
    result("classic", "any", **IGNORED),
    result("old-gym", "any", kind="env", at="load", cause="env refused", error="word " * 300),
    result("old-gym", "any", kind="env", route="migrated"),
]


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser, tmp_path):
    """Open the page of some results. An error in its script fails the test."""
    errors, pages = [], []

    def open_page(address="", results=RESULTS, size=DESKTOP, scheme="light"):
        (file := tmp_path / "matrix.html").write_text(matrix_page(results))
        pages.append(page := browser.new_page(viewport=size, color_scheme=scheme))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(file.as_uri() + address)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert errors == []


def names(page, selector=".cell"):
    return page.locator(selector).evaluate_all("all => all.map(it => it.ariaLabel)")


def cell(page, words):
    return page.locator(f'.cell[aria-label*="{words}"]')


def focused(page):
    return page.evaluate("document.activeElement.ariaLabel")


def test_it_needs_no_other_file():
    assert not re.search(r"<(link|img|iframe)|src=\"|url\(|https?:", matrix_page(RESULTS))


def test_it_answers_what_breaks_and_what_to_run(visit):
    page = visit()
    expect(page.locator("#run")).to_contain_text("graded from 2026-03-04 to 2026-03-05")
    answer = page.locator("[data-kind=checkpoint]")
    expect(answer).to_contain_text("300 of 360 break in stock Ray 2.61.0, and 60 pass")
    page.get_by_label("I am on").select_option("2.4.0")
    for words in ("12 of 12 break", "12 class moved", "11 of 12 train on", "12 of 12 act"):
        expect(answer).to_contain_text(words)
    expect(page.locator("[data-kind=config]")).to_contain_text("--from-ray 2.4.0 --target 2.61.0")
    expect(page.locator("[data-kind=env]")).to_contain_text("compat.with_env")

    page.get_by_label("and want to go to").select_option("2.44.1")
    expect(answer).to_contain_text("1 of 2 breaks in stock Ray 2.44.1; 1 could not be tried")
    expect(answer).to_contain_text("rllib-compat migrate CHECKPOINT -o migrated --target 2.44.1")
    expect(page.locator("[data-kind=env]")).to_have_text("EnvsThis run tried none in Ray 2.44.1.")
    page.get_by_label("and want to go to").select_option("2.9.3")
    expect(answer).to_contain_text("Nothing migrates to Ray 2.9.3: the oldest target is 2.40.")
    expect(answer).not_to_contain_text("rllib-compat migrate")

    page.get_by_label("I am on").select_option("2.58.0")
    expect(page.locator("#answer")).to_contain_text("That is a downgrade")
    page.get_by_label("and want to go to").select_option("2.61.0")
    expect(answer).to_contain_text("Nothing: stock Ray passes all 12 that were tried.")


NO_PROBE = replace(result(route="migrated", cause="no probe"), passed=("load", "resume"))
#: For each case: the results, what the answer must say, and what it must not.
ANSWERS = {
    "a checkpoint of no known release fails": (
        [result("known"), result("other", "unknown", **MOVED)],
        "1 of 2 breaks",
        "Nothing",
    ),
    "stock Ray was tried on only some": (
        [result("a"), result("a", route="migrated"), result("b", route="migrated")],
        "This includes 1 that stock Ray was not tried on.",
        "Nothing",
    ),
    "stock Ray passes what migration refuses": (
        [result("ppo-b"), REFUSED],
        "Nothing: stock Ray passes the one that was tried.",
        "rllib-compat migrate",
    ),
    "nothing could be tried": (
        [result(cause="no TensorFlow")],
        "No verdict: 1 could not be tried.",
        "0 of 1",
    ),
    "there is no probe": ([NO_PROBE], "No verdict: 1 passed the stages that could be", "0 of 1"),
    "only stock Ray was tried": (
        [result(target="2.49.2", **MOVED)],
        "-o migrated --target 2.49.2CopyThis run did not try that on them.",
        "once migrated",
    ),
    "the installed Ray is no target": (
        [replace(REFUSED, target="2.39.0")],
        "0 of 1 train on",
        "--target",
    ),
    "the pass took options": (
        [result(route="migrated", given={"imports": ["mine"]})],
        "1 was given more options",
        "caveat",
    ),
    "it is the same release": ([result(stack="2.61.0")], "the same release", "downgrade"),
    "a later Ray wrote some": (
        [result(target="2.49.2"), result(stack="2.55.1", target="2.49.2", **MOVED)],
        "This leaves out what a later Ray than 2.49.2 wrote.",
        "class moved",
    ),
}


@pytest.mark.parametrize(("results", "said", "unsaid"), ANSWERS.values(), ids=ANSWERS)
def test_the_answer_claims_no_more_than_the_cells_show(visit, results, said, unsaid):
    answer = visit(results=results).locator("#answer").text_content()
    assert said in answer and unsaid not in answer


def test_a_few_migrated_passes_do_not_stand_for_all_that_broke(visit):
    lossy = result("ppo-a", route="migrated", caveats=("lost in migration: optimizer",))
    page = visit(results=[*(result(name, **MOVED) for name in SCENARIOS), lossy])
    expect(page.locator("#answer")).to_contain_text("did not try that on 11 of the broken ones")
    bar = page.locator(".bar").last
    assert bar.locator(".passed").bounding_box()["width"] < bar.bounding_box()["width"] / 10
    page.get_by_role("link", name="1 passed with a caveat").click()
    page.locator(".cell").click()
    expect(page.locator("dialog")).to_contain_text("lost in migration: optimizer")


@pytest.mark.parametrize("address", ["from=2.4.1", "from=any", "from=2.4.0%3B+ls", "to=9.9"])
def test_a_release_that_the_run_lacks_gets_no_answer_and_no_command(visit, address):
    expect(visit(f"#{address}").locator("#answer")).to_have_text(
        re.compile(r"^This run (has|tried) nothing .* Choose another\.$")
    )


def test_the_commands_of_the_answer_work(visit, checkpoints, tmp_path):
    target = str(installed_ray())
    kinds = ("checkpoint", "config")
    page = visit(results=[result(target=target, kind=kind, **MOVED) for kind in kinds])
    fixture = str(checkpoints / "ray-2.4.0" / "ppo-frozenlake")
    for command in page.locator("#answer code").all_text_contents():
        words = [fixture if word.isupper() else word for word in shlex.split(command)]
        assert words[0] == "rllib-compat" and words[-2:] == ["--target", target]
        subprocess.run([sys.executable, "-m", "compat", *words[1:]], cwd=tmp_path, check=True)
    assert (tmp_path / "migrated" / "migration.json").is_file()
    assert "PPOConfig" in (tmp_path / "converted.py").read_text()


def test_a_count_in_the_answer_leads_to_just_the_cells_that_it_counted(visit):
    page = visit("#to=2.44.1")
    page.get_by_role("link", name="1 of 2").click()
    assert names(page) == [
        "Checkpoint ppo-a, from Ray 2.4.0, stock in Ray 2.44.1: failed at load: class moved",
        "Checkpoint ppo-b, from Ray 2.4.0, stock in Ray 2.44.1: not run: no TensorFlow",
    ]


def test_the_banner_leads_to_our_own_failure(visit):
    page = visit()
    page.locator("#ours a").click()
    assert names(page) == [
        "Checkpoint ppo-b, from Ray 2.4.0, migrated in Ray 2.61.0: failed at load: refused"
    ]
    expect(page.locator(".cell")).to_be_in_viewport()
    expect(visit(results=[result(**MOVED)]).locator("#ours")).to_be_hidden()


@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_a_row_of_the_causes_shows_only_its_cells_and_brings_them_into_view(visit, size):
    page = visit(size=size)
    page.locator("#causes td", has_text="A config value is accepted").click()
    expect(page.locator("#cause option:checked")).to_have_text("setting ignored (4)")
    assert len(names(page)) == 4 and all("setting ignored" in name for name in names(page))
    expect(page.locator("#grids h2")).to_have_text(["Configs in Ray 2.61.0"])
    expect(page.locator("#grids [role=rowheader]")).to_have_count(2)
    expect(page.locator("#summaries")).to_be_hidden()
    for each in page.locator(".cell").all():  # that of the release "any" too
        expect(each).to_be_in_viewport(ratio=1)


def test_filters_combine_and_their_menus_count_what_is_left(visit):
    page = visit()
    for menu, value in (("route", "stock"), ("release", "2.4.0"), ("scenario", "ppo-b")):
        page.select_option(f"#{menu}", value)
    assert len(names(page)) == 2
    expect(page.locator("#cause option")).to_have_text(
        ["all", "no TensorFlow (1)", "class moved (1)"]
    )
    page.get_by_role("button", name="Clear the filters").click()
    expect(page.locator("#matches")).to_have_text(f"Showing all {len(RESULTS):,} cells.")


def test_the_address_holds_the_filter_and_the_open_cell(visit):
    page = visit()
    dialog = page.locator("dialog")

    def shows(cause, count, *, is_open):
        expect(page.locator("#cause")).to_have_value(cause)
        expect(page.locator(".cell")).to_have_count(count)
        expect(dialog).to_be_visible(visible=is_open)

    everything = len([each for each in RESULTS if each.target == "2.61.0"])
    page.select_option("#cause", "refused")
    page.locator(".cell").click()
    shared = page.url
    page.reload()
    shows("refused", 1, is_open=True)
    page.go_back()
    shows("refused", 1, is_open=False)
    page.go_back()
    shows("", everything, is_open=False)
    page.go_forward()
    shows("refused", 1, is_open=False)
    page.go_forward()
    shows("refused", 1, is_open=True)
    page.keyboard.press("Escape")
    expect(page).to_have_url(re.compile("#cause=refused$"))

    other = visit("#" + shared.partition("#")[2])
    expect(other.locator("dialog")).to_contain_text(REFUSED.error)
    other.get_by_role("button", name="Close").click()
    expect(other).to_have_url(re.compile("#cause=refused$"))


def test_an_address_from_another_report_says_that_nothing_matches(visit):
    page = visit("#cause=old+gym&cell=gone&from=0.8.7")
    expect(page.locator("#cause option:checked")).to_have_text("old gym (0)")
    expect(page.locator("#matches")).to_have_text("No cell matches.")
    expect(page.locator("dialog")).to_be_hidden()
    expect(page.get_by_text("The cell that this link names is not in")).to_be_in_viewport()
    assert names(page) == []
    page.select_option("#cause", "")
    expect(page.locator("#gone")).to_be_hidden()


def test_a_row_with_only_migrated_results_says_so(visit):
    page = visit("#kind=config")
    row = page.locator("[role=row]", has=cell(page, "Config defaults"))
    expect(row.get_by_role("rowheader").locator("span")).to_have_text(["defaults", "migrated"])


_LABELS_OF = """(cell) => {
  const box = cell.getBoundingClientRect();
  const at = (x, y, role) => document.elementFromPoint(x, y).closest(`[role=${role}]`).textContent;
  const label = cell.closest("[role=row]").firstChild.getBoundingClientRect();
  return [at(box.x + 9, 20, "columnheader"), at(label.right - 9, box.y + 9, "rowheader")];
}"""
_IS_ON_TOP = """(cell) => {
  const box = cell.getBoundingClientRect();
  return document.elementFromPoint(box.x + 3, box.y + 3) === cell;
}"""
_FILL = "it => getComputedStyle(it).backgroundColor"


@pytest.mark.parametrize(
    ("size", "scheme", "background"),
    [
        (DESKTOP, "light", "rgb(255, 255, 255)"),
        (DESKTOP, "dark", "rgb(18, 22, 27)"),
        (PHONE, "light", "rgb(255, 255, 255)"),
        (PHONE, "dark", "rgb(18, 22, 27)"),
    ],
    ids=["desktop-light", "desktop-dark", "phone-light", "phone-dark"],
)
def test_it_fits_the_screen_and_a_scrolled_grid_keeps_its_labels(visit, size, scheme, background):
    page = visit(size=size, scheme=scheme)
    assert page.locator("body").evaluate(_FILL) == background
    assert page.evaluate("document.documentElement.scrollWidth") == size["width"]
    fills = {
        page.locator(f".cell.{it}").first.evaluate(_FILL) for it in ("passed", "failed", "ours")
    }
    assert len(fills) == 3
    assert page.get_by_role("grid", name="Envs").bounding_box()["height"] < 100

    far = cell(page, "ppo-k, from Ray 2.56.0, migrated")
    far.evaluate("it => it.scrollIntoView({block: 'center', inline: 'center'})")
    page.evaluate("new Promise(requestAnimationFrame)")
    assert far.evaluate(_LABELS_OF) == ["2.56.0", "ppo-kmigrated"]
    expect(page.locator(".first .name", has_text="ppo-k")).to_be_in_viewport(ratio=1)


def test_every_listed_release_fits_a_desktop_and_a_narrower_grid_says_that_it_scrolls(visit):
    wide = [result(stack=stack.ray) for stack in all_stacks()]
    page = visit(results=wide, size={"width": 1280, "height": 1000})
    expect(page.locator(".cell").last).to_be_in_viewport(ratio=0.99)
    expect(page.locator(".overflowing")).to_have_count(0)
    page.set_viewport_size({"width": 900, "height": 1000})
    expect(page.locator(".overflowing")).to_have_count(1)


def test_the_focused_cell_is_never_under_a_label(visit):
    page = visit(size=PHONE)
    cell(page, "ppo-l, from Ray 2.58.0, acts").focus()
    for key in ["ArrowLeft"] * 14 + ["PageUp"] * 3 + ["ArrowUp"] * 2:
        page.keyboard.press(key)
        assert page.locator(":focus").evaluate(_IS_ON_TOP), focused(page)


#: Scrolls the body, and once more after the head has followed it but before the head says so.
_SCROLL_TWICE = """async (grid) => {
  const [head, body] = [".head", ".body"].map((part) => grid.querySelector(part));
  const frame = () => new Promise(requestAnimationFrame);
  body.scrollLeft = 20;
  await frame();
  body.scrollLeft = 60;
  for (let waited = 0; waited < 4; waited++) await frame();
  return [head.scrollLeft, body.scrollLeft];
}"""


def test_a_head_that_follows_late_does_not_pull_its_grid_back(visit):
    assert visit(size=PHONE).locator(".overflowing").first.evaluate(_SCROLL_TWICE) == [60, 60]


def test_a_grid_has_one_tab_stop_and_arrows_pass_over_what_is_filtered(visit):
    page = visit("#result=passed&kind=checkpoint")
    page.locator("#grids summary").first.focus()
    for key, wanted in [
        ("Tab", "ppo-a, from Ray 2.50.0, stock"),
        ("ArrowDown", "ppo-a, from Ray 2.50.0, migrated"),
        ("Home", "ppo-a, from Ray 2.0.0, migrated"),
        ("ArrowDown", "ppo-a, from Ray 2.0.0, acts"),
        ("ArrowDown", "ppo-b, from Ray 2.50.0, stock"),
        ("ArrowDown", "ppo-b, from Ray 2.50.0, migrated"),
        ("Home", "ppo-b, from Ray 2.0.0, migrated"),
        ("ArrowRight", "ppo-b, from Ray 2.2.0, migrated"),
        ("ArrowRight", "ppo-b, from Ray 2.6.0, migrated"),
        ("Control+End", "ppo-l, from Ray 2.58.0, acts"),
        ("ArrowLeft", "ppo-l, from Ray 2.56.0, acts"),
        ("ArrowUp", "ppo-l, from Ray 2.56.0, migrated"),
    ]:
        page.keyboard.press(key)
        assert wanted in focused(page), key
    expect(page.locator(":focus")).to_be_in_viewport()
    page.keyboard.press("Enter")
    expect(page.locator("dialog")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page).not_to_have_url(re.compile("cell="))
    assert wanted in focused(page)
    page.keyboard.press("Tab")
    expect(page.locator("summary:focus")).to_contain_text("Checkpoints in Ray 2.44.1")
    page.keyboard.press("Shift+Tab")
    assert wanted in focused(page)


def test_every_cell_is_drawn_once_under_a_name_of_its_own(visit):
    page = visit()
    for target in ("2.44.1", "2.9.3"):
        page.locator("summary", has_text=target).click()
    expect(page.locator(".cell")).to_have_count(len(RESULTS))
    assert len(set(names(page))) == len(RESULTS)


def test_the_dialog_names_the_kind_keeps_close_in_view_and_copies_its_command(visit):
    page = visit(f"#cell={REFUSED.key}", size={"width": 390, "height": 600})
    dialog = page.locator("dialog")
    expect(dialog.locator("h2")).to_have_text(
        "Checkpoint ppo-b from Ray 2.4.0, migrated in Ray 2.61.0"
    )
    for words in ("Failed at load: refused", REFUSED.error, "torch 2.13.0", "line 198\nline 199"):
        assert words in dialog.text_content()
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    dialog.get_by_role("button", name="Copy").click()
    expect(dialog.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == REFUSED.command
    page.locator("#facts").evaluate("it => it.scrollTo(0, it.scrollHeight)")
    assert page.locator("#facts").evaluate("it => it.scrollTop") > 0
    expect(dialog.get_by_role("button", name="Close")).to_be_in_viewport(ratio=1)

    dialog.get_by_role("link", name="stock in Ray 2.44.1").click()
    expect(dialog).to_contain_text("It needs TensorFlow.")


def test_text_from_a_checkpoint_stays_text(visit):
    texts = dict.fromkeys(("error", "log", "command"), HOSTILE)
    hostile = result(HOSTILE, HOSTILE, at="load", cause=HOSTILE, caveats=(HOSTILE,), **texts)
    page = visit(results=[hostile, replace(hostile, target="2.55.1"), result()])
    page.select_option("#scenario", HOSTILE)
    page.locator(".cell").first.click()
    assert page.locator("dialog .command code").text_content() == HOSTILE
    assert (page.locator("img").count(), page.title()) == (0, "RLlib compatibility matrix")


@pytest.mark.parametrize(
    "name", ["l'été  <b>&cell=#%41+", "not-utf-8-\udcff"], ids=["signs", "bytes"]
)
def test_any_name_goes_through_the_address(visit, name):
    page = visit(results=[result(name, **MOVED), result("zoo")])
    page.locator("#scenario").select_option(index=1)
    page.locator(".cell").click()
    page.reload()
    expect(page.locator("dialog")).to_contain_text("class moved")
    expect(page.locator("#matches")).to_have_text("Showing 1 of 2 cells.")


def test_results_of_format_1_and_no_results_make_a_page(visit):
    page = visit(results=load_results(Path(__file__).parent / "format-1"))
    assert [name.split()[0] for name in names(page)] == ["Checkpoint", "Checkpoint", "Config"]
    empty = visit(results=[])
    expect(empty.get_by_text("This run graded nothing.")).to_be_visible()
    expect(empty.get_by_role("combobox")).to_have_count(0)
