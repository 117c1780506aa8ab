// The grid of tests against suspects. It is drawn, since a suite can have thousands of columns.

const GRID_ROWS = 10;
const GRID_MARGIN = { left: 44, top: 16, gap: 10 };

let grid = { cause: null, first: 0, rows: [], sides: [], columns: [] };
// The cell that the keyboard is on, as indices into `grid.rows` and `grid.columns`.
let cursor = { row: 0, column: 0 };

// The grid has the ten suspects that the chosen one is among.
function showGrid() {
  const index = chosenSuspect()?.index ?? 0;
  const first = index - (index % GRID_ROWS);
  if (grid.cause !== state.cause || grid.first !== first) arrangeGrid(first);
  cursor = { row: index - first, column: state.test && grid.columns.includes(state.test) ? grid.columns.indexOf(state.test) : 0 };
  drawGrid();
}

// Tests that ran the same suspects are put side by side, so that patterns show as bands.
function arrangeGrid(first) {
  const { cause } = state;
  const rows = cause.suspects.slice(first, first + GRID_ROWS);
  const pattern = (test) => rows.reduce((bits, { block }) => 2 * bits + ran(test, block), 0);
  const sorted = (some) => some.map((test) => [pattern(test), test]).sort((a, b) => b[0] - a[0]).map(([, test]) => test);
  const others = passingTests.every((test) => test.outcome === "passed") ? "passing" : "other";
  const sides = [
    { tests: sorted(cause.failing), label: `✕ ${number(cause.failing.length)} failing`, colour: "--failing" },
    { tests: sorted(passingTests), label: `✓ ${number(passingTests.length)} ${others}`, colour: "--passing" },
  ];
  // Blank rows would say that no passing test ran these.
  if (!rows.every(({ block }) => isRecorded(block))) Object.assign(sides[1], { tests: [], label: "not recorded this far down" });
  grid = { cause, first, rows, sides, columns: sides.flatMap((side) => side.tests) };
  byId("grid-count").textContent = rows.length > 1 ? `suspects ${first + 1} to ${first + rows.length}` : "";
}

function measureGrid() {
  const { clientWidth, clientHeight } = byId("grid");
  const { left, top, gap } = GRID_MARGIN;
  const [failing, passing] = grid.sides;
  const room = clientWidth - left - gap - 2;
  const width = Math.min(Math.max((room * failing.tests.length) / grid.columns.length, 76), 0.45 * room);
  Object.assign(failing, { left, width });
  Object.assign(passing, { left: left + width + gap, width: room - width });
  grid.rowHeight = Math.min((clientHeight - top - 2) / grid.rows.length, 26);
}

function drawGrid() {
  const canvas = byId("grid");
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  if (grid.rows.length === 0) return;
  measureGrid();
  const { rows, rowHeight, sides } = grid;
  const pen = canvas.getContext("2d");
  const use = (variable) => {
    canvas.style.color = `var(${variable})`;
    pen.fillStyle = pen.strokeStyle = getComputedStyle(canvas).color;
  };
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "600 11px system-ui, sans-serif";
  pen.textBaseline = "middle";
  const topOf = (row) => GRID_MARGIN.top + row * rowHeight;
  for (const side of sides) {
    const step = side.width / side.tests.length;
    const gutter = step > 5 ? 1.5 : 0;
    use("--sunken");
    rows.forEach((_, row) => pen.fillRect(side.left, topOf(row), side.width - gutter, rowHeight - 1.5));
    use(side.colour);
    pen.fillText(side.label, side.left, 7, side.width + GRID_MARGIN.gap - 4);
    rows.forEach(({ block }, row) => {
      for (let first = 0; first < side.tests.length; first++) {
        if (!ran(side.tests[first], block)) continue;
        let last = first;
        while (!gutter && last + 1 < side.tests.length && ran(side.tests[last + 1], block)) last++;
        // One test among thousands still gets a pixel.
        pen.fillRect(side.left + first * step, topOf(row), Math.max((last - first + 1) * step - gutter, 1), rowHeight - 1.5);
        first = last;
      }
    });
    const outline = (test, row, rowCount) => {
      const column = side.tests.indexOf(test);
      if (column >= 0) pen.strokeRect(side.left + column * step - 1, topOf(row) - 1, step - gutter + 2, rowCount * rowHeight);
    };
    use("--text");
    outline(state.test, 0, rows.length);
    pen.lineWidth = 3;
    if (canvas.matches(":focus-visible")) outline(grid.columns[cursor.column], cursor.row, 1);
    pen.lineWidth = 1;
  }
  rows.forEach((suspect, row) => {
    use(suspect === state.item ? "--text" : "--quiet");
    pen.fillText(rankOf(suspect), 4, topOf(row + 0.5), GRID_MARGIN.left - 6);
    if (suspect === state.item) pen.strokeRect(0.5, topOf(row) - 1, canvas.clientWidth - 1, rowHeight + 0.5);
  });
}

function cellAt({ offsetX, offsetY }) {
  const side = grid.sides.find(({ left, width }) => offsetX >= left && offsetX < left + width);
  return {
    suspect: grid.rows[Math.floor((offsetY - GRID_MARGIN.top) / grid.rowHeight)],
    test: side?.tests[Math.floor(((offsetX - side.left) / side.width) * side.tests.length)],
  };
}

const cellAtCursor = () => ({ suspect: grid.rows[cursor.row], test: grid.columns[cursor.column] });

function describeCell({ suspect, test }) {
  if (!suspect || !test) return caption("grid-caption");
  caption("grid-caption", test.name, `${ran(test, suspect.block) ? "ran" : "did not run"} #${suspect.rank}`);
}

function chooseCell({ suspect, test }) {
  if (suspect) choose({ item: suspect, place: null, test: test ?? null, step: null });
}

// The nearest column in a direction at which the cursor's row changes, or else the last one.
function endOfBand(direction) {
  const { suspect: { block }, test } = cellAtCursor();
  const isAlike = (other) => other && other.cause === test.cause && ran(other, block) === ran(test, block);
  let { column } = cursor;
  while (isAlike(grid.columns[column])) column += direction;
  return column;
}

function onGridKey(event) {
  const { row, column } = cursor;
  const actions = {
    ArrowUp: () => cursor.row = row - 1,
    ArrowDown: () => cursor.row = row + 1,
    ArrowLeft: () => cursor.column = column - 1,
    ArrowRight: () => cursor.column = column + 1,
    PageUp: () => cursor.column = endOfBand(-1),
    PageDown: () => cursor.column = endOfBand(1),
    Home: () => cursor.column = 0,
    End: () => cursor.column = Infinity,
    Enter: () => chooseCell(cellAtCursor()),
    " ": () => chooseCell(cellAtCursor()),
  };
  if (grid.rows.length === 0 || hasModifier(event) || !Object.hasOwn(actions, event.key)) return;
  event.preventDefault();
  actions[event.key]();
  const within = (index, items) => Math.max(0, Math.min(index, items.length - 1));
  cursor = { row: within(cursor.row, grid.rows), column: within(cursor.column, grid.columns) };
  showCursor();
}

function showCursor() {
  describeCell(cellAtCursor());
  drawGrid();
}

function listenToGrid() {
  const canvas = byId("grid");
  canvas.onmousemove = (event) => describeCell(cellAt(event));
  canvas.onclick = (event) => chooseCell(cellAt(event));
  canvas.onkeydown = onGridKey;
  canvas.onfocus = showCursor;
  canvas.onmouseleave = canvas.onblur = () => {
    describeCell({});
    drawGrid();
  };
  new ResizeObserver(drawGrid).observe(canvas);
}
