// The tests pane: the tests of the chosen suspect, or those that a search finds.

const SIGNS = { passed: "✓", failed: "✕", flaky: "~", "order-dependent": "~", "not-run": "·", ignored: "·" };
const FAILURES_SPELLED_OUT = 2;

function showTestsPane(hasChanged) {
  if (!state.test) {
    if (hasChanged("cause", "item", "test")) showTestList();
  } else if (hasChanged("cause", "test")) {
    showTest();
  } else {
    markTest();
  }
}

function showTestList() {
  const query = byId("search").value.trim();
  refill(byId("tests"), ...(query ? searchResults(query) : testSections()));
}

function searchResults(query) {
  const words = query.toLowerCase().split(/\s+/);
  const found = tests.filter((test) => words.every((word) => test.name.toLowerCase().includes(word)));
  const hasFailed = (test) => Number(test.outcome === "failed");
  const status = found.length > 0
    ? element("h3", "", `${number(found.length)} of ${counted(tests.length, "test")} match`)
    : element("p", "empty", `No test matches “${query}”. The run has ${counted(tests.length, "test")}.`);
  status.role = "status";
  const row = (test) => testRow(test, [standingOf(test), visitOf(test)].filter((words) => words).join(", "));
  return [status, pagedList(found.toSorted((a, b) => hasFailed(b) - hasFailed(a)), 100, row)];
}

// What sets a test apart from the plain passes and this cause's failures.
function standingOf(test) {
  if (test.cause) return causes.length > 1 && `cause ${test.cause.number}`;
  if (test.outcome === "failed") return test.isOlder ? "already failing" : "left out by --failing";
  return test.outcome !== "passed" && test.outcome.replace("not-run", "not run");
}

function visitOf(runner) {
  const block = chosenSuspect()?.block;
  return block && isKnown(runner, block) && ran(runner, block) && "ran it";
}

function testSections() {
  const block = chosenSuspect()?.block;
  const { cause } = state;
  const section = (title, some, count = 10, render = (test) => testRow(test)) => some.length > 0 &&
    element("div", "", element("h3", "", `${title} (${number(some.length)})`), pagedList(some, count, render));
  const withStanding = (test) => testRow(test, standingOf(test));
  const spelledOut = new Set();
  const failure = (test) => {
    const account = `${test.headline}\n${test.account}`;
    if (spelledOut.has(account) || spelledOut.size === FAILURES_SPELLED_OUT) return testRow(test);
    spelledOut.add(account);
    return failureCard(test);
  };
  const it = isCoarse ? "its top block" : "it";
  const those = (some, didRun) => some.filter((test) => ran(test, block) === didRun);
  const withOutcome = (outcome, some) => some.filter((test) => test.outcome === outcome);
  const passed = withOutcome("passed", passingTests);

  const own = block
    ? [
      section(`Failing, and ran ${it}`, those(cause.failing, true), 10, failure),
      section(`Failing, and did not run ${it}`, those(cause.failing, false), 10, failure),
    ]
    : [section("Failing", cause.failing, 20, failure)];
  const others = [
    section("Failures of other causes", causes.flatMap((other) => (other === cause ? [] : other.failing)), 10, withStanding),
    section("Failures that are not ranked", unrankedFailures, 10, withStanding),
    section("Flaky or order-dependent", tests.filter((test) => test.behaviour), 10, withStanding),
  ];
  const passing = block && isRecorded(block)
    ? [
      section(`Passing, and ran ${it}`, those(passed, true), 20),
      section(`Not run, and ran ${it} when they last passed`, those(withOutcome("not-run", passingTests), true)),
      section(`Passing, and did not run ${it}`, those(passed, false)),
    ]
    : [block && element("p", "empty", ...recordedNote()), section("Passing", passed, 20)];
  const unmeasured = withOutcome("passed", tests).filter((test) => !test.hasCoverage);
  return [...own, ...others, ...passing, section("Passing, with no coverage", unmeasured)];
}

function recordedNote() {
  const best = counted(data.matrix.recorded, "block");
  return prose(`to stay small, this page knows passing tests for the best ${best} only. \`cargo faultloc explain\` has the rest.`);
}

const signOf = (runner) => Object.assign(element("span", `sign ${runner.outcome}`, SIGNS[runner.outcome]),
  { role: "img", ariaLabel: runner.outcome });

function testRow(test, remark) {
  return button("row", () => chooseTest(test),
    signOf(test), tail(test.name, "mono"), remark && element("span", "small quiet", remark));
}

function failureCard(test) {
  return card(testRow(test), element("p", "quiet", test.headline), accountOf(test));
}

function accountOf({ account }) {
  const row = (line) => (line.startsWith("|") ? `${line.slice(2)}\n` : element("span", "quiet", `${line}\n`));
  return account?.length > 0 && element("pre", "", ...account.map(row));
}

function listenToSearch() {
  const search = byId("search");
  search.oninput = () => (state.test ? chooseTest(null) : showTestList());
  search.onkeydown = ({ key }) => {
    const first = byId("tests").querySelector(".row");
    if (key === "Enter" && search.value.trim()) first?.click();
    if (key === "ArrowDown") first?.focus();
    if (key !== "Escape") return;
    search.blur();
    clearSearch();
  };
}

function clearSearch() {
  byId("search").value = "";
  if (!state.test) showTestList();
}

// Goes through the failures of every cause, and round again.
function stepFailure(step) {
  const failures = causes.flatMap((cause) => cause.failing).concat(unrankedFailures);
  const next = failures.includes(state.test)
    ? failures.at((failures.indexOf(state.test) + step) % failures.length)
    : state.cause.failing.at(step > 0 ? 0 : -1);
  if (next) chooseTest(next, { isStepping: true });
}
