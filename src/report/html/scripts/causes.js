// Above the panes: every likely cause with its failures, and the notes on the ranking.

const NAMES_AT_FIRST = 30;

function showCauses() {
  if (causes.length < 2 && unrankedFailures.length === 0) return;
  const title = (name, failing) => [element("b", "", name), element("span", "quiet", counted(failing.length, "failure"))];
  const add = (heading, failing) =>
    byId("causes").append(element("div", "cause", heading, pagedList(failing, NAMES_AT_FIRST, (test) => testRow(test))));
  for (const cause of causes) {
    cause.tab = button("tab", () => chooseCause(cause), ...title(`Cause ${cause.number}`, cause.failing));
    add(cause.tab, cause.failing);
  }
  if (unrankedFailures.length > 0) add(element("div", "tab", ...title("Not ranked", unrankedFailures)), unrankedFailures);
}

function markCauses() {
  for (const cause of causes) cause.tab?.setAttribute("aria-pressed", cause === state.cause);
}

function showNotes() {
  const notes = [...data.warnings, ...state.cause.notes];
  byId("notes").replaceChildren(...notes.map((note) => element("li", "", ...prose(note))));
}
