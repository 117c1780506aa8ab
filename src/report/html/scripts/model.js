// The run, as linked objects. The Rust files beside `scripts` say what each field of the data is.

const data = JSON.parse(byId("data").textContent);
const { granularity } = data;
// Such a suspect's tests and reasons are those of its most suspicious block.
const isCoarse = granularity === "function" || granularity === "file";

const tests = withKeys(data.tests, (test) => test.name);
// The tests that the failures are compared with.
const passingTests = tests.filter((test) =>
  test.coverage === "remembered" || (test.outcome === "passed" && !test.coverage));
const files = data.files.map((file) => ({ ...file, functions: [], blocks: [] }));
const functions = data.functions.map(([file, name, first, last, witnesses]) => {
  const fn = { file: files[file], name, first, last, witnesses: witnesses.map((test) => tests[test]) };
  fn.file.functions.push(fn);
  return fn;
});
const blocks = data.blocks.map(([index, parts], column) => {
  const fn = functions[index];
  const block = { column, fn, parts, line: parts[0]?.[0] ?? fn.first };
  fn.file.blocks.push(block);
  return block;
});
const causes = data.causes.map(readCause);
const noCause = readCause({ failing: [], suspects: [], blocks: [], inputs: [], experiments: [], notes: [] }, -1);
// Those that were already failing, or that `--failing` left out.
const unrankedFailures = tests.filter((test) => test.outcome === "failed" && !test.cause);

// Gives each item a name for the address that no other has.
function withKeys(items, nameOf) {
  const uses = new Map();
  for (const item of items) {
    const name = nameOf(item);
    uses.set(name, (uses.get(name) ?? 0) + 1);
    item.key = uses.get(name) === 1 ? name : `${name}~${uses.get(name)}`;
  }
  return items;
}

function readPlace([file, first, last]) {
  return { file: files[file], first, last };
}

// For each rank, how many share it and how strongly they are shaded. Scores mean different things
// to different techniques, so shades follow the rank.
function standings(ranks) {
  const ties = [...Map.groupBy(ranks, (rank) => rank)];
  return new Map(ties.map(([rank, { length: tied }]) =>
    [rank, { rank, tied, shade: 0.12 + 0.88 / (rank + (tied - 1) / 2) ** 0.6 }]));
}

// What the ranked unit that holds this line of this block is known by.
function unitOf(block, line) {
  const { fn } = block;
  return granularity === "line" ? `${fn.file.path}:${line}` : { block, function: fn, file: fn.file }[granularity];
}

function nameOfSuspect({ block: { fn }, line, parts }) {
  const place = `${fn.file.path}:${line}`;
  const column = (parts[0]?.[1] ?? 0) + 1;
  return { block: `${place}:${column}`, line: place, function: fn.name, file: fn.file.path }[granularity];
}

function readSuspects(group) {
  const standingOf = standings(group.suspects.map(([, , rank]) => rank));
  return withKeys(group.suspects.map(([column, ownLine, rank, score, chance, tally], index) => {
    const block = blocks[column];
    return {
      kind: "code",
      ...standingOf.get(rank),
      index, block, score, chance,
      line: ownLine ?? block.line,
      parts: block.parts.filter(([line]) => line === (ownLine ?? line)),
      tally: group.tallies[tally],
      reasons: group.reasons[column],
      values: group.values[column],
    };
  }), nameOfSuspect);
}

function readCause(group, index) {
  const suspects = readSuspects(group);
  const byUnit = new Map(suspects.map((suspect) => [unitOf(suspect.block, suspect.line), suspect]));
  const standingOf = standings(group.blocks.map(([, rank]) => rank));
  const blockStandings = new Map(group.blocks.map(([column, rank]) => [blocks[column], standingOf.get(rank)]));
  const experiments = group.experiments.map((experiment) =>
    ({ ...experiment, block: blocks[experiment.block], places: experiment.places.map(readPlace) }));
  const inputs = withKeys(group.inputs.map((input) => ({ ...input, kind: "input" })), (input) => input.place);
  const lead = group.lead && { ...group.lead, kind: "lead", key: "lead", places: group.lead.places.map(readPlace) };
  const likeliest = inputs.filter((input) => input.isLikeliest);
  const cause = {
    number: index + 1,
    failing: group.failing.map((test) => tests[test]),
    notes: group.notes,
    suspects, lead, experiments, blockStandings,
    suspectAt: (block, line = block.line) => byUnit.get(unitOf(block, line)),
    bestBlocks: new Map([...blockStandings.keys()].reverse().map((block) => [block.fn, block])),
    // The rows of the ranking pane. What is not ranked comes first, where it can be seen.
    items: [
      lead,
      experiments.length > 0 && { kind: "experiments", key: "experiments", places: experiments[0].places },
      ...inputs.filter((input) => !input.isLikeliest),
      ...likeliest,
    ].filter((item) => item).concat(suspects),
    firstItem: likeliest[0] ?? suspects[0] ?? inputs[0] ?? null,
  };
  for (const test of cause.failing) test.cause = cause;
  return cause;
}

// Gives each test and each step its `row`.
async function readMatrix() {
  const deflated = Uint8Array.from(atob(data.matrix.rows), (character) => character.charCodeAt(0));
  const stream = new Blob([deflated]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  let offset = 0;
  for (const runner of tests.concat(tests.flatMap((test) => test.steps ?? []))) {
    const width = runner.outcome === "failed" ? blocks.length : data.matrix.recorded;
    runner.row = bytes.subarray(offset, (offset += Math.ceil(width / 8)));
    const isMeasured = ["passed", "failed"].includes(runner.outcome) && runner.coverage !== "missing";
    runner.hasCoverage = isMeasured || runner.coverage === "remembered" || runner.row.some((byte) => byte);
  }
}

// A runner is a test, or one of a test's steps.
const ran = (runner, block) => Boolean((runner.row[block.column >> 3] >> (block.column & 7)) & 1);
const isRecorded = (block) => block.column < data.matrix.recorded;
const isKnown = (runner, block) => runner.hasCoverage && (runner.outcome === "failed" || isRecorded(block));

const linesOf = (file) => (file.lines ??= file.text.split("\n"));
const shortPath = (file) => file.path.split("/").slice(file.path.endsWith("/mod.rs") ? -2 : -1).join("/");
const shortName = (fn, segments) => fn.name.split("::").slice(-segments).join("::");
const rankOf = (suspect) => `${suspect.tied > 1 ? "=" : "#"}${suspect.rank}`;
const functionAt = ({ file, first }) => file.functions.findLast((fn) => fn.first <= first && first <= fn.last);

// Whether an experiment or the lead changed the suspect's code.
function changes({ block, places }, suspect) {
  const { fn } = suspect.block;
  if (block && granularity === "block") return block === suspect.block;
  const holds = ({ first, last }) => isCoarse
    ? granularity === "file" || (fn.first <= last && first <= fn.last)
    : suspect.parts.some(([line]) => first <= line && line <= last);
  return places.some((place) => place.file === fn.file && holds(place));
}

// Why a function has no place in the ranking of `cause`.
function whyUnranked({ witnesses }, cause) {
  if (witnesses.length === 0) return "No failing test ran it";
  if (witnesses.some((test) => test.cause === cause)) return "A failing test ran it, but none of its code is ranked";
  const numbers = witnesses.filter((test) => test.cause).map((test) => test.cause.number);
  if (numbers.length > 0) return `Run by a failing test of cause ${numbers.join(" and of cause ")}`;
  return `Run by ${witnesses[0].name}, whose failure is not ranked`;
}
