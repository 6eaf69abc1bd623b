// Every action changes the address, and the page is drawn from the address alone. So a link, a
// reload, Back and Forward all show what the menus say.

const drawn = { question: null, filter: null };

/** Draw only what changed, so that the focus and the scrolling stay where they are. */
function draw() {
  const choices = chosen();
  const question = addressOf({ from: choices.from, to: choices.to });
  const filter = JSON.stringify(Object.keys(FILTERS).map((name) => choices[name]));
  const shown = matching(choices);
  if (question !== drawn.question) {
    drawAnswer(choices);
    drawOurFailures();
  }
  if (question !== drawn.question || filter !== drawn.filter) drawCauses(choices, shown);
  if (filter !== drawn.filter) {
    drawFilters(choices, shown);
    drawGrids(choices, shown);
    byId("summaries").hidden = isFiltered(choices);
    byId("results").classList.toggle("filtered", isFiltered(choices));
  }
  Object.assign(drawn, { question, filter });
  drawDialog(choices);
}

function go(address, state = null) {
  if (address !== location.hash) history.pushState(state, "", address);
  draw();
}

function replaceAddress(address) {
  history.replaceState(history.state, "", address);
  draw();
}

function showMatches() {
  byId("results").scrollIntoView();
  byId("matches").focus({ preventScroll: true });
}

/** Closing undoes the step that opened the dialog. A shared link has no such step to undo. */
function leaveCell() {
  if (byId("detail").open || !chosen().cell) return;
  if (history.state?.openedCell) history.back();
  else replaceAddress(addressOf({ ...chosen(), cell: "" }));
}

function followClick(event) {
  const { target } = event;
  const button = target.closest("[data-cell]");
  const link = target.closest("a") ?? target.closest("#causes tbody tr")?.querySelector("a");
  const isForNewTab = event.ctrlKey || event.metaKey || event.shiftKey;
  if (button) {
    go(addressOf({ ...chosen(), cell: cells[button.dataset.cell].key }), { openedCell: true });
  } else if (link && !isForNewTab) {
    event.preventDefault();
    if (link.matches("[data-sibling]")) return replaceAddress(link.hash);
    go(link.hash);
    showMatches();
  }
}

function followMenu({ target: menu }) {
  go(addressOf({ ...chosen(), cell: "", [menu.id]: menu.value }));
  if (menu.id in FILTERS) byId("results").scrollIntoView();
}

document.addEventListener("click", followClick);
document.addEventListener("change", followMenu);
document.addEventListener("keydown", moveFocus);
document.addEventListener("focusin", moveTabStop);
window.addEventListener("popstate", draw);
byId("detail").addEventListener("close", leaveCell);
byId("close").addEventListener("click", () => byId("detail").close());
byId("clear").addEventListener("click", () => {
  const { from, to } = chosen();
  go(addressOf({ from, to }));
  showMatches();
});

if (cells.length) draw();
if (isFiltered(chosen()) && byId("gone").hidden) byId("results").scrollIntoView();
