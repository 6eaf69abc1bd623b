// The run's cells, the words for them, and the page's address, which holds all that the reader chose.

const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("report").textContent);
const advice = new Map(Object.entries(report.advice));
const cells = report.cells.map((cell, index) => ({
  ...cell,
  index,
  key: `${cell.kind}-${cell.route}-ray-${cell.stack}-${cell.scenario}-in-${cell.target}`,
}));

const ROUTES = ["stock", "migrated", "acts"];
const ranks = new Map(report.releases.map((release, rank) => [release, rank]));
const byAge = (one, other) => ranks.get(one) - ranks.get(other);
// The other labels are "any", for what no release wrote, and "unknown".
const isRelease = (label) => /^\d[\w.]*$/.test(label);
const isPassed = (cell) => cell.status === "passed";
const isFailed = (cell) => cell.status === "failed";
const hasCaveat = (cell) => cell.mark === "+*";
// Every route but stock is this package's own.
const isOurFailure = (cell) => isFailed(cell) && cell.route !== "stock";

const number = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const routeName = (cell) => (cell.kind === "env" && cell.route === "migrated" ? "adapted" : cell.route);

function verdict(cell) {
  const caveat = hasCaveat(cell) ? ", with a caveat" : "";
  return cell.status + (cell.stage ? ` at ${cell.stage}` : "") + (cell.cause ? `: ${cell.cause}` : caveat);
}

function origin(cell) {
  const writer = cell.stack === "any" ? "" : `from ${isRelease(cell.stack) ? "Ray " + cell.stack : "an unknown Ray"}, `;
  return `${writer}${routeName(cell)} ${cell.route === "acts" ? "beside" : "in"} Ray ${cell.target}`;
}

const fullName = (cell) => `${capital(cell.kind)} ${cell.scenario}, ${origin(cell)}: ${verdict(cell)}`;
const distinct = (items, keyOf) => [...groupBy(items, keyOf).keys()];

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

/** Pairs of a cause and its cells, the commonest first. */
function byCause(some) {
  const groups = groupBy(some.filter((cell) => cell.cause), (cell) => cell.cause);
  return [...groups].sort(([, one], [, other]) => other.length - one.length);
}

/** A new element. Strings among the children become text, so nothing from a checkpoint is markup. */
function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children.flat().filter(Boolean));
  return made;
}

/** A command, with a button that copies it. */
function commandBox(command) {
  // A word is a box, or a line could end between a flag's hyphens and its name.
  const words = command.split(/( +)/).map((part) => (part.trim() ? element("span", {}, part) : part));
  const code = element("code", {}, words);
  const button = element("button", { class: "copy", "aria-live": "polite" }, "Copy");
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(command);
      button.textContent = "Copied";
    } catch {
      // Browsers keep the clipboard from a page that is served without TLS.
      getSelection().selectAllChildren(code);
      button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), 2000);
  });
  return element("div", { class: "command" }, code, button);
}

/** The reader's choices, such as `cause` or `cell`. */
const chosen = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const addressOf = (choices) => "#" + new URLSearchParams(Object.entries(choices).filter(([, value]) => value));

/** A link that shows just the cells of this filter, and leaves the question as it is. */
function filterLink(filter, ...children) {
  const { from, to } = chosen();
  return element("a", { href: addressOf({ from, to, ...filter }), "data-filter": "" }, ...children);
}

/** Fill a menu with pairs of a value and its text. A value that only the address has is added. */
function fillMenu(menu, options, value) {
  const extra = options.some(([each]) => each === value) ? [] : [[value, `${value} (0)`]];
  menu.replaceChildren(...[...options, ...extra].map(([each, text]) => new Option(text, each)));
  menu.value = value;
}
