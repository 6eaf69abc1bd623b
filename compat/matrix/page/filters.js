// The filters, and the table of causes, whose rows are filters too.

const OURS = "failed with rllib-compat";
const WITH_CAVEAT = "passed with a caveat";
const UP_TO = "up to ";
const CAUSES_SHOWN = 6;

/** For each filter, the values under which a cell is shown. */
const FILTERS = {
  cause: (cell) => (cell.cause ? [cell.cause] : []),
  route: (cell) => [cell.route],
  release: (cell) => [cell.stack],
  scenario: (cell) => [cell.family],
  kind: (cell) => [cell.kind],
  target: (cell) => [cell.target],
  result: (cell) => [cell.status, isOurFailure(cell) && OURS, hasCaveat(cell) && WITH_CAVEAT].filter(Boolean),
};
const isFiltered = (choices) => Object.keys(FILTERS).some((name) => choices[name]);

function fits(cell, name, value) {
  if (name === "release" && value.startsWith(UP_TO)) {
    return !isRelease(cell.stack) || byAge(cell.stack, value.slice(UP_TO.length)) <= 0;
  }
  return FILTERS[name](cell).includes(value);
}

function matching(choices) {
  const names = Object.keys(FILTERS).filter((name) => choices[name]);
  return cells.filter((cell) => names.every((name) => fits(cell, name, choices[name])));
}

/** A menu offers the values that the other filters leave, each with its number of cells. */
function drawMenu(name, choices, shown) {
  const value = choices[name] ?? "";
  const counts = groupBy(matching({ ...choices, [name]: "" }).flatMap(FILTERS[name]), (each) => each);
  const orders = {
    cause: (one, other) => counts.get(other).length - counts.get(one).length,
    route: (one, other) => ROUTES.indexOf(one) - ROUTES.indexOf(other),
    release: byAge,
    target: byAge,
  };
  const options = [...counts.keys()].sort(orders[name]).map((each) => [each, counts.get(each).length]);
  if (value && !counts.has(value)) options.push([value, shown.length]);
  fillMenu(byId(name), [["", "all"], ...options.map(([each, count]) => [each, `${each} (${number(count)})`])], value);
  byId(name).classList.toggle("applied", Boolean(value));
  const hasChoice = new Set(cells.flatMap(FILTERS[name])).size > (name === "cause" ? 0 : 1);
  byId(name).parentElement.hidden = !value && !hasChoice;
}

function drawFilters(choices, shown) {
  for (const name of Object.keys(FILTERS)) drawMenu(name, choices, shown);
  const all = counted(cells.length, "cell");
  const some = shown.length ? `Showing ${number(shown.length)} of ${all}.` : "No cell matches.";
  byId("matches").textContent = isFiltered(choices) ? some : `Showing all ${all}.`;
  byId("clear").hidden = !isFiltered(choices);
}

function causeRow([cause, group], choices, most) {
  const ours = group.filter(isOurFailure).length;
  const look = ours ? "ours" : lookOf(group[0]);
  const link = filterLink({ ...choices, cause, cell: "" }, cause);
  link.dataset.column = 0;
  const bar = element("span", { class: look, style: `width: ${(100 * group.length) / most}%` });
  return element(
    "tr",
    { role: "row" },
    element("th", { scope: "row" }, link),
    element("td", {}, element("div", { class: "amount" }, number(group.length), element("div", {}, bar))),
    element("td", {}, ours > 0 && element("b", {}, `${number(ours)} with rllib-compat. `), advice.get(cause)),
  );
}

/** The commonest causes, and every one that fails on a route of ours. The rest are on request. */
function drawCauses(choices, shown, isWhole = false) {
  const all = byCause(shown);
  const listed = all.filter(([, group], rank) => isWhole || rank < CAUSES_SHOWN || group.some(isOurFailure));
  const table = byId("causes").querySelector("table");
  table.tBodies[0].replaceChildren(...listed.map((pair) => causeRow(pair, choices, all[0][1].length)));
  giveOneTabStop(table);
  byId("causes").hidden = !all.length;
  const more = byId("more-causes");
  more.hidden = listed.length === all.length && !isWhole;
  more.textContent = isWhole ? "Show fewer causes" : `Show all ${all.length} causes`;
  more.onclick = () => drawCauses(choices, shown, !isWhole);
}
