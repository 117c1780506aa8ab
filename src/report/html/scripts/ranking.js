// The ranking pane: the lead, the experiments, changed inputs, and every ranked suspect.

const ROWS_A_PAGE = 100;
const LEAD_LINES_IN_ROW = 4;

let rankingList = null;
let rankingRows = new Map();

function showRanking() {
  const { items, suspects } = state.cause;
  const rowContents = { code: suspectRow, input: inputRow, lead: leadRow, experiments: experimentsRow };
  rankingRows = new Map();
  rankingList = pagedList(items, ROWS_A_PAGE, (item) => {
    const row = button(`item ${item.kind}`, () => chooseItem(item), ...rowContents[item.kind](item));
    rankingRows.set(item, row);
    markRow(row, item);
    return row;
  });
  byId("ranking-count").textContent = counted(suspects.length, granularity);
  refill(byId("ranking"), rankingList, suspects.length === 0 && element("p", "empty", nothingRanked()));
}

const nothingRanked = () => (causes.length > 0 ? "No code is ranked." : "There is no failure to rank.");

function suspectRow(suspect) {
  const { block: { fn }, tally } = suspect;
  const lines = [...new Set(suspect.parts.map(([line]) => line))].slice(0, 4);
  const code = lines.map((line) => linesOf(fn.file)[line - 1].trim()).join(" ").slice(0, 120);
  const [title, place] = granularity === "file"
    ? [fn.file.path, shortName(fn, 2)]
    : [shortName(fn, 2), `${fn.file.path}:${suspect.line}`];
  const counts = element("span", "counts",
    element("span", "failed", `✕ ${number(tally.failing)}`), element("span", "passed", `✓ ${number(tally.passing)}`));
  const chance = element("span", "chance", suspect.chance);
  counts.title = capitalised(tally.sentence);
  chance.title = `The chance that this ${granularity} holds the fault`;
  return [
    shaded(element("span", "rank", rankOf(suspect)), suspect.shade),
    element("span", "spread", tail(title, "name"), chance),
    element("span", "clip mono", code),
    element("span", "spread small", tail(place, "quiet"), counts),
  ];
}

function inputRow(input) {
  return [
    input.isLikeliest ? shaded(element("span", "rank", "input"), 1) : element("span", "rank", "also"),
    tail(input.place, "name"),
    element("span", input.isLikeliest ? "small" : "small clip", ...prose(input.description)),
  ];
}

function leadRow(lead) {
  const changed = lead.diff.filter((line) => /^(?!--- a\/|\+\+\+ b\/)[-+]/.test(line)).slice(0, LEAD_LINES_IN_ROW);
  return [
    element("span", "rank", "lead"),
    element("b", "", lead.partial ? "Cures some failures" : "Cures the failures"),
    ...changed.map((line) => element("span", `clip mono ${diffClass(line)}`, `${line[0]} ${line.slice(1).trim()}`)),
  ];
}

function experimentsRow() {
  const { experiments } = state.cause;
  const cures = experiments.filter((experiment) => experiment.cures).length;
  return [
    element("span", "rank", "probe"),
    element("b", "", counted(experiments.length, "experiment")),
    element("span", "small quiet", `${cures || "None"} cured a failure`),
  ];
}

function markRow(row, item) {
  row.setAttribute("aria-current", item === state.item);
  row.classList.toggle("off-path", item.kind === "code" && isOffPath(item.block));
}

function markRanking(scrolls) {
  const { cause, item } = state;
  rankingList.showUpTo(cause.items.indexOf(item) + 1);
  rankingRows.forEach(markRow);
  if (scrolls && item) scrollWithin(byId("ranking"), rankingRows.get(item));
}

function stepItem(step) {
  const { items } = state.cause;
  const item = state.item ? items[items.indexOf(state.item) + step] : state.cause.firstItem;
  if (!item) return;
  chooseItem(item, { isStepping: true });
  rankingRows.get(item).focus({ preventScroll: true });
}
