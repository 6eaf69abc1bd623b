// The dialog with all that is known of one cell.

const STAGES = new Map(Object.entries({
  load: "It did not load.",
  weights: "It loaded, with other weights than were saved.",
  behaviour: "It loaded, and did not act as was recorded.",
  resume: "It did not go on training from the saved state.",
  resave: "It could not be saved and loaded again.",
  build: "No algorithm could be built from it.",
  values: "The built algorithm lacks some of its settings.",
  trajectory: "Its steps differ from those of the env in its own convention.",
  episodes: "RLlib's episodes differ from the env's own.",
  train: "It did not train.",
}));
let details = null;

function pairs(table = {}) {
  const spelled = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  return Object.entries(table).map(([name, value]) => `${name} ${spelled(value)}`).join(", ");
}

const chip = (look, text) => element("span", { class: `chip ${look}` }, text);
const chips = (children) => children.length > 0 && element("div", { class: "chips" }, children);
const verbatim = (text) => text && element("pre", { tabindex: 0 }, text);

function stageChips(cell, passed = []) {
  const failed = cell.stage ? [chip(lookOf(cell), `✗ ${cell.stage}`)] : [];
  return chips([...passed.map((stage) => chip("passed", `✓ ${stage}`)), ...failed]);
}

/** Links to the same checkpoint, config or env on its other routes and in its other targets. */
function siblingLinks(cell) {
  const isSibling = (other) => other !== cell && ["kind", "stack", "scenario"].every((name) => other[name] === cell[name]);
  return chips(cells.filter(isSibling).reverse().map((other) => {
    const href = addressOf({ ...chosen(), cell: other.key });
    const attributes = { href, class: `chip ${lookOf(other)}`, "data-sibling": "", "aria-label": fullName(other) };
    return element("a", attributes, `${glyphOf(other)} ${routeName(other)} in ${other.target}`);
  }));
}

function factsOf(cell) {
  details ??= JSON.parse(byId("details").textContent);
  const known = details.cells[cell.index];
  const hint = "Run it in the folder where the run was started.";
  return [
    ["Result", element("b", {}, capital(verdict(cell)))],
    ["Meaning", [STAGES.get(cell.stage), advice.get(cell.cause)].filter(Boolean).join(" ")],
    ["Stages", stageChips(cell, known.passed)],
    ["Reason", known.reason],
    ["Caveats", known.caveats?.join("\n")],
    ["Error", verbatim(known.error)],
    ["Reproduce", known.command && [commandBox(known.command), remark(hint)]],
    ["Also tried", siblingLinks(cell)],
    ["Written with", pairs(known.writtenBy)],
    ["Graded with", pairs(known.versions)],
    ["Options given", pairs(known.given)],
    ["Log", verbatim(known.log?.map((line) => details.lines[line]).join("\n"))],
  ].filter(([, content]) => content);
}

function drawDialog(choices) {
  const dialog = byId("detail");
  const cell = cells.find((each) => each.key === choices.cell);
  byId("gone").hidden = Boolean(cell) || !choices.cell;
  if (!cell) return dialog.close();
  byId("name").replaceChildren(`${capital(cell.kind)} ${cell.scenario} `, element("small", {}, origin(cell)));
  const facts = factsOf(cell).flatMap(([name, content]) => [element("dt", {}, name), element("dd", {}, content)]);
  byId("facts").replaceChildren(...facts);
  if (!dialog.open) dialog.showModal();
  byId("facts").scrollTop = 0;
  byId("close").focus();
}
