// The map: a treemap of the suspect files and their functions.

const AREA_A_FILE = 9000;
const CHARACTER_WIDTH = 7;
const MAP_FUNCTIONS_A_FILE = 60;
const SMALLEST_MEAN_TILE = 900;
const FILE_LABEL_HEIGHT = 15;

let map = { cause: null, tiles: [] };

function chosenFunction() {
  return state.place ? functionAt(state.place) : chosenSuspect()?.block.fn;
}

function showMap() {
  const chosen = chosenFunction();
  const hadFocus = byId("map").contains(document.activeElement);
  if (map.cause !== state.cause || (chosen && !map.tiles.some(({ fn }) => fn === chosen))) layOutMap(chosen);
  const runner = chosenRunner();
  const onPath = new Set(runner && blocks.filter((block) => !isOffPath(block)).map((block) => block.fn));
  const current = map.tiles.find(({ fn }) => fn === chosen) ?? map.tiles[0];
  for (const node of map.tiles) {
    node.setAttribute("aria-current", node.fn === chosen);
    node.classList.toggle("off-path", runner !== null && !onPath.has(node.fn));
    // The map is one stop for Tab, and the arrows move within it.
    node.tabIndex = node === current ? 0 : -1;
  }
  if (hadFocus && !byId("map").contains(document.activeElement)) current?.focus({ preventScroll: true });
}

// There is not room for everything, but `chosen` always gets a tile.
function layOutMap(chosen) {
  const pane = byId("map");
  const { cause } = state;
  const placed = (node, box) => {
    for (const [name, pixels] of Object.entries(box)) node.style[name] = `${pixels}px`;
    return pane.appendChild(node);
  };
  const firstOf = (items, count, isWanted) => items.filter((item, index) => index < count || isWanted(item));
  const standing = (fn) => cause.blockStandings.get(cause.bestBlocks.get(fn));
  const order = (fn) => standing(fn)?.rank ?? blocks.length + 1;
  const isChosen = (part) => part.fn === chosen;
  const suspectFiles = new Set(cause.suspects.map(({ block }) => block.fn.file));
  const allFiles = [...suspectFiles.union(new Set(chosen && [chosen.file]))];
  const shownFiles = firstOf(allFiles, (pane.clientWidth * pane.clientHeight) / AREA_A_FILE, (file) => file === chosen?.file);
  const items = shownFiles.map((file) => {
    // Area grows with length, but a suspicious function is never too small to see.
    const all = file.functions.toSorted((a, b) => order(a) - order(b))
      .map((fn) => ({ fn, weight: Math.sqrt(fn.last - fn.first + 1) * (1 + 40 * (standing(fn)?.shade ?? 0) ** 2) }));
    const parts = firstOf(all, MAP_FUNCTIONS_A_FILE, isChosen);
    return { file, parts, weight: totalWeight(parts) };
  });
  // Nor is a file, however much the first one outweighs it.
  const least = totalWeight(items) / 14;
  for (const item of items) item.weight = Math.max(item.weight, least);

  const summary = suspectFiles.size > items.length ? `${items.length} of ${suspectFiles.size} files` : counted(items.length, "file");
  map = { cause, tiles: [] };
  byId("map-count").textContent = summary;
  pane.replaceChildren();
  divide(items, { left: 0, top: 0, width: pane.clientWidth + 4, height: pane.clientHeight + 4 }, ({ file, parts }, outer) => {
    const label = outer.height > 2 * FILE_LABEL_HEIGHT ? FILE_LABEL_HEIGHT : 0;
    const width = Math.max(outer.width - 4, 1);
    const name = file.path.length * CHARACTER_WIDTH < width ? file.path : shortPath(file);
    if (label) placed(element("div", "tile file", tail(name)), { ...outer, width, height: label });
    const inner = { ...outer, width, top: outer.top + label, height: Math.max(outer.height - label - 4, 1) };
    const fitting = firstOf(parts, Math.ceil((inner.width * inner.height) / SMALLEST_MEAN_TILE), isChosen);
    divide(fitting, inner, ({ fn }, box) => map.tiles.push(placed(functionTile(fn, box), box)));
  });
}

function functionTile(fn, box) {
  const { cause } = state;
  const block = cause.bestBlocks.get(fn);
  const suspect = block && cause.suspectAt(block);
  const text = shortName(fn, shortName(fn, 2).length * CHARACTER_WIDTH < box.width ? 2 : 1);
  // A few letters of a name say nothing.
  const name = box.width > Math.min(text.length + 1, 10) * CHARACTER_WIDTH && box.height > 16 && tail(text);
  const node = button("tile function", () => choose(focusOn(fn, cause)), name);
  if (block) shaded(node, granularity === "function" ? suspect.shade : cause.blockStandings.get(block).shade);
  else node.classList.toggle("run-elsewhere", fn.witnesses.length > 0);
  const ranked = { function: "Ranked", file: "In the file ranked" }[granularity] ?? `Its best ${granularity} is`;
  const claim = suspect ? `${ranked} #${suspect.rank}` : whyUnranked(fn, cause);
  if (name) name.removeAttribute("title");
  return Object.assign(node, { fn, box, claim, title: `${fn.name}\n${fn.file.path}:${fn.first}\n${claim}`, ariaLabel: `${fn.name}: ${claim}` });
}

const totalWeight = (items) => items.reduce((sum, item) => sum + item.weight, 0);

// Halves `items` by weight and cuts `box` across its longer side, until each item has a box.
function divide(items, box, place) {
  if (items.length <= 1) return items.forEach((item) => place(item, box));
  const total = totalWeight(items);
  let count = 1;
  let weight = items[0].weight;
  while (count < items.length - 1 && weight + items[count].weight / 2 < total / 2) weight += items[count++].weight;
  const [position, size] = box.width > 2.4 * box.height ? ["left", "width"] : ["top", "height"];
  const cut = (box[size] * weight) / total;
  divide(items.slice(0, count), { ...box, [size]: cut }, place);
  divide(items.slice(count), { ...box, [position]: box[position] + cut, [size]: box[size] - cut }, place);
}

// Left and right go through every tile in turn, so that none is out of reach. Up and down go to
// the nearest tile on that side.
function tileAfter(from, key) {
  const { tiles } = map;
  const index = tiles.indexOf(from);
  const inOrder = { ArrowLeft: Math.max(index - 1, 0), ArrowRight: Math.min(index + 1, tiles.length - 1), Home: 0, End: -1 };
  if (Object.hasOwn(inOrder, key)) return tiles.at(inOrder[key]);
  if (key !== "ArrowUp" && key !== "ArrowDown") return null;
  const gap = ({ box }) => {
    const [upper, lower] = key === "ArrowUp" ? [box, from.box] : [from.box, box];
    return lower.top - upper.top - upper.height;
  };
  const middle = from.box.left + from.box.width / 2;
  const distance = (tile) => gap(tile) + Math.max(tile.box.left - middle, middle - tile.box.left - tile.box.width, 0);
  return tiles.filter((tile) => gap(tile) > -0.5).sort((a, b) => distance(a) - distance(b))[0] ?? from;
}

function listenToMap() {
  const pane = byId("map");
  const describe = (node) => {
    const tile = node?.closest(".function");
    caption("map-caption", tile && shortName(tile.fn, 2), tile?.claim);
  };
  pane.onmouseover = ({ target }) => describe(target);
  pane.onmouseleave = () => describe(null);
  pane.addEventListener("focusin", ({ target }) => describe(target));
  pane.addEventListener("focusout", () => describe(null));
  pane.onkeydown = (event) => {
    const next = !hasModifier(event) && tileAfter(event.target, event.key);
    if (!next) return;
    event.preventDefault();
    event.target.tabIndex = -1;
    next.tabIndex = 0;
    next.focus();
  };
  new ResizeObserver(() => {
    map.cause = null;
    showMap();
  }).observe(pane);
}
