"""The results page, used in headless Chromium as its readers use it."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
from playwright.sync_api import expect

from compat.matrix.reporting.reports import matrix_page
from compat.matrix.results import load_results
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
    expect(page.locator("[data-kind=config]")).to_contain_text("CONFIG --from-ray 2.4.0")
    expect(page.locator("[data-kind=env]")).to_contain_text("compat.with_env")

    page.get_by_label("and want to go to").select_option("2.44.1")
    expect(answer).to_contain_text("1 of 2 break in stock Ray 2.44.1; 1 could not be tried")
    expect(answer).to_contain_text("rllib-compat migrate CHECKPOINT -o migrated --target 2.44.1")
    page.get_by_label("and want to go to").select_option("2.9.3")
    expect(answer).to_contain_text("did not try to migrate them to Ray 2.9.3. It did for Ray 2.44")
    expect(answer).not_to_contain_text("rllib-compat migrate")

    page.get_by_label("I am on").select_option("2.58.0")
    expect(page.locator("#answer")).to_contain_text("That is a downgrade")
    page.get_by_label("and want to go to").select_option("2.61.0")
    expect(answer).to_contain_text("Nothing: stock Ray passes every one.")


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
    assert names(page) == []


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


def test_results_of_format_1_and_no_results_make_a_page(visit):
    page = visit(results=load_results(Path(__file__).parent / "format-1"))
    assert [name.split()[0] for name in names(page)] == ["Checkpoint", "Checkpoint", "Config"]
    expect(visit(results=[]).locator("#matches")).to_have_text("Showing all 0 cells.")
