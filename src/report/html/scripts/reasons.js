// The reasons pane: what speaks for the chosen row of the ranking.

const EXPERIMENTS_AT_FIRST = 3;

function showReasons() {
  const views = { code: suspectView, input: inputView, lead: leadView, experiments: experimentsView };
  const [title, ...contents] = state.item ? views[state.item.kind](state.item) : placeView(state.place);
  byId("reasons-title").textContent = title;
  refill(byId("reasons"), ...contents);
}

const card = (...children) => element("div", "card", ...children);
const sentence = (text, className = "") => element("p", className, ...prose(`${text}.`));

function suspectView(suspect) {
  const { block, tally, reasons, values } = suspect;
  const { lead } = state.cause;
  const tie = suspect.tied > 1 ? `, tied with ${counted(suspect.tied - 1, "other")}` : "";
  const experiments = state.cause.experiments.filter((experiment) => changes(experiment, suspect));
  const title = `Why #${suspect.rank}${tie}`;
  const place = element("p", "quiet", `${block.fn.file.path}:${suspect.line}`);
  place.title = `Score ${+suspect.score?.toPrecision(3)}`;
  return [
    title,
    card(
      fullName(granularity === "file" ? block.fn.file.path : block.fn.name),
      place,
      element("p", "", element("b", "", `${suspect.chance} chance`), ` that this ${granularity} holds the fault.`),
      sentence(isCoarse ? `its most suspicious block was ${tally.sentence}` : tally.sentence),
      reasons
        ? element("ul", "", ...reasons.map((reason) => element("li", "", ...prose(reason))))
        : sentence(`this far down, \`cargo faultloc explain ${place.textContent}\` has the reasons`, "quiet")),
    values && card(sentence(values[0].slice(0, -1)), element("pre", "", values.slice(1).map((line) => line.slice(2)).join("\n"))),
    ...stepTallies(block),
    ...(experiments.length > 0 ? experimentList("Experiments here", experiments, EXPERIMENTS_AT_FIRST) : []),
    lead && changes(lead, suspect) && button("action", () => chooseItem(lead), "Show the lead, which changes this"),
  ];
}

function stepTallies(block) {
  const traced = state.cause.failing.filter((test) => test.steps?.length > 0 && ran(test, block));
  if (traced.length === 0 || !isRecorded(block)) return [];
  const row = (test) => {
    const tally = (outcome) => {
      const steps = test.steps.filter((step) => step.outcome === outcome);
      return `${number(steps.filter((step) => ran(step, block)).length)} of ${number(steps.length)} that ${outcome}`;
    };
    return button("entry", () => chooseTest(test),
      tail(test.name, "mono"), element("span", "quiet", `${tally("failed")}, and ${tally("passed")}`));
  };
  return [element("h3", "", "Steps that ran it"), ...traced.map(row)];
}

function inputView(input) {
  const advice = input.isLikeliest ? "look here before the ranked code" : "the ranked code is likelier";
  return ["A changed input", card(
    fullName(input.place),
    sentence(input.description),
    state.cause.suspects.length > 0 && sentence(advice, "quiet"))];
}

function leadView(lead) {
  return [lead.partial ? "Partial lead" : "Lead", card(
    sentence(lead.claim),
    diffView(lead.diff),
    sentence("it shows where to look, and need not be the right fix", "quiet"))];
}

function experimentsView() {
  return [
    "Experiments",
    card(sentence("each change was made in a copy of the workspace. One that cures a test may only hide the symptom", "quiet")),
    ...experimentList("The best cures first", state.cause.experiments, 30),
  ];
}

function experimentList(title, experiments, count) {
  const row = ({ change, result, cures, places: [place], diff }) =>
    button(`entry experiment ${cures ? "cures" : ""}`, () => choosePlace(place),
      element("span", "", ...withCode(change.with(0, capitalised(change[0]))), ` ${result}`),
      tail(`${place.file.path}:${place.first}`, "small quiet"),
      diff && diffView(diff));
  return [element("h3", "", `${title} (${number(experiments.length)})`), pagedList(experiments, count, row)];
}

const diffClass = (line) => ({ "-": "failed", "+": "passed" })[line[0]] ?? "";

function diffView(lines) {
  return element("pre", "diff", ...lines.map((line) => element("span", diffClass(line), `${line}\n`)));
}

// For code that was picked on the map, and is no suspect of this cause.
function placeView(place) {
  const fn = place && functionAt(place);
  if (!fn) return ["Why", element("p", "empty", place ? "Pick a suspect to see its reasons." : nothingRanked())];
  const showIn = (cause) => button("action", () => choose({ ...startOf(cause), ...focusOn(fn, cause) }),
    `Show it in cause ${cause.number}`);
  const ranking = causes.filter((cause) => cause.bestBlocks.has(fn));
  return ["Function", card(
    fullName(fn.name),
    !ranking.includes(state.cause) && element("p", "", `${whyUnranked(fn, state.cause)}.`),
    ...ranking.map(showIn))];
}
