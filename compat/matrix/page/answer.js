// The answer to "I am on this Ray and want to go to that one": what breaks, and what to run.

const writers = distinct(cells, (cell) => cell.stack).filter(isRelease).sort(byAge);
const targets = distinct(cells, (cell) => cell.target).sort(byAge);

/** For each kind, the command that mends it, and what a pass then shows. */
const SUBJECTS = {
  checkpoint: {
    worksAfter: "train on once migrated",
    command: ({ to }) => `rllib-compat migrate CHECKPOINT -o migrated --target ${to}`,
  },
  config: {
    worksAfter: "train as they are set, once converted",
    command: ({ from }) => `rllib-compat convert-config CONFIG${from ? " --from-ray " + from : ""} -o config.py`,
  },
  env: {
    worksAfter: "run correctly once adapted",
    command: () => "config = compat.with_env(config, make_env)",
  },
};

function questionOf(choices) {
  const from = choices.from ?? (writers.length === 1 ? writers[0] : "");
  return { from, to: choices.to ?? targets.at(-1) ?? "" };
}

/** The cells of one kind and route that bear on the question. Envs belong to no release. */
function evidence(kind, route, { from, to }) {
  const isWriter = (stack) => (from ? stack === from : !isRelease(stack) || byAge(stack, to) <= 0);
  return cells.filter((cell) => {
    if (cell.kind !== kind || cell.route !== route) return false;
    return (route === "acts" || cell.target === to) && (kind === "env" || isWriter(cell.stack));
  });
}

/** The filter that shows these cells, which are of one kind, route and target. */
function filterFor([first], { from, to }) {
  const hasLaterWriters = writers.some((writer) => byAge(writer, to) > 0);
  const release = first.kind === "env" ? "" : from || (hasLaterWriters ? UP_TO + to : "");
  return { route: first.route, release, kind: first.kind, target: targets.length > 1 ? first.target : "" };
}

/** "3 of 13 ...", a bar, and a link for each cause. The 3 are the cells that `counts` accepts. */
function score(some, counts, words, question) {
  const filter = filterFor(some, question);
  const unsettled = some.filter((cell) => cell.status === "not run").length;
  const ending = unsettled ? `; ${number(unsettled)} could not be tried in full.` : ".";
  const bar = element("div", { class: "bar" });
  for (const [status, group] of groupBy([...some].sort((a, b) => isPassed(b) - isPassed(a)), lookOf)) {
    bar.append(element("span", { class: status, style: `flex-grow: ${group.length}` }));
  }
  const causes = byCause(some).map(([cause, group]) => {
    const label = isFailed(group[0]) ? cause : `not run: ${cause}`;
    const link = filterLink({ ...filter, cause }, element("b", {}, number(group.length)), ` ${label}`);
    link.className = `chip ${lookOf(group[0])}`;
    link.title = advice.get(cause) ?? "";
    return link;
  });
  const count = filterLink(filter, element("b", {}, number(some.filter(counts).length)), ` of ${number(some.length)}`);
  return [element("p", { class: "score" }, count, ` ${words}${ending}`), bar, element("p", { class: "chips" }, causes)];
}

const remark = (text) => element("p", { class: "quiet" }, text);

function whatBreaks(stock, question) {
  if (!stock.length) return [remark(`This run tried none in stock Ray ${question.to}.`)];
  const passed = stock.filter(isPassed).length;
  const rest = passed ? `, and ${number(passed)} ${passed === 1 ? "passes" : "pass"}` : "";
  return score(stock, isFailed, `break in stock Ray ${question.to}${rest}`, question);
}

function whatToRun(kind, stock, migrated, question) {
  const subject = SUBJECTS[kind];
  if (stock.length && stock.every(isPassed) && migrated.every(isPassed)) {
    return [element("p", { class: "score" }, "Nothing: stock Ray passes every one.")];
  }
  if (!migrated.length) {
    const elsewhere = targets.filter((to) => evidence(kind, "migrated", { ...question, to }).length);
    const graded = elsewhere.length ? ` It did for Ray ${elsewhere.join(", ")}.` : "";
    return [remark(`This run did not try to migrate them to Ray ${question.to}.${graded}`)];
  }
  const identity = (cell) => `${cell.stack} ${cell.scenario}`;
  const tried = new Set(migrated.map(identity));
  const untried = stock.filter((cell) => isFailed(cell) && !tried.has(identity(cell))).length;
  const limit = kind === "checkpoint" ? ` Migration covers ${report.migrating.join(", ")}.` : "";
  const inStock = new Set(stock.map(identity));
  const extra = stock.length && migrated.filter((cell) => !inStock.has(identity(cell))).length;
  return [
    commandBox(subject.command(question)),
    ...score(migrated, isPassed, subject.worksAfter, question),
    untried > 0 && remark(`Not tried on ${number(untried)} of the broken ones.${limit}`),
    extra > 0 && remark(`This includes ${number(extra)} that stock Ray was not tried on.`),
  ];
}

/** Acting needs no Ray, so one target's cells answer for all. */
function onlyToAct(question) {
  const groups = groupBy(evidence("checkpoint", "acts", question), (cell) => cell.target);
  const acts = groups.get(question.to) ?? [...groups.values()].at(-1);
  if (!acts) return [];
  const command = commandBox('compat.load_policy("CHECKPOINT").act(observation)');
  return [command, ...score(acts, isPassed, "act as they did, if acting is all you need", question)];
}

function answerRow(kind, question) {
  const [stock, migrated] = ["stock", "migrated"].map((route) => evidence(kind, route, question));
  const acting = kind === "checkpoint" ? onlyToAct(question) : [];
  if (!stock.length && !migrated.length && !acting.length) return null;
  const half = (title, children) => element("div", {}, element("h4", {}, title), children);
  return element(
    "div",
    { class: "subject", "data-kind": kind },
    element("h3", {}, `${capital(kind)}s`),
    half("What breaks", whatBreaks(stock, question)),
    half("What to run", [...whatToRun(kind, stock, migrated, question), ...acting]),
  );
}

function drawAnswer(choices) {
  const question = questionOf(choices);
  const options = (releases) => releases.map((release) => [release, `Ray ${release}`]);
  const anyWriter = writers.length === 1 ? [] : [["", "any Ray"]];
  fillMenu(byId("from"), [...anyWriter, ...options(writers)], question.from);
  fillMenu(byId("to"), options(targets).reverse(), question.to);
  const rows = Object.keys(SUBJECTS).map((kind) => answerRow(kind, question)).filter(Boolean);
  const isDowngrade = question.from && byAge(question.from, question.to) > 0;
  byId("answer").replaceChildren(
    ...(isDowngrade ? [remark("That is a downgrade: the release that wrote them is the newer one.")] : []),
    ...(rows.length ? rows : [remark("This run has no cell for that upgrade.")]),
  );
}

/** The banner that leads to the failures on this package's own routes. */
function drawOurFailures() {
  const ours = cells.filter(isOurFailure);
  byId("ours").hidden = !ours.length;
  const fail = ours.length === 1 ? "fails" : "fail";
  const causes = byCause(ours).map(([cause, group]) => `${cause} (${number(group.length)})`);
  byId("ours").replaceChildren(
    filterLink({ result: OURS }, `${counted(ours.length, "cell")} ${fail} even with rllib-compat`),
    `: ${causes.join(", ")}.`,
  );
}
