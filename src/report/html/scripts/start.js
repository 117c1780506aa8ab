// The theme, the keys that work everywhere, and the start.

const prefersDark = matchMedia("(prefers-color-scheme: dark)");

function toggleTheme() {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : prefersDark.matches;
  style.colorScheme = isDark ? "light" : "dark";
  drawGrid();
}

const KEYS = {
  j: () => stepItem(1),
  k: () => stepItem(-1),
  ArrowDown: () => stepItem(1),
  ArrowUp: () => stepItem(-1),
  n: () => stepFailure(1),
  p: () => stepFailure(-1),
  c: () => chooseCause(causes[state.cause.number % causes.length] ?? noCause),
  g: () => byId("grid").focus(),
  m: () => map.tiles.find((tile) => tile.tabIndex === 0)?.focus(),
  t: toggleTheme,
  "/": () => byId("search").focus(),
  "?": () => byId("keys").showModal(),
  Escape: () => (state.test ? chooseTest(null) : clearSearch()),
};

function onKey(event) {
  const { key, target } = event;
  if (event.defaultPrevented || hasModifier(event) || byId("keys").open || target === byId("search")) return;
  // Arrows scroll a pane that has the focus.
  if (key.startsWith("Arrow") && target.closest("#causes, #source, #reasons, #tests, #notes")) return;
  if (!Object.hasOwn(KEYS, key)) return;
  event.preventDefault();
  KEYS[key]();
}

await readMatrix();
showCauses();
followAddress();
byId("theme").onclick = toggleTheme;
byId("show-keys").onclick = KEYS["?"];
prefersDark.onchange = drawGrid;
addEventListener("keydown", onKey);
addEventListener("popstate", followAddress);
listenToSource();
listenToSearch();
listenToMap();
listenToGrid();
