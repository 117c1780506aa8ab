// The source pane: highlighted code, with each ranked block shaded.

const LINE_HEIGHT = 20;
const LINES_A_CHUNK = 100;
const BADGED_RANKS = 10;
const MOST_PIECES_MEASURED = 40;

// What is on display. Each of `pieces` is a shaded part of a line.
let source = { file: null, cause: null, rows: [], pieces: [], markedRows: [] };

function showSource(scrolls) {
  const { cause, item } = state;
  const suspect = chosenSuspect();
  const place = state.place ?? item?.places?.[0];
  const file = place?.file ?? suspect?.block.fn.file;
  const isNew = file !== source.file || cause !== source.cause;
  if (isNew || !file) {
    source = { file, cause, rows: [], pieces: [], markedRows: [] };
    const why = item ? "Coverage cannot see into this input, and this page has no copy of it." : nothingRanked();
    byId("source-path").replaceChildren(tail(file?.path ?? "Source"));
    byId("source-changed").hidden = !file?.changed;
    refill(byId("source"), ...(file ? renderFile(file) : [element("p", "empty", why)]));
  }
  byId("path-legend").hidden = !file || !chosenRunner()?.hasCoverage;
  byId("path-legend").textContent = `run by the ${state.step ? "step" : "test"}`;
  if (!file) return;
  const parts = suspect?.block.fn.file === file ? suspect.parts : [];
  markPieces(parts);
  markRows(place ? [place.first, place.last] : linesOfSuspect(suspect));
  if (!scrolls && !isNew) return;
  const first = place?.first ?? suspect.line;
  scrollToLines(first, place?.last ?? parts.at(-1)?.[0] ?? first, isNew);
  const pieces = place ? [] : source.pieces.filter((piece) => piece.classList.contains("chosen"));
  scrollSidewaysTo(pieces.slice(0, MOST_PIECES_MEASURED));
}

function linesOfSuspect({ block: { fn }, line, parts }) {
  return granularity === "function" ? [fn.first, fn.last] : [line, parts.at(-1)?.[0] ?? line];
}

function scrollToLines(first, last, always) {
  const pane = byId("source");
  const [top, bottom] = [(first - 1) * LINE_HEIGHT, last * LINE_HEIGHT];
  if (!always && top >= pane.scrollTop && bottom + LINE_HEIGHT <= pane.scrollTop + pane.clientHeight) return;
  pane.scrollTop = top - Math.max((pane.clientHeight - (bottom - top)) / 3, LINE_HEIGHT);
}

// Shows all of `pieces` if they fit, and in any case the start of the first. It scrolls no further
// than it must, so that the starts of the lines stay in view.
function scrollSidewaysTo(pieces) {
  const MARGIN = 16;
  const pane = byId("source");
  pane.scrollLeft = 0;
  if (pieces.length === 0) return;
  const edge = pane.getBoundingClientRect().left;
  const gutter = pieces[0].closest(".line").firstChild.offsetWidth;
  const boxes = pieces.map((piece) => piece.getBoundingClientRect());
  const offsetFor = (some) => Math.min(
    Math.max(...some.map((box) => box.right)) - edge + MARGIN - pane.clientWidth,
    Math.min(...some.map((box) => box.left)) - edge - gutter - MARGIN);
  pane.scrollLeft = Math.max(offsetFor(boxes), offsetFor([boxes[0]]));
}

function renderFile(file) {
  const lines = linesOf(file);
  const stretches = (file.stretches ??= highlight(file));
  const parts = lines.map(() => []);
  for (const block of file.blocks.filter((block) => state.cause.blockStandings.has(block))) {
    for (const [line, from, to] of block.parts) parts[line - 1].push({ from, to, block });
  }
  const badges = new Map(state.cause.suspects
    .filter(({ rank, block }) => rank <= BADGED_RANKS && block.fn.file === file)
    .map((suspect) => [suspect.line, rankOf(suspect)]).reverse());
  source.rows = lines.map((text, index) => element("div", "line",
    element("span", "gutter", element("span", "number", `${index + 1}`), element("span", "badge", badges.get(index + 1))),
    renderCode(index + 1, text, stretches[index], parts[index])));
  // Chunks out of sight are not laid out, so they must be told their size.
  const columns = (text) => text.replaceAll("\t", "    ").replace(/[^\0-~]/g, "  ").length;
  const widest = lines.reduce((most, text) => Math.max(most, columns(text)), 0);
  const chunks = [];
  for (let first = 0; first < lines.length; first += LINES_A_CHUNK) {
    const rows = source.rows.slice(first, first + LINES_A_CHUNK);
    const chunk = element("div", "chunk", ...rows);
    Object.assign(chunk.style, { height: `${rows.length * LINE_HEIGHT}px`, width: `${widest + 14}ch` });
    chunks.push(chunk);
  }
  return chunks;
}

function renderCode(line, text, stretches, parts) {
  const appendColoured = (parent, from, to) => {
    for (const [start, end, className] of stretches) {
      if (end <= from || start >= to) continue;
      if (start > from) parent.append(text.slice(from, start));
      parent.append(element("span", className, text.slice(Math.max(from, start), Math.min(to, end))));
      from = Math.min(to, end);
    }
    if (to > from) parent.append(text.slice(from, to));
  };
  // Where blocks overlap, the narrowest gets the text, so that each can be seen and clicked.
  const owners = new Array(text.length);
  for (const { from, to, block } of parts.sort((a, b) => b.to - b.from - (a.to - a.from))) owners.fill(block, from, to);
  const code = element("span", "");
  for (let from = 0, to = 0; from < text.length; from = to) {
    const block = owners[from];
    while (to < text.length && owners[to] === block) to++;
    appendColoured(block ? code.appendChild(shadedPiece(block, line, from, to)) : code, from, to);
  }
  return code;
}

function shadedPiece(block, line, from, to) {
  const { suspectAt, blockStandings } = state.cause;
  const suspect = suspectAt(block, line);
  // Within a ranked function or file, the shades show which blocks put it there.
  const { shade } = isCoarse || !suspect ? blockStandings.get(block) : suspect;
  const piece = Object.assign(shaded(element("span", "block"), shade), { block, suspect, line, from, to });
  source.pieces.push(piece);
  return piece;
}

function markPieces(chosenParts) {
  const partsByLine = Map.groupBy(chosenParts, ([line]) => line);
  const runner = chosenRunner();
  for (const piece of source.pieces) {
    const isChosen = partsByLine.get(piece.line)?.some(([, from, to]) => from < piece.to && piece.from < to);
    piece.classList.toggle("chosen", Boolean(isChosen));
    piece.classList.toggle("off-path", isOffPath(piece.block));
    piece.classList.toggle("on-path", runner !== null && ran(runner, piece.block));
  }
}

function markRows([first, last]) {
  for (const row of source.markedRows) row.classList.remove("marked");
  source.markedRows = source.rows.slice(first - 1, last);
  for (const row of source.markedRows) row.classList.add("marked");
}

function listenToSource() {
  byId("source").onclick = ({ target }) => {
    const suspect = target.closest(".block")?.suspect;
    if (suspect) chooseItem(suspect, { scrollsSource: false });
  };
}
