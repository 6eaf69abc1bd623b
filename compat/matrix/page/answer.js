// The answer to "I am on this Ray and want to go to that one": what breaks, and what to run.

const origins = distinct(cells.filter((cell) => cell.kind !== "env"), (cell) => cell.stack);
const writers = origins.filter(isRelease).sort(byAge);
const targets = distinct(cells, (cell) => cell.target).sort(byAge);
/** The Ray that wrote everything in the run, if one did. */
const soleWriter = origins.length === 1 ? writers[0] : undefined;

const canWriteFor = (release) => report.writable.includes(release);
const targetFlag = (release) => (canWriteFor(release) ? ` --target ${release}` : "");
const fromFlag = (release) => (release ? ` --from-ray ${release}` : "");

/** For each kind, the command that mends it, and what a pass then shows, of one and of many. */
const SUBJECTS = {
  checkpoint: {
    worksAfter: ["trains on once migrated", "train on once migrated"],
    command: ({ to }) => `rllib-compat migrate CHECKPOINT -o migrated${targetFlag(to)}`,
  },
  config: {
    worksAfter: ["trains as it is set, once converted", "train as they are set, once converted"],
    command: ({ from, to }) => `rllib-compat convert-config CONFIG -o converted.py${fromFlag(from)}${targetFlag(to)}`,
  },
  env: {
    worksAfter: ["runs correctly once adapted", "run correctly once adapted"],
    command: () => "config = compat.with_env(config, make_env)",
  },
};

const questionOf = (choices) => ({ from: choices.from || soleWriter || "", to: choices.to || targets.at(-1) });
const hasLaterWriters = (release) => writers.some((writer) => byAge(writer, release) > 0);

/** The cells of one kind and route that bear on the question. Envs belong to no release. */
function evidence(kind, route, { from, to }) {
  const isWriter = (stack) => (from ? stack === from : !isRelease(stack) || byAge(stack, to) <= 0);
  return cells.filter((cell) => {
    if (cell.kind !== kind || cell.route !== route) return false;
    return (route === "acts" || cell.target === to) && (kind === "env" || isWriter(cell.stack));
  });
}

/** Those of some cells whose checkpoint, config or env has no cell among the others. */
function without(some, others) {
  const identity = (cell) => `${cell.stack} ${cell.scenario}`;
  const present = new Set(others.map(identity));
  return some.filter((cell) => !present.has(identity(cell)));
}

/** The filter that shows these cells, which are of one kind, route and target. */
function filterFor([first], { from, to }) {
  const release = first.kind === "env" ? "" : from || (hasLaterWriters(to) ? UP_TO + to : "");
  return { route: first.route, release, kind: first.kind, target: targets.length > 1 ? first.target : "" };
}

const agreeing = (count, [one, many]) => (count === 1 ? one : many);
const remark = (text) => element("p", { class: "quiet" }, text);

/** "3 of 13 ...", where the 3 are the cells that `counts` accepts. Cells that were not run prove nothing. */
function sentence(some, counts, words, filter) {
  const unsettled = some.filter((cell) => cell.status === "not run");
  const partly = unsettled.filter((cell) => cell.isPartlyRun).length;
  const untried = unsettled.length - partly;
  const doubts = [
    partly > 0 && `${number(partly)} passed the stages that could be tried`,
    untried > 0 && `${number(untried)} could not be tried`,
  ].filter(Boolean);
  if (unsettled.length === some.length) return [filterLink(filter, "No verdict"), `: ${doubts.join("; ")}.`];
  const count = some.filter(counts).length;
  const link = filterLink(filter, element("b", {}, number(count)), ` of ${number(some.length)}`);
  return [link, ` ${[agreeing(count, words), ...doubts].join("; ")}.`];
}

/** A link to the cells of each cause, and one to those that passed with a caveat. */
function exceptions(some, filter) {
  const linkTo = (group, narrowing, label, meaning) => {
    const link = filterLink({ ...filter, ...narrowing }, element("b", {}, number(group.length)), ` ${label}`);
    return Object.assign(link, { className: `chip ${classOf(group[0])}`, title: meaning });
  };
  const links = byCause(some).map(([cause, group]) =>
    linkTo(group, { cause }, isFailed(group[0]) ? cause : `not run: ${cause}`, advice.get(cause) ?? ""),
  );
  const caveats = some.filter(hasCaveat);
  const meaning = "Some state was lost or never saved, or could not be compared. Each cell says which.";
  if (caveats.length) links.push(linkTo(caveats, { result: WITH_CAVEAT }, WITH_CAVEAT, meaning));
  return element("p", { class: "chips" }, links);
}

/** How some cells ended. The bar leaves room for the `missing` ones, which have no cell on this route. */
function score(some, counts, words, question, missing = 0) {
  const filter = filterFor(some, question);
  const groups = groupBy([...some].sort((a, b) => isPassed(b) - isPassed(a)), lookOf);
  const parts = [...[...groups].map(([look, group]) => [look, group.length]), ["not-run", missing]];
  const spans = parts.map(([look, size]) => size > 0 && element("span", { class: look, style: `flex-grow: ${size}` }));
  return [
    element("p", { class: "score" }, sentence(some, counts, words, filter)),
    element("div", { class: "bar" }, spans),
    exceptions(some, filter),
  ];
}

/** The command shown is the bare one, which may not be enough for these. */
function optionsRemark(some) {
  const count = some.filter((cell) => cell.hasOptions).length;
  const were = agreeing(count, ["was", "were"]);
  return count > 0 && remark(`${number(count)} ${were} given more options, which each cell lists.`);
}

function whatBreaks(stock, question) {
  if (!stock.length) return [remark(`This run tried none in stock Ray ${question.to}.`)];
  const passed = stock.filter(isPassed).length;
  const rest = passed ? `, and ${number(passed)} ${agreeing(passed, ["passes", "pass"])}` : "";
  const words = ["breaks", "break"].map((verb) => `${verb} in stock Ray ${question.to}${rest}`);
  return score(stock, isFailed, words, question);
}

function notTriedOn(which, kind) {
  const limit = kind === "checkpoint" && element("span", { class: "quiet" }, ` Only ${report.migrating.join(", ")} migrate.`);
  return element("p", {}, `This run did not try that on ${which}.`, limit);
}

/** What to run where the run has no migrated cell to go by. */
function untriedRemedy(kind, question) {
  if (!canWriteFor(question.to)) {
    return [remark(`Nothing migrates to Ray ${question.to}: the oldest target is ${report.oldestTarget}.`)];
  }
  return [commandBox(SUBJECTS[kind].command(question)), notTriedOn("them", kind)];
}

function whatToRun(kind, stock, migrated, question) {
  const extra = without(migrated, stock).length;
  if (stock.length && stock.every(isPassed) && !extra) {
    const tried = agreeing(stock.length, ["the one that was", `all ${number(stock.length)} that were`]);
    return [element("p", { class: "score" }, `Nothing: stock Ray passes ${tried} tried.`)];
  }
  if (!migrated.length) return untriedRemedy(kind, question);
  const missing = without(stock.filter(isFailed), migrated).length;
  return [
    commandBox(SUBJECTS[kind].command(question)),
    ...score(migrated, isPassed, SUBJECTS[kind].worksAfter, question, missing),
    missing > 0 && notTriedOn(`${number(missing)} of the broken ones`, kind),
    stock.length > 0 && extra > 0 && remark(`This includes ${number(extra)} that stock Ray was not tried on.`),
    optionsRemark(migrated),
  ];
}

/** Acting needs no Ray, so one target's cells answer for all. */
function onlyToAct(question) {
  const groups = groupBy(evidence("checkpoint", "acts", question), (cell) => cell.target);
  const acts = groups.get(question.to) ?? [...groups.values()].at(-1);
  if (!acts) return [];
  const command = commandBox('compat.load_policy("CHECKPOINT").act(observation)');
  const words = ["acts as it did", "act as they did"].map((verb) => `${verb}, if acting is all you need`);
  return [command, ...score(acts, isPassed, words, question), optionsRemark(acts)];
}

function answerRow(kind, question) {
  const [stock, migrated] = ["stock", "migrated"].map((route) => evidence(kind, route, question));
  const acting = kind === "checkpoint" ? onlyToAct(question) : [];
  const row = (...children) =>
    element("div", { class: "subject", "data-kind": kind }, element("h3", {}, `${capital(kind)}s`), children);
  if (!stock.length && !migrated.length && !acting.length) {
    const writer = question.from && kind !== "env" ? ` from Ray ${question.from}` : "";
    return row(remark(`This run tried none${writer} in Ray ${question.to}.`));
  }
  const half = (title, children) => element("div", {}, element("h4", {}, title), children);
  return row(
    half("What breaks", whatBreaks(stock, question)),
    half("What to run", [...whatToRun(kind, stock, migrated, question), ...acting]),
  );
}

/** What to know of a question that is not a plain upgrade. */
function scopeOf({ from, to }) {
  if (!from) return hasLaterWriters(to) && `This leaves out what a later Ray than ${to} wrote.`;
  if (from === to) return "That is the same release: this is what it makes of its own files.";
  return byAge(from, to) > 0 && "That is a downgrade: the release that wrote them is the newer one.";
}

/** An address may name a release that this run lacks. It gets no answer, and goes into no command. */
function answerTo(question) {
  const { from, to } = question;
  if (from && !writers.includes(from)) return [remark(`This run has nothing from Ray ${from}. Choose another.`)];
  if (!targets.includes(to)) return [remark(`This run tried nothing in Ray ${to}. Choose another.`)];
  const kinds = Object.keys(SUBJECTS).filter((kind) => cells.some((cell) => cell.kind === kind));
  const scope = scopeOf(question);
  return [...(scope ? [remark(scope)] : []), ...kinds.map((kind) => answerRow(kind, question))];
}

function drawAnswer(choices) {
  const question = questionOf(choices);
  const options = (releases) => releases.map((release) => [release, `Ray ${release}`]);
  fillMenu(byId("from"), [...(soleWriter ? [] : [["", "any Ray"]]), ...options(writers)], question.from);
  fillMenu(byId("to"), options(targets).reverse(), question.to);
  byId("answer").replaceChildren(...answerTo(question));
}

/** The banner that leads to the failures on this package's own routes. */
function drawOurFailures() {
  const ours = cells.filter(isOurFailure);
  byId("ours").hidden = !ours.length;
  const fail = agreeing(ours.length, ["fails", "fail"]);
  const causes = byCause(ours).map(([cause, group]) => `${cause} (${number(group.length)})`);
  byId("ours").replaceChildren(
    filterLink({ result: OURS }, `${counted(ours.length, "cell")} ${fail} even with rllib-compat`),
    `: ${causes.join(", ")}.`,
  );
}
