// The tests pane while one test is chosen: its failure, its steps and its path through the suspects.

// How many steps are listed on either side of one that failed, and around how many of those.
const STEPS_AROUND = 2;
const FAILED_STEPS_AT_FIRST = 5;

// These follow the chosen suspect and step. The rest of the pane stays, and so does a reader's place in it.
let testMarkers = [];

function marked(node, marker) {
  testMarkers.push(() => marker(node));
  marker(node);
  return node;
}

function markTest() {
  for (const marker of testMarkers) marker();
}

function showTest() {
  const { test } = state;
  const standing = standingOf(test);
  testMarkers = [];
  refill(byId("tests"),
    card(
      button("action", () => chooseTest(null), "← All tests"),
      element("p", "", signOf(test), " ", fullName(test.name)),
      element("p", "quiet", capitalised([standing, test.headline].filter((words) => words).join(": ") || test.outcome)),
      test.behaviour && sentence(`it ${test.behaviour}`),
      accountOf(test),
      test.outcome === "passed" && sentence("the output of passing tests is not kept", "quiet"),
      test.coverage === "remembered" && sentence("its coverage is from a run in which it passed", "quiet"),
      marked(element("p", ""), (node) => (node.textContent = visitInWords(test)))),
    ...(test.steps?.length > 0 ? stepList(test) : []),
    ...(test.rerun ? outputAndRerun(test) : []),
    ...(test.hasCoverage ? pathOf(test) : []));
}

function visitInWords(test) {
  const suspect = chosenSuspect();
  if (!test.hasCoverage) return "There is no coverage of it.";
  if (!suspect || !isKnown(test, suspect.block)) return "";
  return `It ${ran(test, suspect.block) ? "ran" : "did not run"} ${isCoarse ? "the top block of " : ""}suspect #${suspect.rank}.`;
}

function outputAndRerun(test) {
  return [
    element("h3", "", "Output"),
    test.output.trim() ? element("pre", "inset", test.output.trim()) : element("p", "empty", "It printed nothing."),
    element("h3", "", "Run it again"),
    element("pre", "inset", test.rerun),
  ];
}

// Long stretches of steps that passed are folded, so that the one that failed is in view.
function stepList({ steps }) {
  const failed = steps.keys().filter((index) => steps[index].outcome === "failed").toArray();
  const centres = [...failed.slice(0, FAILED_STEPS_AT_FIRST), ...(state.step ? [steps.indexOf(state.step)] : [])];
  const list = element("div", "steps");
  let folded = [];
  const fold = () => {
    const indices = folded;
    const unfold = ({ currentTarget }) => {
      const rows = pagedList(indices, 100, (index) => stepRow(steps[index], index));
      currentTarget.replaceWith(rows);
      rows.firstChild.focus({ preventScroll: true });
    };
    if (indices.length > 2) list.append(button("row quiet", unfold, `Show steps ${indices[0] + 1} to ${indices.at(-1) + 1}`));
    else list.append(...indices.map((index) => stepRow(steps[index], index)));
    folded = [];
  };
  for (const [index, step] of steps.entries()) {
    if (centres.some((centre) => Math.abs(centre - index) <= STEPS_AROUND)) {
      fold();
      list.append(stepRow(step, index));
    } else {
      folded.push(index);
    }
  }
  fold();
  return [element("h3", "", `Steps: ${number(steps.length - failed.length)} passed, ${number(failed.length)} failed`), list];
}

function stepRow(step, index) {
  const visit = element("span", "small quiet");
  const label = step.place ? element("span", "clip mono", step.label) : tail(step.label || `step ${index + 1}`, "mono");
  const row = button("row step", () => choose({ step: state.step === step ? null : step }),
    signOf(step), element("span", "small quiet", `${index + 1}`), label, visit);
  row.title = [step.place, step.label, "Show only what this step ran"].filter((line) => line).join("\n");
  return marked(row, () => {
    row.ariaPressed = state.step === step;
    visit.textContent = visitOf(step) || "";
  });
}

function pathOf(test) {
  const { cause } = state;
  const visited = Map.groupBy(cause.blockStandings.keys().filter((block) => ran(test, block)), (block) => block.fn);
  const row = ([fn, own]) => button("row", () => choose(focusOn(fn, cause, own[0])),
    tail(shortName(fn, 2), "mono"),
    element("span", "small quiet", `${counted(own.length, "block")} · #${cause.suspectAt(own[0])?.rank ?? "–"}`));
  return [
    element("h3", "", `Its path through the suspects (${counted(visited.size, "function")})`),
    pagedList([...visited], 100, row),
    test.outcome !== "failed" && data.matrix.recorded < blocks.length && element("p", "empty", ...recordedNote()),
  ];
}
