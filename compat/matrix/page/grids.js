// The cells themselves: a grid of scenario by release, or a list where a grid would be mostly blank.

/** A scenario needs cells from this many releases to get rows in the grid. */
const RELEASES_FOR_A_GRID = 3;
const GLYPHS = { passed: "✓", ours: "!" };

const lookOf = (cell) => (isOurFailure(cell) ? "ours" : cell.status.replace(" ", "-"));
const glyphOf = (cell) => GLYPHS[lookOf(cell)] ?? cell.mark;
const classOf = (cell) => `${lookOf(cell)}${hasCaveat(cell) ? " caveat" : ""}`;
const rowKey = (cell) => `${cell.kind} ${cell.row}`;
const byRoute = (one, other) => ROUTES.indexOf(one) - ROUTES.indexOf(other);

/** For each key, how many releases have a cell with it. */
function releaseCounts(keyOf) {
  const groups = [...groupBy(cells, keyOf)];
  return new Map(groups.map(([key, group]) => [key, distinct(group, (cell) => cell.stack).length]));
}
const releasesOfRow = releaseCounts(rowKey);
const releasesOfFamily = releaseCounts((cell) => `${cell.kind} ${cell.family}`);

function cellButton(cell, column, text) {
  const name = fullName(cell);
  const attributes = { class: `cell ${classOf(cell)}`, "aria-label": name, title: name };
  return element("button", { ...attributes, "data-cell": cell.index, "data-column": column }, text);
}

/** A table whose head stays at the top of the window, and scrolls sideways with its body. */
function gridFrame(title, layout, corner, columns, rows) {
  const headings = columns.map((name) => element("div", { role: "columnheader" }, element("span", {}, name)));
  const first = element("div", { role: "columnheader", class: "label" }, corner);
  const head = element("div", { class: "head", role: "rowgroup", tabindex: -1 }, element("div", { role: "row" }, first, headings));
  const body = element("div", { class: "body", role: "rowgroup", tabindex: -1 }, rows);
  // The one that followed reports its scroll a frame later, when the other may have moved on.
  const followedTo = new Map();
  for (const [one, other] of [[head, body], [body, head]]) {
    one.addEventListener("scroll", () => {
      const isEcho = followedTo.get(one) === one.scrollLeft;
      followedTo.delete(one);
      if (isEcho || other.scrollLeft === one.scrollLeft) return;
      other.scrollLeft = one.scrollLeft;
      followedTo.set(other, other.scrollLeft);
    });
  }
  const attributes = { role: "grid", "aria-label": title, "aria-colcount": columns.length + 1 };
  const grid = element("div", { ...attributes, class: `grid ${layout}`, style: `--columns: ${columns.length}` }, head, body);
  // Scroll bars may be hidden, so a grid says when some of its columns are off the edge.
  new ResizeObserver(() => grid.classList.toggle("overflowing", body.scrollWidth > body.clientWidth)).observe(body);
  giveOneTabStop(grid);
  return grid;
}

function gridRow(label, boxes, isFirst) {
  const placed = boxes.map((button) => {
    const column = Number(button.dataset.column) + 2;
    return element("div", { role: "gridcell", "aria-colindex": column, style: `grid-column: ${column}` }, button);
  });
  const header = element("div", { role: "rowheader", class: "label" }, label);
  return element("div", { role: "row", class: isFirst ? "first" : "" }, header, placed);
}

/** A row for each route of each scenario, the scenarios of most releases first, and the old API before the new. */
function releaseGrid(title, some) {
  const releases = distinct(some, (cell) => cell.stack).sort(byAge);
  const fullness = (cell) => releasesOfFamily.get(`${cell.kind} ${cell.family}`);
  const scenarios = [...groupBy(some, rowKey).values()];
  const byName = (one, other) => one.family.localeCompare(other.family) || other.row.localeCompare(one.row);
  scenarios.sort(([one], [other]) => fullness(other) - fullness(one) || byName(one, other));
  const rows = scenarios.flatMap((scenario) =>
    [...groupBy(scenario, (cell) => cell.route).values()].map((line, position) => {
      const name = element("span", { class: "name", title: line[0].row }, line[0].row);
      const boxes = line.map((cell) => cellButton(cell, releases.indexOf(cell.stack), glyphOf(cell)));
      return gridRow([name, element("span", { class: "route" }, routeName(line[0]))], boxes, position === 0);
    }),
  );
  const layout = releases.length > 16 ? "by-release many" : "by-release";
  return gridFrame(title, layout, "Written by", releases, rows);
}

/** A row for each scenario of each release, and a column for each route, with room for words. */
function routeList(title, some) {
  const routes = distinct(some, (cell) => cell.route).sort(byRoute);
  const lines = [...groupBy(some, (cell) => `${cell.stack} ${cell.scenario}`).values()];
  lines.sort(([one], [other]) => one.row.localeCompare(other.row) || byAge(one.stack, other.stack));
  const rows = lines.map((line) => {
    const { row, stack } = line[0];
    const release = stack !== "any" && element("span", { class: "quiet" }, isRelease(stack) ? `Ray ${stack}` : stack);
    const boxes = line.map((cell) => {
      const words = element("span", {}, isFailed(cell) ? cell.cause : verdict(cell).replace(", with a caveat", ""));
      return cellButton(cell, routes.indexOf(cell.route), [element("b", {}, glyphOf(cell)), words]);
    });
    return gridRow([element("span", {}, row), " ", release], boxes, true);
  });
  const names = routes.map((route) => routeName({ ...some[0], route }));
  return gridFrame(title, "by-route", "Scenario", names, rows);
}

function legend(some) {
  const meaning = (cell) => {
    if (isOurFailure(cell)) return OURS;
    return isPassed(cell) ? verdict(cell) : verdict({ ...cell, cause: null });
  };
  const order = ["passed", "passed caveat", "failed", "ours", "not-run"];
  const entries = [...groupBy(some, meaning)].map(([words, [cell]]) => [words, cell]);
  entries.sort(([, one], [, other]) => order.indexOf(classOf(one)) - order.indexOf(classOf(other)));
  const swatch = (cell) => element("span", { class: `swatch ${classOf(cell)}` }, glyphOf(cell));
  return element("p", { class: "legend" }, entries.map(([words, cell]) => element("span", {}, swatch(cell), words)));
}

function tablesOf(title, some) {
  const isWide = distinct(some, (cell) => cell.stack).length > 1;
  const isInGrid = (cell) => isWide && releasesOfRow.get(rowKey(cell)) >= RELEASES_FOR_A_GRID;
  const [wide, rest] = [some.filter(isInGrid), some.filter((cell) => !isInGrid(cell))];
  const tables = [legend(some)];
  if (wide.length) tables.push(releaseGrid(title, wide));
  if (wide.length && rest.length) tables.push(element("h3", {}, "Scenarios of one or two releases, or of none"));
  if (rest.length) tables.push(routeList(wide.length ? `${title}, other scenarios` : title, rest));
  return tables;
}

/** One kind in one target. It is drawn when it is first unfolded. */
function gridSection(some, isOpen) {
  const title = `${capital(some[0].kind)}s in Ray ${some[0].target}`;
  const count = element("span", { class: "quiet" }, counted(some.length, "cell"));
  const section = element("details", {}, element("summary", {}, element("h2", {}, title), " ", count));
  const draw = () => {
    if (section.open && section.children.length === 1) section.append(...tablesOf(title, some));
  };
  section.open = isOpen;
  section.addEventListener("toggle", draw);
  draw();
  return section;
}

/** The newest target is unfolded. So are the others if they are few, as under most filters. */
function drawGrids(choices, shown) {
  const groups = [...groupBy(shown, (cell) => `${cell.target} ${cell.kind}`).values()];
  groups.sort(([one], [other]) => byAge(other.target, one.target));
  const isAllOpen = shown.length <= (isFiltered(choices) ? 2000 : 200);
  const sections = groups.map((group) => gridSection(group, isAllOpen || group[0].target === groups[0][0].target));
  byId("grids").replaceChildren(...sections);
}

// The keyboard. A grid has one tab stop, which follows the focus, and the arrow keys move inside it.

const stopsIn = (container) => [...container.querySelectorAll("[data-column]")];

function giveOneTabStop(grid) {
  stopsIn(grid).forEach((stop, position) => (stop.tabIndex = position === 0 ? 0 : -1));
}

function moveTabStop({ target }) {
  if (!target.matches("[data-column]")) return;
  target.closest("[role=grid]").querySelector("[data-column][tabindex='0']").tabIndex = -1;
  target.tabIndex = 0;
}

function stopAfter(stop, { key, ctrlKey }) {
  const row = stop.closest("[role=row]");
  const rows = [...row.parentElement.children];
  const line = stopsIn(row);
  const nearestAfter = (steps) => {
    const other = rows[Math.max(0, Math.min(rows.indexOf(row) + steps, rows.length - 1))];
    const distance = (each) => Math.abs(each.dataset.column - stop.dataset.column);
    return stopsIn(other).sort((one, another) => distance(one) - distance(another))[0];
  };
  switch (key) {
    case "ArrowLeft": return line[line.indexOf(stop) - 1] ?? stop;
    case "ArrowRight": return line[line.indexOf(stop) + 1] ?? stop;
    case "ArrowUp": return nearestAfter(-1);
    case "ArrowDown": return nearestAfter(1);
    case "PageUp": return nearestAfter(-10);
    case "PageDown": return nearestAfter(10);
    case "Home": return (ctrlKey ? stopsIn(rows[0]) : line)[0];
    case "End": return (ctrlKey ? stopsIn(rows.at(-1)) : line).at(-1);
    default: return null;
  }
}

function moveFocus(event) {
  // With Alt or Meta, an arrow is the browser's Back or Forward.
  if (!event.target.matches("[data-column]") || event.altKey || event.metaKey) return;
  const next = stopAfter(event.target, event);
  if (!next) return;
  event.preventDefault();
  next.focus({ preventScroll: true });
  next.scrollIntoView({ block: "nearest", inline: "nearest" });
}
